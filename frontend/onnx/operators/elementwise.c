/* The operators that work on each element alone. */
#include <math.h>

#include "frontend/onnx/arithmetic.h"
#include "frontend/onnx/operators.h"

static enum op own_op(const struct importer *m)
{
    return (enum op)m->call.row->variant;
}

static struct onnx_value *unary(struct importer *m)
{
    return value_unary(m, own_op(m), operand(m, 0), NULL);
}

/* Before opset 7 the second input is lined up with the first at `axis`. */
static struct onnx_value *second_operand(struct importer *m)
{
    struct onnx_value *b = operand(m, 1);
    if (m->call.opset >= 7)
        return b;
    int rank = operand(m, 0)->shape.rank, axis;
    bool broadcasts = int_attribute(m, "broadcast", 0);
    if (!find_attribute(m, "axis") || !broadcasts)
        return b;
    if (!settle_axis(m, int_attribute(m, "axis", 0), rank, &axis))
        return NULL;
    struct shape shape = b->shape;
    while (shape.rank < rank - axis)
        shape = with_axis(shape, shape.rank, 1);
    return value_reshape(m, b, shape);
}

static struct onnx_value *binary(struct importer *m)
{
    return value_binary(m, own_op(m), operand(m, 0), second_operand(m));
}

/* Base and exponent may differ in type. */
static struct onnx_value *power(struct importer *m)
{
    struct onnx_value *a = operand(m, 0), *b = second_operand(m);
    if (!b || is_real(a->type) || !is_real(b->type))
        return value_binary(m, OP_POW, a, is_real(a->type) ? value_cast(m, b, a->type) : b);
    if (!cells_of(m, a) || !cells_of(m, b))
        return NULL;
    return value_cast(m, value_binary(m, OP_POW, value_cast(m, a, ONNX_DOUBLE), b), a->type);
}

static struct onnx_value *of_all(struct importer *m)
{
    struct onnx_value *y = operand(m, 0);
    for (size_t i = 1; i < m->call.in_count; i++)
        y = value_binary(m, own_op(m), y, operand(m, i));
    return y;
}

static struct onnx_value *mean(struct importer *m)
{
    struct onnx_value *y = NULL;
    for (size_t i = 0; i < m->call.in_count; i++) {
        struct onnx_value *share =
            value_with(m, OP_MUL, operand(m, i), 1 / (double)m->call.in_count);
        y = i ? value_binary(m, OP_ADD, y, share) : share;
    }
    return y;
}

static struct onnx_value *modulo(struct importer *m)
{
    struct onnx_value *a = operand(m, 0), *b = operand(m, 1);
    bool truncates = int_attribute(m, "fmod", 0);
    struct shape shape;
    if (is_real(a->type) != is_real(b->type))
        return onnx_refuse(m, "its inputs have the wrong types");
    if (!broadcast_shapes(m, a->shape, b->shape, &shape) || !cells_of(m, a) || !cells_of(m, b))
        return NULL;
    struct onnx_value *y = new_zeros(m, a->type, shape);
    for (int64_t i = 0, end = y ? shape_elements(shape) : 0; i < end; i++) {
        union cell x = a->cells[broadcast_source(a->shape, shape, i)];
        union cell by = b->cells[broadcast_source(b->shape, shape, i)];
        if (is_real(a->type)) {
            double rest = fmod(x.real, by.real);
            y->cells[i].real = !truncates && rest * by.real < 0 ? rest + by.real : rest;
        } else if (by.integer == 0) {
            return onnx_refuse(m, "it divides an integer by zero");
        } else {
            int64_t rest = by.integer == -1 ? 0 : x.integer % by.integer;
            bool differs = rest && (rest < 0) != (by.integer < 0);
            y->cells[i].integer = !truncates && differs ? rest + by.integer : rest;
        }
    }
    return y;
}

static struct onnx_value *with_alpha(struct importer *m)
{
    struct attrs attrs = attrs_default(own_op(m));
    attrs.activation.alpha = real_attribute(m, "alpha", 1);
    return value_unary(m, own_op(m), operand(m, 0), &attrs);
}

static struct onnx_value *selu(struct importer *m)
{
    struct attrs attrs = attrs_default(OP_ELU);
    attrs.activation.alpha = real_attribute(m, "alpha", 1.67326319217681884765625);
    return value_with(m, OP_MUL, value_unary(m, OP_ELU, operand(m, 0), &attrs),
                      real_attribute(m, "gamma", 1.05070102214813232421875));
}

static struct onnx_value *leaky_relu(struct importer *m)
{
    struct attrs attrs = attrs_default(OP_LEAKY_RELU);
    attrs.activation.negative_slope = real_attribute(m, "alpha", 0.01);
    return value_unary(m, OP_LEAKY_RELU, operand(m, 0), &attrs);
}

static struct onnx_value *hard_sigmoid(struct importer *m)
{
    struct attrs attrs = attrs_default(OP_HARDSIGMOID);
    attrs.activation.alpha = real_attribute(m, "alpha", 0.2);
    attrs.activation.beta = real_attribute(m, "beta", 0.5);
    return value_unary(m, OP_HARDSIGMOID, operand(m, 0), &attrs);
}

static struct onnx_value *gelu(struct importer *m)
{
    struct attrs attrs = attrs_default(OP_GELU);
    attrs.activation.approximate = choice_attribute(m, "approximate", CHOICES("none", "tanh"));
    return value_unary(m, OP_GELU, operand(m, 0), &attrs);
}

/* Before opset 7 a vector of slopes is for the channels, as in PyTorch. */
static struct onnx_value *prelu(struct importer *m)
{
    struct onnx_value *in[] = {operand(m, 0), operand(m, 1)};
    if (in[1]->shape.rank > in[0]->shape.rank && shape_elements(in[1]->shape) == 1)
        in[1] = value_reshape(m, in[1], SHAPE(1));
    else if (in[1]->shape.rank < in[0]->shape.rank &&
             (m->call.opset >= 7 || in[1]->shape.rank != 1))
        in[1] = value_reshape(m, in[1], shape_with_rank(in[1]->shape, in[0]->shape.rank));
    return value_reshape(m, value_apply(m, OP_PRELU, in, 2, NULL), in[0]->shape);
}

static struct onnx_value *clip(struct importer *m)
{
    struct onnx_value *x = operand(m, 0), *low = operand(m, 1), *high = operand(m, 2);
    if (!is_real(x->type) || (low && low->varies) || (high && high->varies)) {
        x = low ? value_binary(m, OP_MAXIMUM, x, low) : x;
        return high ? value_binary(m, OP_MINIMUM, x, high) : x;
    }
    struct attrs attrs = attrs_default(OP_CLAMP);
    struct activation_attrs *bounds = &attrs.activation;
    bool is_old = m->call.opset < 11;
    bounds->min = is_old ? real_attribute(m, "min", -INFINITY) : number_of(m, low, -INFINITY);
    bounds->max = is_old ? real_attribute(m, "max", INFINITY) : number_of(m, high, INFINITY);
    bounds->min = fmin(bounds->min, bounds->max);
    if (bounds->min == -INFINITY && bounds->max == INFINITY)
        return x;
    return value_unary(m, OP_CLAMP, x, &attrs);
}

static struct onnx_value *thresholded_relu(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    return value_where(m, value_with(m, OP_GT, x, real_attribute(m, "alpha", 1)), x,
                       new_scalar(m, x->type, 0));
}

static struct onnx_value *shrink(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    double bias = real_attribute(m, "bias", 0), bound = real_attribute(m, "lambd", 0.5);
    struct onnx_value *y = new_scalar(m, x->type, 0);
    for (int side = 1; side >= -1; side -= 2) {
        struct onnx_value *beyond = value_with(m, side > 0 ? OP_GT : OP_LT, x, side * bound);
        y = value_where(m, beyond, value_with(m, OP_SUB, x, side * bias), y);
    }
    return y;
}

static struct onnx_value *where(struct importer *m)
{
    return value_where(m, operand(m, 0), operand(m, 1), operand(m, 2));
}

static struct onnx_value *negation(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    if (is_folded(&x, 1, x->shape))
        return value_with(m, OP_EQ, x, 0);
    return value_reshape(m, value_apply(m, OP_LOGICAL_NOT, &x, 1, NULL), x->shape);
}

static struct onnx_value *is_nan(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    if (!x->varies)
        return cells_of(m, x) ? value_binary(m, OP_NE, x, x) : NULL;
    struct onnx_value *y = value_apply(m, OP_ISNAN, &x, 1, NULL);
    return y ? value_of(m, y->node, ONNX_BOOL, x->shape) : NULL;
}

static struct onnx_value *is_infinite(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    bool below = int_attribute(m, "detect_negative", 1);
    bool above = int_attribute(m, "detect_positive", 1);
    struct onnx_value *y = cells_of(m, x) ? new_zeros(m, ONNX_BOOL, x->shape) : NULL;
    for (int64_t i = 0, end = y ? shape_elements(x->shape) : 0; i < end; i++)
        y->cells[i].integer = isinf(real_at(x, i)) && (real_at(x, i) < 0 ? below : above);
    return y;
}

static struct onnx_value *cast(struct importer *m)
{
    bool is_like = m->call.row->variant;
    int64_t type = is_like ? operand(m, 1)->type : int_attribute(m, "to", 0);
    find_attribute(m, "saturate"); /* for 8-bit floats alone */
    return expect_type(m, type) ? value_cast(m, operand(m, 0), (enum element_type)type) : NULL;
}

static struct onnx_value *dropout(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    find_attribute(m, "seed");
    double ratio =
        m->call.opset < 12 ? real_attribute(m, "ratio", 0.5) : number_of(m, operand(m, 1), 0.5);
    bool trains =
        m->call.opset < 7 ? !int_attribute(m, "is_test", 0) : number_of(m, operand(m, 2), 0) != 0;
    if (trains && ratio != 0)
        return onnx_refuse(m, "training mode is not supported; export the model after eval()");
    if (m->call.out_count > 1 && m->call.opset >= 12) /* until then the mask was undefined */
        set_result(m, 1, value_expand(m, new_scalar(m, ONNX_BOOL, 1), x->shape));
    return x;
}

/* Zero points are mostly all alike. As one number, they let weights be stored as they came. */
static struct onnx_value *as_one_number(struct importer *m, struct onnx_value *zeros)
{
    int64_t count = zeros ? shape_elements(zeros->shape) : 0;
    if (count < 2 || zeros->shape.rank > 1 || !cells_of(m, zeros))
        return zeros;
    for (int64_t i = 1; i < count; i++)
        if (real_at(zeros, i) != real_at(zeros, 0))
            return zeros;
    return new_scalar(m, zeros->type, real_at(zeros, 0));
}

static struct onnx_value *dequantize(struct importer *m)
{
    struct onnx_value *x = value_cast(m, operand(m, 0), ONNX_FLOAT);
    int64_t block = int_attribute(m, "block_size", 0), given = int_attribute(m, "axis", 1);
    int axis = 0;
    find_attribute(m, "output_dtype");
    if (!x ||
        (shape_elements(operand(m, 1)->shape) > 1 && !settle_axis(m, given, x->shape.rank, &axis)))
        return NULL;
    struct shape shape = x->shape;
    for (size_t i = 2; i > 0; i--) {
        struct onnx_value *by =
            value_cast(m, i == 2 ? as_one_number(m, operand(m, i)) : operand(m, i), ONNX_FLOAT);
        if (by && shape_elements(by->shape) > 1 && block > 0 && by->shape.rank == shape.rank) {
            struct onnx_value *places = value_count_up(m, shape.dim[axis], 0);
            by = value_take(m, by, axis, value_with(m, OP_DIV, places, (double)block));
        }
        while (by && by->shape.rank >= 1 && by->shape.rank < shape.rank - axis)
            by = value_reshape(m, by, with_axis(by->shape, by->shape.rank, 1));
        x = operand(m, i) ? value_binary(m, i == 2 ? OP_SUB : OP_MUL, x, by) : x;
    }
    return value_cast(m, value_reshape(m, x, shape), operand(m, 1)->type);
}

static struct onnx_value *hyperbolic(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    if (!x->varies)
        return value_mapped(m, x, own_op(m) == OP_MUL ? sinh : cosh);
    struct onnx_value *up = value_unary(m, OP_EXP, x, NULL);
    struct onnx_value *down = value_unary(m, OP_EXP, value_unary(m, OP_NEG, x, NULL), NULL);
    struct onnx_value *y = value_with(m, OP_MUL, value_binary(m, OP_ADD, up, down), 0.5);
    /* The difference of the two would cancel near zero. */
    return own_op(m) == OP_MUL ? value_binary(m, OP_MUL, y, value_unary(m, OP_TANH, x, NULL)) : y;
}

enum { ACOS, ACOSH, ASIN, ASINH, ATAN, ATANH, TAN, ROUND };

static struct onnx_value *of_constant(struct importer *m)
{
    static double (*const functions[])(double) = {acos, acosh, asin, asinh,
                                                  atan, atanh, tan,  nearbyint};
    return value_mapped(m, operand(m, 0), functions[m->call.row->variant]);
}

/* clang-format off */
#define UNARY(name, op) {name, unary, 1, .variant = (op)}
#define BINARY(name, op) {name, binary, 2, .variant = (op)}
#define FOLDED(name, function) {name, of_constant, 1, function, .constants = ALL_INPUTS}

const struct onnx_operator onnx_elementwise[] = {
    UNARY("Abs", OP_ABS), UNARY("Ceil", OP_CEIL), UNARY("Cos", OP_COS), UNARY("Erf", OP_ERF),
    UNARY("Exp", OP_EXP), UNARY("Floor", OP_FLOOR), UNARY("HardSwish", OP_HARDSWISH),
    UNARY("Log", OP_LOG), UNARY("Mish", OP_MISH), UNARY("Neg", OP_NEG),
    UNARY("Reciprocal", OP_RECIPROCAL), UNARY("Relu", OP_RELU), UNARY("Sigmoid", OP_SIGMOID),
    UNARY("Sign", OP_SIGN), UNARY("Sin", OP_SIN), UNARY("Softplus", OP_SOFTPLUS),
    UNARY("Softsign", OP_SOFTSIGN), UNARY("Sqrt", OP_SQRT), UNARY("Tanh", OP_TANH),

    BINARY("Add", OP_ADD), BINARY("Sub", OP_SUB), BINARY("Mul", OP_MUL), BINARY("Equal", OP_EQ),
    BINARY("Greater", OP_GT), BINARY("GreaterOrEqual", OP_GE), BINARY("Less", OP_LT),
    BINARY("LessOrEqual", OP_LE), BINARY("And", OP_LOGICAL_AND), BINARY("Or", OP_LOGICAL_OR),
    BINARY("Xor", OP_LOGICAL_XOR),

    FOLDED("Acos", ACOS), FOLDED("Acosh", ACOSH), FOLDED("Asin", ASIN), FOLDED("Asinh", ASINH),
    FOLDED("Atan", ATAN), FOLDED("Atanh", ATANH), FOLDED("Tan", TAN), FOLDED("Round", ROUND),

    {"Div", binary, 2, OP_DIV, .note = "integers only if constant"},
    {"Pow", power, 2, .note = "integers only if constant"},
    {"Mod", modulo, 2, .constants = ALL_INPUTS},
    {"Max", of_all, 1, .variant = OP_MAXIMUM},
    {"Min", of_all, 1, .variant = OP_MINIMUM},
    {"Sum", of_all, 1, .variant = OP_ADD},
    {"Mean", mean, .required = 1},
    {"Celu", with_alpha, 1, .variant = OP_CELU},
    {"Elu", with_alpha, 1, .variant = OP_ELU},
    {"Selu", selu, .required = 1},
    {"LeakyRelu", leaky_relu, .required = 1},
    {"HardSigmoid", hard_sigmoid, .required = 1},
    {"Gelu", gelu, .required = 1},
    {"PRelu", prelu, .required = 2},
    {"Clip", clip, .required = 1},
    {"ThresholdedRelu", thresholded_relu, .required = 1},
    {"Shrink", shrink, .required = 1},
    {"Sinh", hyperbolic, 1, .variant = OP_MUL},
    {"Cosh", hyperbolic, .required = 1},
    {"Where", where, .required = 3},
    {"Not", negation, .required = 1},
    {"IsNaN", is_nan, 1, .note = "false unless constant, as the engine keeps no NaN"},
    {"IsInf", is_infinite, 1, .constants = ALL_INPUTS},
    {"Cast", cast, .required = 1},
    {"CastLike", cast, 2, .variant = true},
    {"Dropout", dropout, 1, .constants = INPUT(1) | INPUT(2), .note = "not in training mode"},
    {"DequantizeLinear", dequantize, 2, .constants = ALL_INPUTS},
    {0},
};
/* clang-format on */
