/* Comparisons, and what works on their results. A bool is 0 or 1 in fp16.
 *
 * All are made of `gt` and `where`, whose steps are exact for any finite fp16 values. They rely on
 * the planar engine, which keeps denormals and lets a result overflow to infinity. */
#include "ir/ops/compose.h"
#include "support/fp16.h"

static double greater(double a, double b)
{
    return a > b;
}

static struct node *saturated(struct graph *g, struct node *x)
{
    if (x && node_is_number(x))
        return make_number(g, fp16_saturate(x->source->fill));
    return x && x->constant ? make_clamp(g, x, -FP16_MAX, FP16_MAX) : x;
}

static struct node *overflowing(struct node *node)
{
    if (node)
        node->attrs.may_overflow = true;
    return node;
}

/* A threshold that would round to zero stays on its own side of it, as in x < 1e-12. */
static struct node *off_zero(struct graph *g, struct node *x, double least)
{
    double share = x && node_is_number(x) ? x->source->fill / least : 0;
    return share > 0 && share < 1 ? make_number(g, least) : x;
}

/* Two fp16 values that differ do so by 2^-24 or more, which two factors bring to 1. */
struct node *make_greater_steps(struct graph *g, struct node *a, struct node *b)
{
    a = off_zero(g, saturated(g, a), 0x1p-24);
    b = off_zero(g, saturated(g, b), -0x1p-24);
    struct node *excess = a && a->constant ? make_scaled(g, OP_SUB, b, a, -0x1p14)
                                           : make_scaled(g, OP_SUB, a, b, 0x1p14);
    return make_clamp(g, overflowing(make_with(g, OP_MUL, overflowing(excess), 0x1p10)), 0, 1);
}

static struct node *at_most(struct graph *g, struct node *x, struct node *limit)
{
    x = saturated(g, x);
    return x && x->constant ? make_binary(g, OP_MINIMUM, limit, x)
                            : make_binary(g, OP_MINIMUM, x, limit);
}

/* The branch not taken is held down to the lowest value, so not even an infinity in it shows. */
struct node *make_where_steps(struct graph *g, struct node *condition, struct node *a,
                              struct node *b)
{
    struct node *sign = make_scaled(g, OP_SUB, condition, make_number(g, 0.5), 2);
    a = at_most(g, a, make_with(g, OP_MUL, sign, FP16_MAX));
    b = at_most(g, b, make_with(g, OP_MUL, sign, -FP16_MAX));
    return make_binary(g, OP_MAXIMUM, a, b);
}

/* The steps are arithmetic, but an attention that follows must still see bools. */
static struct node *lowered(struct graph *g, const struct node *node, struct node *steps)
{
    if (steps)
        steps->holds_bools = node->holds_bools;
    return make_reshape(g, steps, node->shape);
}

static struct node *lower_gt(struct graph *g, const struct node *node)
{
    struct node *a = node->inputs[0];
    struct node *b = node->inputs[1];
    if (node_is_number(a) && a->source->fill == 1 && node_is_bool(b)) /* logical_not */
        return lowered(g, node, make_scaled(g, OP_SUB, b, a, -1));
    return lowered(g, node, make_greater_steps(g, a, b));
}

static struct node *lower_where(struct graph *g, const struct node *node)
{
    struct node *const *in = node->inputs;
    return lowered(g, node, make_where_steps(g, in[0], in[1], in[2]));
}

static bool infer_where(const struct check *c, struct shape *shape)
{
    for (size_t i = 1; i < c->node->input_count; i++)
        if (!shape_broadcast(*shape, c->in[i]->shape, shape))
            return cannot_pair(c, "broadcast", i, "");
    return true;
}

static void evaluate_where(struct evaluation *e)
{
    struct node *const *in = e->node->inputs;
    struct shape result = widened(e->node);
    struct shape shapes[] = {widened(in[0]), widened(in[1]), widened(in[2])};
    for (int64_t i = 0, end = shape_elements(result); i < end; i++) {
        struct index index = index_of(result, i);
        int branch = e->in[0][element_at(shapes[0], index)] != 0 ? 1 : 2;
        e->out[i] = e->in[branch][element_at(shapes[branch], index)];
    }
}

static struct node *make_bool(struct graph *g, struct node *x)
{
    return !x || node_is_bool(x) ? x : make_with(g, OP_GT, make_unary(g, OP_ABS, x), 0);
}

static struct node *make_not(struct graph *g, struct node *x)
{
    x = make_bool(g, x);
    return make_binary(g, OP_GT, make_number(g, 1), x);
}

static struct node *of_bools(struct graph *g, enum op op, const struct node *node)
{
    struct node *a = make_bool(g, node->inputs[0]);
    return make_binary(g, op, a, make_bool(g, node->inputs[1]));
}

static struct node *expand_ne(struct graph *g, const struct node *node)
{
    struct node *above = make_binary(g, OP_GT, node->inputs[0], node->inputs[1]);
    return make_binary(g, OP_MAXIMUM, above,
                       make_binary(g, OP_GT, node->inputs[1], node->inputs[0]));
}

static struct node *expand_where(struct graph *g, const struct node *node)
{
    struct node *const *in = node->inputs;
    if (in[0]->op == OP_CONSTANT && in[0]->source->kind == SOURCE_FILL)
        return make_expanded(g, in[in[0]->source->fill != 0 ? 1 : 2], node->shape);
    struct node *condition = make_bool(g, in[0]);
    return condition ? graph_append(g, OP_WHERE, (struct node *[]){condition, in[1], in[2]}, 3,
                                    &node->attrs)
                     : NULL;
}

static bool infer_masked_fill(const struct check *c, struct shape *shape)
{
    return expect_broadcast_to(c, 1, *shape) && expect_broadcast_to(c, 2, *shape);
}

static struct node *expand_masked_fill(struct graph *g, const struct node *node)
{
    struct node *const *in = node->inputs;
    return graph_add(g, OP_WHERE, (struct node *[]){in[1], in[2], in[0]}, 3, NULL);
}

/* The chip has no NaN: it gives zero instead. A constant is a NaN if its size is neither above
 * zero nor below one. */
static struct node *expand_isnan(struct graph *g, const struct node *node)
{
    if (!node->constant)
        return make_bools(g, node->shape, false);
    struct node *size = make_unary(g, OP_ABS, node->inputs[0]);
    struct node *positive = make_with(g, OP_GT, size, 0);
    return make_not(g, make_binary(g, OP_MAXIMUM, positive, make_with(g, OP_LT, size, 1)));
}

static struct node *expand_to(struct graph *g, const struct node *node)
{
    struct node *x = node->inputs[0];
    if (node->attrs.dtype == CAST_BOOL)
        return make_bool(g, x);
    if (node_is_bool(x))
        return make_with(g, OP_ADD, x, 0); /* a number again; a pass drops the sum */
    return node->attrs.dtype == CAST_INT ? make_unary(g, OP_TRUNC, x) : x;
}

/* clang-format off */
EXPANSION(lt, make_binary(g, OP_GT, node->inputs[1], x))
EXPANSION(le, make_not(g, make_binary(g, OP_GT, x, node->inputs[1])))
EXPANSION(ge, make_not(g, make_binary(g, OP_GT, node->inputs[1], x)))
EXPANSION(eq, make_not(g, make_binary(g, OP_NE, x, node->inputs[1])))
EXPANSION(not, make_not(g, x))
/* clang-format on */

static struct node *expand_and(struct graph *g, const struct node *node)
{
    return of_bools(g, OP_MINIMUM, node);
}

static struct node *expand_or(struct graph *g, const struct node *node)
{
    return of_bools(g, OP_MAXIMUM, node);
}

static struct node *expand_xor(struct graph *g, const struct node *node)
{
    return of_bools(g, OP_NE, node);
}

static const char *const cast_types[] = {"float", "bool", "int", NULL};

#define PAIR OF(2, 2, "a", "b"), .infer = infer_binary

/* clang-format off */
const struct op_def logic_ops[OP_COUNT] = {
    [OP_GT] = {"gt", TRAIT_PUBLIC | TRAIT_GIVES_BOOLS, STAGE_SOURCE, BINARY(greater),
               .lower = lower_gt},
    [OP_GE] = {"ge", COMPOSED(ge), PAIR},
    [OP_LT] = {"lt", COMPOSED(lt), PAIR},
    [OP_LE] = {"le", COMPOSED(le), PAIR},
    [OP_EQ] = {"eq", COMPOSED(eq), PAIR},
    [OP_NE] = {"ne", COMPOSED(ne), PAIR},
    [OP_LOGICAL_AND] = {"logical_and", COMPOSED(and), PAIR},
    [OP_LOGICAL_OR]  = {"logical_or",  COMPOSED(or), PAIR},
    [OP_LOGICAL_XOR] = {"logical_xor", COMPOSED(xor), PAIR},
    [OP_LOGICAL_NOT] = {"logical_not", COMPOSED(not), OF_X},
    [OP_ISNAN] = {"isnan", COMPOSED(isnan), OF_X},
    [OP_WHERE] = {"where", TRAIT_PUBLIC | TRAIT_KEEPS_BOOLS, STAGE_SOURCE,
                  INPUTS(3, 3, "condition", "a", "b"), infer_where, evaluate_where,
                  .expand = expand_where, .lower = lower_where},
    [OP_MASKED_FILL] = {"masked_fill", COMPOSED(masked_fill), OF(3, 3, "x", "mask", "value"),
                        .infer = infer_masked_fill},
    [OP_TO] = {"to", COMPOSED(to), OF_X, ATTRS(NAMED_CHOICE("dtype", dtype, REQUIRED, cast_types))},
};
/* clang-format on */
