/* Convolutions and pools, from the windows that the cores have: dense or depthwise, up to 8 by 8,
 * at stride 1 or 2 on both axes; or in groups, at stride 1. */
#include "passes/expand/windows.h"

#include "passes/expand/max_pool.h"
#include "passes/expand/products.h"

enum { CHANNELS = 1, ROWS = 2 };

struct window {
    struct node *x, *weight, *bias;
    struct attrs attrs;
};

static struct node *make_window(struct graph *g, const struct window *w)
{
    return graph_add(g, OP_CONV2D, (struct node *[]){w->x, w->weight, w->bias}, w->bias ? 3 : 2,
                     &w->attrs);
}

static struct node *legalize_window(struct graph *g, const struct window *w)
{
    struct node *node = make_window(g, w);
    return node && !node->constant ? legalize_convolution(g, node) : node;
}

static struct node *split_groups(struct graph *g, struct window w, struct shape out)
{
    int64_t groups = w.attrs.window.groups;
    int64_t inputs = w.weight->shape.dim[1];
    int64_t outputs = w.weight->shape.dim[0] / groups;
    if (max64(groups, outputs) > MAX_CAT_INPUTS) {
        diag_error(g->diag, g->layer->loc, "'%s' has more than %d groups, or outputs in one",
                   g->layer->name, MAX_CAT_INPUTS);
        return NULL;
    }
    struct node **parts = NEW_ARRAY(g->arena, struct node *, max64(groups, outputs));
    if (inputs == 1 && outputs > 1 && w.weight->constant) { /* repeat channels: then depthwise */
        const int64_t *in = w.x->shape.dim;
        struct node *planes =
            make_reshape(g, w.x, (struct shape){4, {in[0] * groups, 1, in[2], in[3]}});
        for (int64_t i = 0; i < outputs; i++)
            parts[i] = planes;
        w.x = make_reshape(g, make_cat(g, parts, (size_t)outputs, CHANNELS),
                           (struct shape){4, {in[0], out.dim[CHANNELS], in[2], in[3]}});
        w.attrs.window.groups = out.dim[CHANNELS];
        return legalize_window(g, &w);
    }
    for (int64_t i = 0; i < groups; i++) {
        struct window part = w;
        part.x = make_slice(g, w.x, CHANNELS, i * inputs, inputs);
        part.weight = make_slice(g, w.weight, 0, i * outputs, outputs);
        part.bias = w.bias ? make_slice(g, w.bias, 0, i * outputs, outputs) : NULL;
        part.attrs.window.groups = 1;
        parts[i] = legalize_window(g, &part);
        if (!parts[i])
            return NULL;
    }
    return make_cat(g, parts, (size_t)groups, CHANNELS);
}

/* Makes an axis's padding part of the input, and crops what no window reaches. */
static void pad_explicitly(struct graph *g, struct window *w, int side, int64_t outputs)
{
    const struct attrs *attrs = &w->attrs;
    int64_t before = attrs->window.padding.at[side];
    int64_t reach = (outputs - 1) * attrs->window.stride.at[side] +
                    (attrs->window.kernel_size.at[side] - 1) * attrs->window.dilation.at[side] + 1;
    int64_t after = reach - before - w->x->shape.dim[ROWS + side];
    w->x = make_padded(g, w->x, ROWS + side, before, max64(after, 0), 0);
    w->x = make_slice(g, w->x, ROWS + side, 0, reach);
    w->attrs.window.padding.at[side] = w->attrs.window.padding.at[2 + side] = 0;
}

/* What each tap of the window sees along one axis, `run` taps at a time. Leaves the attributes
 * for a window over one of them. */
static struct node **slice_taps(struct graph *g, struct window *w, int side, int64_t outputs,
                                int64_t run)
{
    int64_t taps = w->attrs.window.kernel_size.at[side];
    if (taps > MAX_CAT_INPUTS) {
        diag_error(g->diag, g->layer->loc, "'%s' has a window of more than %d", g->layer->name,
                   MAX_CAT_INPUTS);
        return NULL;
    }
    pad_explicitly(g, w, side, outputs);
    struct node **slices = NEW_ARRAY(g->arena, struct node *, taps);
    for (int64_t tap = 0; tap < taps; tap += run) {
        slices[tap / run] =
            make_strided(g, w->x, ROWS + side, tap * w->attrs.window.dilation.at[side],
                         outputs + min64(run, taps - tap) - 1, w->attrs.window.stride.at[side]);
        if (!slices[tap / run])
            return NULL;
    }
    w->attrs.window.stride.at[side] = w->attrs.window.dilation.at[side] = 1;
    return slices;
}

/* The taps of one axis become input channels, so the sum is still taken in one piece. The input
 * becomes the taps' slices one after another, and for the rows the weight goes from
 * [outputs, inputs, taps, w] by [outputs, taps, inputs, w] to [outputs, taps * inputs, 1, w]. */
static struct node *unfold_dense(struct graph *g, struct window w, int side, int64_t outputs)
{
    struct shape kernel = w.weight->shape;
    int64_t taps = kernel.dim[ROWS + side];
    struct node **slices = slice_taps(g, &w, side, outputs, 1);
    if (!slices)
        return NULL;
    w.x = make_cat(g, slices, (size_t)taps, CHANNELS);
    kernel.dim[CHANNELS] *= taps;
    kernel.dim[ROWS + side] = 1;
    struct int_list order = {4, {0, ROWS + side, CHANNELS, ROWS + 1 - side}};
    w.weight = make_reshape(g, make_permute(g, w.weight, order), kernel);
    return legalize_window(g, &w);
}

/* A depthwise convolution has no channels to spare, and becomes a sum of narrower ones. */
static struct node *unfold_depthwise(struct graph *g, struct window w, int side, int64_t outputs)
{
    int64_t taps = w.attrs.window.kernel_size.at[side];
    bool adjacent = w.attrs.window.stride.at[side] == 1 && w.attrs.window.dilation.at[side] == 1;
    int64_t run = adjacent ? MAX_KERNEL_EXTENT : 1;
    struct node **parts = slice_taps(g, &w, side, outputs, run);
    for (int64_t tap = 0; parts && tap < taps; tap += run) {
        struct window part = {parts[tap / run],
                              make_slice(g, w.weight, ROWS + side, tap, min64(run, taps - tap)),
                              tap == 0 ? w.bias : NULL, w.attrs};
        parts[tap / run] = legalize_window(g, &part);
        if (!parts[tap / run])
            return NULL;
    }
    return parts ? make_tree(g, OP_ADD, parts, (size_t)ceil_div(taps, run)) : NULL;
}

/* A 1x1 kernel that is computed at run time is the left operand of a product. */
static struct node *multiply_by_kernel(struct graph *g, const struct window *w, struct shape out)
{
    const int64_t *in = w->x->shape.dim;
    struct node *pixels =
        make_reshape(g, w->x, (struct shape){3, {in[0], in[CHANNELS], in[2] * in[3]}});
    struct node *kernel =
        make_reshape(g, w->weight, (struct shape){2, {out.dim[CHANNELS], in[CHANNELS]}});
    struct node *y = make_reshape(g, make_product(g, kernel, pixels), out);
    return w->bias ? make_binary(g, OP_ADD, y, make_per_channel(g, w->bias, 2)) : y;
}

static bool is_native(const struct window *w, int side)
{
    const struct attrs *attrs = &w->attrs;
    int64_t stride = attrs->window.stride.at[side];
    if (!w->weight->constant)
        return attrs->window.kernel_size.at[side] == 1 && stride == 1;
    return attrs->window.kernel_size.at[side] <= MAX_KERNEL_EXTENT &&
           attrs->window.dilation.at[side] == 1 &&
           (stride == 1 || (stride == 2 && attrs->window.stride.at[1 - side] == 2));
}

/* The groups on record give every core the same number of outputs. */
static bool has_native_groups(const struct window *w)
{
    const int64_t *kernel = w->weight->shape.dim;
    bool native = w->weight->constant && kernel[CHANNELS] > 1 &&
                  kernel[0] / w->attrs.window.groups % CORE_COUNT == 0;
    for (int side = 0; side < 2; side++)
        native &= w->attrs.window.stride.at[side] == 1 && is_native(w, side);
    return native;
}

struct node *legalize_convolution(struct graph *g, struct node *node)
{
    struct window w = {node->inputs[0], node->inputs[1],
                       node->input_count > 2 ? node->inputs[2] : NULL, node->attrs};
    struct attrs *attrs = &w.attrs;
    const int64_t *outputs = &node->shape.dim[ROWS];
    bool depthwise = attrs->window.groups == node->shape.dim[CHANNELS] &&
                     w.weight->shape.dim[CHANNELS] == 1 && w.weight->constant;
    if (attrs->window.groups > 1 && !depthwise && !has_native_groups(&w))
        return split_groups(g, w, node->shape);

    for (int side = 0; side < 2 && w.x; side++) {
        int64_t taps = attrs->window.kernel_size.at[side];
        int64_t *stride = attrs->window.stride.at;
        if (taps == 1)
            attrs->window.dilation.at[side] = 1;
        /* With one output the stride is free, and can match the other axis's. */
        bool matches = stride[1 - side] == 2 && taps <= MAX_KERNEL_EXTENT &&
                       attrs->window.dilation.at[side] == 1 && w.weight->constant;
        bool restrides = outputs[side] == 1 && stride[side] != stride[1 - side] &&
                         (stride[side] > 1 || (matches && outputs[1 - side] > 1));
        if (restrides ||
            max64(attrs->window.padding.at[side], attrs->window.padding.at[2 + side]) >= taps)
            pad_explicitly(g, &w, side, outputs[side]);
        if (restrides)
            stride[side] = matches ? 2 : 1;
    }
    if (!w.x)
        return NULL;
    for (int side = 0; side < 2; side++)
        if (!is_native(&w, side))
            return (attrs->window.groups > 1 ? unfold_depthwise : unfold_dense)(g, w, side,
                                                                                outputs[side]);
    return w.weight->constant ? make_window(g, &w) : multiply_by_kernel(g, &w, node->shape);
}

/* Sums are halved at each level, so that none overflows. */
static struct node *make_average(struct graph *g, struct node **parts, size_t count)
{
    size_t gap = 1;
    for (; gap < count; gap *= 2)
        for (size_t i = 0; i < count; i += 2 * gap)
            parts[i] = i + gap < count ? make_scaled(g, OP_ADD, parts[i], parts[i + gap], 0.5)
                                       : make_multiple(g, parts[i], 0.5);
    return make_multiple(g, parts[0], (double)gap / (double)count);
}

/* No record shows an average on the planar engine. It is a depthwise convolution where the cores
 * have its window, and otherwise combines shifted slices, rows first. */
struct node *legalize_pool(struct graph *g, struct node *node)
{
    struct shape out = shape_with_rank(node->shape, IMAGE_RANK);
    struct node *x = node->inputs[0];
    struct window w = {.x = make_reshape(g, x, shape_with_rank(x->shape, IMAGE_RANK)),
                       .attrs = node->attrs};
    const int64_t *taps = w.attrs.window.kernel_size.at;
    const int64_t *stride = w.attrs.window.stride.at;
    double area = (double)taps[0] * (double)taps[1];
    bool averages = node->op == OP_AVG_POOL2D;
    if (!w.x)
        return NULL;

    if (taps[0] == w.x->shape.dim[2] && taps[1] == w.x->shape.dim[3] &&
        out.dim[2] * out.dim[3] == 1 && !w.attrs.window.padding.at[0] &&
        !w.attrs.window.padding.at[1]) {
        struct attrs whole = attrs_default(OP_REDUCE);
        whole.reduce.dims = (struct int_list){2, {2, 3}};
        whole.reduce.maximum = !averages;
        whole.reduce.scale = averages ? 1 / area : 1;
        return make_reshape(g, make_reduce(g, w.x, &whole), node->shape);
    }
    if (!averages)
        return make_reshape(g, make_max_pool(g, w.x, &w.attrs.window, out), node->shape);
    if (max64(taps[0], taps[1]) <= MAX_KERNEL_EXTENT && stride[0] == stride[1] && stride[0] <= 2) {
        /* Half the weight and twice the result, since the cores' sums end at 32,768. */
        w.weight = graph_fill(g, (struct shape){4, {out.dim[1], 1, taps[0], taps[1]}}, 0.5 / area);
        w.attrs.window.groups = out.dim[CHANNELS];
        return make_reshape(g, make_multiple(g, make_window(g, &w), 2), node->shape);
    }
    for (int side = 0; side < 2 && w.x; side++) {
        struct node **slices = slice_taps(g, &w, side, out.dim[ROWS + side], 1);
        if (!slices)
            return NULL;
        w.x = make_average(g, slices, (size_t)taps[side]);
    }
    return make_reshape(g, w.x, node->shape);
}
