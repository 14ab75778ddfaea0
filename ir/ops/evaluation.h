/* What an operation's `evaluate` is given, and the indexing that they share. They are written for
 * clarity and not for speed, in float with sums in double. Private to ir/. */
#ifndef IR_OPS_EVALUATION_H
#define IR_OPS_EVALUATION_H

#include "ir/op_def.h"

struct evaluation {
    const struct node *node;
    const float *const *in;
    float *out; /* on entry, the node's value at the position before, or zeros */
    struct arena *scratch;

    /* For a decoder's operations alone. */
    int64_t context, position, token;
    struct arena *lasting;
    float **memory; /* the node's own from one position to the next; NULL until it sets it */
    struct diag *diag;
    bool failed; /* and reported */
};

/* The node's shape with leading axes of 1, so that one loop serves every rank. */
static inline struct shape widened(const struct node *node)
{
    return shape_with_rank(node->shape, MAX_RANK);
}

struct index {
    int64_t at[MAX_RANK];
};

static inline struct index index_of(struct shape shape, int64_t element)
{
    struct index index = {{0}};
    for (int axis = shape.rank; axis-- > 0; element /= shape.dim[axis])
        index.at[axis] = element % shape.dim[axis];
    return index;
}

/* Broadcasts: along an axis of 1 every index means the same element. */
static inline int64_t element_at(struct shape shape, struct index index)
{
    int64_t element = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        element = element * shape.dim[axis] + (shape.dim[axis] > 1 ? index.at[axis] : 0);
    return element;
}

static inline double dot(const float *a, const float *b, int64_t b_stride, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i * b_stride];
    return sum;
}

static inline float apply_epilogue(const struct node *node, double sum)
{
    const struct epilogue *epilogue = &node->attrs.epilogue;
    return (float)op_apply_unary(epilogue->activation, &epilogue->parameters,
                                 sum * epilogue->scale);
}

/* An evaluation has one token, so a node of prefill fails it. The step is prefill's reference. */
static inline bool takes_one_token(struct evaluation *e, int64_t rows)
{
    e->failed |= rows > 1;
    return rows <= 1 || diag_error(e->diag, e->node->layer->loc, "'%s' takes many tokens at once",
                                   node_name(e->node));
}

#endif
