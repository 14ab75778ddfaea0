/* Short ways to add nodes to a graph, for the front ends and passes that compose operations. */
#ifndef IR_BUILD_H
#define IR_BUILD_H

#include "ir/graph.h"

/* Each of these adds a node, and passes a NULL input on as a NULL result. */
struct node *make_unary(struct graph *g, enum op op, struct node *x);
struct node *make_binary(struct graph *g, enum op op, struct node *a, struct node *b);
/* The same with a factor on the result. Also makes a matmul. */
struct node *make_scaled(struct graph *g, enum op op, struct node *a, struct node *b, double scale);
struct node *make_number(struct graph *g, double value);
/* The operation on x and a number. */
struct node *make_with(struct graph *g, enum op op, struct node *x, double value);
struct node *make_bools(struct graph *g, struct shape shape, bool value);
struct node *make_values(struct graph *g, struct shape shape, const float *values);
/* x * factor, in two steps or more if fp16 cannot hold the factor well. */
struct node *make_multiple(struct graph *g, struct node *x, double factor);
struct node *make_clamp(struct graph *g, struct node *x, double low, double high);
/* An activation in the form that is most accurate in fp16, which may be the node itself. */
struct node *make_accurate(struct graph *g, struct node *node);

struct node *make_reshape(struct graph *g, struct node *x, struct shape shape);
struct node *make_permute(struct graph *g, struct node *x, struct int_list order);
struct node *make_swapped(struct graph *g, struct node *x, int axis, int other);
/* Exchanges the last two axes. */
struct node *make_transpose(struct graph *g, struct node *x);
/* Broadcasts x to a shape. */
struct node *make_expanded(struct graph *g, struct node *x, struct shape shape);
struct node *make_slice(struct graph *g, struct node *x, int axis, int64_t start, int64_t count);
struct node *make_strided(struct graph *g, struct node *x, int axis, int64_t start, int64_t count,
                          int64_t step);
struct node *make_cat(struct graph *g, struct node *const *parts, size_t count, int axis);
/* Adds `value` before and after along an axis; a negative count crops. */
struct node *make_padded(struct graph *g, struct node *x, int axis, int64_t before, int64_t after,
                         double value);
/* Combines the parts, which it overwrites, in a balanced tree. */
struct node *make_tree(struct graph *g, enum op op, struct node **parts, size_t count);

/* The attributes of a plain sum over one axis, and the node. */
struct attrs reduce_over(int axis);
struct node *make_reduce(struct graph *g, struct node *x, const struct attrs *attrs);

/* A vector as [n, 1, ...], to broadcast along the axis that has `trailing` axes after it. */
struct node *make_per_channel(struct graph *g, struct node *vector, int trailing);

static inline int last_axis(const struct node *node)
{
    return node->shape.rank - 1;
}

#endif
