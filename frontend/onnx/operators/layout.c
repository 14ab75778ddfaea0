/* The operators that reshape, cut, join and pad. */
#include <inttypes.h>

#include "frontend/onnx/arithmetic.h"
#include "frontend/onnx/operators.h"

static struct onnx_value *identity(struct importer *m)
{
    return operand(m, 0);
}

static struct onnx_value *reshape(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    struct integers sizes = integers_of(m, operand(m, 1));
    bool keeps_zero = int_attribute(m, "allowzero", 0);
    struct shape shape = {.rank = (int)sizes.count};
    int open = NO_AXIS;
    for (int axis = 0; axis < min64(sizes.count, MAX_RANK); axis++) {
        shape.dim[axis] = sizes.at[axis];
        if (sizes.at[axis] == 0 && !keeps_zero && axis < x->shape.rank)
            shape.dim[axis] = x->shape.dim[axis];
        if (sizes.at[axis] == -1 && open == NO_AXIS)
            shape.dim[open = axis] = 1;
    }
    if (!expect_sizes(m, shape))
        return NULL;
    if (open != NO_AXIS && shape_elements(shape))
        shape.dim[open] = shape_elements(x->shape) / shape_elements(shape);
    return value_reshape(m, x, shape);
}

static struct onnx_value *flatten(struct importer *m)
{
    struct shape x = operand(m, 0)->shape;
    int64_t given = int_attribute(m, "axis", 1);
    int axis = x.rank;
    if (given != x.rank && !settle_axis(m, given, x.rank, &axis))
        return NULL;
    return value_reshape(m, operand(m, 0),
                         SHAPE(shape_span(x, 0, axis), shape_span(x, axis, x.rank)));
}

static struct onnx_value *squeeze(struct importer *m)
{
    struct shape shape = operand(m, 0)->shape;
    struct integers given = moved_list(m, "axes", 13, 1);
    unsigned axes;
    if (!settle_axes(m, given, shape.rank, &axes))
        return NULL;
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        if (axes & AXIS(axis) && (given.count || shape.dim[axis] == 1))
            shape = without_axis(shape, axis);
    return value_reshape(m, operand(m, 0), shape);
}

static struct onnx_value *unsqueeze(struct importer *m)
{
    struct shape shape = operand(m, 0)->shape;
    struct integers given = moved_list(m, "axes", 13, 1);
    int rank = (int)(shape.rank + given.count);
    unsigned axes;
    if (!expect_sizes(m, (struct shape){.rank = rank}) || !settle_axes(m, given, rank, &axes))
        return NULL;
    if (given.count && __builtin_popcount(axes) != given.count)
        return onnx_refuse(m, "an axis is given twice");
    for (int axis = 0; given.count && axis < rank; axis++)
        shape = axes & AXIS(axis) ? with_axis(shape, axis, 1) : shape;
    return value_reshape(m, operand(m, 0), shape);
}

static struct onnx_value *transpose(struct importer *m)
{
    int rank = operand(m, 0)->shape.rank, axis;
    struct integers given = ints_attribute(m, "perm");
    int64_t order[MAX_RANK] = {0};
    unsigned seen = 0;
    for (int i = 0; i < rank && (!given.at || given.count == rank); i++) {
        if (!settle_axis(m, given.at ? given.at[i] : rank - 1 - i, rank, &axis))
            return NULL;
        order[i] = axis;
        seen |= AXIS(axis);
    }
    if (seen != AXIS(rank) - 1)
        return onnx_refuse(m, "'perm' is no order of %d axes", rank);
    return value_permute(m, operand(m, 0), order);
}

static struct onnx_value *concat(struct importer *m)
{
    int rank = 0, axis; /* an empty input may have any rank */
    for (size_t i = 0; i < m->call.in_count; i++)
        rank = operand(m, i) ? (int)max64(rank, operand(m, i)->shape.rank) : rank;
    if (!settle_axis(m, int_attribute(m, "axis", 1), rank, &axis))
        return NULL;
    return value_cat(m, m->call.in, m->call.in_count, axis);
}

static struct onnx_value *split(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    struct integers sizes = moved_list(m, "split", 13, 1);
    int64_t count = (int64_t)m->call.out_count, start = 0;
    int axis;
    if (!settle_axis(m, int_attribute(m, "axis", 0), x->shape.rank, &axis))
        return NULL;
    int64_t whole = x->shape.dim[axis];
    bool fits = int_attribute(m, "num_outputs", count) == count &&
                (sizes.count ? sizes.count == count : m->call.opset >= 18 || whole % count == 0);
    for (int64_t i = 0; fits && i < count; i++) {
        int64_t size = sizes.count ? sizes.at[i] : min64(ceil_div(whole, count), whole - start);
        fits = size >= 0 && size <= whole - start;
        if (fits) {
            set_result(m, (size_t)i, value_slice(m, x, axis, start, size, 1));
            start += size;
        }
    }
    if (!fits || start != whole)
        return onnx_refuse(m, "its parts do not make up an axis of %" PRId64, whole);
    return m->call.out[0];
}

static struct onnx_value *slice(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    struct integers starts = moved_list(m, "starts", 10, 1), ends = moved_list(m, "ends", 10, 2);
    struct integers axes = moved_list(m, "axes", 10, 3), steps = integers_of(m, operand(m, 4));
    if (!starts.at || starts.count > x->shape.rank || ends.count != starts.count ||
        (axes.at && axes.count != starts.count) || (steps.at && steps.count != starts.count))
        return onnx_refuse(m, "its starts, ends, axes and steps do not go together");
    for (int64_t i = 0; x && i < starts.count; i++) {
        int axis;
        if (!settle_axis(m, axes.at ? axes.at[i] : i, x->shape.rank, &axis))
            return NULL;
        int64_t size = x->shape.dim[axis];
        int64_t step = steps.at ? max64(min64(steps.at[i], MAX_DIMENSION), -MAX_DIMENSION) : 1;
        if (step == 0)
            return onnx_refuse(m, "a step is 0");
        int64_t start = starts.at[i] < 0 ? starts.at[i] + size : starts.at[i];
        int64_t end = ends.at[i] < 0 ? ends.at[i] + size : ends.at[i];
        start = min64(max64(start, 0), step > 0 ? size : size - 1);
        end = min64(max64(end, step > 0 ? 0 : -1), size);
        int64_t span = max64(step > 0 ? end - start : start - end, 0);
        x = value_slice(m, x, axis, start, ceil_div(span, max64(step, -step)), step);
    }
    return x;
}

static struct onnx_value *expand(struct importer *m)
{
    struct shape shape;
    if (!shape_from(m, integers_of(m, operand(m, 1)), &shape))
        return NULL;
    return value_expand(m, operand(m, 0), shape);
}

static struct onnx_value *tile(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    struct shape repeats;
    if (!shape_from(m, integers_of(m, operand(m, 1)), &repeats) || repeats.rank != x->shape.rank)
        return onnx_refuse(m, "it needs a count for each axis");
    for (int axis = repeats.rank - 1; x && axis >= 0; axis--) {
        struct shape shape = x->shape;
        int64_t outer = shape_span(shape, 0, axis), inner = shape_span(shape, axis, shape.rank);
        if (repeats.dim[axis] == 1)
            continue;
        x = value_reshape(m, x, SHAPE(outer, 1, inner));
        shape.dim[axis] *= repeats.dim[axis];
        x = value_reshape(m, value_expand(m, x, SHAPE(outer, repeats.dim[axis], inner)), shape);
    }
    return x;
}

static struct onnx_value *pad(struct importer *m)
{
    static const enum pad_mode modes[] = {PAD_CONSTANT, PAD_REFLECT, PAD_REPLICATE, PAD_CIRCULAR};
    struct onnx_value *x = operand(m, 0), *fill = operand(m, 2);
    struct integers pads = moved_list(m, "pads", 11, 1), axes = integers_of(m, operand(m, 3));
    struct attrs attrs = attrs_default(OP_PAD);
    attrs.pad_mode =
        modes[choice_attribute(m, "mode", CHOICES("constant", "reflect", "edge", "wrap"))];
    double value = m->call.opset < 11
                       ? real_attribute(m, "value", 0)
                       : number_of(m, fill && shape_elements(fill->shape) ? fill : NULL, 0);
    attrs.pad_value = attrs.pad_mode == PAD_CONSTANT ? value : 0;
    int rank = x->shape.rank, axis;
    int64_t count = axes.at ? axes.count : rank;
    if (pads.count != 2 * count)
        return onnx_refuse(m, "it needs two pads for each of %" PRId64 " axes", count);
    attrs.pad = (struct int_list){.count = 2 * rank};
    bool changes = false;
    for (int64_t i = 0; i < count; i++) {
        if (!settle_axis(m, axes.at ? axes.at[i] : i, rank, &axis))
            return NULL;
        int64_t *pair = &attrs.pad.at[2 * (size_t)(rank - 1 - axis)];
        pair[0] = pads.at[i];
        pair[1] = pads.at[count + i];
        changes = changes || pair[0] || pair[1];
    }
    return changes ? value_apply(m, OP_PAD, &x, 1, &attrs) : x;
}

static struct onnx_value *move_blocks(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    int64_t side = int_attribute(m, "blocksize", 0);
    if (x->shape.rank != IMAGE_RANK || side < 1 || side > INT16_MAX)
        return onnx_refuse(m, "it needs an image and a block size");
    int64_t n = x->shape.dim[0], c = x->shape.dim[1], h = x->shape.dim[2], w = x->shape.dim[3];
    int64_t area = side * side;
    enum op op = (enum op)m->call.row->variant;
    struct attrs attrs = attrs_default(op);
    attrs.arrange.count = side;
    /* PyTorch keeps a block's channels together, and ONNX by default the channels of each place. */
    if (op == OP_PIXEL_UNSHUFFLE) {
        x = value_apply(m, op, &x, 1, &attrs);
        x = value_swap(m, value_reshape(m, x, SHAPE(n, c, area, h / side * (w / side))), 1, 2);
        return value_reshape(m, x, SHAPE(n, c * area, h / side, w / side));
    }
    if (choice_attribute(m, "mode", CHOICES("DCR", "CRD")) == 0) {
        x = value_swap(m, value_reshape(m, x, SHAPE(n, area, c / area, h * w)), 1, 2);
        x = value_reshape(m, x, SHAPE(n, c, h, w));
    }
    return value_apply(m, op, &x, 1, &attrs);
}

const struct onnx_operator onnx_layout[] = {
    {"Identity", identity, .required = 1},
    {"Reshape", reshape, 2, .constants = INPUT(1)},
    {"Flatten", flatten, .required = 1},
    {"Squeeze", squeeze, 1, .constants = INPUT(1)},
    {"Unsqueeze", unsqueeze, 1, .constants = INPUT(1)},
    {"Transpose", transpose, .required = 1},
    {"Concat", concat, .required = 1},
    {"Split", split, 1, .constants = INPUT(1)},
    {"Slice", slice, 1, .constants = ~INPUT(0)},
    {"Expand", expand, 2, .constants = INPUT(1)},
    {"Tile", tile, 2, .constants = INPUT(1)},
    {"Pad", pad, 1, .constants = ~INPUT(0)},
    {"DepthToSpace", move_blocks, 1, .variant = OP_PIXEL_SHUFFLE},
    {"SpaceToDepth", move_blocks, 1, .variant = OP_PIXEL_UNSHUFFLE},
    {0},
};
