/* Products, brought to the three kinds that back ends take. */
#ifndef PASSES_EXPAND_PRODUCTS_H
#define PASSES_EXPAND_PRODUCTS_H

#include "passes/rewrite.h"

/* a times b, as a linear if either is a constant matrix. */
struct node *make_product(struct graph *g, struct node *a, struct node *b);
rewrite_rule decompose_linear;
rewrite_rule decompose_convolution; /* conv1d and conv2d */

#endif
