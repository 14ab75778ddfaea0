/* The step of a pool. */
#ifndef CODEGEN_SELECT_POOL_H
#define CODEGEN_SELECT_POOL_H

#include "codegen/select/selector.h"

void select_max_pool(struct selector *s, const struct node *node);

#endif
