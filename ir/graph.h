/* The graph: operations on tensors of rank 1 to 4, with weights left on disk.
 *
 * Nodes stand in an order in which they can run. A node whose inputs are all constant is
 * itself constant: it is never given to the chip, but computed when weights are written. */
#ifndef IR_GRAPH_H
#define IR_GRAPH_H

#include "ir/op.h"
#include "support/arena.h"
#include "support/diag.h"

enum dtype {
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F32,
    DTYPE_F64,
    DTYPE_LONG_DOUBLE, /* the host's, in 16 bytes, as NumPy writes it */
    DTYPE_I8,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_U8,
    DTYPE_U16,
    DTYPE_U32,
    DTYPE_U64,
    DTYPE_BOOL,
};

int64_t dtype_bytes(enum dtype dtype);

enum source_kind {
    SOURCE_FILE,   /* at any alignment */
    SOURCE_VALUES, /* floats in memory */
    SOURCE_FILL,
    /* From `seed`, the same on every machine: uniform, with mean 0 and variance 1 / fan-in, where
     * the fan-in is the size of one row of the node's first axis, or a vector's length. */
    SOURCE_RANDOM,
};

/* Where the elements of an OP_CONSTANT come from. */
struct source {
    enum source_kind kind;
    enum dtype dtype; /* in a file; elsewhere it only tells DTYPE_BOOL from numbers */
    const char *name; /* the tensor's, for messages; NULL for a number in the model's text */
    const char *path;
    int fd; /* -1 if the file is not at hand, which only a dry run allows */
    int64_t offset;
    bool big_endian, column_major; /* of a file */
    const float *values;
    double fill;
    uint64_t seed;
};

/* One operation of the user's. Every node that passes derive from it points back here. */
struct layer {
    const char *name;
    const struct loc *loc;
};

struct node {
    enum op op;
    size_t id; /* its index in the graph */
    struct shape shape;
    struct node **inputs; /* never NULL: optional inputs are left off the end */
    size_t input_count;
    struct attrs attrs;
    const struct source *source; /* OP_CONSTANT */
    bool constant, holds_bools;
    const struct layer *layer; /* an input's name is its layer's */
};

/* What messages call a node: its tensor's name, or its layer's. */
const char *node_name(const struct node *node);
/* One value, known without reading a file: `source->fill`. */
bool node_is_number(const struct node *node);
/* Constants of DTYPE_BOOL, perhaps rearranged, or joined by mul, minimum or maximum, which in
 * PyTorch give bools again. As an attention mask it means "keep". */
bool node_is_bool(const struct node *node);

/* A convolution's groups, and 1 for any other node. */
int64_t node_groups(const struct node *node);

struct graph_output {
    const char *name;
    struct node *node;
};

struct graph {
    struct arena *arena;
    struct diag *diag;
    const char *name;
    struct node **nodes;
    size_t node_count;
    struct graph_output *outputs;
    size_t output_count;

    int64_t context; /* positions in a decoder's cache; 0 in any other graph */
    int64_t *end_tokens;
    size_t end_token_count;

    const struct layer *layer; /* given to the nodes that are added next */
};

struct graph *graph_create(struct arena *arena, struct diag *diag);
/* Sets graph->layer to a new one. It keeps both pointers. */
void graph_begin_layer(struct graph *graph, const char *name, const struct loc *loc);

/* Checks the operation, works out its shape, brings the attributes to their normal form and
 * appends the node. `attrs` may be NULL for the defaults. Reports at the layer's place and
 * returns NULL on an error; returns NULL silently if an input is NULL. */
struct node *graph_add(struct graph *graph, enum op op, struct node *const *inputs,
                       size_t input_count, const struct attrs *attrs);
struct node *graph_input(struct graph *graph, struct shape shape);
/* Copies `source`, but not what it points to. */
struct node *graph_constant(struct graph *graph, struct shape shape, const struct source *source);
struct node *graph_fill(struct graph *graph, struct shape shape, double value);
bool graph_output(struct graph *graph, const char *name, struct node *node);

/* For a loop over the nodes, which names the one some steps ahead. A large graph does not fit the
 * cache, and without this its cost for each node rises with its size. */
enum { NODES_AHEAD = 6 };
static inline void graph_prefetch(const struct graph *graph, size_t index)
{
    for (size_t at = 0; index < graph->node_count && at < sizeof(struct node); at += 64)
        __builtin_prefetch((const char *)graph->nodes[index] + at);
}

/* Drops the nodes, other than inputs, that no output needs, and renumbers the rest. */
void graph_prune(struct graph *graph);
/* Checks order, numbering, and every node's attributes and shape. */
bool graph_verify(const struct graph *graph);

/* Text that graph_parse reads back to an equal graph. */
char *graph_print(const struct graph *graph);
struct graph *graph_parse(struct arena *arena, const char *text, const char *file,
                          struct diag *diag);

#endif
