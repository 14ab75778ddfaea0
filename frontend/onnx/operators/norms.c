/* The operators that normalise. */
#include <math.h>

#include "frontend/onnx/arithmetic.h"
#include "frontend/onnx/operators.h"

static struct attrs with_epsilon(struct importer *m, enum op op)
{
    struct attrs attrs = attrs_default(op);
    attrs.norm.eps = real_attribute(m, "epsilon", 1e-5);
    find_attribute(m, "stash_type"); /* the precision of the sums, which is ours to choose */
    return attrs;
}

static struct onnx_value *batch_norm(struct importer *m)
{
    struct attrs attrs = with_epsilon(m, OP_BATCH_NORM);
    find_attribute(m, "momentum");
    if ((m->call.opset < 7 && !int_attribute(m, "is_test", 0)) ||
        (m->call.opset < 14 && m->call.out_count > 1))
        return onnx_refuse(m, "training mode is not supported; export the model after eval()");
    if (!int_attribute(m, "spatial", 1))
        return onnx_refuse(m, "statistics for each place are not supported");
    struct onnx_value *in[] = {operand(m, 0), operand(m, 3), operand(m, 4), operand(m, 1),
                               operand(m, 2)};
    return value_apply(m, OP_BATCH_NORM, in, COUNT_OF(in), &attrs);
}

static struct onnx_value *instance_norm(struct importer *m)
{
    struct attrs attrs = with_epsilon(m, OP_INSTANCE_NORM);
    return value_apply(m, OP_INSTANCE_NORM, m->call.in, 3, &attrs);
}

/* Before opset 21 the scale and the bias are for each group, not each channel. */
static struct onnx_value *group_norm(struct importer *m)
{
    struct attrs attrs = with_epsilon(m, OP_GROUP_NORM);
    struct onnx_value *in[] = {operand(m, 0), operand(m, 1), operand(m, 2)};
    int64_t groups = attrs.norm.num_groups = int_attribute(m, "num_groups", 0);
    int64_t channels = in[0]->shape.rank > 1 ? in[0]->shape.dim[1] : 0;
    for (int i = 1; m->call.opset < 21 && groups > 0 && i < 3; i++) {
        in[i] =
            value_expand(m, value_reshape(m, in[i], SHAPE(groups, 1)), SHAPE(channels / groups));
        in[i] = value_reshape(m, in[i], SHAPE(channels));
    }
    return value_apply(m, OP_GROUP_NORM, in, 3, &attrs);
}

static void give_statistics(struct importer *m, unsigned axes, double eps)
{
    struct onnx_value *x = operand(m, 0), *mean = value_reduce(m, OP_MEAN, x, axes, 0);
    struct onnx_value *squares = value_unary(m, OP_SQUARE, value_binary(m, OP_SUB, x, mean), NULL);
    struct onnx_value *variance = value_reduce(m, OP_MEAN, squares, axes, 0);
    set_result(m, 1, mean);
    set_result(m, 2, value_unary(m, OP_RSQRT, value_with(m, OP_ADD, variance, eps), NULL));
}

static struct onnx_value *layer_norm(struct importer *m)
{
    enum op op = (enum op)m->call.row->variant;
    struct attrs attrs = with_epsilon(m, op);
    struct shape shape = operand(m, 0)->shape, rows = shape;
    int axis;
    if (!settle_axis(m, int_attribute(m, "axis", -1), shape.rank, &axis))
        return NULL;
    int64_t length = shape_span(shape, axis, shape.rank);
    rows.rank = axis + 1;
    rows.dim[axis] = length;
    if (m->call.out_count > 1)
        give_statistics(m, AXIS(shape.rank) - AXIS(axis), attrs.norm.eps);

    /* A scale or bias that only broadcasts is applied afterwards. */
    struct onnx_value *in[3] = {value_reshape(m, operand(m, 0), rows)};
    size_t count = 1, most = op == OP_LAYER_NORM ? 3 : 2;
    for (; count < most && operand(m, count); count++) {
        struct shape given = operand(m, count)->shape;
        if (shape_elements(given) != length || given.rank > shape.rank - axis)
            break;
        in[count] = value_reshape(m, operand(m, count), SHAPE(length));
    }
    struct onnx_value *y = value_reshape(m, value_apply(m, op, in, count, &attrs), shape);
    for (; count < most && operand(m, count); count++)
        y = value_binary(m, count == 1 ? OP_MUL : OP_ADD, y, operand(m, count));
    return y;
}

static struct onnx_value *lp_norm(struct importer *m)
{
    struct attrs attrs = attrs_default(OP_NORMALIZE);
    attrs.reduce.ord = (double)int_attribute(m, "p", 2);
    attrs.reduce.dims = (struct int_list){1, {int_attribute(m, "axis", -1)}};
    return value_apply(m, OP_NORMALIZE, m->call.in, 1, &attrs);
}

/* A layer norm, with its axes moved to the end. */
static struct onnx_value *mean_variance_norm(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    struct integers given = ints_attribute(m, "axes");
    unsigned axes;
    if (!settle_axes(m, given.at ? given : (struct integers){ORDER(0, 2, 3), 3}, x->shape.rank,
                     &axes))
        return NULL;
    int64_t order[MAX_RANK] = {0}, back[MAX_RANK] = {0};
    int count = 0, kept = x->shape.rank - __builtin_popcount(axes);
    for (unsigned is_reduced = 0; is_reduced < 2; is_reduced++)
        for (int axis = 0; axis < x->shape.rank; axis++)
            if ((axes >> axis & 1) == is_reduced)
                order[back[axis] = count++] = axis;
    x = value_permute(m, x, order);
    if (!x)
        return NULL;
    struct shape shape = x->shape;
    struct attrs attrs = attrs_default(OP_LAYER_NORM);
    attrs.norm.eps = 1e-18; /* ONNX adds 1e-9 to the deviation */
    x = value_reshape(m, x, SHAPE(shape_span(shape, 0, kept), shape_span(shape, kept, count)));
    x = value_apply(m, OP_LAYER_NORM, &x, 1, &attrs);
    return value_permute(m, value_reshape(m, x, shape), back);
}

/* x / (bias + alpha * the mean of the squares in nearby channels) ^ beta */
static struct onnx_value *local_response_norm(struct importer *m)
{
    struct onnx_value *x = operand(m, 0);
    struct shape shape = x->shape;
    int64_t size = int_attribute(m, "size", 0);
    double alpha = real_attribute(m, "alpha", 1e-4), beta = real_attribute(m, "beta", 0.75);
    double bias = real_attribute(m, "bias", 1);
    if (shape.rank < 2 || size < 1 || !(alpha >= 0))
        return onnx_refuse(m, "it needs channels, a size, and an alpha that is not negative");
    struct attrs attrs = attrs_default(OP_AVG_POOL2D);
    attrs.window.kernel_size = (struct int_list){2, {size, 1}};
    attrs.window.stride = (struct int_list){2, {1, 1}};
    attrs.window.padding = (struct int_list){4, {(size - 1) / 2, 0, size / 2, 0}};
    /* Scaled before it is squared, which could overflow. */
    struct onnx_value *y = value_unary(m, OP_SQUARE, value_with(m, OP_MUL, x, sqrt(alpha)), NULL);
    y = value_reshape(m, y, SHAPE(shape.dim[0], 1, shape.dim[1], shape_span(shape, 2, shape.rank)));
    y = value_reshape(m, value_apply(m, OP_AVG_POOL2D, &y, 1, &attrs), shape);
    return value_binary(m, OP_MUL, x, value_with(m, OP_POW, value_with(m, OP_ADD, y, bias), -beta));
}

const struct onnx_operator onnx_norms[] = {
    {"BatchNormalization", batch_norm, 5, .note = "not in training mode"},
    {"InstanceNormalization", instance_norm, .required = 3},
    {"GroupNormalization", group_norm, .required = 3},
    {"LayerNormalization", layer_norm, 2, .variant = OP_LAYER_NORM},
    {"RMSNormalization", layer_norm, 2, .variant = OP_RMS_NORM},
    {"LpNormalization", lp_norm, .required = 1},
    {"MeanVarianceNormalization", mean_variance_norm, .required = 1},
    {"LRN", local_response_norm, .required = 1},
    {0},
};
