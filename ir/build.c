/* Short ways to add nodes to a graph. */
#include "ir/build.h"

#include <math.h>

#include "support/fp16.h"

struct node *make_unary(struct graph *g, enum op op, struct node *x)
{
    return graph_add(g, op, &x, 1, NULL);
}

struct node *make_binary(struct graph *g, enum op op, struct node *a, struct node *b)
{
    return make_scaled(g, op, a, b, 1);
}

struct node *make_scaled(struct graph *g, enum op op, struct node *a, struct node *b, double scale)
{
    struct attrs attrs = attrs_default(op);
    attrs.epilogue.scale = scale;
    return graph_add(g, op, (struct node *[]){a, b}, 2, &attrs);
}

struct node *make_number(struct graph *g, double value)
{
    return graph_fill(g, (struct shape){1, {1}}, value);
}

struct node *make_with(struct graph *g, enum op op, struct node *x, double value)
{
    return x ? make_binary(g, op, x, make_number(g, value)) : NULL;
}

struct node *make_bools(struct graph *g, struct shape shape, bool value)
{
    struct source source = {.kind = SOURCE_FILL, .dtype = DTYPE_BOOL, .fd = -1, .fill = value};
    return graph_constant(g, shape, &source);
}

struct node *make_values(struct graph *g, struct shape shape, const float *values)
{
    struct source source = {.kind = SOURCE_VALUES, .dtype = DTYPE_F32, .fd = -1, .values = values};
    return graph_constant(g, shape, &source);
}

struct node *make_multiple(struct graph *g, struct node *x, double factor)
{
    /* Beyond 2^40 either way, every product of a finite fp16 value is zero or overflows. */
    if (fabs(factor) < 0x1p-41)
        factor = 0;
    factor = fmax(fmin(factor, 0x1p41), -0x1p41);
    if (fabs(factor) > FP16_MAX)
        return make_multiple(g, make_multiple(g, x, 0x1p14), factor * 0x1p-14);
    if (factor != 0 && fabs(factor) < FP16_MIN_NORMAL)
        return make_multiple(g, make_multiple(g, x, factor * 0x1p14), 0x1p-14);
    return make_binary(g, OP_MUL, x, make_number(g, factor));
}

struct node *make_clamp(struct graph *g, struct node *x, double low, double high)
{
    struct attrs attrs = attrs_default(OP_CLAMP);
    attrs.activation.min = low;
    attrs.activation.max = high;
    return graph_add(g, OP_CLAMP, &x, 1, &attrs);
}

struct node *make_accurate(struct graph *g, struct node *node)
{
    return node && op_def(node->op)->accurate ? op_def(node->op)->accurate(g, node) : node;
}

struct node *make_reshape(struct graph *g, struct node *x, struct shape shape)
{
    if (x && shape_equal(x->shape, shape))
        return x;
    struct attrs attrs = attrs_default(OP_RESHAPE);
    attrs.shape.count = shape.rank;
    for (int axis = 0; axis < shape.rank; axis++)
        attrs.shape.at[axis] = shape.dim[axis];
    return graph_add(g, OP_RESHAPE, &x, 1, &attrs);
}

struct node *make_permute(struct graph *g, struct node *x, struct int_list order)
{
    struct attrs attrs = attrs_default(OP_PERMUTE);
    attrs.order = order;
    return graph_add(g, OP_PERMUTE, &x, 1, &attrs);
}

struct node *make_swapped(struct graph *g, struct node *x, int axis, int other)
{
    if (!x || axis == other)
        return x;
    struct int_list order = {.count = x->shape.rank};
    for (int i = 0; i < order.count; i++)
        order.at[i] = i == axis ? other : i == other ? axis : i;
    return make_permute(g, x, order);
}

struct node *make_transpose(struct graph *g, struct node *x)
{
    return x ? make_swapped(g, x, last_axis(x) - 1, last_axis(x)) : NULL;
}

struct node *make_expanded(struct graph *g, struct node *x, struct shape shape)
{
    if (!x || shape_elements(x->shape) == shape_elements(shape))
        return make_reshape(g, x, shape);
    struct shape copies = shape_with_rank(x->shape, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++)
        copies.dim[axis] = shape.dim[axis] / copies.dim[axis];
    return make_binary(g, OP_MUL, x, make_bools(g, copies, true));
}

struct node *make_slice(struct graph *g, struct node *x, int axis, int64_t start, int64_t count)
{
    return make_strided(g, x, axis, start, count, 1);
}

struct node *make_strided(struct graph *g, struct node *x, int axis, int64_t start, int64_t count,
                          int64_t step)
{
    if (x && count == x->shape.dim[axis])
        return x;
    struct attrs attrs = attrs_default(OP_SLICE);
    attrs.slice.dim = axis;
    attrs.slice.start = start;
    attrs.slice.end = start + (count - 1) * step + 1;
    attrs.slice.step = step;
    return graph_add(g, OP_SLICE, &x, 1, &attrs);
}

struct node *make_cat(struct graph *g, struct node *const *parts, size_t count, int axis)
{
    struct attrs attrs = attrs_default(OP_CAT);
    attrs.dim = axis;
    return count == 1 ? parts[0] : graph_add(g, OP_CAT, parts, count, &attrs);
}

struct node *make_padded(struct graph *g, struct node *x, int axis, int64_t before, int64_t after,
                         double value)
{
    if (!x)
        return NULL;
    struct node *parts[3];
    size_t count = 0;
    struct shape border = x->shape;
    border.dim[axis] = before;
    if (before > 0)
        parts[count++] = graph_fill(g, border, value);
    parts[count++] = make_slice(g, x, axis, max64(-before, 0),
                                x->shape.dim[axis] + min64(before, 0) + min64(after, 0));
    border.dim[axis] = after;
    if (after > 0)
        parts[count++] = graph_fill(g, border, value);
    return make_cat(g, parts, count, axis);
}

struct node *make_tree(struct graph *g, enum op op, struct node **parts, size_t count)
{
    for (size_t gap = 1; gap < count; gap *= 2)
        for (size_t i = 0; i + gap < count; i += 2 * gap)
            parts[i] = make_binary(g, op, parts[i], parts[i + gap]);
    return parts[0];
}

struct attrs reduce_over(int axis)
{
    struct attrs attrs = attrs_default(OP_REDUCE);
    attrs.reduce.dims = (struct int_list){1, {axis}};
    return attrs;
}

struct node *make_reduce(struct graph *g, struct node *x, const struct attrs *attrs)
{
    return graph_add(g, OP_REDUCE, &x, 1, attrs);
}

struct node *make_per_channel(struct graph *g, struct node *vector, int trailing)
{
    if (!vector)
        return NULL;
    struct shape shape = shape_with_rank((struct shape){0}, 1 + trailing);
    shape.dim[0] = shape_elements(vector->shape);
    return make_reshape(g, vector, shape);
}
