/* One node of the graph: an input, a constant, or an operation on other nodes. */
#ifndef IR_NODE_H
#define IR_NODE_H

#include "ir/op.h"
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
    /* Two to a byte, low half first. They are read into bytes, which is their dtype_bytes. */
    DTYPE_I4,
    DTYPE_U4,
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

/* The input that the node is, or is a reshape of; else NULL. Only those can be exact ids. */
struct node *node_as_ids(struct node *node);

/* A convolution's groups, and 1 for any other node. */
int64_t node_groups(const struct node *node);

#endif
