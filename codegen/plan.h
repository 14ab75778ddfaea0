/* A compiled model but for its weights: every task, and where each constant will lie.
 * It follows from shapes alone. */
#ifndef CODEGEN_PLAN_H
#define CODEGEN_PLAN_H

#include "codegen/weights/pool.h"
#include "container/model.h"
#include "ir/graph.h"

struct program_plan {
    struct task *tasks; /* the program's stream.task_count of them */
    struct blob *blobs; /* by rising offset; constant bytes that none fills are zero */
    size_t blob_count;
};

struct plan {
    struct model model;            /* all but the places in the file */
    struct program_plan *programs; /* one for each of the model's */
    struct weight_pool *weights;
    const struct node **tables;  /* the constant behind each of the model's lookups */
    const struct layer **layers; /* one for each of the model's layer names */
};

/* `graph` has been through every pass; constant nodes may be appended to it. The tasks come back
 * checked and encoded; `serial` makes each wait for all before it. NULL after an error. */
struct plan *plan_create(struct graph *graph, const struct chip *target, bool serial);

#endif
