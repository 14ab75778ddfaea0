/* Convolutions and pools, built from the windows that the cores have. */
#ifndef PASSES_EXPAND_WINDOWS_H
#define PASSES_EXPAND_WINDOWS_H

#include "passes/rewrite.h"

struct node *legalize_convolution(struct graph *g, struct node *node);
struct node *legalize_pool(struct graph *g, struct node *node);

#endif
