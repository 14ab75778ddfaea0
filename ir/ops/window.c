/* The operations that slide a window over an image or a line: convolutions and pools. */
#include "ir/ops/compose.h"

enum { MOST_TRANSPOSED_STEP = 1 << 12 };

static int axes_of(const struct check *c)
{
    return attrs_default(c->node->op).window.dilation.count;
}

/* Repeats a number, or for padding a pair, until the list has `count` entries. */
static bool normalise_list(const struct check *c, const char *name, struct int_list *list,
                           int count, int64_t least)
{
    if (list->count == 0)
        *list = (struct int_list){1, {max64(least, 0)}};
    if (count % list->count != 0)
        return REFUSE(c, "expects %s for '%s', not %d numbers",
                      axes_of(c) == 1 ? "one number" : "a number or a pair", name, list->count);
    for (int i = 0; i < count; i++) {
        list->at[i] = list->at[i % list->count];
        if (!expect_between(c, name, list->at[i], least, MAX_DIMENSION))
            return false;
    }
    list->count = count;
    return true;
}

/* Slides a window over the last `axes` axes of `shape`. */
static bool infer_window(const struct check *c, int axes, struct shape *shape)
{
    struct window_attrs *attrs = &c->attrs->window;
    if (!normalise_list(c, "kernel_size", &attrs->kernel_size, axes, 1) ||
        !normalise_list(c, "stride", &attrs->stride, axes, 1) ||
        !normalise_list(c, "dilation", &attrs->dilation, axes, 1) ||
        !normalise_list(c, "padding", &attrs->padding, 2 * axes, 0))
        return false;
    for (int i = 0; i < axes; i++) {
        int64_t *before = &attrs->padding.at[i];
        int64_t *after = &attrs->padding.at[axes + i];
        int64_t reach = (attrs->kernel_size.at[i] - 1) * attrs->dilation.at[i];
        if (attrs->same_padding) {
            if (attrs->stride.at[i] != 1)
                return REFUSE(c, "cannot have padding \"same\" with a stride other than 1");
            *before = reach / 2;
            *after = reach - *before;
            if (!expect_between(c, "padding", *after, 0, MAX_DIMENSION))
                return false;
        }
        int64_t *size = &shape->dim[shape->rank - axes + i];
        int64_t padded = *size + *before + *after;
        int64_t stride = attrs->stride.at[i];
        int64_t slack = attrs->ceil_mode ? stride - 1 : 0;
        if (padded + slack <= reach)
            return REFUSE(c, "has a window of %lld, but '%s', of shape %s, has %lld with padding",
                          (long long)reach + 1, node_name(c->in[0]), check_text(c, c->in[0]->shape),
                          (long long)padded);
        int64_t last = (padded + slack - reach - 1) / stride;
        /* A last window that `ceil_mode` would start beyond the input is dropped. */
        *size = last + !(attrs->ceil_mode && last * stride >= *size + *before);
    }
    attrs->same_padding = false;
    return true;
}

static bool expect_image(const struct check *c, int axes)
{
    return expect_rank(c, 0, axes + 1, axes + 2,
                       axes == 1 ? "[batch, channels, length] or [channels, length]"
                                 : "[batch, channels, height, width] or [channels, height, width]");
}

static bool infer_conv(const struct check *c, struct shape *shape)
{
    int axes = axes_of(c);
    int64_t groups = c->attrs->window.groups;
    if (!expect_image(c, axes) || !expect_between(c, "groups", groups, 1, MAX_DIMENSION) ||
        !expect_rank(c, 1, axes + 2, axes + 2,
                     axes == 1 ? "a weight of shape [outputs, inputs / groups, length]"
                               : "a weight of shape [outputs, inputs / groups, height, width]"))
        return false;
    struct shape weight = c->in[1]->shape;
    int64_t *channels = &shape->dim[shape->rank - axes - 1];
    if (weight.dim[0] % groups != 0)
        return REFUSE(c, "cannot share the %lld output channels of '%s' among %lld groups",
                      (long long)weight.dim[0], node_name(c->in[1]), (long long)groups);
    if (!expect_channels(c, weight.dim[1] * groups, *channels))
        return false;
    *channels = weight.dim[0];
    c->attrs->window.kernel_size =
        (struct int_list){axes, {weight.dim[2], shape_from_end(weight, 1)}};
    return expect_vectors(c, 2, weight.dim[0]) && infer_window(c, axes, shape);
}

static bool infer_pool(const struct check *c, struct shape *shape)
{
    struct window_attrs *attrs = &c->attrs->window;
    if (attrs->kernel_size.count == 0)
        return REFUSE(c, "needs a 'kernel_size'");
    if (attrs->stride.count == 0)
        attrs->stride = attrs->kernel_size;
    int axes = axes_of(c);
    /* PyTorch's padding ends at half the kernel. One for each side, as in ONNX, may go further. */
    bool by_side = attrs->padding.count == 2 * axes;
    if (!expect_image(c, axes) || !infer_window(c, axes, shape))
        return false;
    for (int i = 0; i < 2 * axes; i++) {
        int64_t taps = attrs->kernel_size.at[i % axes];
        if (attrs->padding.at[i] > (by_side ? (taps - 1) * attrs->dilation.at[i % axes] : taps / 2))
            return REFUSE(c, "has padding of %lld, which is %s its kernel of %lld",
                          (long long)attrs->padding.at[i], by_side ? "all of" : "more than half",
                          (long long)taps);
    }
    return true;
}

static bool infer_transposed(const struct check *c, struct shape *shape)
{
    struct window_attrs *attrs = &c->attrs->window;
    int axes = axes_of(c);
    if (!expect_image(c, axes) || !expect_between(c, "groups", attrs->groups, 1, MAX_DIMENSION) ||
        !expect_rank(c, 1, axes + 2, axes + 2, "a weight of shape [inputs, outputs / groups, ...]"))
        return false;
    struct shape weight = c->in[1]->shape;
    int64_t *channels = &shape->dim[shape->rank - axes - 1];
    if (weight.dim[0] % attrs->groups != 0)
        return REFUSE(c, "cannot share the %lld input channels of '%s' among %lld groups",
                      (long long)weight.dim[0], node_name(c->in[1]), (long long)attrs->groups);
    if (!expect_channels(c, weight.dim[0], *channels) ||
        !normalise_list(c, "stride", &attrs->stride, axes, 1) ||
        !normalise_list(c, "dilation", &attrs->dilation, axes, 1) ||
        !normalise_list(c, "padding", &attrs->padding, 2 * axes, -MAX_DIMENSION) ||
        !normalise_list(c, "output_padding", &attrs->output_padding, axes, 0))
        return false;
    *channels = weight.dim[1] * attrs->groups;
    attrs->kernel_size = (struct int_list){axes, {weight.dim[2], shape_from_end(weight, 1)}};
    for (int i = 0; i < axes; i++) {
        if (!expect_between(c, "stride", attrs->stride.at[i], 1, MOST_TRANSPOSED_STEP) ||
            !expect_between(c, "dilation", attrs->dilation.at[i], 1, MOST_TRANSPOSED_STEP))
            return false;
        int64_t *size = &channels[1 + i];
        *size = (*size - 1) * attrs->stride.at[i] +
                (attrs->kernel_size.at[i] - 1) * attrs->dilation.at[i] + 1 +
                attrs->output_padding.at[i] - attrs->padding.at[i] - attrs->padding.at[axes + i];
    }
    return expect_vectors(c, 2, *channels);
}

/* A convolution or pooling as two-dimensional and batched. */
struct sweep {
    struct shape in, out;
    int64_t kernel[2], stride[2], dilation[2], before[2];
};

static struct sweep sweep_of(const struct node *node)
{
    const struct window_attrs *attrs = &node->attrs.window;
    struct sweep w = {shape_with_rank(node->inputs[0]->shape, IMAGE_RANK),
                      shape_with_rank(node->shape, IMAGE_RANK),
                      {1, 1},
                      {1, 1},
                      {1, 1},
                      {0, 0}};
    int axes = attrs->stride.count;
    if (axes == 1) {
        w.in = (struct shape){IMAGE_RANK, {w.in.dim[1], w.in.dim[2], 1, w.in.dim[3]}};
        w.out = (struct shape){IMAGE_RANK, {w.out.dim[1], w.out.dim[2], 1, w.out.dim[3]}};
    }
    for (int i = 0, axis = 2 - axes; i < axes; i++, axis++) {
        w.kernel[axis] = attrs->kernel_size.at[i];
        w.stride[axis] = attrs->stride.at[i];
        w.dilation[axis] = attrs->dilation.at[i];
        w.before[axis] = attrs->padding.at[i];
    }
    return w;
}

/* Where in one channel's plane a tap of the window falls, or -1 in the padding. */
static int64_t tap_element(const struct sweep *w, struct index out, int64_t tap)
{
    int64_t y = out.at[2] * w->stride[0] + tap / w->kernel[1] * w->dilation[0] - w->before[0];
    int64_t x = out.at[3] * w->stride[1] + tap % w->kernel[1] * w->dilation[1] - w->before[1];
    return y >= 0 && y < w->in.dim[2] && x >= 0 && x < w->in.dim[3] ? y * w->in.dim[3] + x : -1;
}

static void evaluate_conv(struct evaluation *e)
{
    const struct node *node = e->node;
    struct sweep w = sweep_of(node);
    int64_t taps = w.kernel[0] * w.kernel[1];
    int64_t plane = w.in.dim[2] * w.in.dim[3];
    int64_t channels = w.in.dim[1] / node->attrs.window.groups;
    for (int64_t i = 0, end = shape_elements(w.out); i < end; i++) {
        struct index index = index_of(w.out, i);
        int64_t group = index.at[1] / (w.out.dim[1] / node->attrs.window.groups);
        const float *x = e->in[0] + (index.at[0] * w.in.dim[1] + group * channels) * plane;
        const float *weight = e->in[1] + index.at[1] * channels * taps;
        double sum = node->input_count > 2 ? e->in[2][index.at[1]] : 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t element = tap_element(&w, index, tap);
            for (int64_t c = 0; element >= 0 && c < channels; c++)
                sum += (double)x[c * plane + element] * weight[c * taps + tap];
        }
        e->out[i] = apply_epilogue(node, sum);
    }
}

/* As in PyTorch, a maximum ignores the padding and an average counts it. */
static void evaluate_pool(struct evaluation *e)
{
    const struct node *node = e->node;
    struct sweep w = sweep_of(node);
    bool largest = node->op == OP_MAX_POOL2D;
    int64_t taps = w.kernel[0] * w.kernel[1];
    for (int64_t i = 0, end = shape_elements(w.out); i < end; i++) {
        struct index index = index_of(w.out, i);
        const float *x = e->in[0] + i / shape_span(w.out, 2, 4) * shape_span(w.in, 2, 4);
        double result = largest ? -INFINITY : 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t element = tap_element(&w, index, tap);
            if (element >= 0)
                result = op_apply_binary(largest ? OP_MAXIMUM : OP_ADD, result, x[element]);
        }
        e->out[i] = (float)(largest ? result : result / (double)taps);
    }
}

static double conv_steps(const struct node *node)
{
    struct shape weight = node->inputs[1]->shape;
    return (double)shape_elements(node->shape) * (double)shape_span(weight, 1, weight.rank);
}

static double pool_steps(const struct node *node)
{
    const int64_t *kernel = node->attrs.window.kernel_size.at;
    return (double)shape_elements(node->shape) * (double)kernel[0] * (double)kernel[1];
}

static const char *const padding_modes[] = {"zeros", "reflect", "replicate", "circular", NULL};

/* clang-format off */
#define STRIDE         ATTR(window, stride, LIST, "1")
#define DILATION       ATTR(window, dilation, LIST, "1")
#define GROUPS         ATTR(window, groups, INT, "1")
#define PADDING_MODE   NAMED_CHOICE("padding_mode", window.padding_mode, "\"zeros\"", padding_modes)
#define CEIL_MODE      ATTR(window, ceil_mode, BOOL, "false")
#define COUNTS_PADDING ATTR(window, count_include_pad, BOOL, "true")
#define DIVISOR        ATTR(window, divisor_override, INT, "none")
#define POOL_WINDOW    ATTR(window, kernel_size, LIST, REQUIRED), \
                       ATTR(window, stride, LIST, "the kernel size"), ATTR(window, padding, LIST, "0")

static const struct attr_spec window_fields[] = {
    ATTR(window, kernel_size, LIST, ""), STRIDE, ATTR(window, padding, PADDING, ""), DILATION,
    GROUPS, PADDING_MODE, CEIL_MODE, COUNTS_PADDING, DIVISOR, {0},
};

#define WINDOW(axes, strides) \
    DEFAULTS(.window = {.stride = {strides, {1, 1}}, .dilation = {axes, {1, 1}}, \
                        .padding.count = 2 * (axes), .groups = 1, .count_include_pad = true})
#define CONV(axes) \
    INPUTS(2, 3, "x", "weight", "bias"), infer_conv, evaluate_conv, expand_convolution, \
    ATTRS(STRIDE, ATTR(window, padding, PADDING, "0"), DILATION, GROUPS, PADDING_MODE), \
    .fields = window_fields, .steps = conv_steps, WINDOW(axes, axes)
#define TRANSPOSED(axes) \
    COMPOSED(transposed_convolution), OF(2, 3, "x", "weight", "bias"), .infer = infer_transposed, \
    ATTRS(STRIDE, ATTR(window, padding, LIST, "0"), ATTR(window, output_padding, LIST, "0"), \
          GROUPS, DILATION), WINDOW(axes, axes)
#define POOL(axes) \
    OF_X, .infer = infer_pool, .expand = expand_pool, .fields = window_fields, WINDOW(axes, 0)
#define LARGEST ATTRS(POOL_WINDOW, DILATION, CEIL_MODE), IDLE({"return_indices", "false"})
#define AVERAGE ATTRS(POOL_WINDOW, CEIL_MODE, COUNTS_PADDING, DIVISOR)
#define OF_IMAGES POOL(2), .evaluate = evaluate_pool, .steps = pool_steps

enum { LAYER = TRAIT_PUBLIC | TRAIT_PRODUCT | TRAIT_WEIGHTED };

const struct op_def window_ops[OP_COUNT] = {
    [OP_CONV1D]           = {"conv1d", LAYER, STAGE_SOURCE, CONV(1)},
    [OP_CONV2D]           = {"conv2d", LAYER, STAGE_LEGAL, CONV(2)},
    [OP_CONV_TRANSPOSE1D] = {"conv_transpose1d", TRANSPOSED(1)},
    [OP_CONV_TRANSPOSE2D] = {"conv_transpose2d", TRANSPOSED(2)},
    [OP_MAX_POOL1D] = {"max_pool1d", TRAIT_PUBLIC, STAGE_SOURCE, POOL(1), LARGEST},
    [OP_AVG_POOL1D] = {"avg_pool1d", TRAIT_PUBLIC, STAGE_SOURCE, POOL(1), AVERAGE},
    [OP_MAX_POOL2D] = {"max_pool2d", TRAIT_PUBLIC, STAGE_LEGAL, OF_IMAGES, LARGEST},
    [OP_AVG_POOL2D] = {"avg_pool2d", TRAIT_PUBLIC, STAGE_DECOMPOSED, OF_IMAGES, AVERAGE},
};
/* clang-format on */
