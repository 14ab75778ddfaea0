/* Steps for operations of one input that the cores apply. */
#ifndef CODEGEN_SELECT_ACTIVATION_H
#define CODEGEN_SELECT_ACTIVATION_H

#include "codegen/select/selector.h"

/* A copy, a ReLU or a table activation. */
void select_activation(struct selector *s, const struct node *node);

#endif
