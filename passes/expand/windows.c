/* Convolutions and pools, from the windows that the cores have: dense or depthwise, up to 8 by 8,
 * at stride 1 or 2 on both axes; or in groups, at stride 1. */
#include "passes/expand/windows.h"

#include "passes/expand/max_pool.h"
#include "passes/expand/products.h"
#include "passes/weighted.h"

enum { CHANNELS = 1, ROWS = 2 };
/* The cores multiply a value by about this many zeros in the time that unfolding takes to move it:
 * some 100 operations a byte, and 2 bytes that are read, written and read again. */
enum { MOST_IDLE_PRODUCTS = 256 };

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

/* The weight with zeros around one axis's taps, as [outputs, inputs, h, w] but for that axis, which
 * becomes two: runs, and the `run` taps of each. */
static struct node *weight_in_runs(struct graph *g, const struct window *w, int side, int64_t lead,
                                   int64_t run)
{
    const int64_t *kernel = w->weight->shape.dim;
    int64_t taps = lead + kernel[ROWS + side];
    struct shape shape = {5, {kernel[0], kernel[CHANNELS], kernel[ROWS], 0, kernel[ROWS + 1]}};
    shape.dim[ROWS + side] = ceil_div(taps, run);
    shape.dim[ROWS + side + 1] = run;
    return make_reshape(
        g, make_padded(g, w->weight, ROWS + side, lead, align_up(taps, run) - taps, 0), shape);
}

/* The taps of one axis become input channels, so the sum is still taken in one piece. Adjacent taps
 * stay together in runs that the cores have. Each group's input becomes the runs' slices one after
 * another, and for the rows the weight goes from [outputs, inputs, runs, run, w] to
 * [outputs, runs * inputs, run, w]. */
static struct node *unfold_dense(struct graph *g, struct window w, int side, int64_t outputs)
{
    struct window_attrs *window = &w.attrs.window;
    struct shape kernel = w.weight->shape;
    int64_t taps = kernel.dim[ROWS + side];
    bool adjacent = window->stride.at[side] == 1 && window->dilation.at[side] == 1;
    int64_t runs = adjacent && w.weight->constant ? ceil_div(taps, MAX_KERNEL_EXTENT) : taps;
    int64_t run = ceil_div(taps, runs);
    struct int_list order = {5, {0, ROWS + side, CHANNELS, ROWS + !side, ROWS + 2}};
    kernel.dim[CHANNELS] *= runs;
    kernel.dim[ROWS + side] = run;
    w.weight = run > 1 ? make_permute(g, weight_in_runs(g, &w, side, 0, run), order)
                       : make_permute(g, w.weight,
                                      (struct int_list){4, {0, ROWS + side, 1, ROWS + !side}});
    w.weight = make_reshape(g, w.weight, kernel);

    struct shape image = w.x->shape;
    int64_t batch = image.dim[0];
    image.dim[0] *= window->groups;
    image.dim[CHANNELS] /= window->groups;
    w.x = make_reshape(g, w.x, image);
    window->kernel_size.at[side] = runs * run;
    struct node **slices = w.x ? slice_taps(g, &w, side, outputs, run) : NULL;
    w.x = slices ? make_cat(g, slices, (size_t)runs, CHANNELS) : NULL;
    if (!w.x)
        return NULL;
    image = w.x->shape;
    image.dim[0] = batch;
    image.dim[CHANNELS] *= window->groups;
    w.x = make_reshape(g, w.x, image);
    return legalize_window(g, &w);
}

/* Crops or pads the end of an axis. A join inside a line takes a copy with another axis contiguous,
 * so where there is no long one, only the last line is joined that way. */
static struct node *make_of_length(struct graph *g, struct node *x, int axis, int64_t length)
{
    int64_t had = x->shape.dim[axis];
    int64_t head = had - had % LINE_CHANNELS;
    if (length <= had || head == 0 || head == had || axis != last_axis(x) ||
        shape_elements(x->shape) / had >= LINE_CHANNELS)
        return make_padded(g, x, axis, 0, length - had, 0);
    struct node *parts[] = {make_slice(g, x, axis, 0, head), NULL};
    parts[1] = make_padded(g, make_slice(g, x, axis, head, had - head), axis, 0, length - had, 0);
    return make_cat(g, parts, 2, axis);
}

/* As [blocks, stride, rows, columns / stride]. The columns are split while the rows are contiguous,
 * if there are enough of those. */
static struct node *make_column_phases(struct graph *g, struct node *x, int64_t blocks,
                                       int64_t stride)
{
    if (!x)
        return NULL;
    int64_t width = x->shape.dim[ROWS + 1];
    int64_t rows = shape_elements(x->shape) / blocks / width;
    if (rows < LINE_CHANNELS) {
        x = make_reshape(g, x, (struct shape){4, {blocks, rows, width / stride, stride}});
        return make_permute(g, x, (struct int_list){4, {0, 3, 1, 2}});
    }
    x = make_transpose(g, make_reshape(g, x, (struct shape){3, {blocks, rows, width}}));
    x = make_reshape(g, x, (struct shape){4, {blocks, width / stride, stride, rows}});
    return make_permute(g, x, (struct int_list){4, {0, 2, 3, 1}});
}

/* Element i * stride + phase of an axis becomes element i of a channel for that phase, and likewise
 * each tap. What is left is a short window at stride 1, and no value is repeated. Zeros before the
 * taps bring the padding to whole strides. */
static struct node *split_phases(struct graph *g, struct window w, int side, int64_t outputs)
{
    struct window_attrs *window = &w.attrs.window;
    int axis = ROWS + side;
    int64_t stride = window->stride.at[side];
    int64_t before = ceil_div(window->padding.at[side], stride);
    int64_t lead = before * stride - window->padding.at[side];
    struct shape kernel = w.weight->shape;
    kernel.dim[CHANNELS] *= stride;
    kernel.dim[axis] = ceil_div(lead + kernel.dim[axis], stride);
    struct int_list order = side ? (struct int_list){5, {0, 4, CHANNELS, 2, 3}}
                                 : (struct int_list){5, {0, CHANNELS, 3, 2, 4}};
    w.weight =
        make_reshape(g, make_permute(g, weight_in_runs(g, &w, side, lead, stride), order), kernel);

    struct shape image = w.x->shape;
    int64_t reach = outputs - 1 + kernel.dim[axis] - before;
    int64_t length = max64(min64(ceil_div(image.dim[axis], stride), reach), 1);
    w.x = make_of_length(g, w.x, axis, length * stride);
    if (side) {
        w.x = make_column_phases(g, w.x, image.dim[0] * window->groups, stride);
    } else {
        struct shape split = {4, {shape_span(image, 0, ROWS), length, stride, image.dim[ROWS + 1]}};
        w.x = make_swapped(g, make_reshape(g, w.x, split), 1, 2);
    }
    image.dim[CHANNELS] *= stride;
    image.dim[axis] = length;
    w.x = make_reshape(g, w.x, image);
    window->stride.at[side] = 1;
    window->padding.at[side] = before;
    window->padding.at[2 + side] = reach - length;
    return legalize_window(g, &w);
}

/* A dilated window as a plain one with zeros between its taps. */
static struct node *fill_gaps(struct graph *g, struct window w, int side)
{
    struct shape kernel = w.weight->shape;
    int64_t dilation = w.attrs.window.dilation.at[side];
    kernel.dim[ROWS + side] *= dilation;
    w.weight =
        make_padded(g, weight_in_runs(g, &w, side, 0, 1), ROWS + side + 1, 0, dilation - 1, 0);
    w.weight = make_slice(g, make_reshape(g, w.weight, kernel), ROWS + side, 0,
                          kernel.dim[ROWS + side] - dilation + 1);
    w.attrs.window.dilation.at[side] = 1;
    return legalize_window(g, &w);
}

/* A sum of one convolution for each row of taps, on just the rows that it sees. Slices of rows are
 * free, so this moves results where unfolding moves inputs. The middle tap carries the bias. */
static struct node *sum_over_rows(struct graph *g, const struct window *w, int64_t outputs)
{
    const struct window_attrs *window = &w->attrs.window;
    int64_t taps = window->kernel_size.at[0];
    int64_t stride = window->stride.at[0];
    struct node **parts = NEW_ARRAY(g->arena, struct node *, taps);
    size_t count = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t top = tap * window->dilation.at[0] - window->padding.at[0];
        int64_t first = ceil_div(max64(-top, 0), stride);
        int64_t end = min64(ceil_div(max64(w->x->shape.dim[ROWS] - top, 0), stride), outputs);
        if (end <= first)
            continue;
        struct window part = {
            make_strided(g, w->x, ROWS, top + first * stride, end - first, stride), NULL,
            tap == taps / 2 ? w->bias : NULL, w->attrs};
        part.weight = make_slice(g, w->weight, ROWS, tap, 1);
        part.attrs.window.stride.at[0] = part.attrs.window.dilation.at[0] = 1;
        part.attrs.window.padding.at[0] = part.attrs.window.padding.at[2] = 0;
        parts[count++] = make_padded(g, legalize_window(g, &part), ROWS, first, outputs - end, 0);
    }
    return make_tree(g, OP_ADD, parts, count);
}

/* Whether the middle row of taps never sees the padding. */
static bool middle_row_is_inside(const struct window *w, int64_t outputs)
{
    const struct window_attrs *window = &w->attrs.window;
    int64_t top = window->kernel_size.at[0] / 2 * window->dilation.at[0] - window->padding.at[0];
    return top >= 0 && top + (outputs - 1) * window->stride.at[0] < w->x->shape.dim[ROWS];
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

/* The groups on record are at stride 1, and give every core the same number of outputs. */
static bool has_native_groups(const struct window *w)
{
    return w->attrs.window.stride.at[0] == 1 &&
           w->weight->shape.dim[0] / w->attrs.window.groups % CORE_COUNT == 0;
}

/* Replaces the window along an axis where the cores lack it, by the form that moves least. */
static struct node *replace_side(struct graph *g, const struct window *w, int side, int64_t outputs,
                                 bool depthwise)
{
    const struct window_attrs *window = &w->attrs.window;
    const int64_t *kernel = w->weight->shape.dim;
    int64_t taps = kernel[ROWS + side];
    int64_t stride = window->stride.at[side];
    int64_t gap = window->dilation.at[side] - 1;
    if (!w->weight->constant)
        return unfold_dense(g, *w, side, outputs);
    if (gap > 0 && taps + (taps - 1) * gap <= MAX_KERNEL_EXTENT &&
        (depthwise || kernel[0] / window->groups * gap <= MOST_IDLE_PRODUCTS))
        return fill_gaps(g, *w, side);
    if (depthwise)
        return unfold_depthwise(g, *w, side, outputs);
    if (gap == 0 && stride > 1 && taps > 2 && 2 * taps > stride)
        return split_phases(g, *w, side, outputs);
    if (gap > 0 && side == 0 && kernel[CHANNELS] * window->groups > kernel[0] &&
        middle_row_is_inside(w, outputs))
        return sum_over_rows(g, w, outputs);
    return unfold_dense(g, *w, side, outputs);
}

struct node *legalize_convolution(struct graph *g, struct node *node)
{
    struct window w = {node->inputs[0], node->inputs[1],
                       node->input_count > 2 ? node->inputs[2] : NULL, node->attrs};
    struct attrs *attrs = &w.attrs;
    const int64_t *outputs = &node->shape.dim[ROWS];
    bool depthwise = attrs->window.groups == node->shape.dim[CHANNELS] &&
                     w.weight->shape.dim[CHANNELS] == 1 && w.weight->constant;
    bool grouped = attrs->window.groups > 1 && !depthwise;
    if (grouped && (!w.weight->constant || w.weight->shape.dim[CHANNELS] == 1))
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
        if (restrides || max64(attrs->window.padding.at[side], attrs->window.padding.at[2 + side]) >
                             (taps - 1) * attrs->window.dilation.at[side])
            pad_explicitly(g, &w, side, outputs[side]);
        if (restrides)
            stride[side] = matches ? 2 : 1;
    }
    if (!w.x)
        return NULL;
    /* Dilated rows go last, since a sum over them would repeat the work on the columns. */
    for (int turn = 0; turn < 2; turn++) {
        int side = attrs->window.dilation.at[0] > 1 ? !turn : turn;
        if (!is_native(&w, side))
            return replace_side(g, &w, side, outputs[side], depthwise);
    }
    if (grouped && !has_native_groups(&w))
        return split_groups(g, w, node->shape);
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
