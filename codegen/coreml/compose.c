#include "codegen/coreml/compose.h"

#include <math.h>
#include <string.h>

#include "support/fp16.h"

struct mil_value mil_apply(struct mil *m, const char *type, struct mil_value x)
{
    return MIL(m, type, x.shape, {"x", x});
}

struct mil_value mil_combine(struct mil *m, const char *type, struct mil_value x,
                             struct mil_value y)
{
    struct shape shape = x.shape;
    for (int axis = 0; axis < y.shape.rank; axis++)
        shape.dim[axis] = max64(shape.dim[axis], y.shape.dim[axis]);
    return MIL(m, type, shape, {"x", x}, {"y", y});
}

struct mil_value mil_plus(struct mil *m, struct mil_value x, double term)
{
    return term == 0 ? x : mil_combine(m, "add", x, mil_half(m, term));
}

struct mil_value mil_times(struct mil *m, struct mil_value x, double factor)
{
    if (fabs(factor - 1) < 0x1p-20)
        return x;
    double part = fabs(factor) > FP16_MAX ? 1 / FP16_MIN_NORMAL : FP16_MIN_NORMAL;
    if (fabs(factor) > FP16_MAX || (factor != 0 && fabs(factor) < FP16_MIN_NORMAL))
        x = mil_times(m, x, factor / part);
    else
        part = factor;
    return mil_combine(m, "mul", x, mil_half(m, part));
}

struct mil_value mil_apply_exactly(struct mil *m, const char *type, struct mil_value x)
{
    return MIL(m, type, x.shape, {"x", x}, {"epsilon", mil_half(m, 0)});
}

struct mil_value mil_slice(struct mil *m, struct mil_value x, int place, int64_t begin, int64_t end,
                           int64_t step)
{
    int64_t begins[DEVICE_RANK] = {0};
    int64_t strides[DEVICE_RANK] = {1, 1, 1, 1};
    struct shape ends = x.shape;
    struct shape shape = x.shape;
    shape.dim[place] = ceil_div(end - begin, step);
    if (shape_equal(shape, x.shape))
        return x;
    begins[place] = begin;
    ends.dim[place] = end;
    strides[place] = min64(step, end - begin);
    struct mil_value from = mil_ints(m, begins, DEVICE_RANK);
    struct mil_value to = mil_ints(m, ends.dim, DEVICE_RANK);
    return MIL(m, "slice_by_index", shape, {"x", x}, {"begin", from}, {"end", to},
               {"stride", mil_ints(m, strides, DEVICE_RANK)});
}

struct mil_value mil_pad(struct mil *m, struct mil_value x, const int64_t pairs[2 * DEVICE_RANK])
{
    struct shape shape = x.shape;
    for (int i = 0; i < 2 * DEVICE_RANK; i++)
        shape.dim[i / 2] += pairs[i];
    if (shape_equal(shape, x.shape))
        return x;
    struct mil_value amounts = mil_ints(m, pairs, 2 * DEVICE_RANK);
    struct mil_value mode = mil_string(m, "constant");
    return MIL(m, "pad", shape, {"x", x}, {"pad", amounts}, {"mode", mode},
               {"constant_val", mil_half(m, 0)});
}

struct mil_value mil_product(struct mil *m, struct mil_value x, bool x_transposed,
                             struct mil_value y, bool y_transposed)
{
    struct shape shape = {DEVICE_RANK,
                          {max64(x.shape.dim[0], y.shape.dim[0]),
                           max64(x.shape.dim[1], y.shape.dim[1]), x.shape.dim[2 + x_transposed],
                           y.shape.dim[3 - y_transposed]}};
    struct mil_value flag = mil_bool(m, x_transposed);
    return MIL(m, "matmul", shape, {"x", x}, {"y", y}, {"transpose_x", flag},
               {"transpose_y", mil_bool(m, y_transposed)});
}

struct mil_value mil_softmax(struct mil *m, struct mil_value x, int place)
{
    return MIL(m, "softmax", x.shape, {"x", x}, {"axis", mil_int(m, place)});
}

struct mil_value mil_concat(struct mil *m, struct mil_argument *arguments, size_t count, int place,
                            struct shape shape)
{
    arguments[count] = (struct mil_argument){"axis", mil_int(m, place)};
    arguments[count + 1] = (struct mil_argument){"interleave", mil_bool(m, false)};
    return mil_operation(m, "concat", shape, arguments);
}
