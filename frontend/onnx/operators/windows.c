/* Convolutions and pools over one, two or three axes. The graph has them for one or two. */
#include "frontend/onnx/arithmetic.h"
#include "frontend/onnx/operators.h"

enum { MOST_AXES = 3, MOST_DEPTH_TAPS = 256 };
enum auto_pad { PAD_AS_GIVEN, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER };

struct onnx_window {
    int axes;
    enum auto_pad auto_pad;
    int64_t kernel[MOST_AXES], stride[MOST_AXES], dilation[MOST_AXES];
    int64_t pads[2 * MOST_AXES]; /* those before each axis, then those after */
};

/* Keeps what `sizes` holds if the attribute is absent. */
static void read_sizes(struct importer *m, const char *name, int count, int64_t least,
                       int64_t *sizes)
{
    struct integers given = ints_attribute(m, name);
    if (given.count && given.count != count)
        onnx_refuse(m, "'%s' should have %d numbers", name, count);
    for (int i = 0; i < count; i++) {
        sizes[i] = given.count == count ? given.at[i] : sizes[i];
        if (sizes[i] < least || sizes[i] > INT32_MAX / 2)
            onnx_refuse(m, "'%s' is missing or out of range", name);
    }
}

static int64_t reach(const struct onnx_window *w, int axis)
{
    return (w->kernel[axis] - 1) * w->dilation[axis] + 1;
}

/* Shares padding between an axis's two ends. */
static void spread(struct onnx_window *w, int axis, int64_t total)
{
    w->pads[axis] = total < 0 ? 0 : w->auto_pad == PAD_SAME_UPPER ? total / 2 : total - total / 2;
    w->pads[w->axes + axis] = total - w->pads[axis];
}

static bool read_window(struct importer *m, const struct onnx_value *weight, struct onnx_window *w)
{
    struct shape x = operand(m, 0)->shape;
    *w = (struct onnx_window){x.rank - 2, .stride = {1, 1, 1}, .dilation = {1, 1, 1}};
    if (w->axes < 1 || w->axes > MOST_AXES || (weight && weight->shape.rank != x.rank))
        return onnx_refuse(m, "it needs a batch, channels and 1 to 3 further axes");
    w->auto_pad = (enum auto_pad)choice_attribute(
        m, "auto_pad", CHOICES("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"));
    for (int i = 0; weight && i < w->axes; i++)
        w->kernel[i] = weight->shape.dim[2 + i];
    read_sizes(m, "kernel_shape", w->axes, 1, w->kernel);
    read_sizes(m, "strides", w->axes, 1, w->stride);
    read_sizes(m, "dilations", w->axes, 1, w->dilation);
    read_sizes(m, "pads", 2 * w->axes, 0, w->pads);
    for (int i = 0; i < w->axes && !m->call.refusal; i++) {
        int64_t size = x.dim[2 + i], last = (ceil_div(size, w->stride[i]) - 1) * w->stride[i];
        if (weight && w->kernel[i] != weight->shape.dim[2 + i])
            onnx_refuse(m, "'kernel_shape' is not that of the weight");
        if (w->auto_pad != PAD_AS_GIVEN)
            spread(w, i, w->auto_pad == PAD_VALID ? 0 : max64(last + reach(w, i) - size, 0));
    }
    return !m->call.refusal;
}

/* The graph's attributes for `count` axes from `first` on. */
static struct attrs window_over(enum op op, const struct onnx_window *w, int first, int count)
{
    struct attrs attrs = attrs_default(op);
    struct window_attrs *to = &attrs.window;
    to->kernel_size.count = to->stride.count = to->dilation.count = count;
    to->padding.count = 2 * count;
    for (int i = 0; i < count; i++) {
        to->kernel_size.at[i] = w->kernel[first + i];
        to->stride.at[i] = w->stride[first + i];
        to->dilation.at[i] = w->dilation[first + i];
        to->padding.at[i] = w->pads[first + i];
        to->padding.at[count + i] = w->pads[w->axes + first + i];
    }
    return attrs;
}

/* [n, c, d, h, w] -> [n * d', c * taps, h, w]: the depth's taps become channels. */
static struct onnx_value *unfold_depth(struct importer *m, const struct onnx_window *w,
                                       struct onnx_value *x, int64_t *depth)
{
    const struct shape s = x->shape;
    int64_t padded = s.dim[2] + w->pads[0] + w->pads[w->axes], taps = w->kernel[0];
    if (padded < reach(w, 0) || taps > MOST_DEPTH_TAPS)
        return onnx_refuse(m, "its window is deeper than its input, or than %d", MOST_DEPTH_TAPS);
    *depth = (padded - reach(w, 0)) / w->stride[0] + 1;
    struct attrs attrs = attrs_default(OP_PAD);
    attrs.pad = (struct int_list){4, {0, 0, w->pads[0], w->pads[w->axes]}};
    x = value_reshape(m, x, SHAPE(s.dim[0], s.dim[1], s.dim[2], s.dim[3] * s.dim[4]));
    x = value_swap(m, padded > s.dim[2] ? value_apply(m, OP_PAD, &x, 1, &attrs) : x, 1, 2);
    struct onnx_value *parts[MOST_DEPTH_TAPS];
    for (int64_t i = 0; i < taps; i++)
        parts[i] = value_slice(m, x, 1, i * w->dilation[0], *depth, w->stride[0]);
    x = value_cat(m, parts, (size_t)taps, 3);
    return x ? value_reshape(m, x, SHAPE(s.dim[0] * *depth, s.dim[1] * taps, s.dim[3], s.dim[4]))
             : NULL;
}

static struct onnx_value *conv(struct importer *m)
{
    struct onnx_value *in[] = {operand(m, 0), operand(m, 1), operand(m, 2)};
    struct onnx_window w;
    if (!read_window(m, in[1], &w))
        return NULL;
    enum op op = w.axes == 1 ? OP_CONV1D : OP_CONV2D;
    struct attrs attrs = window_over(op, &w, w.axes == 3, w.axes == 1 ? 1 : 2);
    attrs.window.groups = int_attribute(m, "group", 1);
    if (w.axes < 3)
        return value_apply(m, op, in, in[2] ? 3 : 2, &attrs);

    int64_t batch = in[0]->shape.dim[0], depth = 0;
    struct shape k = in[1]->shape;
    in[0] = unfold_depth(m, &w, in[0], &depth);
    in[1] = value_reshape(m, in[1], SHAPE(k.dim[0], k.dim[1] * k.dim[2], k.dim[3], k.dim[4]));
    struct onnx_value *y = value_apply(m, op, in, in[2] ? 3 : 2, &attrs);
    if (!y)
        return NULL;
    int64_t height = y->shape.dim[2], width = y->shape.dim[3];
    y = value_swap(m, value_reshape(m, y, SHAPE(batch, depth, k.dim[0], height * width)), 1, 2);
    return value_reshape(m, y, SHAPE(batch, k.dim[0], depth, height, width));
}

static struct onnx_value *conv_transpose(struct importer *m)
{
    struct onnx_window w;
    if (!read_window(m, operand(m, 1), &w) || w.axes == 3)
        return onnx_refuse(m, "three axes are not supported");
    int64_t extra[MOST_AXES] = {0}, wanted[MOST_AXES] = {0};
    read_sizes(m, "output_padding", w.axes, 0, extra);
    read_sizes(m, "output_shape", w.axes, 0, wanted);
    for (int i = 0; i < w.axes && !m->call.refusal; i++) {
        int64_t size = operand(m, 0)->shape.dim[2 + i];
        if (!wanted[i] && w.auto_pad >= PAD_SAME_UPPER)
            wanted[i] = size * w.stride[i];
        if (wanted[i])
            spread(&w, i, (size - 1) * w.stride[i] + extra[i] + reach(&w, i) - wanted[i]);
        w.pads[w.axes + i] -= extra[i];
    }
    enum op op = w.axes == 1 ? OP_CONV_TRANSPOSE1D : OP_CONV_TRANSPOSE2D;
    struct attrs attrs = window_over(op, &w, 0, w.axes);
    attrs.window.groups = int_attribute(m, "group", 1);
    return value_apply(m, op, m->call.in, operand(m, 2) ? 3 : 2, &attrs);
}

enum pool_kind { POOL_LARGEST, POOL_AVERAGE, POOL_NORM };

static struct onnx_value *pool_axes(struct importer *m, struct onnx_value *x,
                                    const struct onnx_window *w, int first, int count)
{
    enum pool_kind kind = (enum pool_kind)m->call.row->variant;
    enum op op = kind == POOL_LARGEST ? (count == 1 ? OP_MAX_POOL1D : OP_MAX_POOL2D)
                                      : (count == 1 ? OP_AVG_POOL1D : OP_AVG_POOL2D);
    struct attrs attrs = window_over(op, w, first, count);
    attrs.window.ceil_mode = int_attribute(m, "ceil_mode", 0);
    if (kind == POOL_AVERAGE)
        attrs.window.count_include_pad = int_attribute(m, "count_include_pad", 0);
    if (kind == POOL_NORM)
        attrs.window.divisor_override = 1;
    return value_apply(m, op, &x, 1, &attrs);
}

/* Each plane, and then the depth. */
static struct onnx_value *pool_volume(struct importer *m, struct onnx_value *x,
                                      const struct onnx_window *w)
{
    struct shape s = operand(m, 0)->shape;
    x = value_reshape(m, x, SHAPE(s.dim[0], s.dim[1] * s.dim[2], s.dim[3], s.dim[4]));
    x = pool_axes(m, x, w, 1, 2);
    if (!x)
        return NULL;
    int64_t height = x->shape.dim[2], width = x->shape.dim[3];
    struct onnx_window column = {2,
                                 w->auto_pad,
                                 {w->kernel[0], 1},
                                 {w->stride[0], 1},
                                 {w->dilation[0], 1},
                                 {w->pads[0], 0, w->pads[w->axes], 0}};
    x = value_reshape(m, x, SHAPE(s.dim[0], s.dim[1], s.dim[2], height * width));
    x = pool_axes(m, x, &column, 0, 2);
    return x ? value_reshape(m, x, SHAPE(s.dim[0], s.dim[1], x->shape.dim[2], height, width))
             : NULL;
}

static struct onnx_value *pool(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    struct onnx_window w;
    find_attribute(m, "storage_order"); /* of the indices */
    if (!read_window(m, NULL, &w))
        return NULL;
    bool is_norm = m->call.row->variant == POOL_NORM;
    double p = is_norm ? (double)int_attribute(m, "p", 2) : 1;
    if (p < 1)
        return onnx_refuse(m, "'p' is less than 1");
    if (is_norm)
        x = value_with(m, OP_POW, value_unary(m, OP_ABS, x, NULL), p);
    x = w.axes == 3 ? pool_volume(m, x, &w) : pool_axes(m, x, &w, 0, w.axes);
    return is_norm ? value_with(m, OP_POW, x, 1 / p) : x;
}

const struct onnx_operator onnx_windows[] = {
    {"Conv", conv, .required = 2},
    {"ConvTranspose", conv_transpose, 2, .note = "one or two axes"},
    {"MaxPool", pool, 1, POOL_LARGEST, .note = "no indices"},
    {"AveragePool", pool, 1, .variant = POOL_AVERAGE},
    {"LpPool", pool, 1, .variant = POOL_NORM},
    {0},
};
