/* Steps for arithmetic and reductions. */
#ifndef CODEGEN_SELECT_PLANAR_H
#define CODEGEN_SELECT_PLANAR_H

#include "codegen/select/selector.h"

void select_abs(struct selector *s, const struct node *node);
void select_add_or_sub(struct selector *s, const struct node *node);
void select_mul(struct selector *s, const struct node *node);
void select_maximum(struct selector *s, const struct node *node);
void select_minimum(struct selector *s, const struct node *node);
void select_gain_offset(struct selector *s, const struct node *node);
void select_reduce(struct selector *s, const struct node *node);

/* Whether it is a ReLU that a sum applies, as it reads or as it writes, so that it needs no step.
 */
bool is_left_to_sum(const struct selector *s, const struct node *node);

#endif
