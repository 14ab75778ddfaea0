/* What the passes share: a walk that copies a graph through a rule, and short ways to add nodes. */
#ifndef PASSES_REWRITE_H
#define PASSES_REWRITE_H

#include "passes/passes.h"

struct rewriter {
    const struct pass_options *options;
    struct pass_log *log;
    struct arena *lasting; /* outlives the pass's graph: for values and notes */
    const struct graph *old;
    struct graph *graph;
    const size_t *uses;        /* of each old node; an output counts as one */
    const struct node *origin; /* the old node in hand */
    void *state;               /* the pass's own */
};

/* Gets the copy of r->origin, and returns it or what replaces it; NULL after an error. */
typedef struct node *rewrite_rule(struct rewriter *r, struct node *node);

/* Fills r->graph from r->old. The rule sees constant nodes only if asked to. */
bool rewrite_graph(struct rewriter *r, rewrite_rule *rule, bool constants_too);

/* The passes. */
bool fold_constants(struct rewriter *r);
bool decompose(struct rewriter *r);
bool legalize(struct rewriter *r);
bool simplify(struct rewriter *r);
bool fuse(struct rewriter *r);
bool fold_rows(struct rewriter *r);
bool pad_inputs(struct rewriter *r);
bool tile(struct rewriter *r);
bool avoid_alias(struct rewriter *r);
bool lay_out(struct rewriter *r);

/* Whether a constant that stands in the model's text has a value of greater size. */
bool is_known_to_exceed(const struct node *node, double limit);

/* Each of these adds a node, and passes a NULL input on as a NULL result. */
struct node *make_unary(struct graph *g, enum op op, struct node *x);
struct node *make_binary(struct graph *g, enum op op, struct node *a, struct node *b);
/* The same with a factor on the result. Also makes a matmul. */
struct node *make_scaled(struct graph *g, enum op op, struct node *a, struct node *b, double scale);
struct node *make_number(struct graph *g, double value);
struct node *make_values(struct graph *g, struct shape shape, const float *values);
/* x * factor, in two steps or more if fp16 cannot hold the factor well. */
struct node *make_multiple(struct graph *g, struct node *x, double factor);
struct node *make_clamp(struct graph *g, struct node *x, double low, double high);

struct node *make_reshape(struct graph *g, struct node *x, struct shape shape);
struct node *make_permute(struct graph *g, struct node *x, struct int_list order);
/* Exchanges the last two axes. */
struct node *make_transpose(struct graph *g, struct node *x);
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
