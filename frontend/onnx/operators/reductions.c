/* The operators that work along axes: the Reduce family, softmax and its kin, and running sums. */
#include "frontend/onnx/arithmetic.h"
#include "frontend/onnx/operators.h"

enum {
    /* Variants that are no operation of the graph's. */
    SUM_OF_SQUARES = OP_COUNT,
    LOG_OF_SUM,
    NORM_1,
    NORM_2,
};

static struct onnx_value *drop_axes(struct importer *m, struct onnx_value *y, unsigned axes)
{
    if (int_attribute(m, "keepdims", 1) || !y)
        return y;
    struct shape shape = y->shape;
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        shape = axes & AXIS(axis) ? without_axis(shape, axis) : shape;
    return value_reshape(m, y, shape);
}

static struct onnx_value *reduce(struct importer *m)
{
    struct onnx_value *x = operand(m, 0), *y;
    int kind = m->call.row->variant;
    struct integers given = moved_list(m, "axes", kind == OP_SUM ? 13 : 18, 1);
    unsigned axes;
    if (!settle_axes(m, given, x->shape.rank, &axes))
        return NULL;
    if (int_attribute(m, "noop_with_empty_axes", 0) && !given.count)
        axes = 0;
    if (kind == SUM_OF_SQUARES)
        y = value_reduce(m, OP_SUM, value_unary(m, OP_SQUARE, x, NULL), axes, 0);
    else if (kind == LOG_OF_SUM)
        y = value_unary(m, OP_LOG, value_reduce(m, OP_SUM, x, axes, 0), NULL);
    else if (kind == NORM_1 || kind == NORM_2)
        y = value_reduce(m, OP_VECTOR_NORM, x, axes, kind == NORM_1 ? 1 : 2);
    else
        y = value_reduce(m, (enum op)kind, x, axes, 0);
    return drop_axes(m, y, axes);
}

static struct onnx_value *global_pool(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    enum op op = (enum op)m->call.row->variant;
    double ord = op == OP_VECTOR_NORM ? (double)int_attribute(m, "p", 2) : 0;
    return value_reduce(m, op, x, (AXIS(x->shape.rank) - 1) & ~(AXIS(0) | AXIS(1)), ord);
}

/* The first, or last, place along the axis that holds its largest or smallest value. */
static struct onnx_value *place_of(struct importer *m, enum op extreme, struct onnx_value *x,
                                   int axis, bool last)
{
    int64_t size = x->shape.dim[axis];
    if (x->varies && size > FP16_EXACT_INTEGERS)
        return onnx_refuse(m, "fp16 tells only %d places apart", FP16_EXACT_INTEGERS);
    struct onnx_value *places = value_count_up(m, size, x->shape.rank - 1 - axis);
    struct onnx_value *hits = value_binary(m, OP_EQ, x, value_reduce(m, extreme, x, AXIS(axis), 0));
    struct onnx_value *none = new_scalar(m, ONNX_INT64, last ? 0 : (double)size - 1);
    return value_reduce(m, last ? OP_AMAX : OP_AMIN, value_where(m, hits, places, none), AXIS(axis),
                        0);
}

static struct onnx_value *arg_extreme(struct importer *m)
{
    int axis;
    if (!settle_axis(m, int_attribute(m, "axis", 0), operand(m, 0)->shape.rank, &axis))
        return NULL;
    struct onnx_value *y = place_of(m, (enum op)m->call.row->variant, operand(m, 0), axis,
                                    int_attribute(m, "select_last_index", 0));
    return drop_axes(m, y, AXIS(axis));
}

/* Before opset 13, `axis` and all after it count as one. */
static struct onnx_value *softmax(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    struct shape shape = x->shape;
    enum op op = (enum op)m->call.row->variant;
    bool is_old = m->call.opset < 13;
    int axis;
    if (!settle_axis(m, int_attribute(m, "axis", is_old ? 1 : -1), shape.rank, &axis))
        return NULL;
    if (is_old && axis < shape.rank - 1) {
        x = value_reshape(m, x,
                          SHAPE(shape_span(shape, 0, axis), shape_span(shape, axis, shape.rank)));
        axis = 1;
    }
    if (x && op == OP_AMAX) {
        struct onnx_value *places = value_count_up(m, x->shape.dim[axis], x->shape.rank - 1 - axis);
        x = value_cast(m, value_binary(m, OP_EQ, place_of(m, op, x, axis, false), places), x->type);
    } else {
        struct attrs attrs = attrs_default(op);
        attrs.dim = axis;
        x = value_apply(m, op, &x, 1, &attrs);
    }
    return value_reshape(m, x, shape);
}

static struct onnx_value *sum_cells(struct importer *m, struct onnx_value *x, bool reverse,
                                    bool exclusive)
{
    struct onnx_value *y = x && cells_of(m, x) ? new_zeros(m, x->type, x->shape) : NULL;
    union cell total = {0};
    for (int64_t k = 0, end = y ? shape_elements(x->shape) : 0; k < end; k++) {
        int64_t i = reverse ? end - 1 - k : k;
        if (k % shape_from_end(x->shape, 1) == 0)
            total = (union cell){0};
        union cell before = total;
        if (is_real(x->type))
            total.real += x->cells[i].real;
        else
            total.integer = (int64_t)((uint64_t)total.integer + (uint64_t)x->cells[i].integer);
        y->cells[i] = narrow_cell(x->type, exclusive ? before : total);
    }
    return y;
}

/* On the engine, a product with a triangle of ones. */
static struct onnx_value *running_sum(struct importer *m)
{
    struct integers given = integers_of(m, operand(m, 1));
    bool exclusive = int_attribute(m, "exclusive", 0), reverse = int_attribute(m, "reverse", 0);
    int axis, rank = operand(m, 0)->shape.rank;
    if (given.count != 1 || !settle_axis(m, given.at[0], rank, &axis))
        return onnx_refuse(m, "it needs one axis");
    int64_t size = operand(m, 0)->shape.dim[axis];
    struct onnx_value *x = value_swap(m, operand(m, 0), axis, rank - 1);
    if (!x || !x->varies)
        return value_swap(m, sum_cells(m, x, reverse, exclusive), axis, rank - 1);
    enum op op = reverse ? (exclusive ? OP_GT : OP_GE) : (exclusive ? OP_LT : OP_LE);
    struct onnx_value *from = value_count_up(m, size, 0), *to = value_count_up(m, size, 1);
    struct onnx_value *in[] = {x, value_cast(m, value_binary(m, op, from, to), ONNX_FLOAT)};
    return value_swap(m, value_apply(m, OP_LINEAR, in, 2, NULL), axis, rank - 1);
}

#define REDUCE(name, kind)                                                                         \
    {                                                                                              \
        name, reduce, 1, kind, .constants = INPUT(1)                                               \
    }
#define FEW_PLACES "an axis of at most 2048"

const struct onnx_operator onnx_reductions[] = {
    REDUCE("ReduceSum", OP_SUM),
    REDUCE("ReduceMean", OP_MEAN),
    REDUCE("ReduceMax", OP_AMAX),
    REDUCE("ReduceMin", OP_AMIN),
    REDUCE("ReduceProd", OP_PROD),
    REDUCE("ReduceLogSumExp", OP_LOGSUMEXP),
    REDUCE("ReduceSumSquare", SUM_OF_SQUARES),
    REDUCE("ReduceLogSum", LOG_OF_SUM),
    REDUCE("ReduceL1", NORM_1),
    REDUCE("ReduceL2", NORM_2),
    {"GlobalAveragePool", global_pool, 1, .variant = OP_MEAN},
    {"GlobalMaxPool", global_pool, 1, .variant = OP_AMAX},
    {"GlobalLpPool", global_pool, 1, .variant = OP_VECTOR_NORM},
    {"ArgMax", arg_extreme, 1, OP_AMAX, .note = FEW_PLACES},
    {"ArgMin", arg_extreme, 1, OP_AMIN, .note = FEW_PLACES},
    {"Softmax", softmax, 1, .variant = OP_SOFTMAX},
    {"LogSoftmax", softmax, 1, .variant = OP_LOG_SOFTMAX},
    {"Hardmax", softmax, 1, OP_AMAX, .note = FEW_PLACES},
    {"CumSum", running_sum, 2, .constants = INPUT(1)},
    {0},
};
