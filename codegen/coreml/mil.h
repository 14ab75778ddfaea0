/* Builds one ML Program, an operation at a time, and serialises the model around it. It knows
 * Core ML's encoding, and nothing of what the operations mean. */
#ifndef CODEGEN_COREML_MIL_H
#define CODEGEN_COREML_MIL_H

#include "codegen/weights/pool.h"
#include "ir/graph.h"
#include "support/map.h"
#include "support/text.h"

/* The format's own numbers. */
enum mil_element {
    MIL_BOOL = 1,
    MIL_STRING = 2,
    MIL_FP16 = 10,
    MIL_INT8 = 21,
    MIL_INT32 = 23,
    MIL_UINT4 = 35
};

/* A variable of the program. A scalar has rank 0. */
struct mil_value {
    const char *name;
    enum mil_element element;
    struct shape shape;
};

/* The weight file is a header, then for each blob a header and its data, all aligned to this. */
enum { BLOB_HEADER_BYTES = 64 };

struct mil {
    struct arena *arena;
    const char *layer; /* the operations added next are named after it */
    struct weight_pool *weights;
    struct blob *blobs; /* each `offset` is that of the data in the weight file */
    size_t blob_count;
    int64_t file_bytes;
    struct rounded_layer *rounded; /* one for each compressed weight */
    size_t rounded_count;
    size_t operation_count; /* other than constants */
    const char *states[2];  /* their names */
    size_t output_count;
    /* The function in whose weight file this one finds or adds its weights, or NULL. */
    struct mil *lender;
    struct mil_private *private;
};

/* A name that Core ML allows, like `wanted` and not yet in `taken`, to which it is added. */
const char *mil_claim_name(struct names *taken, const char *wanted);
/* Whether that would be `name` itself. */
bool mil_name_is_free(const struct names *taken, const char *name);

/* `taken` has every name that inputs, outputs and states will have. */
struct mil *mil_create(struct arena *arena, struct names *taken);
struct mil_value mil_input(struct mil *m, const char *name, enum mil_element element,
                           struct shape shape);
struct mil_value mil_state(struct mil *m, const char *name, struct shape shape);
void mil_output(struct mil *m, const char *name, struct mil_value value, struct shape shape);

struct mil_value mil_int(struct mil *m, int64_t value);
struct mil_value mil_ints(struct mil *m, const int64_t *values, int count);
struct mil_value mil_bool(struct mil *m, bool value);
struct mil_value mil_falses(struct mil *m, int count);
struct mil_value mil_half(struct mil *m, double value);
struct mil_value mil_string(struct mil *m, const char *value);
/* The elements of a constant node, in the weight file, under any shape of as many. */
struct mil_value mil_weight(struct mil *m, const struct node *node, struct shape shape);
/* The weight of a node whose storage is compressed: codes, and a scale for each output. */
struct mil_value mil_compressed_weight(struct mil *m, const struct node *node, struct shape shape);

struct mil_argument {
    const char *key; /* NULL ends the list; neighbours with one key make a tuple */
    struct mil_value value;
};

/* The result has `shape`, and the element type of the first argument. */
struct mil_value mil_operation(struct mil *m, const char *type, struct shape shape,
                               const struct mil_argument *arguments);
#define MIL(m, type, shape, ...)                                                                   \
    mil_operation(m, type, shape, (const struct mil_argument[]){__VA_ARGS__, {0}})
/* Adds nothing if the shape is the same. */
struct mil_value mil_reshape(struct mil *m, struct mil_value x, struct shape shape);
struct mil_value mil_to_half(struct mil *m, struct mil_value x);
void mil_write_state(struct mil *m, struct mil_value state, struct mil_value value);

/* The contents of model.mlmodel. `host`, if not NULL, becomes the metadata "anecc.decoder".
 * `prefill`, if not NULL, becomes a second function, and `m` the default one. */
uint8_t *mil_serialise(const struct mil *m, const struct mil *prefill, const char *summary,
                       const char *host, size_t *bytes);

#endif
