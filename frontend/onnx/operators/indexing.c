/* The operators that read or write at given indices. Each sees its tensor as rows, and takes some:
 * a scatter takes from the old rows and the new ones together. */
#include <inttypes.h>

#include "frontend/onnx/arithmetic.h"
#include "frontend/onnx/operators.h"

/* The engine cannot read at a place that it has computed, so it multiplies the whole table by rows
 * of zeros with a single one. */
static struct onnx_value *take_computed(struct importer *m, struct onnx_value *table, int axis,
                                        struct onnx_value *indices)
{
    struct shape shape = without_axis(table->shape, axis);
    for (int i = 0; i < indices->shape.rank; i++)
        shape = with_axis(shape, axis + i, indices->shape.dim[i]);
    int64_t before = shape_span(table->shape, 0, axis), size = table->shape.dim[axis];
    int64_t after = shape_span(table->shape, axis + 1, table->shape.rank);
    int64_t count = shape_elements(indices->shape);
    struct onnx_value *list = value_reshape(m, indices, SHAPE(count));
    struct onnx_value *hot = list ? value_one_hot(m, list, 1, size, true) : NULL;
    table = value_swap(m, value_reshape(m, table, SHAPE(before, size, after)), 0, 1);
    struct onnx_value *factors[] = {
        value_cast(m, hot, ONNX_FLOAT),
        value_cast(m, value_reshape(m, table, SHAPE(size, before * after)), ONNX_FLOAT)};
    struct onnx_value *rows = value_apply(m, OP_MATMUL, factors, 2, NULL);
    rows = value_swap(m, value_reshape(m, rows, SHAPE(count, before, after)), 0, 1);
    rows = value_reshape(m, rows, shape);
    return rows ? value_of(m, rows->node, table->type, shape) : NULL;
}

static struct onnx_value *refuse_varying_data(struct importer *m)
{
    return onnx_refuse(m, "both its data and its indices depend on the model's inputs; one of them "
                          "must be constant");
}

static struct onnx_value *gather(struct importer *m)
{
    int axis;
    if (!settle_axis(m, int_attribute(m, "axis", 0), operand(m, 0)->shape.rank, &axis))
        return NULL;
    struct onnx_value *table = operand(m, 0), *ids = operand(m, 1);
    if (!ids->varies)
        return value_take(m, table, axis, ids);
    if (table->varies)
        return refuse_varying_data(m);
    if (!node_as_ids(ids->node))
        return take_computed(m, table, axis, ids);
    struct attrs attrs = attrs_default(OP_INDEX_SELECT);
    attrs.arrange.dim = axis;
    struct onnx_value *rows =
        value_apply(m, OP_INDEX_SELECT, (struct onnx_value *[]){table, ids}, 2, &attrs);
    return rows && !ids->shape.rank
               ? value_of(m, rows->node, rows->type, without_axis(table->shape, axis))
               : rows;
}

/* Counts an index from 0; after a refusal it is 0. */
static int64_t settled(struct importer *m, int64_t index, int64_t size)
{
    if (index >= -size && index < size)
        return index < 0 ? index + size : index;
    onnx_refuse(m, "index %" PRId64 " is outside an axis of %" PRId64, index, size);
    return 0;
}

/* The rows that indices name, and the shape of all that they hold. */
struct picked_rows {
    struct onnx_value *rows;
    int64_t row_count, row_length;
    struct shape shape;
};

/* An index for each element, along one axis. */
static bool pick_elements(struct importer *m, struct picked_rows *picked)
{
    struct shape x = operand(m, 0)->shape, shape = operand(m, 1)->shape;
    struct integers indices = integers_of(m, operand(m, 1));
    int along;
    if (!settle_axis(m, int_attribute(m, "axis", 0), x.rank, &along) || shape.rank != x.rank)
        return onnx_refuse(m, "its indices need the rank of its data");
    *picked = (struct picked_rows){new_list(m, indices), shape_elements(x), 1, shape};
    for (int64_t i = 0; picked->rows && i < indices.count; i++) {
        int64_t row = 0, rest = i;
        for (int axis = x.rank; axis-- > 0; rest /= shape.dim[axis])
            row += settled(m, axis == along ? indices.at[i] : rest % shape.dim[axis], x.dim[axis]) *
                   shape_span(x, axis + 1, x.rank);
        picked->rows->cells[i].integer = row;
    }
    return picked->rows && !m->call.refusal;
}

/* The last axis of the indices holds a place in the data's first axes. */
static bool pick_places(struct importer *m, struct picked_rows *picked)
{
    struct shape x = operand(m, 0)->shape, shape = operand(m, 1)->shape;
    struct integers indices = integers_of(m, operand(m, 1));
    int64_t batch = int_attribute(m, "batch_dims", 0);
    int64_t depth = shape.rank ? shape_from_end(shape, 1) : 0;
    if (batch < 0 || batch >= shape.rank || depth < 1 || batch + depth > x.rank ||
        shape_span(x, 0, (int)batch) != shape_span(shape, 0, (int)batch))
        return onnx_refuse(m, "its indices do not fit its data");
    int end = (int)(batch + depth);
    int64_t count = indices.count / depth, each = shape_span(shape, (int)batch, shape.rank - 1);
    shape = without_axis(shape, shape.rank - 1);
    for (int axis = end; axis < x.rank; axis++)
        shape = with_axis(shape, shape.rank, x.dim[axis]);
    *picked = (struct picked_rows){new_zeros(m, ONNX_INT64, SHAPE(count)), shape_span(x, 0, end),
                                   shape_span(x, end, x.rank), shape};
    for (int64_t i = 0; picked->rows && i < count; i++) {
        int64_t row = i / each;
        for (int64_t k = 0; k < depth; k++)
            row = row * x.dim[batch + k] + settled(m, indices.at[i * depth + k], x.dim[batch + k]);
        picked->rows->cells[i].integer = row;
    }
    return picked->rows && expect_sizes(m, shape) && !m->call.refusal;
}

enum { BY_ELEMENT, BY_PLACE };

static struct onnx_value *as_rows(struct importer *m, struct picked_rows *picked)
{
    picked->rows = NULL;
    if (!(m->call.row->variant == BY_PLACE ? pick_places : pick_elements)(m, picked) ||
        !picked->rows)
        return NULL;
    return value_reshape(m, operand(m, 0), SHAPE(picked->row_count, picked->row_length));
}

static struct onnx_value *gather_rows(struct importer *m)
{
    struct picked_rows picked;
    struct onnx_value *x = as_rows(m, &picked);
    return x ? value_reshape(m, value_take(m, x, 0, picked.rows), picked.shape) : NULL;
}

/* Each index that varies picks from its own line of the data, by a sum with a single term. */
static struct onnx_value *gather_elements(struct importer *m)
{
    struct onnx_value *x = operand(m, 0), *indices = operand(m, 1);
    if (!indices->varies)
        return gather_rows(m);
    if (x->varies)
        return refuse_varying_data(m);
    int rank = x->shape.rank, along;
    if (!settle_axis(m, int_attribute(m, "axis", 0), rank, &along) || indices->shape.rank != rank)
        return onnx_refuse(m, "its indices need the rank of its data");
    struct onnx_value *hot = value_one_hot(m, indices, rank, x->shape.dim[along], true);
    struct onnx_value *lines = value_reshape(m, x, with_axis(x->shape, rank, 1));
    for (int axis = 0; axis < rank; axis++) {
        if (axis != along && indices->shape.dim[axis] > x->shape.dim[axis])
            return onnx_refuse(m, "its indices do not fit its data");
        if (axis != along)
            lines = value_slice(m, lines, axis, 0, indices->shape.dim[axis], 1);
    }
    lines = value_cast(m, value_swap(m, lines, along, rank), ONNX_FLOAT);
    struct onnx_value *terms = value_binary(m, OP_MUL, value_cast(m, hot, ONNX_FLOAT), lines);
    struct onnx_value *y =
        value_reshape(m, value_reduce(m, OP_SUM, terms, AXIS(rank), 0), indices->shape);
    return y ? value_of(m, y->node, x->type, y->shape) : NULL;
}

static struct onnx_value *scatter_rows(struct importer *m)
{
    struct picked_rows picked;
    choice_attribute(m, "reduction", CHOICES("none"));
    struct onnx_value *x = as_rows(m, &picked);
    if (!x)
        return NULL;
    int64_t count = picked.rows->shape.dim[0];
    struct onnx_value *sources = value_count_up(m, picked.row_count, 0);
    for (int64_t i = 0; sources && i < count; i++)
        sources->cells[picked.rows->cells[i].integer].integer = picked.row_count + i;
    struct onnx_value *parts[] = {x,
                                  value_reshape(m, operand(m, 2), SHAPE(count, picked.row_length))};
    return value_reshape(m, value_take(m, value_cat(m, parts, 2, 0), 0, sources),
                         operand(m, 0)->shape);
}

static struct onnx_value *compress(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    struct integers kept = integers_of(m, operand(m, 1));
    int axis;
    if (!find_attribute(m, "axis"))
        x = value_reshape(m, x, SHAPE(shape_elements(x->shape)));
    struct onnx_value *places = new_list(m, kept);
    if (!x || !places || !settle_axis(m, int_attribute(m, "axis", 0), x->shape.rank, &axis))
        return NULL;
    places->shape.dim[0] = 0;
    for (int64_t i = 0; i < kept.count; i++)
        if (kept.at[i])
            places->cells[places->shape.dim[0]++].integer = i;
    return value_take(m, x, axis, places);
}

#define EITHER_CONSTANT "constant indices, or constant data: see [token ids](#token-ids)"

const struct onnx_operator onnx_indexing[] = {
    {"Gather", gather, 2, .note = EITHER_CONSTANT},
    {"GatherElements", gather_elements, 2, BY_ELEMENT, .note = EITHER_CONSTANT},
    {"GatherND", gather_rows, 2, BY_PLACE, .constants = INPUT(1)},
    {"Scatter", scatter_rows, 3, BY_ELEMENT, .constants = INPUT(1)},
    {"ScatterElements", scatter_rows, 3, BY_ELEMENT, INPUT(1), "no `reduction`"},
    {"ScatterND", scatter_rows, 3, BY_PLACE, INPUT(1), "no `reduction`"},
    {"Compress", compress, 2, .constants = INPUT(1)},
    {0},
};
