/* Steps for the operations that have a kernel. */
#ifndef CODEGEN_SELECT_PRODUCT_H
#define CODEGEN_SELECT_PRODUCT_H

#include "codegen/select/selector.h"

/* Linear and conv2d, whose weights are constant. */
void select_convolution(struct selector *s, const struct node *node);
void select_matmul(struct selector *s, const struct node *node);

#endif
