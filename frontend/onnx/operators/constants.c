/* The operators that make constants: from attributes, or from shapes. */
#include <math.h>

#include "frontend/onnx/arithmetic.h"
#include "frontend/onnx/operators.h"
#include "frontend/onnx/stored.h"

static struct onnx_value *constant(struct importer *m)
{
    const AneccOnnx__Attribute *given = find_attribute(m, "value");
    if (given && given->tensor)
        return load_stored(m, given->tensor);
    if (find_attribute(m, "value_int")) {
        int64_t integer = int_attribute(m, "value_int", 0);
        return value_reshape(m, new_list(m, (struct integers){&integer, 1}), (struct shape){0});
    }
    if (find_attribute(m, "value_ints"))
        return new_list(m, ints_attribute(m, "value_ints"));
    if (find_attribute(m, "value_float"))
        return new_scalar(m, ONNX_FLOAT, real_attribute(m, "value_float", 0));
    given = find_attribute(m, "value_floats");
    if (!given)
        return onnx_refuse(m, "only dense tensors of numbers are supported");
    struct onnx_value *y = new_zeros(m, ONNX_FLOAT, SHAPE((int64_t)given->n_reals));
    for (size_t i = 0; y && i < given->n_reals; i++)
        y->cells[i].real = given->reals[i];
    return y;
}

static struct onnx_value *constant_of_shape(struct importer *m)
{
    const AneccOnnx__Attribute *given = find_attribute(m, "value");
    struct onnx_value *fill =
        given && given->tensor ? load_stored(m, given->tensor) : new_scalar(m, ONNX_FLOAT, 0);
    struct shape shape;
    if (!shape_from(m, integers_of(m, operand(m, 0)), &shape))
        return NULL;
    return value_expand(m, value_reshape(m, fill, (struct shape){0}), shape);
}

static struct onnx_value *shape_of(struct importer *m)
{
    const struct shape *shape = &operand(m, 0)->shape;
    int64_t bounds[] = {int_attribute(m, "start", 0), int_attribute(m, "end", shape->rank)};
    for (int i = 0; i < 2; i++)
        bounds[i] =
            bounds[i] < 0 ? max64(bounds[i] + shape->rank, 0) : min64(bounds[i], shape->rank);
    return new_list(m, (struct integers){shape->dim + bounds[0], max64(bounds[1] - bounds[0], 0)});
}

static struct onnx_value *size_of(struct importer *m)
{
    return new_scalar(m, ONNX_INT64, (double)shape_elements(operand(m, 0)->shape));
}

static struct onnx_value *range(struct importer *m)
{
    struct onnx_value *start = value_reshape(m, operand(m, 0), (struct shape){0});
    struct onnx_value *step = value_reshape(m, operand(m, 2), (struct shape){0});
    struct onnx_value *span = value_binary(m, OP_SUB, operand(m, 1), start);
    double count = ceil(number_of(m, span, 0) / number_of(m, step, 1));
    if (!(count <= (double)MAX_DIMENSION))
        return onnx_refuse(m, "it would have %g elements", count);
    struct onnx_value *places = value_count_up(m, (int64_t)fmax(count, 0), 0);
    places = value_cast(m, places, operand(m, 0)->type);
    return value_binary(m, OP_ADD, value_binary(m, OP_MUL, places, step), start);
}

/* Each element's column less its row, in the last two axes, compared with `k`. */
static struct onnx_value *diagonals(struct importer *m, enum op op, struct shape shape, double k)
{
    if (shape.rank < 2)
        return onnx_refuse(m, "its input is no matrix");
    struct onnx_value *rows = value_count_up(m, shape_from_end(shape, 2), 1);
    struct onnx_value *columns = value_count_up(m, shape_from_end(shape, 1), 0);
    return value_binary(m, op, columns, value_with(m, OP_ADD, rows, k));
}

static struct onnx_value *eye_like(struct importer *m)
{
    int64_t type = int_attribute(m, "dtype", operand(m, 0)->type);
    struct onnx_value *eye =
        diagonals(m, OP_EQ, operand(m, 0)->shape, (double)int_attribute(m, "k", 0));
    return expect_type(m, type) ? value_cast(m, eye, (enum element_type)type) : NULL;
}

static struct onnx_value *triangle(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    enum op op = int_attribute(m, "upper", 1) ? OP_GE : OP_LE;
    struct onnx_value *kept = diagonals(m, op, x->shape, number_of(m, operand(m, 1), 0));
    return value_where(m, kept, x, new_scalar(m, x->type, 0));
}

static struct onnx_value *one_hot(struct importer *m)
{
    struct onnx_value *x = value_cast(m, operand(m, 0), ONNX_INT64);
    struct onnx_value *values = value_reshape(m, operand(m, 2), SHAPE(2));
    double depth = trunc(number_of(m, operand(m, 1), 0));
    int axis;
    if (!(depth >= 1 && depth <= (double)MAX_DIMENSION))
        return onnx_refuse(m, "its depth is %g", depth);
    if (!x || !settle_axis(m, int_attribute(m, "axis", -1), x->shape.rank + 1, &axis))
        return NULL;
    struct onnx_value *hot = value_one_hot(m, x, axis, (int64_t)depth, m->call.opset >= 11);
    struct onnx_value *off = value_slice(m, values, 0, 0, 1, 1);
    return value_where(m, hot, value_slice(m, values, 0, 1, 1, 1), off);
}

static struct onnx_value *non_zero(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    int64_t count = 0, found = 0, end = cells_of(m, x) ? shape_elements(x->shape) : 0;
    for (int64_t i = 0; i < end; i++)
        count += real_at(x, i) != 0;
    struct onnx_value *y = new_zeros(m, ONNX_INT64, SHAPE(x->shape.rank, count));
    for (int64_t i = 0; y && i < end; i++) {
        if (real_at(x, i) == 0)
            continue;
        for (int64_t axis = x->shape.rank, rest = i; axis-- > 0; rest /= x->shape.dim[axis])
            y->cells[axis * count + found].integer = rest % x->shape.dim[axis];
        found++;
    }
    return y;
}

const struct onnx_operator onnx_constants[] = {
    {"Constant", constant, .required = 0},
    {"ConstantOfShape", constant_of_shape, 1, .constants = ALL_INPUTS},
    {"Shape", shape_of, .required = 1},
    {"Size", size_of, .required = 1},
    {"Range", range, 3, .constants = ALL_INPUTS},
    {"EyeLike", eye_like, .required = 1},
    {"Trilu", triangle, 1, .constants = INPUT(1)},
    {"OneHot", one_hot, 3, .constants = INPUT(1)},
    {"NonZero", non_zero, 1, .constants = ALL_INPUTS},
    {0},
};
