/* The operations that work on each element alone: arithmetic, and activations.
 *
 * An activation is its exact function and its curve. From those come constant folding, the
 * reference, the chip's table and, with TRAIT_FUSES, fusion into a product. */
#include "ir/ops/compose.h"

/* Two inputs, which broadcast. */

static double add(double a, double b)
{
    return a + b;
}

static double subtract(double a, double b)
{
    return a - b;
}

static double multiply(double a, double b)
{
    return a * b;
}

static double divide(double a, double b)
{
    return a / b;
}

static double maximum(double a, double b)
{
    return a > b || isnan(a) ? a : b;
}

static double minimum(double a, double b)
{
    return a < b || isnan(a) ? a : b;
}

bool infer_binary(const struct check *c, struct shape *shape)
{
    return shape_broadcast(c->in[0]->shape, c->in[1]->shape, shape) ||
           cannot_pair(c, "broadcast", 1, "");
}

void evaluate_binary(struct evaluation *e)
{
    const struct node *node = e->node;
    double (*function)(double, double) = op_def(node->op)->binary;
    struct shape a = widened(node->inputs[0]);
    struct shape b = widened(node->inputs[1]);
    struct shape result = widened(node);
    for (int64_t i = 0, end = shape_elements(result); i < end; i++) {
        struct index index = index_of(result, i);
        e->out[i] = apply_epilogue(
            node, function(e->in[0][element_at(a, index)], e->in[1][element_at(b, index)]));
    }
}

static bool infer_gain_offset(const struct check *c, struct shape *shape)
{
    struct shape pairs = *shape;
    pairs.dim[pairs.rank - 1] = 2;
    return shape_from_end(c->in[1]->shape, 1) == 2 ? expect_broadcast_to(c, 1, pairs)
                                                   : expect_shape(c, 1, pairs);
}

static void evaluate_gain_offset(struct evaluation *e)
{
    struct shape x = widened(e->node);
    struct shape pairs = widened(e->node->inputs[1]);
    for (int64_t i = 0, end = shape_elements(x); i < end; i++) {
        struct index index = index_of(x, i);
        index.at[MAX_RANK - 1] = 0;
        const float *pair = e->in[1] + element_at(pairs, index);
        e->out[i] = (float)(((double)e->in[0][i] - pair[0]) * pair[1]);
    }
}

/* One input. */

const struct attrs activation_defaults = {
    .activation = {.negative_slope = 0.01, .alpha = 1, .min = -INFINITY, .max = INFINITY},
};

const struct attr_spec activation_fields[] = {
    ATTR(activation, eps, FLOAT, ""),
    ATTR(activation, negative_slope, FLOAT, ""),
    ATTR(activation, alpha, FLOAT, ""),
    ATTR(activation, min, FLOAT, ""),
    ATTR(activation, max, FLOAT, ""),
    ATTR(activation, approximate, APPROXIMATE, ""),
    {0},
};

bool infer_unary(const struct check *c, struct shape *shape)
{
    (void)shape;
    return expect_finite(c, "negative_slope", c->attrs->activation.negative_slope) &&
           expect_finite(c, "alpha", c->attrs->activation.alpha);
}

void evaluate_unary(struct evaluation *e)
{
    const struct op_def *def = op_def(e->node->op);
    for (int64_t i = 0, end = shape_elements(e->node->shape); i < end; i++)
        e->out[i] = (float)def->unary(&e->node->attrs.activation, e->in[0][i]);
}

/* Unlike fmin and fmax, it lets a NaN through. The upper bound wins, as in PyTorch. */
static double clamp(double x, double low, double high)
{
    double raised = x < low ? low : x;
    return raised > high ? high : raised;
}

/* clang-format off */
EXACT(copy, x)
EXACT(abs, fabs(x))
EXACT(relu, clamp(x, 0, INFINITY))
EXACT(relu6, clamp(x, 0, 6))
EXACT(clamp, clamp(x, attrs->min, attrs->max))
EXACT(leaky_relu, x < 0 ? x * attrs->negative_slope : x)
EXACT(half_above, x < attrs->min ? 1 : 0.5)
EXACT(sigmoid, 1 / (1 + exp(-x)))
EXACT(tanh, tanh(x))
EXACT(silu, x * exact_sigmoid(attrs, x))
/* Written with erfc and the sigmoid, which keep their precision in the negative tail. */
EXACT(gelu_gate, attrs->approximate
                     ? exact_sigmoid(attrs, 2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))
                     : erfc(-x / M_SQRT2) / 2)
EXACT(gelu, x * exact_gelu_gate(attrs, x))
EXACT(softplus_tail, log1p(exp(-x)))
EXACT(softplus, clamp(x, 0, INFINITY) + exact_softplus_tail(attrs, fabs(x)))
EXACT(elu, x < 0 ? attrs->alpha * expm1(x) : x)
EXACT(exp, exp(x))
EXACT(exp2, exp2(x))
EXACT(log, log(x))
EXACT(log2, log2(x))
EXACT(sqrt, sqrt(x))
EXACT(rsqrt, 1 / sqrt(x + attrs->eps))
EXACT(reciprocal, 1 / x)
/* clang-format on */

static void adjust_clamp(const struct activation_attrs *attrs, struct curve *curve)
{
    curve->below = attrs->min;
    curve->above = attrs->max;
}

static void adjust_leaky_relu(const struct activation_attrs *attrs, struct curve *curve)
{
    curve->slope = attrs->negative_slope;
}

static void adjust_half_above(const struct activation_attrs *attrs, struct curve *curve)
{
    curve->reach = attrs->min;
}

static void adjust_elu(const struct activation_attrs *attrs, struct curve *curve)
{
    curve->below = -attrs->alpha;
}

/* One table is coarse beside these functions' small values. A gate that is flat at both ends,
 * times x, is not. */
static struct node *gated(struct graph *g, const struct node *node, enum op gate)
{
    return make_binary(g, OP_MUL, node->inputs[0],
                       graph_add(g, gate, node->inputs, 1, &node->attrs));
}

static struct node *accurate_silu(struct graph *g, const struct node *node)
{
    return gated(g, node, OP_SIGMOID);
}

static struct node *accurate_gelu(struct graph *g, const struct node *node)
{
    return gated(g, node, OP_GELU_GATE);
}

static struct node *accurate_softplus(struct graph *g, const struct node *node)
{
    struct node *x = node->inputs[0];
    struct node *tail = make_unary(g, OP_SOFTPLUS_TAIL, make_unary(g, OP_ABS, x));
    return make_binary(g, OP_ADD, make_unary(g, OP_RELU, x), tail);
}

/* exp(x) - 1 cancels near zero. It equals tanh(x / 2) * (exp(x) + 1), which does not. */
static struct node *accurate_elu(struct graph *g, const struct node *node)
{
    struct node *negative = make_clamp(g, node->inputs[0], -INFINITY, 0);
    struct node *half_tanh = make_unary(g, OP_TANH, make_multiple(g, negative, 0.5));
    struct node *power = make_unary(g, OP_EXP, negative);
    struct node *sum = make_binary(g, OP_ADD, power, make_number(g, 1));
    struct node *tail =
        make_multiple(g, make_binary(g, OP_MUL, half_tanh, sum), node->attrs.activation.alpha);
    return make_binary(g, OP_ADD, make_unary(g, OP_RELU, node->inputs[0]), tail);
}

enum { ACTIVATION = TRAIT_PUBLIC | TRAIT_FUSES, LOGICAL = TRAIT_PUBLIC | TRAIT_KEEPS_BOOLS };

/* clang-format off */
const struct op_def elementwise_ops[OP_COUNT] = {
    [OP_ADD]     = {"add",     TRAIT_PUBLIC, STAGE_LEGAL,  BINARY(add), IDLE({"alpha", "1"})},
    [OP_SUB]     = {"sub",     TRAIT_PUBLIC, STAGE_LEGAL,  BINARY(subtract), IDLE({"alpha", "1"})},
    [OP_MUL]     = {"mul",     LOGICAL,      STAGE_LEGAL,  BINARY(multiply)},
    [OP_DIV]     = {"div",     TRAIT_PUBLIC, STAGE_SOURCE, BINARY(divide)},
    [OP_MAXIMUM] = {"maximum", LOGICAL,      STAGE_LEGAL,  BINARY(maximum)},
    [OP_MINIMUM] = {"minimum", LOGICAL,      STAGE_LEGAL,  BINARY(minimum)},
    [OP_GAIN_OFFSET] = {"gain_offset", 0, STAGE_LEGAL, INPUTS(2, 2, "x", "s"),
                        infer_gain_offset, .evaluate = evaluate_gain_offset},

    /* The chip has these without a table. */
    [OP_COPY] = {"copy", 0,            STAGE_LEGAL, UNARY(copy)},
    [OP_ABS]  = {"abs",  TRAIT_PUBLIC, STAGE_LEGAL, UNARY(abs)},
    [OP_RELU] = {"relu", ACTIVATION,   STAGE_LEGAL, UNARY(relu), INPLACE},

    [OP_RELU6]      = {"relu6", ACTIVATION, STAGE_LEGAL, UNARY(relu6), INPLACE,
                       .curve = {CURVE_LINES, .below = 0, .above = 6, .slope = 1}},
    [OP_CLAMP]      = {"clamp", ACTIVATION, STAGE_LEGAL, UNARY(clamp),
                       ATTRS(ATTR(activation, min, FLOAT, "none"),
                             ATTR(activation, max, FLOAT, "none")),
                       .curve = {CURVE_LINES, .slope = 1}, .adjust_curve = adjust_clamp},
    [OP_LEAKY_RELU] = {"leaky_relu", ACTIVATION, STAGE_LEGAL, UNARY(leaky_relu), INPLACE,
                       ATTRS(ATTR(activation, negative_slope, FLOAT, "0.01")),
                       .curve = {CURVE_LINES, .below = -INFINITY, .above = INFINITY},
                       .adjust_curve = adjust_leaky_relu},
    [OP_HALF_ABOVE] = {"half_above", 0, STAGE_LEGAL, UNARY(half_above),
                       .curve = {CURVE_STEP, .below = 1, .above = 0.5},
                       .adjust_curve = adjust_half_above},

    [OP_SIGMOID]   = {"sigmoid", ACTIVATION, STAGE_LEGAL, UNARY(sigmoid),
                      .curve = {CURVE_SMOOTH, .reach = 8, .below = 0, .above = 1}},
    [OP_TANH]      = {"tanh", ACTIVATION, STAGE_LEGAL, UNARY(tanh),
                      .curve = {CURVE_FROM_ZERO, .reach = 4, .below = 0, .above = 1}},
    [OP_SILU]      = {"silu", ACTIVATION, STAGE_LEGAL, UNARY(silu), INPLACE,
                      .curve = {CURVE_SMOOTH, .reach = 8, .below = 0, .above = INFINITY},
                      .accurate = accurate_silu},
    [OP_GELU]      = {"gelu", ACTIVATION, STAGE_LEGAL, UNARY(gelu),
                      ATTRS(ATTR(activation, approximate, APPROXIMATE, "\"none\"")),
                      .curve = {CURVE_SMOOTH, .reach = 4, .below = 0, .above = INFINITY},
                      .accurate = accurate_gelu},
    [OP_GELU_GATE] = {"gelu_gate", 0, STAGE_LEGAL, UNARY(gelu_gate),
                      .curve = {CURVE_SMOOTH, .reach = 4, .below = 0, .above = 1}},
    [OP_ELU]       = {"elu", ACTIVATION, STAGE_LEGAL, UNARY(elu), INPLACE,
                      ATTRS(ATTR(activation, alpha, FLOAT, "1")),
                      .curve = {CURVE_SMOOTH, .reach = 4, .above = INFINITY, .has_corner = true},
                      .adjust_curve = adjust_elu, .accurate = accurate_elu},
    [OP_SOFTPLUS]  = {"softplus", ACTIVATION, STAGE_LEGAL, UNARY(softplus),
                      IDLE({"beta", "1"}, {"threshold", "20"}),
                      .curve = {CURVE_SMOOTH, .reach = 8, .below = 0, .above = INFINITY},
                      .accurate = accurate_softplus},
    [OP_SOFTPLUS_TAIL] = {"softplus_tail", 0, STAGE_LEGAL, UNARY(softplus_tail),
                          .curve = {CURVE_FROM_ZERO, .reach = 8, .below = M_LN2, .above = 0}},

    /* The task of an exp scales its input by log2(e). A log is a multiple of log2. */
    [OP_EXP]   = {"exp",   TRAIT_PUBLIC, STAGE_LEGAL, UNARY(exp),   .curve.kind = CURVE_EXP2},
    [OP_EXP2]  = {"exp2",  0,            STAGE_LEGAL, UNARY(exp2),  .curve.kind = CURVE_EXP2},
    [OP_LOG]   = {"log",   TRAIT_PUBLIC, STAGE_DECOMPOSED, UNARY(log)},
    [OP_LOG2]  = {"log2",  0,            STAGE_LEGAL, UNARY(log2),  .curve.kind = CURVE_LOG2},
    [OP_SQRT]  = {"sqrt",  TRAIT_PUBLIC, STAGE_LEGAL, UNARY(sqrt),  .curve.kind = CURVE_SQRT},
    [OP_RSQRT] = {"rsqrt", TRAIT_PUBLIC, STAGE_LEGAL, UNARY(rsqrt), .curve.kind = CURVE_RSQRT},
    [OP_RECIPROCAL] = {"reciprocal", TRAIT_PUBLIC, STAGE_LEGAL, UNARY(reciprocal),
                       .curve.kind = CURVE_RECIPROCAL},
};
/* clang-format on */
