/* A compiled model but for its weights: every task, and where each constant will lie.
 * It follows from shapes alone. */
#ifndef CODEGEN_PLAN_H
#define CODEGEN_PLAN_H

#include "container/model.h"
#include "hw/stream.h"
#include "ir/graph.h"

enum blob_kind {
    BLOB_KERNEL, /* `values` [outputs, ...] and `bias`, dealt to the cores by `layout` */
    BLOB_TABLE,
    BLOB_IMAGE, /* `values` in row-major order, cut into rows of `width` padded to 64 bytes */
};

/* A piece of a program's constants. Bytes that no blob fills are zero. */
struct blob {
    enum blob_kind kind;
    int64_t offset;
    const struct node *values, *bias;
    struct kernel_layout layout;
    uint16_t table[TABLE_BYTES / 2];
    int64_t width; /* 0: one row, not padded */
};

struct program_plan {
    struct task *tasks; /* the program's stream.task_count of them */
    struct blob *blobs; /* by rising offset */
    size_t blob_count;
};

struct plan {
    struct model model;            /* all but the places in the file */
    struct program_plan *programs; /* one for each of the model's */
    const struct node **tables;    /* the constant behind each of the model's lookups */
    const struct layer **layers;   /* one for each of the model's layer names */
};

/* `graph` has been through every pass; constant nodes may be appended to it. The tasks come back
 * checked and encoded; `serial` makes each wait for all before it. NULL after an error. */
struct plan *plan_create(struct graph *graph, const struct chip *target, bool serial);

#endif
