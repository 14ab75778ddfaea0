#include "testsuite/common/random_graph.h"

#include <math.h>

#include "passes/rewrite.h"

struct maker {
    struct trial *t;
    struct graph *g;
    int64_t elements;
    struct node *made[16];
    int64_t count;
};

static int64_t below(struct maker *m, int64_t limit)
{
    return trial_below(m->t, limit);
}

static int64_t size_up_to(struct maker *m, int64_t most)
{
    static const int64_t sizes[] = {1,   1,   2,   3,    4,    5,    7,     8,     13,    16,   17,
                                    31,  32,  33,  48,   64,   67,   96,    128,   131,   256,  375,
                                    512, 521, 768, 1031, 2048, 4099, 16384, 16411, 40000, 70001};
    int64_t fitting = 1;
    while (fitting < (int64_t)COUNT_OF(sizes) && sizes[fitting] <= most)
        fitting++;
    /* Half the time from the three largest, so that tensors reach their budget. */
    return sizes[below(m, 2) ? below(m, fitting) : max64(fitting - 1 - below(m, 3), 0)];
}

static struct shape any_shape(struct maker *m)
{
    struct shape shape = {.rank = 1 + (int)below(m, DEVICE_RANK)};
    int64_t left = m->elements;
    int64_t first = below(m, shape.rank);
    for (int i = 0; i < shape.rank; i++) {
        int64_t fair = (int64_t)(3 * pow((double)left, 1.0 / (shape.rank - i)));
        int64_t size = size_up_to(m, below(m, 4) ? min64(fair, left) : left);
        shape.dim[(first + i) % shape.rank] = size;
        left /= size;
    }
    return shape;
}

/* An input, a constant, or something made before. */
static struct node *operand(struct maker *m, struct shape shape)
{
    for (int64_t i = 0; i < m->count; i++)
        if (shape_equal(m->made[i]->shape, shape) && below(m, 2))
            return m->made[i];
    int64_t kind = below(m, 3);
    if (kind == 0)
        return trial_weights(m->t, shape);
    struct node *input = trial_input(m->t, shape, -1, 1.5);
    return kind == 1 ? input : make_unary(m->g, OP_RELU, input);
}

/* Mostly a constant; otherwise an input of like size. */
static struct node *weight(struct maker *m, struct shape shape)
{
    double limit = 1 / sqrt((double)shape_span(shape, 1, shape.rank));
    return below(m, 8) ? trial_weights(m->t, shape) : trial_input(m->t, shape, -limit, limit);
}

static struct node *positive(struct maker *m, struct node *x)
{
    return make_binary(m->g, OP_ADD, make_unary(m->g, OP_ABS, x), make_number(m->g, 0.75));
}

static struct shape broadcastable(struct maker *m, struct shape shape)
{
    int dropped = below(m, 3) ? 0 : (int)below(m, shape.rank);
    struct shape small = {.rank = shape.rank - dropped};
    for (int axis = 0; axis < small.rank; axis++)
        small.dim[axis] = below(m, 3) ? shape.dim[dropped + axis] : 1;
    return small;
}

static struct node *binary(struct maker *m, enum op op, struct node *x)
{
    struct shape shape = broadcastable(m, x->shape);
    if (shape.dim[0] == 1 && 3 * shape_elements(x->shape) <= m->elements &&
        x->shape.dim[x->shape.rank - shape.rank] == 1)
        shape.dim[0] = 1 + 2 * below(m, 2);
    struct node *other =
        below(m, 5) ? operand(m, shape) : make_number(m->g, (double)below(m, 9) / 4 - 1);
    struct node *in[] = {x, other};
    int64_t first = below(m, 2);
    return make_binary(m->g, op, in[first], op == OP_DIV ? positive(m, in[!first]) : in[!first]);
}

static struct node *unary(struct maker *m, enum op op, struct node *x)
{
    struct attrs attrs = attrs_default(op);
    if (op >= OP_LOG && op <= OP_RECIPROCAL)
        x = positive(m, x);
    if (op == OP_EXP)
        x = make_unary(m->g, OP_TANH, x);
    if (op == OP_CLAMP) {
        attrs.activation.min = below(m, 2) ? -0.5 : -INFINITY;
        attrs.activation.max = (double)below(m, 5) / 4 - 0.25;
    }
    attrs.activation.approximate = op == OP_GELU && below(m, 2);
    attrs.activation.negative_slope = op == OP_LEAKY_RELU ? 0.2 : attrs.activation.negative_slope;
    return graph_add(m->g, op, &x, 1, &attrs);
}

static struct node *with_rank(struct maker *m, struct node *x, int low, int high)
{
    struct shape shape = shape_with_rank(x->shape, (int)max64(x->shape.rank, low));
    if (shape.rank > high)
        shape = SHAPE(shape.dim[0], shape.dim[1], shape.dim[2] * shape.dim[3]);
    return make_reshape(m->g, x, shape);
}

/* How many results a product may have for each of `each` rows, if each sums `depth` terms. */
static int64_t most_results(const struct maker *m, int64_t each, int64_t depth)
{
    return max64(min64(m->elements / each, 64 * m->elements / each / depth), 1);
}

static struct node *linear(struct maker *m, struct node *x)
{
    int64_t inputs = x->shape.dim[last_axis(x)];
    int64_t outputs =
        size_up_to(m, min64(most_results(m, shape_elements(x->shape) / inputs, inputs),
                            max64(4 * m->elements / inputs, 1)));
    struct node *in[] = {x, weight(m, SHAPE(outputs, inputs)), operand(m, SHAPE(outputs))};
    return graph_add(m->g, OP_LINEAR, in, (size_t)(2 + below(m, 2)), NULL);
}

static struct node *matmul(struct maker *m, struct node *x)
{
    bool is_left = below(m, 2) || x->shape.rank == 1;
    int shared = last_axis(x) - !is_left;
    int64_t depth = x->shape.dim[shared];
    struct shape shape = broadcastable(m, shape_with_rank(x->shape, (int)max64(x->shape.rank, 2)));
    if (shape.rank == 1) {
        shape.dim[0] = depth;
    } else {
        int64_t most = min64(most_results(m, shape_elements(x->shape) / depth, depth),
                             max64(m->elements / depth / shape_span(shape, 0, shape.rank - 2), 1));
        shape.dim[shape.rank - 2 + !is_left] = depth;
        shape.dim[shape.rank - 1 - !is_left] = size_up_to(m, most);
    }
    double limit = 1 / sqrt((double)depth);
    struct node *other = trial_input(m->t, shape, -limit, limit);
    if (below(m, 3) == 0)
        other = make_binary(m->g, OP_MUL, trial_weights(m->t, shape), make_number(m->g, limit));
    return is_left ? make_binary(m->g, OP_MATMUL, x, other)
                   : make_binary(m->g, OP_MATMUL, other, x);
}

static struct attrs window(struct maker *m, enum op op, const struct node *x, int axes)
{
    static const int64_t kernels[] = {1, 1, 2, 3, 3, 3, 5, 7, 8, 9, 11};
    struct attrs attrs = attrs_default(op);
    bool pools = op == OP_MAX_POOL2D || op == OP_AVG_POOL2D;
    attrs.window.kernel_size.count = attrs.window.stride.count = attrs.window.padding.count = axes;
    for (int i = 0; i < axes; i++) {
        int64_t taps = kernels[below(m, COUNT_OF(kernels))];
        int64_t dilation = pools || below(m, 5) ? 1 : 2 + below(m, 2);
        int64_t padding = below(m, pools ? taps / 2 + 1 : taps + 1);
        while ((taps - 1) * dilation >= x->shape.dim[x->shape.rank - axes + i] + 2 * padding) {
            taps--;
            padding = pools ? min64(padding, taps / 2) : padding;
        }
        attrs.window.kernel_size.at[i] = taps;
        attrs.window.dilation.at[i] = dilation;
        attrs.window.padding.at[i] = padding;
        attrs.window.stride.at[i] =
            i && below(m, 4) ? attrs.window.stride.at[0] : 1 + below(m, 7) / 2 % 3;
    }
    return attrs;
}

static struct node *convolution(struct maker *m, enum op op, struct node *x)
{
    int axes = op == OP_CONV1D ? 1 : 2;
    x = with_rank(m, x, axes + 1, axes + 2);
    struct attrs attrs = window(m, op, x, axes);
    int64_t inputs = x->shape.dim[last_axis(x) - axes];
    int64_t taps =
        attrs.window.kernel_size.at[0] * (axes == 2 ? attrs.window.kernel_size.at[1] : 1);
    int64_t kind = below(m, 5);
    attrs.window.groups = kind == 0 ? inputs : kind == 1 && inputs % 2 == 0 ? 2 : 1;
    int64_t most = min64(most_results(m, shape_elements(x->shape) / inputs, inputs * taps),
                         max64(4 * m->elements / inputs / taps, 1));
    int64_t outputs = attrs.window.groups * (kind == 0 ? 1 + below(m, 4) / 3 : size_up_to(m, most));
    struct shape shape = {axes + 2,
                          {outputs, inputs / attrs.window.groups, attrs.window.kernel_size.at[0],
                           axes == 2 ? attrs.window.kernel_size.at[1] : 0}};
    struct node *in[] = {x, attrs.window.groups > 8 ? trial_weights(m->t, shape) : weight(m, shape),
                         operand(m, SHAPE(outputs))};
    return graph_add(m->g, op, in, (size_t)(2 + below(m, 2)), &attrs);
}

static struct node *reduction(struct maker *m, enum op op, struct node *x)
{
    struct attrs attrs = attrs_default(op);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (below(m, 2))
            attrs.reduce.dims.at[attrs.reduce.dims.count++] = axis;
    attrs.reduce.keepdim = below(m, 2);
    struct node *y = graph_add(m->g, op, &x, 1, &attrs);
    double share = (double)shape_elements(y->shape) / (double)shape_elements(x->shape);
    if (op != OP_SUM)
        return y;
    if (share < 1e-4) /* the sum itself would not fit fp16 */
        return graph_add(m->g, OP_MEAN, &x, 1, &attrs);
    return make_binary(m->g, OP_MUL, y, make_number(m->g, share));
}

static struct node *norm(struct maker *m, enum op op, struct node *x)
{
    struct attrs attrs = attrs_default(op);
    attrs.norm.eps = 0.25;
    if (op != OP_BATCH_NORM) {
        struct shape row = SHAPE(x->shape.dim[last_axis(x)]);
        struct node *in[] = {x, operand(m, row), operand(m, row)};
        return graph_add(m->g, op, in, (size_t)(1 + below(m, 3)), &attrs);
    }
    x = with_rank(m, x, 2, DEVICE_RANK);
    struct shape row = SHAPE(x->shape.dim[1]);
    struct node *in[] = {x, operand(m, row), positive(m, operand(m, row)), operand(m, row),
                         operand(m, row)};
    return graph_add(m->g, op, in, (size_t)(3 + below(m, 3)), &attrs);
}

static struct shape refactored(struct maker *m, int64_t elements, int64_t rank)
{
    struct shape shape = shape_with_rank((struct shape){0}, (int)rank);
    for (int64_t factor = 2; elements > 1; factor++)
        for (; elements % factor == 0; elements /= factor)
            shape.dim[below(m, shape.rank)] *= factor;
    return shape;
}

static struct node *rearrangement(struct maker *m, enum op op, struct node *x)
{
    struct attrs attrs = attrs_default(op);
    struct shape shape = x->shape;
    int axis = (int)below(m, shape.rank);
    if (op == OP_RESHAPE)
        return make_reshape(m->g, x,
                            refactored(m, shape_elements(shape), 1 + below(m, DEVICE_RANK)));
    if (op == OP_SLICE) {
        int64_t start = below(m, shape.dim[axis]);
        start -= below(m, 2) ? start % 32 : 0;
        int64_t step = below(m, 4) ? 1 : 2 + 30 * below(m, 2);
        return make_strided(m->g, x, axis, start,
                            1 + below(m, ceil_div(shape.dim[axis] - start, step)), step);
    }
    if (op == OP_CAT) {
        shape.dim[axis] = size_up_to(m, shape.dim[axis]);
        struct node *parts[] = {operand(m, shape), x, operand(m, x->shape)};
        return make_cat(m->g, parts + below(m, 2), 2, axis);
    }
    for (int i = 0; op == OP_PERMUTE && i < shape.rank; i++) {
        int64_t other = below(m, ++attrs.order.count);
        attrs.order.at[i] = attrs.order.at[other];
        attrs.order.at[other] = i;
    }
    for (; op == OP_PAD && attrs.pad.count < 2 * (axis + 1); attrs.pad.count++)
        attrs.pad.at[attrs.pad.count] =
            below(m, 2) ? 0 : below(m, 4) - (shape.dim[last_axis(x) - attrs.pad.count / 2] > 2);
    return graph_add(m->g, op, &x, 1, &attrs);
}

static struct node *attention(struct maker *m, struct node *q)
{
    q = with_rank(m, q, 2, DEVICE_RANK);
    int last = last_axis(q);
    int64_t rows = shape_span(q->shape, 0, last);
    struct shape keys = q->shape;
    if (last > 1 && below(m, 2))
        keys.dim[last - 2] /= keys.dim[last - 2] % 2 ? keys.dim[last - 2] : 2;
    keys.dim[last - 1] =
        size_up_to(m, min64(most_results(m, rows, keys.dim[last]),
                            m->elements / keys.dim[last] / shape_span(keys, 0, last - 1)));
    struct shape values = keys;
    values.dim[last] = size_up_to(m, keys.dim[last]);
    struct shape scores = q->shape;
    scores.dim[last] = keys.dim[last - 1];

    struct attrs attrs = attrs_default(OP_ATTENTION);
    int64_t masking = below(m, 3);
    attrs.attention.is_causal = masking == 1;
    attrs.attention.scale = 1 / (double)keys.dim[last];
    struct node *in[] = {q, operand(m, keys), operand(m, values),
                         operand(m, broadcastable(m, scores))};
    return graph_add(m->g, OP_ATTENTION, in, masking == 2 ? 4 : 3, &attrs);
}

static struct node *transposed_convolution(struct maker *m, struct node *x)
{
    x = with_rank(m, x, 3, IMAGE_RANK);
    struct attrs attrs = attrs_default(OP_CONV_TRANSPOSE2D);
    struct shape shape = SHAPE(shape_from_end(x->shape, 3), 1 + below(m, 3), 1, 1);
    for (int i = 0; i < 2; i++) {
        shape.dim[2 + i] += below(m, 4);
        attrs.window.stride.at[i] = 1 + below(m, 2);
        attrs.window.padding.at[i] = below(m, shape.dim[2 + i]);
    }
    struct node *weight = make_with(m->g, OP_DIV, trial_weights(m->t, shape), (double)shape.dim[0]);
    return graph_add(m->g, OP_CONV_TRANSPOSE2D, (struct node *[]){x, weight}, 2, &attrs);
}

/* A condition on an input, since one on a rounded result could fall either way. */
static struct node *choice(struct maker *m, struct node *x)
{
    struct node *condition = trial_input(m->t, broadcastable(m, x->shape), -1, 1);
    condition = make_with(m->g, below(m, 2) ? OP_GT : OP_LE, condition, 0);
    struct node *other = operand(m, broadcastable(m, x->shape));
    return graph_add(m->g, OP_WHERE, (struct node *[]){condition, x, other}, 3, NULL);
}

static struct node *composition(struct maker *m, enum op op, struct node *x)
{
    struct attrs attrs = attrs_default(op);
    int axis = (int)below(m, x->shape.rank);
    if (op == OP_INTERPOLATE) {
        attrs.resize.mode = (enum resize_mode)below(m, RESIZE_AREA + 1);
        attrs.resize.size = LIST(1 + below(m, 2 * x->shape.dim[last_axis(x)]));
        if (x->shape.rank == IMAGE_RANK)
            attrs.resize.size = LIST(1 + below(m, 2 * x->shape.dim[2]), attrs.resize.size.at[0]);
    } else if (op == OP_ROLL) {
        attrs.arrange.dims = LIST(axis);
        attrs.arrange.sizes = LIST(below(m, 9) - 4);
    } else if (op == OP_LOG_SOFTMAX) {
        attrs.dim = axis;
    } else if (op == OP_GROUP_NORM) {
        x = with_rank(m, x, 2, DEVICE_RANK);
        attrs.norm.num_groups = x->shape.dim[1] % 2 ? 1 : 2;
        attrs.norm.eps = 0.25;
    }
    return graph_add(m->g, op, &x, 1, &attrs);
}

/* One operation at rank 5 or 6. */
static struct node *at_high_rank(struct maker *m, struct node *x)
{
    x = make_reshape(m->g, x, refactored(m, shape_elements(x->shape), MAX_RANK - below(m, 2)));
    int64_t kind = below(m, 4);
    if (kind < 2)
        x = rearrangement(m, kind ? OP_PERMUTE : OP_SLICE, x);
    else if (kind == 2)
        x = reduction(m, OP_MEAN, x);
    else
        x = make_binary(m->g, OP_ADD, x, trial_weights(m->t, broadcastable(m, x->shape)));
    int extra = (int)max64(x->shape.rank - DEVICE_RANK, 0);
    return make_reshape(m->g, x, shape_merged(x->shape, 0, 1 + extra));
}

static struct node *operation(struct maker *m, enum op op, struct node *x)
{
    struct attrs attrs = attrs_default(op);
    switch (op) {
    case OP_LINEAR:
        return linear(m, x);
    case OP_CONV1D:
    case OP_CONV2D:
        return convolution(m, op, x);
    case OP_MATMUL:
        return matmul(m, x);
    case OP_SUM:
    case OP_MEAN:
    case OP_AMAX:
        return reduction(m, op, x);
    case OP_SOFTMAX:
        attrs.dim = below(m, x->shape.rank);
        return make_binary(m->g, OP_MUL, graph_add(m->g, op, &x, 1, &attrs),
                           make_number(m->g, (double)min64(x->shape.dim[attrs.dim], 8192) / 4));
    case OP_LAYER_NORM:
    case OP_RMS_NORM:
    case OP_BATCH_NORM:
        return norm(m, op, x);
    case OP_MAX_POOL2D:
    case OP_AVG_POOL2D:
        x = with_rank(m, x, 3, DEVICE_RANK);
        attrs = window(m, op, x, 2);
        return graph_add(m->g, op, &x, 1, &attrs);
    case OP_ATTENTION:
        return attention(m, x);
    case OP_CONV_TRANSPOSE2D:
        return transposed_convolution(m, x);
    case OP_WHERE:
        return choice(m, x);
    case OP_FLATTEN:
        return at_high_rank(m, x);
    case OP_INTERPOLATE:
    case OP_ROLL:
    case OP_LOG_SOFTMAX:
    case OP_GROUP_NORM:
    case OP_HARDSWISH:
        return composition(m, op, x);
    default:
        if (op_is_binary(op))
            return binary(m, op, x);
        return op_is_unary(op) ? unary(m, op, x) : rearrangement(m, op, x);
    }
}

static const enum op drawn[] = {
    OP_LINEAR,     OP_CONV1D,   OP_CONV2D,      OP_MATMUL,     OP_ADD,         OP_SUB,
    OP_MUL,        OP_DIV,      OP_MAXIMUM,     OP_MINIMUM,    OP_RELU,        OP_RELU6,
    OP_SIGMOID,    OP_TANH,     OP_SILU,        OP_SOFTPLUS,   OP_EXP,         OP_LOG,
    OP_SQRT,       OP_RSQRT,    OP_RECIPROCAL,  OP_ABS,        OP_GELU,        OP_LEAKY_RELU,
    OP_ELU,        OP_CLAMP,    OP_SUM,         OP_MEAN,       OP_AMAX,        OP_SOFTMAX,
    OP_LAYER_NORM, OP_RMS_NORM, OP_BATCH_NORM,  OP_MAX_POOL2D, OP_AVG_POOL2D,  OP_PAD,
    OP_RESHAPE,    OP_PERMUTE,  OP_SLICE,       OP_CAT,        OP_ATTENTION,   OP_CONV_TRANSPOSE2D,
    OP_WHERE,      OP_FLATTEN,  OP_INTERPOLATE, OP_ROLL,       OP_LOG_SOFTMAX, OP_GROUP_NORM,
    OP_HARDSWISH,  OP_ERF,
};

void random_graph(struct trial *t, int64_t elements)
{
    struct maker m = {.t = t, .g = t->graph, .elements = elements};
    struct node *x = trial_input(t, any_shape(&m), -1, 1.5);
    for (int64_t length = 1 + below(&m, 6); m.count < length;) {
        /* The many functions of one input share a form, so they are drawn less often. */
        enum op op = drawn[below(&m, COUNT_OF(drawn))];
        if (op_is_unary(op) && below(&m, 3))
            continue;
        m.made[m.count++] = x;
        graph_begin_layer(m.g, op_name(op), NULL);
        x = operation(&m, op, x);
        if (!x || shape_elements(x->shape) > 4 * elements)
            break;
        if (below(&m, 6) == 0)
            trial_output(t, x);
    }
    trial_output(t, x);
}
