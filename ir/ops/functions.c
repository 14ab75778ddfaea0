/* Functions of each element that are made of other operations: activations, powers, sines and
 * rounding. */
#include "ir/evaluate.h"
#include "ir/ops/compose.h"
#include "support/fp16.h"

/* Activations. */

static struct node *make_elu(struct graph *g, struct node *x, double alpha)
{
    struct attrs attrs = attrs_default(OP_ELU);
    attrs.activation.alpha = alpha;
    return graph_add(g, OP_ELU, &x, 1, &attrs);
}

static bool infer_celu(const struct check *c, struct shape *shape)
{
    return infer_unary(c, shape) &&
           (c->attrs->activation.alpha != 0 || REFUSE(c, "expects an 'alpha' other than 0"));
}

static struct node *expand_celu(struct graph *g, const struct node *node)
{
    double alpha = node->attrs.activation.alpha;
    struct node *x = node->inputs[0];
    if (alpha == 1)
        return make_elu(g, x, 1);
    struct node *exponent = make_with(g, OP_DIV, make_clamp(g, x, -INFINITY, 0), alpha);
    struct node *tail = alpha > 0 ? make_elu(g, exponent, 1)
                                  : make_with(g, OP_SUB, make_unary(g, OP_EXP, exponent), 1);
    tail = make_with(g, OP_MUL, tail, alpha);
    return make_binary(g, OP_ADD, make_unary(g, OP_RELU, x), tail);
}

static bool is_per_channel(const struct node *x, const struct node *weight)
{
    return weight->shape.rank == 1 && x->shape.rank > 1 && weight->shape.dim[0] > 1;
}

static bool infer_prelu(const struct check *c, struct shape *shape)
{
    return is_per_channel(c->in[0], c->in[1]) ? expect_vectors(c, 1, shape->dim[1])
                                              : expect_broadcast_to(c, 1, *shape);
}

static struct node *expand_prelu(struct graph *g, const struct node *node)
{
    struct node *x = node->inputs[0];
    struct node *slope = node->inputs[1];
    if (is_per_channel(x, slope))
        slope = make_per_channel(g, slope, x->shape.rank - 2);
    struct node *positive = make_unary(g, OP_RELU, x);
    struct node *negative = make_binary(g, OP_SUB, x, positive);
    return make_binary(g, OP_ADD, positive, make_binary(g, OP_MUL, negative, slope));
}

static struct node *expand_hardsigmoid(struct graph *g, const struct node *node)
{
    const struct activation_attrs *attrs = &node->attrs.activation;
    struct node *line = make_with(g, OP_MUL, node->inputs[0], attrs->alpha);
    return make_clamp(g, make_with(g, OP_ADD, line, attrs->beta), 0, 1);
}

/* tanh(softplus(x)) is 1 - 2 / ((1 + e^x)^2 + 1), or n / (n + 2) with n = e^x (e^x + 2), which
 * keeps the negative tail. From 4.5 on it rounds to 1. */
static struct node *expand_mish(struct graph *g, const struct node *node)
{
    struct node *x = node->inputs[0];
    struct node *power =
        make_unary(g, OP_EXP, make_clamp(g, x, -INFINITY, node->constant ? 20 : 4.5));
    struct node *n = make_binary(g, OP_MUL, power, make_with(g, OP_ADD, power, 2));
    struct node *gate = make_binary(g, OP_DIV, n, make_with(g, OP_ADD, n, 2));
    return make_binary(g, OP_MUL, x, make_clamp(g, gate, 0, 1));
}

static struct node *expand_softsign(struct graph *g, const struct node *node)
{
    /* Beyond this the result rounds to 1, and the divisor's reciprocal would be denormal. */
    struct node *x = node->constant ? node->inputs[0] : make_clamp(g, node->inputs[0], -8192, 8192);
    return make_binary(g, OP_DIV, x, make_with(g, OP_ADD, make_unary(g, OP_ABS, x), 1));
}

static struct node *expand_sign(struct graph *g, const struct node *node)
{
    struct node *positive = make_with(g, OP_GT, node->inputs[0], 0);
    return make_binary(g, OP_SUB, positive, make_with(g, OP_LT, node->inputs[0], 0));
}

static struct node *expand_trunc(struct graph *g, const struct node *node)
{
    struct node *size = make_unary(g, OP_FLOOR, make_unary(g, OP_ABS, node->inputs[0]));
    return make_binary(g, OP_MUL, size, make_unary(g, OP_SIGN, node->inputs[0]));
}

/* clang-format off */
EXPANSION(selu, make_with(g, OP_MUL, make_elu(g, x, 1.6732632423543772), 1.0507009873554805))
EXPANSION(hardswish, make_binary(g, OP_MUL, x, make_unary(g, OP_HARDSIGMOID, x)))
EXPANSION(neg, make_with(g, OP_MUL, x, -1))
EXPANSION(square, make_binary(g, OP_MUL, x, x))
EXPANSION(ceil, make_unary(g, OP_NEG, make_unary(g, OP_FLOOR, make_unary(g, OP_NEG, x))))
/* clang-format on */

/* Powers. */

static struct node *whole_power(struct graph *g, struct node *x, int exponent)
{
    if (exponent == 1)
        return x;
    struct node *square = make_unary(g, OP_SQUARE, whole_power(g, x, exponent / 2));
    return exponent % 2 ? make_binary(g, OP_MUL, square, x) : square;
}

/* The logarithm of zero is kept finite, so that 0 ** 0 is 1. */
static struct node *power_of_size(struct graph *g, struct node *x, struct node *exponent)
{
    struct node *logarithm = make_clamp(g, make_unary(g, OP_LOG, x), -FP16_MAX / 4, INFINITY);
    return make_unary(g, OP_EXP, make_binary(g, OP_MUL, logarithm, exponent));
}

static struct node *any_power(struct graph *g, struct node *x, struct node *exponent)
{
    struct node *size = power_of_size(g, make_unary(g, OP_ABS, x), exponent);
    double base;
    if (constant_number(g->arena, x, &base) && base >= 0)
        return size;
    struct node *half = make_with(g, OP_MUL, exponent, 0.5);
    struct node *is_odd = make_binary(g, OP_GT, half, make_unary(g, OP_FLOOR, half));
    struct node *flips = make_binary(g, OP_MUL, is_odd, make_with(g, OP_LT, x, 0));
    return make_binary(g, OP_MUL, size, make_with(g, OP_ADD, make_with(g, OP_MUL, flips, -2), 1));
}

static struct node *expand_pow(struct graph *g, const struct node *node)
{
    enum { MOST_MULTIPLIED = 32 };
    struct node *x = node->inputs[0];
    double exponent;
    if (node->constant)
        return keep_node(g, node);
    if (!constant_number(g->arena, node->inputs[1], &exponent))
        return any_power(g, x, node->inputs[1]);
    struct node *y;
    if (exponent == 0)
        y = graph_fill(g, x->shape, 1);
    else if (fabs(exponent) == 0.5)
        y = make_unary(g, exponent > 0 ? OP_SQRT : OP_RSQRT, x);
    else if (exponent != floor(exponent))
        y = power_of_size(g, x, node->inputs[1]);
    else if (fabs(exponent) <= MOST_MULTIPLIED)
        y = whole_power(g, exponent < 0 ? make_unary(g, OP_RECIPROCAL, x) : x, (int)fabs(exponent));
    else
        y = any_power(g, x, node->inputs[1]);
    return make_reshape(g, y, node->shape);
}

/* Rounding and sines, for the chip. From 1024 to 2048 the fp16 values are the integers, so a sum
 * that lands there is rounded to one. */

static struct node *lower_floor(struct graph *g, const struct node *node)
{
    struct node *x = node->inputs[0];
    struct node *positive = make_greater_steps(g, x, make_number(g, 0));
    struct node *offset = make_scaled(g, OP_SUB, positive, make_number(g, 0.5), 2048);
    struct node *sum = make_binary(g, OP_ADD, x, offset);
    if (sum)
        sum->attrs.may_overflow = true; /* only where x itself is taken */
    struct node *near = make_binary(g, OP_SUB, sum, offset);
    struct node *below = make_binary(g, OP_SUB, near, make_greater_steps(g, near, x));
    struct node *size = make_unary(g, OP_ABS, x);
    return make_where_steps(g, make_greater_steps(g, make_number(g, 1024), size), below, x);
}

/* x less its whole turns. The first two parts of 2 pi have so few bits that their multiples are
 * exact, up to 227 turns. */
static struct node *within_a_turn(struct graph *g, struct node *x)
{
    const double parts[] = {6, 9.0 / 32, 2 * M_PI - 6 - 9.0 / 32};
    struct node *turns = make_with(g, OP_MUL, x, 1 / (2 * M_PI));
    turns = make_with(g, OP_SUB, make_with(g, OP_ADD, turns, 1536), 1536);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        x = make_binary(g, OP_SUB, x, make_with(g, OP_MUL, turns, parts[i]));
    return x;
}

static struct node *lower_sin(struct graph *g, const struct node *node)
{
    return make_unary(g, OP_NEAR_SINE, within_a_turn(g, node->inputs[0]));
}

static struct node *lower_cos(struct graph *g, const struct node *node)
{
    struct node *angle = make_unary(g, OP_ABS, within_a_turn(g, node->inputs[0]));
    return make_unary(g, OP_NEAR_SINE, make_scaled(g, OP_SUB, angle, make_number(g, M_PI_2), -1));
}

enum { TANH_REACH = 4 }; /* beyond it, tanh is within 0.0007 of 1 */

/* The table of tanh is 2% off near zero, where most capped values lie. So it is x times a gate. */
static struct node *lower_softcap(struct graph *g, const struct node *node)
{
    double cap = node->attrs.activation.alpha;
    struct node *x =
        make_clamp(g, make_multiple(g, node->inputs[0], 1 / cap), -TANH_REACH, TANH_REACH);
    return make_scaled(g, OP_MUL, x, make_unary(g, OP_TANH_GATE, make_unary(g, OP_ABS, x)), cap);
}

static bool infer_softcap(const struct check *c, struct shape *shape)
{
    (void)shape;
    return fabs(log2(c->attrs->activation.alpha)) <= 14 ||
           REFUSE(c, "expects a 'cap' from 2 ** -14 to 2 ** 14");
}

/* clang-format off */
EXACT(softcap, attrs->alpha * tanh(x / attrs->alpha))
EXACT(tanh_gate, x == 0 ? 1 : tanh(x) / fmin(x, TANH_REACH))
EXACT(erf, erf(x))
EXACT(sin, sin(x))
EXACT(cos, cos(x))
EXACT(floor, floor(x))
EXACT(near_sine, sin(fmax(fmin(x, 3 * M_PI_2), -3 * M_PI_2)))

const struct op_def function_ops[OP_COUNT] = {
    [OP_SELU]  = {"selu", COMPOSED(selu), OF_X, INPLACE},
    [OP_CELU]  = {"celu", COMPOSED(celu), OF_X, INPLACE, .infer = infer_celu,
                  ATTRS(ATTR(activation, alpha, FLOAT, "1")), .defaults = &activation_defaults},
    [OP_PRELU] = {"prelu", COMPOSED(prelu), OF(2, 2, "x", "weight"), .infer = infer_prelu},
    [OP_HARDSIGMOID] = {"hardsigmoid", COMPOSED(hardsigmoid), OF_X, INPLACE, .infer = infer_unary,
                        ATTRS(ATTR(activation, alpha, FLOAT, "1 / 6"),
                              ATTR(activation, beta, FLOAT, "0.5")),
                        DEFAULTS(.activation = {.alpha = 1.0 / 6, .beta = 0.5})},
    [OP_HARDSWISH] = {"hardswish", COMPOSED(hardswish), OF_X, INPLACE},
    [OP_MISH]      = {"mish", COMPOSED(mish), OF_X, INPLACE},
    [OP_SOFTSIGN]  = {"softsign", COMPOSED(softsign), OF_X},
    [OP_NEG]       = {"neg", COMPOSED(neg), OF_X},
    [OP_SQUARE]    = {"square", COMPOSED(square), OF_X},
    [OP_SIGN]      = {"sign", COMPOSED(sign), OF_X},
    [OP_CEIL]      = {"ceil", COMPOSED(ceil), OF_X},
    [OP_TRUNC]     = {"trunc", COMPOSED(trunc), OF_X},
    [OP_POW]       = {"pow", TRAIT_PUBLIC, STAGE_SOURCE, BINARY(pow), .expand = expand_pow},

    [OP_FLOOR] = {"floor", TRAIT_PUBLIC, STAGE_DECOMPOSED, UNARY(floor), .lower = lower_floor},
    [OP_SIN]   = {"sin", TRAIT_PUBLIC, STAGE_DECOMPOSED, UNARY(sin), .lower = lower_sin},
    [OP_COS]   = {"cos", TRAIT_PUBLIC, STAGE_DECOMPOSED, UNARY(cos), .lower = lower_cos},
    [OP_ERF]   = {"erf", TRAIT_PUBLIC | TRAIT_FUSES, STAGE_LEGAL, UNARY(erf),
                  .curve = {CURVE_FROM_ZERO, .reach = 2, .below = 0, .above = 1}},
    [OP_SOFTCAP] = {"softcap", TRAIT_PUBLIC, STAGE_DECOMPOSED, INPUTS(1, 1, "x"), infer_softcap,
                    evaluate_unary, ATTRS(NAMED_ATTR("cap", activation.alpha, FLOAT, "1")),
                    .fields = activation_fields, .defaults = &activation_defaults,
                    .unary = exact_softcap, .lower = lower_softcap},
    [OP_TANH_GATE] = {"tanh_gate", 0, STAGE_LEGAL, UNARY(tanh_gate),
                      .curve = {CURVE_FROM_ZERO, .reach = TANH_REACH, .below = 1, .above = 0.25}},
    [OP_NEAR_SINE] = {"near_sine", 0, STAGE_LEGAL, UNARY(near_sine),
                      .curve = {CURVE_FROM_ZERO, .reach = 4, .below = 0, .above = -1}},
};
/* clang-format on */
