/* Moving the elements of values: cell by cell where they are folded, else by a node. */
#include "frontend/onnx/arrange.h"

#include <inttypes.h>
#include <string.h>

#include "ir/build.h"

#define MOST_FLOAT_INDEX (INT64_C(1) << 24)

static bool moves_cells(struct onnx_value *x, struct shape result)
{
    return shape_elements(result) == 0 || is_folded(&x, 1, result);
}

/* The cells that lie `strides` apart from `offset` on. */
static struct onnx_value *strided_cells(struct importer *m, struct onnx_value *x,
                                        struct shape shape, int64_t offset, const int64_t *strides)
{
    struct onnx_value *y = new_zeros(m, x->type, shape);
    if (!y || (shape_elements(shape) && !cells_of(m, x)))
        return NULL;
    for (int64_t i = 0, end = shape_elements(shape); i < end; i++) {
        int64_t source = offset, rest = i;
        for (int axis = shape.rank; axis-- > 0; rest /= shape.dim[axis])
            source += rest % shape.dim[axis] * strides[axis];
        y->cells[i] = x->cells[source];
    }
    return y;
}

struct onnx_value *value_reshape(struct importer *m, struct onnx_value *x, struct shape shape)
{
    if (!x || !expect_sizes(m, shape))
        return NULL;
    if (shape_elements(shape) != shape_elements(x->shape))
        return onnx_refuse(m, "cannot reshape %s to %s", shape_text(m->arena, x->shape),
                           shape_text(m->arena, shape));
    if (shape_equal(shape, x->shape))
        return x;
    if (!x->cells)
        return value_of(m, x->node, x->type, shape);
    struct onnx_value y = {x->type, shape, .cells = x->cells};
    return arena_copy(m->arena, &y, sizeof y);
}

struct onnx_value *value_permute(struct importer *m, struct onnx_value *x, const int64_t *order)
{
    if (!x)
        return NULL;
    struct shape shape = x->shape;
    struct int_list list = {.count = shape.rank};
    int64_t old[MAX_RANK], strides[MAX_RANK];
    bool moves = false;
    shape_strides(x->shape, old);
    for (int axis = 0; axis < shape.rank; axis++) {
        list.at[axis] = order[axis];
        shape.dim[axis] = x->shape.dim[order[axis]];
        strides[axis] = old[order[axis]];
        moves = moves || order[axis] != axis;
    }
    if (!moves)
        return x;
    if (moves_cells(x, shape))
        return strided_cells(m, x, shape, 0, strides);
    return value_of(m, make_permute(m->graph, node_of(m, x), list), x->type, shape);
}

struct onnx_value *value_swap(struct importer *m, struct onnx_value *x, int axis, int other)
{
    int64_t order[MAX_RANK];
    for (int i = 0; i < MAX_RANK; i++)
        order[i] = i == axis ? other : i == other ? axis : i;
    return value_permute(m, x, order);
}

struct onnx_value *value_slice(struct importer *m, struct onnx_value *x, int axis, int64_t start,
                               int64_t count, int64_t step)
{
    if (!x || (step == 1 && count == x->shape.dim[axis]))
        return x;
    struct shape shape = x->shape;
    shape.dim[axis] = count;
    step = count > 1 ? step : 1;
    if (moves_cells(x, shape)) {
        int64_t strides[MAX_RANK];
        shape_strides(x->shape, strides);
        int64_t offset = start * strides[axis];
        strides[axis] *= step;
        return strided_cells(m, x, shape, offset, strides);
    }
    int64_t lowest = min64(start, start + (count - 1) * step);
    struct node *node =
        make_strided(m->graph, node_of(m, x), axis, lowest, count, max64(step, -step));
    if (step < 0) {
        struct attrs attrs = attrs_default(OP_FLIP);
        attrs.arrange.dims = (struct int_list){1, {axis}};
        node = graph_add(m->graph, OP_FLIP, &node, 1, &attrs);
    }
    return value_of(m, node, x->type, shape);
}

/* Takes places, none of them negative, from one axis. */
static struct onnx_value *take_places(struct importer *m, struct onnx_value *x, int axis,
                                      struct onnx_value *places)
{
    const union cell *at = places->cells;
    int64_t count = places->shape.dim[0], step = count > 1 ? at[1].integer - at[0].integer : 1;
    bool is_run = step != 0;
    for (int64_t i = 1; i < count; i++)
        is_run = is_run && at[i].integer - at[i - 1].integer == step;
    if (is_run)
        return value_slice(m, x, axis, count ? at[0].integer : 0, count, step);

    struct shape shape = x->shape;
    shape.dim[axis] = count;
    if (!moves_cells(x, shape)) {
        if (x->shape.dim[axis] > MOST_FLOAT_INDEX)
            return onnx_refuse(m, "the limit is %" PRId64 " places to pick from", MOST_FLOAT_INDEX);
        struct attrs attrs = attrs_default(OP_INDEX_SELECT);
        attrs.arrange.dim = axis;
        return value_apply(m, OP_INDEX_SELECT, (struct onnx_value *[]){x, places}, 2, &attrs);
    }
    struct onnx_value *y = cells_of(m, x) ? new_zeros(m, x->type, shape) : NULL;
    int64_t inner = shape_span(shape, axis + 1, shape.rank);
    for (int64_t i = 0, end = y ? shape_elements(shape) : 0; i < end; i++) {
        int64_t row = i / inner / count * x->shape.dim[axis] + at[i / inner % count].integer;
        y->cells[i] = x->cells[row * inner + i % inner];
    }
    return y;
}

struct onnx_value *value_take(struct importer *m, struct onnx_value *x, int axis,
                              struct onnx_value *indices)
{
    struct integers given = integers_of(m, indices);
    if (!x || !given.at)
        return NULL;
    struct shape shape = without_axis(x->shape, axis);
    for (int i = 0; i < indices->shape.rank; i++)
        shape = with_axis(shape, axis + i, indices->shape.dim[i]);
    struct onnx_value *places = expect_sizes(m, shape) ? new_list(m, given) : NULL;
    int64_t size = x->shape.dim[axis];
    for (int64_t i = 0; places && i < given.count; i++) {
        if (given.at[i] < -size || given.at[i] >= size)
            return onnx_refuse(m, "index %" PRId64 " is outside an axis of %" PRId64, given.at[i],
                               size);
        places->cells[i].integer += given.at[i] < 0 ? size : 0;
    }
    return places ? value_reshape(m, take_places(m, x, axis, places), shape) : NULL;
}

struct onnx_value *value_cat(struct importer *m, struct onnx_value *const *parts, size_t count,
                             int axis)
{
    struct onnx_value **kept = NEW_ARRAY(m->arena, struct onnx_value *, count);
    size_t kept_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!parts[i])
            return NULL;
        if (shape_elements(parts[i]->shape))
            kept[kept_count++] = parts[i];
    }
    if (kept_count == 0) { /* then their shapes are all that they have */
        kept_count = count;
        memcpy(kept, parts, count * sizeof(struct onnx_value *));
    }
    if (kept_count <= 1)
        return kept[0];
    struct shape shape = kept[0]->shape;
    for (size_t i = 1; i < kept_count; i++) {
        struct shape other = kept[i]->shape;
        other.dim[axis] = shape.dim[axis];
        if (!shape_equal(other, shape) || axis >= shape.rank ||
            is_real(kept[i]->type) != is_real(kept[0]->type))
            return onnx_refuse(m, "cannot join tensors of shapes %s and %s, or of their types",
                               shape_text(m->arena, kept[0]->shape),
                               shape_text(m->arena, kept[i]->shape));
        shape.dim[axis] += kept[i]->shape.dim[axis];
    }
    if (!expect_sizes(m, shape))
        return NULL;
    if (!is_folded(kept, kept_count, shape)) {
        struct attrs attrs = attrs_default(OP_CAT);
        attrs.dim = axis;
        return value_apply(m, OP_CAT, kept, kept_count, &attrs);
    }
    struct onnx_value *y = new_zeros(m, kept[0]->type, shape);
    for (int64_t line = 0, next = 0; y && next < shape_elements(shape); line++) {
        for (size_t i = 0; i < kept_count; i++) {
            int64_t length = shape_span(kept[i]->shape, axis, shape.rank);
            if (!cells_of(m, kept[i]))
                return NULL;
            for (int64_t k = 0; k < length; k++)
                y->cells[next++] = kept[i]->cells[line * length + k];
        }
    }
    return y;
}

struct onnx_value *value_expand(struct importer *m, struct onnx_value *x, struct shape shape)
{
    if (!x || !expect_sizes(m, shape) || !broadcast_shapes(m, x->shape, shape, &shape))
        return NULL;
    if (shape_elements(shape) == shape_elements(x->shape))
        return value_reshape(m, x, shape);
    if (!moves_cells(x, shape))
        return value_of(m, make_expanded(m->graph, node_of(m, x), shape), x->type, shape);
    int64_t strides[MAX_RANK];
    shape_strides(shape_with_rank(x->shape, shape.rank), strides);
    return strided_cells(m, x, shape, 0, strides);
}

struct onnx_value *value_count_up(struct importer *m, int64_t count, int trailing)
{
    struct shape shape = SHAPE(count);
    while (trailing-- > 0)
        shape = with_axis(shape, 1, 1);
    struct onnx_value *y = new_zeros(m, ONNX_INT64, shape);
    for (int64_t i = 0; y && i < count; i++)
        y->cells[i].integer = i;
    return y;
}
