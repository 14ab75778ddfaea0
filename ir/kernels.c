/* The arithmetic of every operation that has no state, in float with sums in double. */
#include "ir/kernels.h"

#include <math.h>
#include <string.h>

/* Everything here is done at rank 4, with leading axes of 1. */
static struct shape wide(const struct node *node)
{
    return shape_with_rank(node->shape, MAX_RANK);
}

struct index {
    int64_t at[MAX_RANK];
};

static struct index index_of(struct shape shape, int64_t element)
{
    struct index index;
    for (int axis = MAX_RANK; axis-- > 0; element /= shape.dim[axis])
        index.at[axis] = element % shape.dim[axis];
    return index;
}

/* Broadcasts: along an axis of 1 every index means the same element. */
static int64_t element_at(struct shape shape, struct index index)
{
    int64_t element = 0;
    for (int axis = 0; axis < MAX_RANK; axis++)
        element = element * shape.dim[axis] + (shape.dim[axis] > 1 ? index.at[axis] : 0);
    return element;
}

static double dot(const float *a, const float *b, int64_t b_stride, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i * b_stride];
    return sum;
}

static float finish_product(const struct node *node, double sum)
{
    return (float)op_apply_unary(node->attrs.epilogue.activation, &node->attrs.epilogue.parameters,
                                 sum * node->attrs.epilogue.scale);
}

static void linear(const struct node *node, const float *const *in, float *out)
{
    int64_t outputs = node->inputs[1]->shape.dim[0];
    int64_t inputs = node->inputs[1]->shape.dim[1];
    for (int64_t i = 0, end = shape_elements(node->shape); i < end; i++) {
        double sum = dot(in[0] + i / outputs * inputs, in[1] + i % outputs * inputs, 1, inputs);
        out[i] = finish_product(node, node->input_count > 2 ? sum + in[2][i % outputs] : sum);
    }
}

static void matmul(const struct node *node, const float *const *in, float *out)
{
    struct shape a = wide(node->inputs[0]);
    struct shape b = wide(node->inputs[1]);
    if (node->inputs[1]->shape.rank == 1)
        b = (struct shape){MAX_RANK, {1, 1, b.dim[3], 1}};
    struct shape result = {
        MAX_RANK, {max64(a.dim[0], b.dim[0]), max64(a.dim[1], b.dim[1]), a.dim[2], b.dim[3]}};
    for (int64_t i = 0, end = shape_elements(result); i < end; i++) {
        struct index row = index_of(result, i);
        struct index column = row;
        row.at[3] = column.at[2] = 0;
        out[i] = finish_product(node, dot(in[0] + element_at(a, row), in[1] + element_at(b, column),
                                          b.dim[3], a.dim[3]));
    }
}

/* A convolution or pooling as two-dimensional and batched. */
struct window {
    struct shape in, out;
    int64_t kernel[2], stride[2], dilation[2], before[2];
};

static struct window window_of(const struct node *node)
{
    const struct attrs *attrs = &node->attrs;
    struct window w = {wide(node->inputs[0]), wide(node), {1, 1}, {1, 1}, {1, 1}, {0, 0}};
    int axes = attrs->window.stride.count;
    if (axes == 1) {
        w.in = (struct shape){MAX_RANK, {w.in.dim[1], w.in.dim[2], 1, w.in.dim[3]}};
        w.out = (struct shape){MAX_RANK, {w.out.dim[1], w.out.dim[2], 1, w.out.dim[3]}};
    }
    for (int i = 0, axis = 2 - axes; i < axes; i++, axis++) {
        w.kernel[axis] = attrs->window.kernel_size.at[i];
        w.stride[axis] = attrs->window.stride.at[i];
        w.dilation[axis] = attrs->window.dilation.at[i];
        w.before[axis] = attrs->window.padding.at[i];
    }
    return w;
}

/* Where in one channel's plane a tap of the window falls, or -1 in the padding. */
static int64_t tap_element(const struct window *w, struct index out, int64_t tap)
{
    int64_t y = out.at[2] * w->stride[0] + tap / w->kernel[1] * w->dilation[0] - w->before[0];
    int64_t x = out.at[3] * w->stride[1] + tap % w->kernel[1] * w->dilation[1] - w->before[1];
    return y >= 0 && y < w->in.dim[2] && x >= 0 && x < w->in.dim[3] ? y * w->in.dim[3] + x : -1;
}

static void convolve(const struct node *node, const float *const *in, float *out)
{
    struct window w = window_of(node);
    int64_t taps = w.kernel[0] * w.kernel[1];
    int64_t plane = w.in.dim[2] * w.in.dim[3];
    int64_t channels = w.in.dim[1] / node->attrs.window.groups;
    for (int64_t i = 0, end = shape_elements(w.out); i < end; i++) {
        struct index index = index_of(w.out, i);
        int64_t group = index.at[1] / (w.out.dim[1] / node->attrs.window.groups);
        const float *x = in[0] + (index.at[0] * w.in.dim[1] + group * channels) * plane;
        const float *weight = in[1] + index.at[1] * channels * taps;
        double sum = node->input_count > 2 ? in[2][index.at[1]] : 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t element = tap_element(&w, index, tap);
            for (int64_t c = 0; element >= 0 && c < channels; c++)
                sum += (double)x[c * plane + element] * weight[c * taps + tap];
        }
        out[i] = finish_product(node, sum);
    }
}

/* As in PyTorch, a maximum ignores the padding and an average counts it. */
static void pool(const struct node *node, const float *in, float *out)
{
    struct window w = window_of(node);
    bool largest = node->op == OP_MAX_POOL2D;
    int64_t taps = w.kernel[0] * w.kernel[1];
    for (int64_t i = 0, end = shape_elements(w.out); i < end; i++) {
        struct index index = index_of(w.out, i);
        const float *x = in + i / shape_span(w.out, 2, 4) * shape_span(w.in, 2, 4);
        double result = largest ? -INFINITY : 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t element = tap_element(&w, index, tap);
            if (element >= 0)
                result = op_apply_binary(largest ? OP_MAXIMUM : OP_ADD, result, x[element]);
        }
        out[i] = (float)(largest ? result : result / (double)taps);
    }
}

static void binary(const struct node *node, const float *const *in, float *out)
{
    struct shape a = wide(node->inputs[0]);
    struct shape b = wide(node->inputs[1]);
    struct shape result = wide(node);
    for (int64_t i = 0, end = shape_elements(result); i < end; i++) {
        struct index index = index_of(result, i);
        double x = in[0][element_at(a, index)];
        if (node->op == OP_GAIN_OFFSET) {
            index.at[3] = 0;
            const float *pair = in[1] + element_at(b, index);
            out[i] = (float)((x - pair[0]) * pair[1]);
        } else {
            out[i] = (float)(op_apply_binary(node->op, x, in[1][element_at(b, index)]) *
                             node->attrs.epilogue.scale);
        }
    }
}

static double finish_reduction(const struct node *node, double total, int64_t count)
{
    const struct attrs *attrs = &node->attrs;
    if (node->op != OP_REDUCE)
        return node->op == OP_MEAN ? total / (double)count : total;
    total = total * attrs->reduce.scale + attrs->reduce.eps;
    if (attrs->reduce.finish == FINISH_NONE)
        return total;
    return 1 / (attrs->reduce.finish == FINISH_RSQRT ? sqrt(total) : total);
}

static void reduce(const struct node *node, const float *const *in, float *out)
{
    const struct attrs *attrs = &node->attrs;
    enum reduce_element element = node->op == OP_REDUCE ? attrs->reduce.element : ELEMENT_PLAIN;
    bool largest = node->op == OP_AMAX || (node->op == OP_REDUCE && attrs->reduce.maximum);
    struct shape x = wide(node->inputs[0]);
    struct shape kept = x;
    struct shape gone = {MAX_RANK, {1, 1, 1, 1}};
    for (int i = 0; i < attrs->reduce.dims.count; i++) {
        int64_t axis = attrs->reduce.dims.at[i] + MAX_RANK - node->inputs[0]->shape.rank;
        gone.dim[axis] = x.dim[axis];
        kept.dim[axis] = 1;
    }
    int64_t count = shape_elements(gone);
    for (int64_t i = 0, end = shape_elements(kept); i < end; i++) {
        struct index base = index_of(kept, i);
        double total = largest ? -INFINITY : 0;
        for (int64_t j = 0; j < count; j++) {
            struct index index = index_of(gone, j);
            for (int axis = 0; axis < MAX_RANK; axis++)
                index.at[axis] += base.at[axis];
            double value = in[0][element_at(x, index)];
            if (element == ELEMENT_SQUARED_DIFFERENCE)
                value -= in[1][element_at(wide(node->inputs[1]), index)];
            if (element != ELEMENT_PLAIN)
                value = element == ELEMENT_ABS ? fabs(value) : value * value;
            total = op_apply_binary(largest ? OP_MAXIMUM : OP_ADD, total, value);
        }
        out[i] = (float)finish_reduction(node, total, count);
    }
}

static void softmax(const struct node *node, const float *in, float *out)
{
    int axis = (int)node->attrs.dim;
    int64_t stride = shape_span(node->shape, axis + 1, node->shape.rank);
    int64_t line = node->shape.dim[axis] * stride;
    for (int64_t row = 0; row < shape_span(node->shape, 0, axis) * stride; row++) {
        int64_t first = row / stride * line + row % stride;
        double largest = -INFINITY;
        double sum = 0;
        for (int64_t i = first; i < first + line; i += stride)
            largest = fmax(largest, in[i]);
        for (int64_t i = first; i < first + line; i += stride)
            sum += exp(in[i] - largest);
        for (int64_t i = first; i < first + line; i += stride)
            out[i] = (float)(exp(in[i] - largest) / sum);
    }
}

/* Applies the optional weight and bias, which are the inputs from `first` on. */
static float affine(const struct node *node, const float *const *in, size_t first, int64_t channel,
                    double x)
{
    if (node->input_count > first)
        x *= in[first][channel];
    return (float)(node->input_count > first + 1 ? x + in[first + 1][channel] : x);
}

static void normalise_rows(const struct node *node, const float *const *in, float *out)
{
    int64_t length = wide(node).dim[3];
    for (int64_t first = 0; first < shape_elements(node->shape); first += length) {
        const float *x = in[0] + first;
        double mean = 0;
        double squares = 0;
        for (int64_t i = 0; node->op == OP_LAYER_NORM && i < length; i++)
            mean += x[i];
        mean /= (double)length;
        for (int64_t i = 0; i < length; i++)
            squares += (x[i] - mean) * (x[i] - mean);
        double deviation = sqrt(squares / (double)length + node->attrs.norm.eps);
        for (int64_t i = 0; i < length; i++)
            out[first + i] = affine(node, in, 1, i, (x[i] - mean) / deviation);
    }
}

static void batch_norm(const struct node *node, const float *const *in, float *out)
{
    int64_t plane = shape_span(node->shape, 2, node->shape.rank);
    for (int64_t i = 0, end = shape_elements(node->shape); i < end; i++) {
        int64_t c = i / plane % node->shape.dim[1];
        double x = ((double)in[0][i] - in[1][c]) / sqrt(in[2][c] + node->attrs.norm.eps);
        out[i] = affine(node, in, 3, c, x);
    }
}

/* The index in the input of an element of a pad, permute, slice or diagonal. */
static struct index source_index(const struct node *node, struct index index)
{
    const struct attrs *attrs = &node->attrs;
    int lead = MAX_RANK - node->shape.rank;
    struct index from = index;
    if (node->op == OP_DIAGONAL)
        return (struct index){{index.at[1], index.at[2], index.at[1], index.at[3]}};
    if (node->op == OP_SLICE)
        from.at[lead + attrs->slice.dim] =
            attrs->slice.start + index.at[lead + attrs->slice.dim] * attrs->slice.step;
    for (int64_t i = 0; node->op == OP_PAD && i < node->shape.rank; i++)
        from.at[MAX_RANK - 1 - i] -= attrs->pad.at[2 * i];
    for (int i = 0; node->op == OP_PERMUTE && i < node->shape.rank; i++)
        from.at[lead + attrs->order.at[i]] = index.at[lead + i];
    return from;
}

static void rearrange(const struct node *node, const float *in, float *out)
{
    struct shape x = wide(node->inputs[0]);
    struct shape result = wide(node);
    for (int64_t i = 0, end = shape_elements(result); i < end; i++) {
        struct index from = source_index(node, index_of(result, i));
        bool inside = true;
        for (int axis = 0; axis < MAX_RANK; axis++)
            inside = inside && from.at[axis] >= 0 && from.at[axis] < x.dim[axis];
        out[i] = inside ? in[element_at(x, from)] : 0;
    }
}

static void cat(const struct node *node, const float *const *in, float *out)
{
    int axis = (int)node->attrs.dim;
    for (int64_t line = 0; line < shape_span(node->shape, 0, axis); line++) {
        for (size_t i = 0; i < node->input_count; i++) {
            int64_t length = shape_span(node->inputs[i]->shape, axis, node->shape.rank);
            memcpy(out, in[i] + line * length, (size_t)length * sizeof *out);
            out += length;
        }
    }
}

void kernel_attend(const struct attention_row *row, float *out)
{
    double largest = -INFINITY;
    for (int64_t j = 0; j < row->count; j++) {
        row->scores[j] +=
            row->scale * dot(row->query, row->keys + j * row->key_stride, 1, row->key_size);
        largest = op_apply_binary(OP_MAXIMUM, largest, row->scores[j]);
    }
    double total = 0;
    for (int64_t j = 0; j < row->count; j++) {
        row->scores[j] = exp(row->scores[j] - largest);
        total += row->scores[j];
    }
    for (int64_t i = 0; i < row->value_size; i++) {
        double sum = 0;
        for (int64_t j = 0; j < row->count; j++)
            sum += row->scores[j] * row->values[j * row->value_stride + i];
        out[i] = largest == -INFINITY ? 0 : (float)(sum / total); /* PyTorch's, if all is masked */
    }
}

static void attention(struct arena *scratch, const struct node *node, const float *const *in,
                      float *out)
{
    struct shape q = wide(node->inputs[0]);
    struct shape k = wide(node->inputs[1]);
    struct shape v = wide(node->inputs[2]);
    const struct node *mask = node->input_count > 3 ? node->inputs[3] : NULL;
    bool keeps = mask && node_is_bool(mask);
    struct attention_row row = {
        .key_size = k.dim[3],
        .key_stride = k.dim[3],
        .value_size = v.dim[3],
        .value_stride = v.dim[3],
        .scale = node->attrs.attention.scale,
        .scores = NEW_ARRAY(scratch, double, k.dim[2]),
    };
    for (int64_t i = 0; i < shape_span(q, 0, 3); i++) {
        struct index index = index_of(q, i * q.dim[3]);
        struct index head = {{index.at[0], index.at[1] / (q.dim[1] / k.dim[1]), 0, 0}};
        row.query = in[0] + i * q.dim[3];
        row.keys = in[1] + element_at(k, head);
        row.values = in[2] + element_at(v, head);
        row.count = node->attrs.attention.is_causal ? min64(index.at[2] + 1, k.dim[2]) : k.dim[2];
        for (; index.at[3] < row.count; index.at[3]++) {
            double value = mask ? in[3][element_at(wide(mask), index)] : 0;
            row.scores[index.at[3]] = !keeps ? value : value != 0 ? 0 : -INFINITY;
        }
        kernel_attend(&row, out + i * v.dim[3]);
    }
}

void kernel_run(struct arena *scratch, const struct node *node, const float *const *in, float *out)
{
    switch (node->op) {
    case OP_LINEAR:
        linear(node, in, out);
        break;
    case OP_CONV1D:
    case OP_CONV2D:
        convolve(node, in, out);
        break;
    case OP_MATMUL:
        matmul(node, in, out);
        break;
    case OP_SUM:
    case OP_MEAN:
    case OP_AMAX:
    case OP_REDUCE:
        reduce(node, in, out);
        break;
    case OP_SOFTMAX:
        softmax(node, in[0], out);
        break;
    case OP_LAYER_NORM:
    case OP_RMS_NORM:
        normalise_rows(node, in, out);
        break;
    case OP_BATCH_NORM:
        batch_norm(node, in, out);
        break;
    case OP_MAX_POOL2D:
    case OP_AVG_POOL2D:
        pool(node, in[0], out);
        break;
    case OP_PAD:
    case OP_PERMUTE:
    case OP_SLICE:
    case OP_DIAGONAL:
        rearrange(node, in[0], out);
        break;
    case OP_CAT:
        cat(node, in, out);
        break;
    case OP_ATTENTION:
        attention(scratch, node, in, out);
        break;
    default:
        if (node->input_count == 2)
            binary(node, in, out);
        else /* a reshape too, for which the operation is the identity */
            for (int64_t i = 0, end = shape_elements(node->shape); i < end; i++)
                out[i] = (float)op_apply_unary(node->op, &node->attrs.activation, in[0][i]);
    }
}

double kernel_steps(const struct node *node)
{
    double results = (double)shape_elements(node->shape);
    const int64_t *kernel = node->attrs.window.kernel_size.at;
    switch (node->op) {
    case OP_LINEAR:
    case OP_MATMUL:
        return results * (double)wide(node->inputs[0]).dim[3];
    case OP_CONV1D:
    case OP_CONV2D:
        return results * (double)shape_span(node->inputs[1]->shape, 1, node->inputs[1]->shape.rank);
    case OP_MAX_POOL2D:
    case OP_AVG_POOL2D:
        return results * (double)kernel[0] * (double)kernel[1];
    case OP_ATTENTION:
        return (results + (double)shape_elements(node->inputs[0]->shape)) *
               (double)wide(node->inputs[1]).dim[2];
    default:
        return results + (node->input_count ? (double)shape_elements(node->inputs[0]->shape) : 0);
    }
}
