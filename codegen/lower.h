/* From a graph to steps: tasks whose ports are views, with no addresses yet. */
#ifndef CODEGEN_LOWER_H
#define CODEGEN_LOWER_H

#include "codegen/view.h"
#include "hw/footprint.h"

/* Far above any real model, and within the memory of a small machine. */
enum { MAX_STEPS = 250000 };
#define MAX_BUFFER_BYTES (2 * GIB)

/* A source in memory that one step fetches whole, for those after it to read in L2. */
struct kept_source {
    const struct step *fetcher;
    int64_t base;
    struct strides strides;
};

struct step {
    struct task task;
    /* As stored: groups, channels, rows, width. An unused port has no buffer. */
    struct view views[PORT_COUNT];
    /* The task's kernel and table offsets count from these. */
    const struct packed_weight *kernel, *table;
    struct buffer *kernel_buffer; /* weights that are not constants */
    struct task_origin origin;
    const struct kept_source *kept[PORT_COUNT]; /* set by allocation */
};

struct value;

struct lowering {
    struct arena *arena;
    struct graph *graph;
    const struct chip *target;
    struct plan *plan; /* gets the surfaces, tensors, lookups, stores and layers */
    struct value *values;
    size_t value_count;
    struct step **steps;
    size_t step_count;

    const struct node *node; /* the one being lowered */
    size_t cache_surface;
    bool failed; /* reported; what is emitted from then on is dropped */
};

bool lower_graph(struct lowering *l);

/* Between the files that lower each kind of node. */

void lower_unary(struct lowering *l, const struct node *node);
void lower_binary(struct lowering *l, const struct node *node);
void lower_gain_offset(struct lowering *l, const struct node *node);
void lower_reduce(struct lowering *l, const struct node *node);
void lower_convolution(struct lowering *l, const struct node *node);
void lower_matmul(struct lowering *l, const struct node *node);

/* Whether it is a ReLU that a sum applies, as it reads or as it writes, so that it needs no task.
 */
bool is_left_to_sum(const struct lowering *l, const struct node *node);

/* Reports at the node being lowered, once. */
void lowering_fail(struct lowering *l, const char *reason);

/* Copies between any two views of the same shape. */
void emit_copy(struct lowering *l, struct view from, struct view to);

/* Gives a step a table that is not part of its weights. */
void attach_table(struct lowering *l, struct step *step, const uint16_t *table);

#endif
