/* Turns one operation on whole views into as many steps as the chip's limits ask for. */
#ifndef CODEGEN_EMIT_H
#define CODEGEN_EMIT_H

#include "codegen/lower.h"

/* An operation, with its views in the task's axes: a transposed port's is not yet transposed,
 * and an axis of size 1 is broadcast, or reduced. */
struct work {
    struct step step;
    unsigned whole_axes; /* a bit for each axis that must not be cut */
};

void work_init(struct lowering *l, struct work *work, enum task_type type);
/* A copy through the cores. */
void bypass_init(struct lowering *l, struct work *work, struct view from, struct view to);
/* The length of an axis: that of the longest view. */
int64_t work_dim(const struct work *work, int axis);
/* Exchanges two axes in every view. */
void work_swap(struct work *work, int a, int b);
/* Makes `axis` the task's width. NO_AXIS takes a spare one, and leaves one value to a line. */
void work_set_width(struct work *work, int axis);
/* The last axis before the width that is of size 1 in every view; or NO_AXIS. */
int work_spare_axis(const struct work *work);

/* For planar tasks and those with an implicit kernel. */
void emit_elementwise(struct lowering *l, struct work *work);
/* The kernel's size, stride, leading pads and groups are in the task. */
void emit_convolution(struct lowering *l, const struct work *work);

struct extent view_extent(const struct view *view);
/* What a port that is not resident takes in L2, with the copy that may have to park it there. */
int64_t step_port_bytes(const struct chip *target, const struct step *step, enum port_index port);
bool step_port_is_parked(const struct chip *target, const struct step *step, enum port_index port);

#endif
