/* Copies: one trip through the cores, which can also transpose. */
#ifndef CODEGEN_SELECT_COPY_H
#define CODEGEN_SELECT_COPY_H

#include "codegen/select/selector.h"

/* Between any two operands of the same shape. */
void add_copy(struct selector *s, struct operand from, struct operand to);

/* The same for a step from step_init_copy, which may have been given an activation since. With
 * `spread`, rows become channels where there are none, so that every core has work. */
void add_bypass(struct selector *s, struct step *step, bool spread);

#endif
