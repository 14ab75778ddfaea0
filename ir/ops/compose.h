/* The parts that compositions share, and the hooks that one family lends another. Like those of
 * ir/build.h, each function passes a NULL input on as a NULL result. Private to ir/.
 *
 * Nodes run in the order in which they are made, so only one argument of a call may make any. */
#ifndef IR_OPS_COMPOSE_H
#define IR_OPS_COMPOSE_H

#include "ir/build.h"
#include "ir/ops/define.h"

/* One input's share of one output along an axis. */
struct share {
    int64_t output, input;
    double weight;
};

/* Sums of inputs along an axis, by products with constant matrices. `taps` is in the order of the
 * outputs, of which each has at least one. */
struct node *make_resampled(struct graph *g, struct node *x, int axis, const struct share *taps,
                            size_t count);
/* The inputs at `indices` along an axis: by slices where few will do, and else by products. */
struct node *make_selected(struct graph *g, struct node *x, int axis, const int64_t *indices,
                           int64_t count);
/* Whether that many taps or indices may be listed. Reports if not. */
bool can_list(struct graph *g, double count);

struct node *make_pad(struct graph *g, struct node *x, struct int_list pad, enum pad_mode mode);
/* [..., c * rows * columns, h, w] -> [..., c, h * rows, w * columns] */
struct node *make_shuffled(struct graph *g, struct node *x, int64_t rows, int64_t columns);
/* Sum, mean or amax over `dims`, keeping the rank. */
struct node *make_reduction(struct graph *g, enum op op, struct node *x, struct int_list dims);

/* a > b and where(condition, a, b), in operations that every back end has. */
struct node *make_greater_steps(struct graph *g, struct node *a, struct node *b);
struct node *make_where_steps(struct graph *g, struct node *condition, struct node *a,
                              struct node *b);

/* The node as it stands: for an `expand` hook that finds nothing to compose. */
static inline struct node *keep_node(struct graph *g, const struct node *node)
{
    return graph_append(g, node->op, node->inputs, node->input_count, &node->attrs);
}

bool infer_binary(const struct check *c, struct shape *shape);
void evaluate_binary(struct evaluation *e);
bool infer_unary(const struct check *c, struct shape *shape);
void evaluate_unary(struct evaluation *e);
bool infer_reduction(const struct check *c, struct shape *shape);
bool infer_softmax(const struct check *c, struct shape *shape);
bool expect_eps(const struct check *c, double eps);

struct node *expand_pad(struct graph *g, const struct node *node);
struct node *expand_row_norm(struct graph *g, const struct node *node);
struct node *expand_convolution(struct graph *g, const struct node *node);
struct node *expand_transposed_convolution(struct graph *g, const struct node *node);
struct node *expand_pool(struct graph *g, const struct node *node);

extern const struct attr_spec reduction_attrs[];

/* Defines exact_NAME, the value of an expression in `x` and `attrs`. */
#define EXACT(name, expression)                                                                    \
    static double exact_##name(const struct activation_attrs *attrs, double x)                     \
    {                                                                                              \
        (void)attrs;                                                                               \
        return expression;                                                                         \
    }
/* Defines expand_NAME, the node that an expression in `g`, `x` and `node` makes. */
#define EXPANSION(name, expression)                                                                \
    static struct node *expand_##name(struct graph *g, const struct node *node)                    \
    {                                                                                              \
        struct node *x = node->inputs[0];                                                          \
        return expression;                                                                         \
    }

#define BINARY(function) INPUTS(2, 2, "a", "b"), infer_binary, evaluate_binary, .binary = function
#define UNARY(name)                                                                                \
    INPUTS(1, 1, "x"), infer_unary, evaluate_unary,                                                \
        .fields = activation_fields, .defaults = &activation_defaults, .unary = exact_##name
#define INPLACE IDLE({"inplace", NULL})
/* An operation that graph_add replaces at once. */
#define COMPOSED(name) TRAIT_PUBLIC, STAGE_SOURCE, .expand = expand_##name
#define OF_X .min_inputs = 1, .max_inputs = 1, .inputs = {"x"}
#define OF(least, most, ...) .min_inputs = least, .max_inputs = most, .inputs = {__VA_ARGS__}

#endif
