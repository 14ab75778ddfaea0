/* Shapes, and the mathematics of the operations that work on one element at a time. */
#include "ir/op.h"

#include <math.h>

#include "support/text.h"

int64_t shape_span(struct shape shape, int from, int to)
{
    int64_t product = 1;
    for (int axis = from; axis < to; axis++)
        product *= shape.dim[axis];
    return product;
}

int64_t shape_elements(struct shape shape)
{
    return shape_span(shape, 0, shape.rank);
}

bool shape_equal(struct shape a, struct shape b)
{
    if (a.rank != b.rank)
        return false;
    for (int axis = 0; axis < a.rank; axis++)
        if (a.dim[axis] != b.dim[axis])
            return false;
    return true;
}

struct shape shape_with_rank(struct shape shape, int rank)
{
    struct shape raised = {.rank = rank};
    int added = rank - shape.rank;
    for (int axis = 0; axis < rank; axis++)
        raised.dim[axis] = axis < added ? 1 : shape.dim[axis - added];
    return raised;
}

void shape_strides(struct shape shape, int64_t strides[MAX_RANK])
{
    for (int axis = 0; axis < MAX_RANK; axis++) {
        bool moves = axis < shape.rank && shape.dim[axis] > 1;
        strides[axis] = moves ? shape_span(shape, axis + 1, shape.rank) : 0;
    }
}

char *shape_text(struct arena *arena, struct shape shape)
{
    struct text text = {.arena = arena};
    text_printf(&text, "[");
    for (int axis = 0; axis < shape.rank; axis++)
        text_printf(&text, "%s%lld", axis ? ", " : "", (long long)shape.dim[axis]);
    text_printf(&text, "]");
    return text.data;
}

bool op_is_unary(enum op op)
{
    return (op >= OP_RELU && op <= OP_CLAMP) || (op >= OP_COPY && op <= OP_HALF_ABOVE);
}

bool op_is_binary(enum op op)
{
    return op >= OP_ADD && op <= OP_MINIMUM;
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

/* Written with erfc and the sigmoid, which keep their precision in the negative tail. */
static double gelu_gate(double x, bool approximate)
{
    if (approximate)
        return sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
    return erfc(-x / M_SQRT2) / 2;
}

/* Unlike fmin and fmax, it lets a NaN through. The upper bound wins, as in PyTorch. */
static double clamp(double x, double low, double high)
{
    double raised = x < low ? low : x;
    return raised > high ? high : raised;
}

double op_apply_unary(enum op op, const struct activation_attrs *attrs, double x)
{
    switch (op) {
    case OP_RELU:
        return clamp(x, 0, INFINITY);
    case OP_RELU6:
        return clamp(x, 0, 6);
    case OP_SIGMOID:
        return sigmoid(x);
    case OP_TANH:
        return tanh(x);
    case OP_SILU:
        return x * sigmoid(x);
    case OP_SOFTPLUS:
        return clamp(x, 0, INFINITY) + log1p(exp(-fabs(x)));
    case OP_EXP:
        return exp(x);
    case OP_LOG:
        return log(x);
    case OP_SQRT:
        return sqrt(x);
    case OP_RSQRT:
        return 1 / sqrt(x + attrs->eps);
    case OP_RECIPROCAL:
        return 1 / x;
    case OP_ABS:
        return fabs(x);
    case OP_GELU:
        return x * gelu_gate(x, attrs->approximate);
    case OP_LEAKY_RELU:
        return x < 0 ? x * attrs->negative_slope : x;
    case OP_CLAMP:
        return clamp(x, attrs->min, attrs->max);
    case OP_EXP2:
        return exp2(x);
    case OP_LOG2:
        return log2(x);
    case OP_GELU_GATE:
        return gelu_gate(x, attrs->approximate);
    case OP_SOFTPLUS_TAIL:
        return log1p(exp(-x));
    case OP_HALF_ABOVE:
        return x < attrs->min ? 1 : 0.5;
    default:
        return x;
    }
}

double op_apply_binary(enum op op, double a, double b)
{
    switch (op) {
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV:
        return a / b;
    case OP_MAXIMUM:
        return a > b || isnan(a) ? a : b;
    default:
        return a < b || isnan(a) ? a : b;
    }
}

/* The scalings are those of Hugging Face transformers (modeling_rope_utils.py). Llama 3 slows the
 * long waves by `factor`, keeps the short ones, and blends those between. */
double rope_frequency(const struct rope_attrs *attrs, int64_t head_dim, int64_t pair)
{
    double frequency = pow(attrs->theta, -2 * (double)pair / (double)head_dim);
    if (attrs->scaling == ROPE_PLAIN)
        return frequency;
    double slowed = frequency / attrs->factor;
    double turns = (double)attrs->original_context * frequency / (2 * M_PI);
    if (attrs->scaling == ROPE_LINEAR || turns < attrs->low_freq_factor)
        return slowed;
    if (turns >= attrs->high_freq_factor)
        return frequency;
    double kept =
        (turns - attrs->low_freq_factor) / (attrs->high_freq_factor - attrs->low_freq_factor);
    return (1 - kept) * slowed + kept * frequency;
}
