/* The further forms of convolutions and pools, made of the plain ones: other padding, transposed
 * convolutions, pools of one axis, `ceil_mode`, dilated pools and other divisors. */
#include "ir/ops/compose.h"
#include "support/fp16.h"

enum { ROWS = 2 }; /* of an image, and of a weight */

/* [batch?, channels, n] or [batch?, channels, h, w] as an image; also a weight. */
static struct shape as_image(struct shape shape, int axes)
{
    shape = shape_with_rank(shape, axes + 2);
    return axes == 2 ? shape : (struct shape){4, {shape.dim[0], shape.dim[1], 1, shape.dim[2]}};
}

/* A window along a line, as one along the only row of an image. */
static struct window_attrs on_two_axes(struct window_attrs w)
{
    if (w.stride.count == 2)
        return w;
    w.kernel_size = (struct int_list){2, {1, w.kernel_size.at[0]}};
    w.stride = (struct int_list){2, {1, w.stride.at[0]}};
    w.dilation = (struct int_list){2, {1, w.dilation.at[0]}};
    w.output_padding = (struct int_list){2, {0, w.output_padding.at[0]}};
    w.padding = (struct int_list){4, {0, w.padding.at[0], 0, w.padding.at[1]}};
    return w;
}

struct node *expand_convolution(struct graph *g, const struct node *node)
{
    struct attrs attrs = node->attrs;
    if (attrs.window.padding_mode == PAD_CONSTANT)
        return keep_node(g, node);
    const struct window_attrs w = on_two_axes(attrs.window);
    const int64_t *side = w.padding.at;
    struct int_list pad = {attrs.window.padding.count, {side[1], side[3], side[0], side[2]}};
    struct node *in[] = {make_pad(g, node->inputs[0], pad, w.padding_mode), node->inputs[1],
                         node->inputs[node->input_count - 1]};
    attrs.window.padding = (struct int_list){0};
    attrs.window.padding_mode = PAD_CONSTANT;
    return graph_add(g, node->op, in, node->input_count, &attrs);
}

/* Transposed convolutions. Output i * stride + phase takes taps phase, phase + stride, ... from
 * inputs i, i - 1, ... So each phase is a plain convolution with those taps in reverse; they run
 * as further output channels, which are then shuffled into place. */

/* [a, taps, b] -> [a, stride, taps of a phase, b] */
static struct node *taps_by_phase(struct graph *g, struct node *weight, int64_t stride,
                                  int64_t dilation)
{
    int64_t outer = weight->shape.dim[0];
    int64_t taps = weight->shape.dim[1];
    int64_t inner = weight->shape.dim[2];
    int64_t each = ceil_div((taps - 1) * dilation + 1, stride);
    if (!can_list(g, (double)each * (double)stride))
        return NULL;
    int64_t *indices = NEW_ARRAY(g->arena, int64_t, (each * stride));
    bool has_gaps = false;
    for (int64_t i = 0; i < each * stride; i++) {
        int64_t place = i / each + (each - 1 - i % each) * stride;
        indices[i] = place % dilation ? taps : min64(place / dilation, taps);
        has_gaps |= indices[i] == taps;
    }
    weight = make_padded(g, weight, 1, 0, has_gaps, 0);
    weight = make_selected(g, weight, 1, indices, each * stride);
    return make_reshape(g, weight, (struct shape){4, {outer, stride, each, inner}});
}

/* [inputs, outputs / groups, h, w] -> [outputs * phases, inputs / groups, h', w'] */
static struct node *weight_by_phase(struct graph *g, struct node *weight,
                                    const struct window_attrs *w)
{
    const int64_t *taps = w->kernel_size.at;
    const int64_t *stride = w->stride.at;
    int64_t inputs = weight->shape.dim[0] / w->groups;
    int64_t outputs = weight->shape.dim[1];
    int64_t pairs = w->groups * inputs * outputs;
    weight = make_reshape(g, weight, (struct shape){3, {pairs, taps[0], taps[1]}});
    weight = weight ? taps_by_phase(g, weight, stride[0], w->dilation.at[0]) : NULL;
    if (!weight)
        return NULL;
    int64_t height = weight->shape.dim[2];
    weight = make_reshape(g, weight, (struct shape){3, {pairs * stride[0] * height, taps[1], 1}});
    weight = weight ? taps_by_phase(g, weight, stride[1], w->dilation.at[1]) : NULL;
    if (!weight)
        return NULL;
    int64_t width = weight->shape.dim[2];
    weight = make_reshape(
        g, weight,
        (struct shape){6, {w->groups, inputs, outputs * stride[0], height, stride[1], width}});
    weight = make_permute(g, weight, (struct int_list){6, {0, 2, 4, 1, 3, 5}});
    return make_reshape(
        g, weight,
        (struct shape){4, {w->groups * outputs * stride[0] * stride[1], inputs, height, width}});
}

struct node *expand_transposed_convolution(struct graph *g, const struct node *node)
{
    int axes = node->attrs.window.stride.count;
    const struct window_attrs w = on_two_axes(node->attrs.window);
    struct shape out = as_image(node->shape, axes);
    struct node *in[3] = {make_reshape(g, node->inputs[0], as_image(node->inputs[0]->shape, axes))};
    in[1] = weight_by_phase(g, node->inputs[1], &w);
    if (!in[0] || !in[1])
        return NULL;
    if (node->input_count > 2) {
        struct shape phases = {2, {out.dim[1], w.stride.at[0] * w.stride.at[1]}};
        in[2] = make_expanded(g, make_per_channel(g, node->inputs[2], 1), phases);
        in[2] = make_per_channel(g, in[2], 0);
    }

    /* The convolution is padded to give every block of phases that holds a wanted output. */
    struct attrs attrs = attrs_default(OP_CONV2D);
    attrs.window.groups = w.groups;
    int64_t skipped[2];
    for (int side = 0; side < 2; side++) {
        int64_t stride = w.stride.at[side];
        int64_t start = w.padding.at[side];
        int64_t reach = in[1]->shape.dim[ROWS + side] - 1;
        int64_t first = min64(start < 0 ? -ceil_div(-start, stride) : start / stride, reach);
        int64_t end = max64(ceil_div(max64(start + out.dim[ROWS + side], 0), stride), 1);
        int64_t size = in[0]->shape.dim[ROWS + side];
        attrs.window.padding.at[side] = reach - first;
        attrs.window.padding.at[2 + side] = max64(end - size, 0);
        skipped[side] = start - first * stride;
    }
    struct node *y = graph_add(g, OP_CONV2D, in, node->input_count, &attrs);
    y = make_shuffled(g, y, w.stride.at[0], w.stride.at[1]);
    for (int side = 0; side < 2; side++)
        y = make_slice(g, y, ROWS + side, skipped[side], out.dim[ROWS + side]);
    return make_reshape(g, y, node->shape);
}

/* Pools. */

/* For each output along one axis, the window's size over the number of taps that count. */
static struct node *average_correction(struct graph *g, const struct window_attrs *w, int side,
                                       int64_t size, int64_t outputs)
{
    int64_t taps = w->kernel_size.at[side];
    int64_t dilation = w->dilation.at[side];
    int64_t before = w->padding.at[side];
    int64_t low = w->count_include_pad ? -before : 0;
    int64_t high = size + (w->count_include_pad ? w->padding.at[2 + side] : 0);
    if (!can_list(g, (double)outputs))
        return NULL;
    float *factors = NEW_ARRAY(g->arena, float, outputs);
    for (int64_t i = 0; i < outputs; i++) {
        int64_t start = i * w->stride.at[side] - before;
        int64_t counted = min64(ceil_div(high - start, dilation), taps) -
                          ceil_div(max64(low - start, 0), dilation);
        factors[i] = (float)taps / (float)max64(counted, 1);
    }
    return make_values(g, (struct shape){2 - side, {outputs, 1}}, factors);
}

/* Along one axis of an image that has its padding. */
static struct node *dilated_pool(struct graph *g, bool averages, struct node *x,
                                 const struct window_attrs *w, int side, int64_t outputs)
{
    int64_t taps = w->kernel_size.at[side];
    if (taps > MAX_CAT_INPUTS) {
        diag_error(g->diag, g->layer->loc, "'%s' has a window of more than %d", g->layer->name,
                   MAX_CAT_INPUTS);
        return NULL;
    }
    if (averages)
        x = make_with(g, OP_DIV, x, (double)taps);
    struct node **parts = NEW_ARRAY(g->arena, struct node *, taps);
    for (int64_t tap = 0; tap < taps; tap++)
        parts[tap] = make_strided(g, x, ROWS + side, tap * w->dilation.at[side], outputs,
                                  w->stride.at[side]);
    return make_tree(g, averages ? OP_ADD : OP_MAXIMUM, parts, (size_t)taps);
}

/* That a plain pool takes on one side. */
static int64_t most_padding(bool averages, int64_t taps)
{
    return averages ? taps / 2 : taps - 1;
}

/* With the padding in `w`, which an average counts. */
static struct node *plain_pool(struct graph *g, bool averages, struct node *x,
                               struct window_attrs w, struct shape out)
{
    bool dilated = w.dilation.at[0] > 1 || w.dilation.at[1] > 1;
    for (int side = 0; side < 2; side++) {
        int64_t *padding = &w.padding.at[side];
        if (dilated ||
            max64(padding[0], padding[2]) > most_padding(averages, w.kernel_size.at[side])) {
            x = make_padded(g, x, ROWS + side, padding[0], padding[2], averages ? 0 : -FP16_MAX);
            padding[0] = padding[2] = 0;
        }
        if (dilated)
            x = dilated_pool(g, averages, x, &w, side, out.dim[ROWS + side]);
    }
    if (dilated || !x)
        return x;
    enum op op = averages ? OP_AVG_POOL2D : OP_MAX_POOL2D;
    struct attrs attrs = attrs_default(op);
    attrs.window.kernel_size = w.kernel_size;
    attrs.window.stride = w.stride;
    attrs.window.padding = w.padding;
    return graph_append(g, op, &x, 1, &attrs);
}

static bool is_plain_pool(bool averages, const struct window_attrs *w)
{
    bool plain = w->stride.count == 2 && !w->ceil_mode && w->count_include_pad &&
                 !w->divisor_override && w->dilation.at[0] == 1 && w->dilation.at[1] == 1;
    for (int i = 0; plain && i < 4; i++)
        plain = w->padding.at[i] <= most_padding(averages, w->kernel_size.at[i % 2]);
    return plain;
}

struct node *expand_pool(struct graph *g, const struct node *node)
{
    bool averages = node->op == OP_AVG_POOL1D || node->op == OP_AVG_POOL2D;
    if (is_plain_pool(averages, &node->attrs.window))
        return keep_node(g, node);
    int axes = node->attrs.window.stride.count;
    struct shape in = as_image(node->inputs[0]->shape, axes);
    struct shape out = as_image(node->shape, axes);
    const struct window_attrs w = on_two_axes(node->attrs.window);

    struct window_attrs widened = w; /* by what `ceil_mode` reaches beyond the padding */
    struct node *correction = NULL;
    for (int side = 0; side < 2; side++) {
        int64_t size = in.dim[ROWS + side];
        int64_t outputs = out.dim[ROWS + side];
        int64_t before = w.padding.at[side];
        int64_t beyond = (outputs - 1) * w.stride.at[side] +
                         (w.kernel_size.at[side] - 1) * w.dilation.at[side] + 1 - before - size;
        widened.padding.at[2 + side] = max64(w.padding.at[2 + side], beyond);
        bool miscounts =
            w.count_include_pad ? beyond > w.padding.at[2 + side] : before > 0 || beyond > 0;
        if (!averages || !miscounts || w.divisor_override)
            continue;
        struct node *factors = average_correction(g, &w, side, size, outputs);
        correction = correction ? make_binary(g, OP_MUL, correction, factors) : factors;
        if (!correction)
            return NULL;
    }
    struct node *y = plain_pool(g, averages, make_reshape(g, node->inputs[0], in), widened, out);
    double area = (double)w.kernel_size.at[0] * (double)w.kernel_size.at[1];
    if (w.divisor_override)
        correction = make_number(g, area / (double)w.divisor_override);
    return make_reshape(g, correction ? make_binary(g, OP_MUL, y, correction) : y, node->shape);
}
