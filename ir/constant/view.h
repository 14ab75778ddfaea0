/* Views: a constant described as the way to fetch its elements, so that any range of it can be
 * read without holding the rest. Private to ir/.
 *
 * A view picks elements from a store by strides, and multiplies them by a factor. Slices,
 * permutations, broadcasts and most reshapes only change those numbers. A store is a flat run of
 * elements: a source, or something made of further views. */
#ifndef IR_CONSTANT_VIEW_H
#define IR_CONSTANT_VIEW_H

#include "ir/graph.h"
#include "support/pool.h"

/* Stores nest no deeper than this, which bounds a reader's stack and its repeated work. */
enum { MAX_STORE_DEPTH = 6 };

struct constant_view {
    const struct constant_store *store;
    struct shape shape;
    int64_t offset, strides[MAX_RANK];
    double factor;
};

enum store_kind {
    STORE_SOURCE,
    STORE_FLAT,    /* its one part, in row-major order */
    STORE_PADDED,  /* its one part, with `before` zeros ahead of it on `axis` and more behind */
    STORE_JOINED,  /* its parts, one after another on `axis` */
    STORE_MAPPED,  /* the node's operation on the elements of its one or two parts */
    STORE_ROTATED, /* its one part, its columns times `factors`, and mixed in blocks */
};

struct constant_store {
    enum store_kind kind;
    const struct node *node;
    struct shape shape;
    int depth;
    const struct source *source;
    const struct constant_view *parts;
    size_t part_count;
    int axis;
    int64_t before;
    const int64_t *starts; /* where each joined part begins on `axis` */
    const float *factors;
};

struct constant_reading {
    bool halves;  /* the output is fp16, not float */
    bool suspect; /* an fp16 value that is not finite was met, though perhaps not kept */
    int error;    /* the first errno */
    const struct source *failed; /* where that came from */
};

/* Elements first to first + count in row-major order. Allocates nothing. */
void view_read(const struct constant_view *view, int64_t first, int64_t count, void *out,
               struct constant_reading *reading);
/* Follows an element back to the store that it comes from, and its index there. */
const struct constant_store *view_trace(const struct constant_view *view, int64_t *element);
/* Reports the `error` of a reading. Returns false. */
bool view_report_error(const struct node *node, const struct source *failed, int error,
                       struct diag *diag);

/* Moves the first axis to the end. Returns whether a file is then read in longer runs. */
bool view_transpose(struct arena *arena, struct constant_view *view);

bool view_is_dense(const struct constant_view *view);
/* All of `source`, which has the node's shape. */
struct constant_view view_of_source(struct arena *arena, const struct node *node,
                                    const struct source *source);
/* Of any constant node. What cannot be streamed is computed now, and held in the arena.
 * `pool` may lend threads for that, or be NULL. */
bool view_open(struct arena *arena, struct pool *pool, const struct node *node,
               struct constant_view *view, struct diag *diag);

#endif
