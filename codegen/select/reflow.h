/* Reshapes that change the width of rows, where no long axis survives to be the inner one. */
#ifndef CODEGEN_SELECT_REFLOW_H
#define CODEGEN_SELECT_REFLOW_H

#include "codegen/select/selector.h"

/* Adds the steps, and a placement for the reshape. Returns false, having added nothing, if a copy
 * with an inner axis of length `rival` would do about as well. */
bool reflow(struct selector *s, const struct node *node, int64_t rival);

/* Copies between two row-major operands of as many values. */
void copy_reflowed(struct selector *s, struct operand from, struct shape from_shape,
                   struct operand to, struct shape to_shape);

#endif
