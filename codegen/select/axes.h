/* From a tensor's axes to an operand's, and from those to the ones that a task wants. */
#ifndef CODEGEN_SELECT_AXES_H
#define CODEGEN_SELECT_AXES_H

#include "codegen/steps.h"
#include "ir/graph.h"

/* The operand's axis for an axis of a shape; NO_AXIS stays, and an axis of size 1 becomes it. */
int operand_axis(struct shape shape, int64_t axis);

/* Row-major but for `inner`, which goes last; NO_AXIS leaves one value to a line. With
 * `rows_outermost`, H goes before C, as the chip keeps an image in L2. Sets the buffer's size. */
struct operand operand_of_buffer(struct buffer *buffer, struct shape shape, int inner,
                                 bool rows_outermost);

/* The contiguous axis, if one is longer than 1; else NO_AXIS. */
int operand_inner(const struct operand *operand);

/* These three return false if the result would take a copy. */
bool operand_reshape(struct operand *operand, struct shape shape);
/* Applies a reshape, permute, slice or diagonal node. */
bool operand_apply(struct operand *operand, const struct node *node);
/* From a reshape's or permute's result back to its input. */
bool operand_undo(struct operand *operand, const struct node *node);

/* Exchanges two axes in every operand. */
void step_swap(struct step *step, int a, int b);
/* Exchanges `axis` with the width. NO_AXIS takes one of size 1. Returns the one that it took. */
int step_set_width(struct step *step, int axis);
/* The last axis before the width that is of size 1 in every operand; or NO_AXIS. */
int step_spare_axis(const struct step *step);

#endif
