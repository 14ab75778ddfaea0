/* Shapes and normal forms: one rule for each operation, with PyTorch's meanings. */
#include "ir/infer.h"

#include <math.h>

#include "ir/schema.h"

/* The node in hand. Every message has its layer for a subject. */
struct check {
    const struct graph *graph;
    struct node *node;
    struct attrs *attrs;
    struct node *const *in;
};

PRINTF_LIKE(2, 3) static void complain(const struct check *c, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(c->graph->arena, format, arguments);
    va_end(arguments);
    const char *name = node_name(c->node);
    diag_error(c->graph->diag, c->node->layer->loc, "'%s' %s", *name ? name : op_name(c->node->op),
               text);
}

#define REFUSE(...) (complain(__VA_ARGS__), false)

static const char *text_of(const struct check *c, struct shape shape)
{
    return shape_text(c->graph->arena, shape);
}

static int64_t from_end(struct shape shape, int place)
{
    return shape.dim[shape.rank - place];
}

static bool wrong_shape(const struct check *c, size_t input, const char *wanted)
{
    return REFUSE(c, "expects %s, but '%s' has shape %s", wanted, node_name(c->in[input]),
                  text_of(c, c->in[input]->shape));
}

static bool expect_rank(const struct check *c, size_t input, int low, int high, const char *wanted)
{
    int rank = c->in[input]->shape.rank;
    return (rank >= low && rank <= high) || wrong_shape(c, input, wanted);
}

static bool expect_shape(const struct check *c, size_t input, struct shape shape)
{
    if (shape_equal(c->in[input]->shape, shape))
        return true;
    const char *role = op_spec(c->node->op)->inputs[input];
    return wrong_shape(c, input,
                       arena_printf(c->graph->arena, "%s of shape %s", role, text_of(c, shape)));
}

/* Every input from `first` on holds one value for each of `length` channels. */
static bool expect_vectors(const struct check *c, size_t first, int64_t length)
{
    for (size_t i = first; i < c->node->input_count; i++)
        if (!expect_shape(c, i, (struct shape){1, {length}}))
            return false;
    return true;
}

static bool expect_channels(const struct check *c, int64_t wanted, int64_t found)
{
    return wanted == found || REFUSE(c, "expects %lld input channels, but '%s' has %lld",
                                     (long long)wanted, node_name(c->in[0]), (long long)found);
}

static bool expect_between(const struct check *c, const char *name, int64_t value, int64_t low,
                           int64_t high)
{
    return (value >= low && value <= high) ||
           REFUSE(c, "expects '%s' from %lld to %lld, not %lld", name, (long long)low,
                  (long long)high, (long long)value);
}

static bool normalise_axis(const struct check *c, const char *name, int64_t *axis)
{
    int rank = c->in[0]->shape.rank;
    if (*axis < -rank || *axis >= rank)
        return REFUSE(c, "expects '%s' from %d to %d, since '%s' has shape %s, not %lld", name,
                      -rank, rank - 1, node_name(c->in[0]), text_of(c, c->in[0]->shape),
                      (long long)*axis);
    *axis += *axis < 0 ? rank : 0;
    return true;
}

/* Normalises `dims` and marks the axes in it. */
static bool mark_axes(const struct check *c, const char *name, struct int_list *axes,
                      bool marked[MAX_RANK])
{
    for (int i = 0; i < axes->count; i++) {
        int64_t *axis = &axes->at[i];
        if (!normalise_axis(c, name, axis))
            return false;
        if (marked[*axis])
            return REFUSE(c, "has axis %lld twice in '%s'", (long long)*axis, name);
        marked[*axis] = true;
    }
    return true;
}

static bool broadcast(struct shape a, struct shape b, struct shape *both)
{
    int rank = a.rank > b.rank ? a.rank : b.rank;
    *both = shape_with_rank(a, rank);
    b = shape_with_rank(b, rank);
    for (int axis = 0; axis < rank; axis++) {
        if (both->dim[axis] != b.dim[axis] && both->dim[axis] != 1 && b.dim[axis] != 1)
            return false;
        both->dim[axis] = max64(both->dim[axis], b.dim[axis]);
    }
    return true;
}

static bool expect_broadcast_to(const struct check *c, size_t input, struct shape shape)
{
    struct shape both;
    if (broadcast(shape, c->in[input]->shape, &both) && shape_equal(both, shape))
        return true;
    return wrong_shape(c, input,
                       arena_printf(c->graph->arena, "%s that broadcasts to %s",
                                    op_spec(c->node->op)->inputs[input], text_of(c, shape)));
}

static bool cannot_pair(const struct check *c, const char *verb, size_t other, const char *reason)
{
    return REFUSE(c, "cannot %s '%s', of shape %s, with '%s', of shape %s%s", verb,
                  node_name(c->in[0]), text_of(c, c->in[0]->shape), node_name(c->in[other]),
                  text_of(c, c->in[other]->shape), reason);
}

static bool infer_linear(const struct check *c, struct shape *shape)
{
    if (!expect_rank(c, 1, 2, 2, "a weight of shape [outputs, inputs]"))
        return false;
    struct shape weight = c->in[1]->shape;
    if (!expect_channels(c, weight.dim[1], from_end(*shape, 1)))
        return false;
    shape->dim[shape->rank - 1] = weight.dim[0];
    return expect_vectors(c, 2, weight.dim[0]);
}

static bool infer_matmul(const struct check *c, struct shape *shape)
{
    struct shape a = c->in[0]->shape;
    struct shape b = c->in[1]->shape;
    if (from_end(a, 1) != from_end(b, b.rank > 1 ? 2 : 1))
        return cannot_pair(c, "multiply", 1, ": the inner dimensions differ");
    struct shape batch_a = a;
    struct shape batch_b = b;
    batch_a.rank = a.rank > 2 ? a.rank - 2 : 0;
    batch_b.rank = b.rank > 2 ? b.rank - 2 : 0;
    if (!broadcast(batch_a, batch_b, shape))
        return cannot_pair(c, "multiply", 1, ": the batches do not broadcast");
    if (a.rank > 1)
        shape->dim[shape->rank++] = from_end(a, 2);
    if (b.rank > 1)
        shape->dim[shape->rank++] = from_end(b, 1);
    return true;
}

/* Repeats a number, or for padding a pair, until the list has `count` entries. */
static bool normalise_list(const struct check *c, const char *name, struct int_list *list,
                           int count, int64_t least)
{
    if (list->count == 0)
        *list = (struct int_list){1, {least}};
    if (count % list->count != 0)
        return REFUSE(c, "expects %s for '%s', not %d numbers",
                      c->node->op == OP_CONV1D ? "one number" : "a number or a pair", name,
                      list->count);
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
    struct attrs *attrs = c->attrs;
    if (!normalise_list(c, "kernel_size", &attrs->window.kernel_size, axes, 1) ||
        !normalise_list(c, "stride", &attrs->window.stride, axes, 1) ||
        !normalise_list(c, "dilation", &attrs->window.dilation, axes, 1) ||
        !normalise_list(c, "padding", &attrs->window.padding, 2 * axes, 0))
        return false;
    for (int i = 0; i < axes; i++) {
        int64_t *before = &attrs->window.padding.at[i];
        int64_t *after = &attrs->window.padding.at[axes + i];
        int64_t reach = (attrs->window.kernel_size.at[i] - 1) * attrs->window.dilation.at[i];
        if (attrs->window.same_padding) {
            if (attrs->window.stride.at[i] != 1)
                return REFUSE(c, "cannot have padding \"same\" with a stride other than 1");
            *before = reach / 2;
            *after = reach - *before;
            if (!expect_between(c, "padding", *after, 0, MAX_DIMENSION))
                return false;
        }
        int64_t *size = &shape->dim[shape->rank - axes + i];
        int64_t padded = *size + *before + *after;
        if (padded <= reach)
            return REFUSE(c, "has a window of %lld, but '%s', of shape %s, has %lld with padding",
                          (long long)reach + 1, node_name(c->in[0]), text_of(c, c->in[0]->shape),
                          (long long)padded);
        *size = (padded - reach - 1) / attrs->window.stride.at[i] + 1;
    }
    attrs->window.same_padding = false;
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
    int axes = c->node->op == OP_CONV1D ? 1 : 2;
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
    c->attrs->window.kernel_size = (struct int_list){axes, {weight.dim[2], from_end(weight, 1)}};
    return expect_vectors(c, 2, weight.dim[0]) && infer_window(c, axes, shape);
}

static bool infer_pool(const struct check *c, struct shape *shape)
{
    struct attrs *attrs = c->attrs;
    if (attrs->window.kernel_size.count == 0)
        return REFUSE(c, "needs a 'kernel_size'");
    if (attrs->window.stride.count == 0)
        attrs->window.stride = attrs->window.kernel_size;
    if (!expect_image(c, 2) || !infer_window(c, 2, shape))
        return false;
    for (int i = 0; i < 4; i++)
        if (attrs->window.padding.at[i] > attrs->window.kernel_size.at[i % 2] / 2)
            return REFUSE(c, "has padding of %lld, which is more than half its kernel of %lld",
                          (long long)attrs->window.padding.at[i],
                          (long long)attrs->window.kernel_size.at[i % 2]);
    return true;
}

static bool infer_reduction(const struct check *c, struct shape *shape)
{
    struct attrs *attrs = c->attrs;
    struct shape x = c->in[0]->shape;
    bool internal = c->node->op == OP_REDUCE;
    bool paired = internal && attrs->reduce.element == ELEMENT_SQUARED_DIFFERENCE;
    if (paired != (c->node->input_count == 2))
        return REFUSE(c, "takes a second input for a squared difference, and only then");
    bool marked[MAX_RANK] = {false};
    if ((paired && !expect_broadcast_to(c, 1, x)) ||
        !mark_axes(c, "dim", &attrs->reduce.dims, marked))
        return false;

    bool all = attrs->reduce.dims.count == 0;
    attrs->reduce.dims = (struct int_list){0};
    shape->rank = 0;
    for (int axis = 0; axis < x.rank; axis++) {
        bool reduced = all || marked[axis];
        if (reduced)
            attrs->reduce.dims.at[attrs->reduce.dims.count++] = axis;
        if (!reduced || attrs->reduce.keepdim || internal)
            shape->dim[shape->rank++] = reduced ? 1 : x.dim[axis];
    }
    return true;
}

static bool infer_norm(const struct check *c, struct shape x)
{
    if (!(c->attrs->norm.eps >= 0) || isinf(c->attrs->norm.eps))
        return REFUSE(c, "expects 'eps' to be finite and not negative, not %g", c->attrs->norm.eps);
    if (c->node->op != OP_BATCH_NORM)
        return expect_vectors(c, 1, from_end(x, 1));
    return expect_rank(c, 0, 2, MAX_RANK, "[batch, channels, ...]") &&
           expect_vectors(c, 1, x.dim[1]);
}

static bool infer_pad(const struct check *c, struct shape *shape)
{
    struct int_list *pad = &c->attrs->pad;
    if (pad->count % 2 != 0 || pad->count > 2 * shape->rank)
        return REFUSE(c, "expects 'pad' in pairs, at most %d since '%s' has shape %s", shape->rank,
                      node_name(c->in[0]), text_of(c, *shape));
    while (pad->count < 2 * shape->rank)
        pad->at[pad->count++] = 0;
    for (int i = 0; i < pad->count; i += 2) {
        int axis = shape->rank - 1 - i / 2;
        int64_t size = shape->dim[axis];
        if (!expect_between(c, "pad", pad->at[i], -size, MAX_DIMENSION) ||
            !expect_between(c, "pad", pad->at[i + 1], -size, MAX_DIMENSION))
            return false;
        if (size + min64(pad->at[i], 0) + min64(pad->at[i + 1], 0) < 1)
            return REFUSE(c, "crops away all of axis %d of '%s', of shape %s", axis,
                          node_name(c->in[0]), text_of(c, c->in[0]->shape));
        shape->dim[axis] += pad->at[i] + pad->at[i + 1];
    }
    return true;
}

static bool shape_from_attr(const struct check *c, struct shape *shape)
{
    const struct int_list *list = &c->attrs->shape;
    if (list->count > MAX_RANK)
        return REFUSE(c, "would have rank %d; the limit is %d", list->count, MAX_RANK);
    *shape = (struct shape){.rank = list->count};
    for (int axis = 0; axis < list->count; axis++)
        shape->dim[axis] = list->at[axis];
    return true;
}

static bool infer_reshape(const struct check *c, struct shape *shape)
{
    if (!shape_from_attr(c, shape))
        return false;
    int64_t left = shape_elements(c->in[0]->shape);
    int open_axis = NO_AXIS;
    bool fits = true;
    for (int axis = 0; axis < shape->rank && fits; axis++) {
        int64_t size = shape->dim[axis];
        if (size == -1 && open_axis == NO_AXIS)
            open_axis = axis;
        else if (size < 1)
            return REFUSE(c, "expects positive sizes and at most one -1, not %s",
                          text_of(c, *shape));
        else if (left % size == 0)
            left /= size;
        else
            fits = false;
    }
    if (!fits || (open_axis == NO_AXIS && left != 1))
        return REFUSE(c, "cannot reshape '%s', of shape %s, to %s", node_name(c->in[0]),
                      text_of(c, c->in[0]->shape), text_of(c, *shape));
    if (open_axis != NO_AXIS)
        shape->dim[open_axis] = c->attrs->shape.at[open_axis] = left;
    if (shape->rank == 0)
        c->attrs->shape = (struct int_list){1, {1}};
    return true;
}

static bool infer_permute(const struct check *c, struct shape *shape)
{
    struct shape x = c->in[0]->shape;
    bool marked[MAX_RANK] = {false};
    if (c->attrs->order.count != x.rank)
        return REFUSE(c, "has %d axes in 'dims', but '%s' has shape %s", c->attrs->order.count,
                      node_name(c->in[0]), text_of(c, x));
    if (!mark_axes(c, "dims", &c->attrs->order, marked))
        return false;
    for (int axis = 0; axis < x.rank; axis++)
        shape->dim[axis] = x.dim[c->attrs->order.at[axis]];
    return true;
}

static int64_t python_bound(int64_t index, int64_t size)
{
    return index < 0 ? max64(index + size, 0) : min64(index, size);
}

static bool infer_slice(const struct check *c, struct shape *shape)
{
    struct attrs *attrs = c->attrs;
    if (!normalise_axis(c, "dim", &attrs->slice.dim) ||
        !expect_between(c, "step", attrs->slice.step, 1, MAX_DIMENSION))
        return false;
    int64_t *size = &shape->dim[attrs->slice.dim];
    attrs->slice.start = python_bound(attrs->slice.start, *size);
    attrs->slice.end = python_bound(attrs->slice.end, *size);
    if (attrs->slice.end <= attrs->slice.start)
        return REFUSE(c, "is empty: it takes %lld to %lld of axis %lld of '%s', of shape %s",
                      (long long)attrs->slice.start, (long long)attrs->slice.end,
                      (long long)attrs->slice.dim, node_name(c->in[0]), text_of(c, *shape));
    *size = ceil_div(attrs->slice.end - attrs->slice.start, attrs->slice.step);
    return true;
}

static bool infer_cat(const struct check *c, struct shape *shape)
{
    if (!normalise_axis(c, "dim", &c->attrs->dim))
        return false;
    int64_t axis = c->attrs->dim;
    for (size_t i = 1; i < c->node->input_count; i++) {
        struct shape piece = c->in[i]->shape;
        piece.dim[axis] = shape->dim[axis];
        if (!shape_equal(piece, *shape))
            return cannot_pair(c, "join", i,
                               arena_printf(c->graph->arena, ", along axis %lld", (long long)axis));
        shape->dim[axis] += c->in[i]->shape.dim[axis];
    }
    return true;
}

static bool expect_shared_heads(const struct check *c, int64_t heads, int64_t key_heads)
{
    return heads % key_heads == 0 ||
           REFUSE(c, "cannot share the %lld heads of '%s' among the %lld of '%s'", (long long)heads,
                  node_name(c->in[0]), (long long)key_heads, node_name(c->in[1]));
}

static bool infer_attention(const struct check *c, struct shape *shape)
{
    if (!expect_rank(c, 0, 2, MAX_RANK, "queries of shape [..., length, d]"))
        return false;
    int rank = shape->rank;
    struct shape q = shape_with_rank(*shape, MAX_RANK);
    struct shape k = shape_with_rank(c->in[1]->shape, MAX_RANK);
    if (c->in[1]->shape.rank != rank || k.dim[3] != q.dim[3] ||
        (k.dim[0] != q.dim[0] && k.dim[0] != 1))
        return cannot_pair(c, "match the queries", 1, "");
    struct shape v = c->in[1]->shape;
    v.dim[rank - 1] = from_end(c->in[2]->shape, 1);
    struct shape scores = *shape;
    scores.dim[rank - 1] = k.dim[2];
    if (!expect_shared_heads(c, q.dim[1], k.dim[1]) || !expect_shape(c, 2, v))
        return false;
    if (c->node->input_count > 3 && c->attrs->attention.is_causal)
        return REFUSE(c, "takes a mask or 'is_causal', not both");
    shape->dim[rank - 1] = v.dim[rank - 1];
    return c->node->input_count == 3 || expect_broadcast_to(c, 3, scores);
}

static bool infer_cached_attention(const struct check *c, struct shape q)
{
    if (!expect_rank(c, 0, 2, 2, "queries of shape [heads, d]") ||
        !expect_rank(c, 1, 2, 2, "keys of shape [key heads, d]"))
        return false;
    struct shape k = {2, {c->in[1]->shape.dim[0], q.dim[1]}};
    return expect_shape(c, 1, k) && expect_shape(c, 2, k) &&
           expect_shared_heads(c, q.dim[0], k.dim[0]) &&
           expect_between(c, "window", c->attrs->attention.window, 0, MAX_DIMENSION);
}

static bool infer_rope(const struct check *c, struct shape x)
{
    const struct attrs *attrs = c->attrs;
    if (x.rank != 2 || x.dim[1] % 2 != 0)
        return wrong_shape(c, 0, "[heads, d] with an even d");
    if (!(attrs->rope.theta > 0 && attrs->rope.factor > 0) ||
        isinf(attrs->rope.theta + attrs->rope.factor))
        return REFUSE(c, "expects 'theta' and 'factor' to be finite and positive");
    if (attrs->rope.scaling != ROPE_LLAMA3)
        return true;
    if (!(attrs->rope.low_freq_factor > 0 &&
          attrs->rope.high_freq_factor >= attrs->rope.low_freq_factor))
        return REFUSE(c, "expects 0 < 'low_freq_factor' <= 'high_freq_factor'");
    return expect_between(c, "original_context", attrs->rope.original_context, 1, MAX_DIMENSION);
}

static bool check_limits(const struct check *c, struct shape shape)
{
    if (shape.rank < 1 || shape.rank > MAX_RANK)
        return REFUSE(c, "has rank %d; tensors have rank 1 to %d", shape.rank, MAX_RANK);
    int64_t elements = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = shape.dim[axis];
        if (size < 1)
            return REFUSE(c, "has shape %s; every size must be at least 1", text_of(c, shape));
        if (size > MAX_DIMENSION || size > MAX_ELEMENTS / elements)
            return REFUSE(c, "has shape %s; the limit is %lld elements, and %lld on one axis",
                          text_of(c, shape), (long long)MAX_ELEMENTS, (long long)MAX_DIMENSION);
        elements *= size;
    }
    return true;
}

static bool expect_table(const struct check *c)
{
    return c->in[0]->constant ||
           REFUSE(c, "expects a constant table, but '%s' is not constant", node_name(c->in[0]));
}

static bool infer_lookup(const struct check *c, struct shape *shape)
{
    const struct attrs *attrs = c->attrs;
    int64_t table = shape_elements(c->in[0]->shape);
    if (!expect_table(c) || !shape_from_attr(c, shape) || !check_limits(c, *shape) ||
        !expect_between(c, "count", attrs->lookup.count, 1, min64(shape_elements(*shape), table)) ||
        !expect_between(c, "start", attrs->lookup.start, 0, table - attrs->lookup.count))
        return false;
    int64_t moves = attrs->lookup.by_position ? c->graph->context - 1 : 0;
    if (moves == 0)
        return expect_between(c, "step", attrs->lookup.step, -MAX_ELEMENTS, MAX_ELEMENTS);
    return expect_between(c, "step", attrs->lookup.step, -(attrs->lookup.start / moves),
                          (table - attrs->lookup.count - attrs->lookup.start) / moves);
}

static bool infer_internal(const struct check *c, struct shape *shape)
{
    struct shape x = *shape;
    switch (c->node->op) {
    case OP_GAIN_OFFSET:
        x.dim[x.rank - 1] = 2;
        return from_end(c->in[1]->shape, 1) == 2 ? expect_broadcast_to(c, 1, x)
                                                 : expect_shape(c, 1, x);
    case OP_DIAGONAL:
        *shape = (struct shape){3, {x.dim[0], x.dim[1], x.dim[3]}};
        return (x.rank == 4 && x.dim[0] == x.dim[2]) || wrong_shape(c, 0, "[a, b, a, c]");
    case OP_LOOKUP:
        return infer_lookup(c, shape);
    case OP_CACHE:
        if (!expect_between(c, "count", c->attrs->slots, 0, MAX_DIMENSION))
            return false;
        shape->dim[0] = c->attrs->slots + 1;
        return (x.rank == 2 && x.dim[0] == 1) || wrong_shape(c, 0, "[1, n]");
    default: /* element by element */
        return true;
    }
}

/* `shape` starts as the first input's. */
static bool infer_shape(const struct check *c, struct shape *shape)
{
    if (op_is_binary(c->node->op))
        return broadcast(c->in[0]->shape, c->in[1]->shape, shape) ||
               cannot_pair(c, "broadcast", 1, "");
    switch (c->node->op) {
    case OP_LINEAR:
        return infer_linear(c, shape);
    case OP_CONV1D:
    case OP_CONV2D:
        return infer_conv(c, shape);
    case OP_MATMUL:
        return infer_matmul(c, shape);
    case OP_SUM:
    case OP_MEAN:
    case OP_AMAX:
    case OP_REDUCE:
        return infer_reduction(c, shape);
    case OP_SOFTMAX:
        return normalise_axis(c, "dim", &c->attrs->dim);
    case OP_LAYER_NORM:
    case OP_RMS_NORM:
    case OP_BATCH_NORM:
        return infer_norm(c, *shape);
    case OP_MAX_POOL2D:
    case OP_AVG_POOL2D:
        return infer_pool(c, shape);
    case OP_PAD:
        return infer_pad(c, shape);
    case OP_RESHAPE:
        return infer_reshape(c, shape);
    case OP_PERMUTE:
        return infer_permute(c, shape);
    case OP_SLICE:
        return infer_slice(c, shape);
    case OP_CAT:
        return infer_cat(c, shape);
    case OP_ATTENTION:
        return infer_attention(c, shape);
    case OP_EMBEDDING:
        shape->dim[0] = 1;
        return expect_table(c) && expect_rank(c, 0, 2, 2, "a table of shape [vocabulary, n]");
    case OP_ROPE:
        return infer_rope(c, *shape);
    case OP_CACHED_ATTENTION:
        return infer_cached_attention(c, *shape);
    default:
        return infer_internal(c, shape);
    }
}

static bool check_input_count(const struct check *c, const struct op_spec *spec)
{
    size_t count = c->node->input_count;
    if (count >= spec->min_inputs && count <= spec->max_inputs)
        return true;
    if (spec->min_inputs == spec->max_inputs)
        return REFUSE(c, "has %zu input%s, but %s takes %zu", count, count == 1 ? "" : "s",
                      spec->name, spec->min_inputs);
    return REFUSE(c, "has %zu input%s, but %s takes %zu to %zu", count, count == 1 ? "" : "s",
                  spec->name, spec->min_inputs, spec->max_inputs);
}

static bool check_common_attrs(const struct check *c)
{
    enum op op = c->node->op;
    struct attrs *attrs = c->attrs;
    bool attends = op == OP_ATTENTION || op == OP_CACHED_ATTENTION;
    if (attends && isnan(attrs->attention.scale))
        attrs->attention.scale = 1 / sqrt((double)from_end(c->in[0]->shape, 1));
    if (!isfinite(attends ? attrs->attention.scale : attrs->epilogue.scale))
        return REFUSE(c, "expects a finite 'scale'");
    if (op == OP_LEAKY_RELU && !isfinite(attrs->activation.negative_slope))
        return REFUSE(c, "expects a finite 'negative_slope'");
    bool fuses = op >= OP_LINEAR && op <= OP_MATMUL;
    return attrs->epilogue.activation == OP_NONE ||
           (fuses && op_is_unary(attrs->epilogue.activation)) ||
           REFUSE(c, "cannot fuse %s into %s", op_name(attrs->epilogue.activation), op_name(op));
}

static bool keeps_bools(const struct node *node)
{
    if (node->source)
        return node->source->dtype == DTYPE_BOOL;
    return (node->op >= OP_PAD && node->op <= OP_CAT) || node->op == OP_MUL ||
           node->op == OP_MINIMUM || node->op == OP_MAXIMUM;
}

bool infer_node(const struct graph *graph, struct node *node)
{
    const struct check c = {graph, node, &node->attrs, node->inputs};
    const struct op_spec *spec = op_spec(node->op);
    if (!check_input_count(&c, spec))
        return false;
    if (spec->decoder_only && graph->context < 1)
        return REFUSE(&c, "uses %s, which only a decoder can", spec->name);

    node->constant = node->op != OP_INPUT && !spec->decoder_only;
    node->holds_bools = keeps_bools(node);
    for (size_t i = 0; i < node->input_count; i++) {
        node->constant = node->constant && node->inputs[i]->constant;
        node->holds_bools = node->holds_bools && node->inputs[i]->holds_bools;
    }
    if (node->input_count > 0) {
        node->shape = node->inputs[0]->shape;
        if (!infer_shape(&c, &node->shape) || !check_common_attrs(&c))
            return false;
        if (node->shape.rank == 0)
            node->shape = (struct shape){1, {1}};
        for (int axis = node->shape.rank; axis < MAX_RANK; axis++)
            node->shape.dim[axis] = 0;
    }
    return check_limits(&c, node->shape);
}
