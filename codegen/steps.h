/* Steps, the second IR. A step is a task whose ports are operands, with no addresses yet.
 *
 *     graph --select/--> whole steps --tile/--> steps that fit the chip --schedule/--> tasks
 *
 * A whole step may be of any size. Its operands are all in the task's axes, where an axis of
 * size 1 is broadcast or reduced, and its task has no sizes. Tiling sets the sizes and turns the
 * operand of a transposed port to the axes in which it is stored. Nothing here knows the graph. */
#ifndef CODEGEN_STEPS_H
#define CODEGEN_STEPS_H

#include "codegen/operand.h"
#include "container/model.h"

/* Far above any real model, and within the memory of a small machine. */
enum { MAX_STEPS = 250000 };
/* A value that waits longer is not considered for L2. This also keeps scheduling linear. */
enum { LONGEST_STAY_STEPS = 512 };

/* A whole source that one step brings into L2, for steps after it to read there. */
struct kept_source {
    const struct step *fetcher;
    int64_t base;
    struct strides strides;
};

struct step {
    /* Written by selection, and narrowed by tiling. */
    struct task task;
    struct operand operands[PORT_COUNT]; /* an unused port has no buffer */
    unsigned whole_axes;                 /* a bit for each axis that tiling must not cut */
    /* The task's kernel and table offsets count from the start of these. A kernel can hold its
     * own table. */
    const struct packed_weight *kernel, *table;
    struct buffer *kernel_buffer;         /* weights that are not constants */
    const char *kernel_name, *table_name; /* for the printer */
    struct task_origin origin;

    /* Written by schedule/l2.c and schedule/park.c. */
    int64_t l2_top; /* the end of what stays in L2 meanwhile; the step's streams go above it */
    const struct kept_source *kept[PORT_COUNT];
};

struct step_list {
    struct arena *arena;
    struct diag *diag;
    const struct chip *target;
    const struct weight_pool *weights;
    struct step **steps; /* in an order in which they can run */
    struct buffer **buffers;
    /* The user's operations, numbered as they first get a step. `origin.layer` is an index. */
    struct step_layer {
        const char *name;
        const struct loc *loc;
    } * layers;
    size_t step_count, buffer_count, layer_count;
};

/* Steps from `first` up to, but without, `end`. */
struct step_range {
    size_t first, end;
};

/* Starts a step in which the cores pass each channel through. */
void step_init_copy(struct step *step, struct operand from, struct operand to);

static inline bool step_has_weights(const struct step *step)
{
    return step->kernel || step->kernel_buffer;
}

/* The second source of a gain-and-offset step is two rows, whatever the image's height. */
static inline bool step_port_holds_gains(const struct step *step, enum port_index port)
{
    return step->task.type == TASK_PE_GAIN_OFFSET && port == PORT_SOURCE2;
}

/* The length of an axis: that of the longest operand. */
int64_t step_dim(const struct step *step, int axis);

/* Whether a source that is in memory must first be copied to L2, by a task of its own. */
bool step_port_is_parked(const struct chip *target, const struct step *step, enum port_index port);
/* What a port that is not resident takes in L2, with the copy that may have to park it there. */
int64_t step_port_bytes(const struct chip *target, const struct step *step, enum port_index port);

/* Appends a copy of the step. Past MAX_STEPS it reports at the step's layer and returns false. */
bool steps_append(struct step_list *list, const struct step *step);
/* Whether there is room for one more step, of that layer; reports if not. */
bool steps_have_room(const struct step_list *list, size_t layer);

/* These two take tiled steps. The verifier reports the first fault as an internal error. */
bool steps_verify(const struct step_list *list);
char *steps_print(const struct step_list *list);

#endif
