/* Steps for the operations that only move values. */
#ifndef CODEGEN_SELECT_REARRANGE_H
#define CODEGEN_SELECT_REARRANGE_H

#include "codegen/select/selector.h"

/* Reshape, permute, slice and diagonal. */
void select_rearrangement(struct selector *s, const struct node *node);
/* Concatenation and cache. */
void select_gather(struct selector *s, const struct node *node);

#endif
