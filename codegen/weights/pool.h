/* A model's packed weights: all that it reads but does not compute, in the form that it is read in.
 *
 * The pool takes a description of such bytes, and gives back one object that stands for them and
 * knows their size. Nothing is read or packed until a file is written. */
#ifndef CODEGEN_WEIGHTS_POOL_H
#define CODEGEN_WEIGHTS_POOL_H

#include "hw/stream.h"
#include "support/map.h"

struct node;

enum weight_kind {
    WEIGHT_KERNEL, /* `values` [outputs, ...] and `bias`, dealt to the cores by `layout` */
    WEIGHT_TABLE,  /* an activation's `table` by itself */
    WEIGHT_IMAGE,  /* `values` in row-major order, cut into rows of `width` padded to 64 bytes */
    /* `values` [outputs, ...] as codes of `layout.format` in row-major order, low bits first; and
     * at weight_scales_offset a scale for each output. The line before those is left unwritten. */
    WEIGHT_CODES,
};

/* All that the packed bytes depend on. A part of a constant is a node that slices it. */
struct weight_key {
    enum weight_kind kind;
    const struct node *values, *bias;
    struct kernel_layout layout;
    uint16_t table[TABLE_BYTES / 2]; /* of a kernel, only if `layout.table` */
    int64_t width;                   /* 0: one row, not padded */
    double factor;                   /* on a compressed kernel's results; it joins the scales */
};

int64_t weight_key_bytes(const struct weight_key *key);
/* True only if they pack to the same bytes. Constants are compared by where they are stored, or
 * by their values if those are in memory, and by what is done to them, so the two may come from
 * different graphs. */
bool weight_key_equal(const struct weight_key *a, const struct weight_key *b);
int64_t weight_scales_offset(const struct weight_key *key);
/* Elements from one row of an image to the next. */
int64_t weight_image_pitch(const struct weight_key *key);

/* Sums of squares over a compressed kernel: of its weights, and of what rounding changed in them.
 */
struct rounding_loss {
    double weights, errors;
};

struct packed_weight {
    struct weight_key key;
    size_t id; /* its index in the pool */
    int64_t bytes;
    struct rounding_loss *loss; /* zeros until it is written */
};

/* A layer, or a piece of one, that is stored as that weight. */
struct rounded_layer {
    const char *name;
    const struct packed_weight *weight;
};

struct weight_pool {
    struct arena *arena;
    const struct packed_weight **weights;
    size_t count;
    bool merges; /* equal keys give one weight; at first false */

    /* The rest is private. */
    struct names by_hash; /* a list of weights for each */
};

struct weight_pool *weight_pool_create(struct arena *arena);

/* Equal tables are one packed weight. Unless the pool `merges`, any other request makes its own. */
const struct packed_weight *weight_pool_get(struct weight_pool *pool, const struct weight_key *key);

/* The same for each kind. A kernel's `bias` and `table` are read only if its layout has them. */
const struct packed_weight *weight_pool_kernel(struct weight_pool *pool, const struct node *values,
                                               const struct node *bias,
                                               const struct kernel_layout *layout,
                                               const uint16_t *table);
const struct packed_weight *weight_pool_table(struct weight_pool *pool, const uint16_t *table);
const struct packed_weight *weight_pool_image(struct weight_pool *pool, const struct node *values,
                                              int64_t width);

/* A packed weight at its place: among a program's constants, or in a file. */
struct blob {
    const struct packed_weight *weight;
    int64_t offset;
};

#endif
