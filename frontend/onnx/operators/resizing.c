/* Resize, and Upsample, which it replaced. */
#include <math.h>

#include "frontend/onnx/arithmetic.h"
#include "frontend/onnx/operators.h"

enum aspect_policy { ASPECT_STRETCH, ASPECT_NOT_LARGER, ASPECT_NOT_SMALLER };

static struct attrs unchanged(struct importer *m)
{
    static const enum resize_mode modes[] = {RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_LINEAR,
                                             RESIZE_BICUBIC};
    struct shape x = operand(m, 0)->shape;
    struct attrs attrs = attrs_default(OP_INTERPOLATE);
    struct resize_attrs *resize = &attrs.resize;
    resize->mode =
        modes[choice_attribute(m, "mode", CHOICES("nearest", "linear", "bilinear", "cubic"))];
    resize->size.count = resize->scale_factor.count = x.rank;
    for (int axis = 0; axis < x.rank; axis++) {
        resize->size.at[axis] = x.dim[axis];
        resize->scale_factor.at[axis] = 1;
    }
    return attrs;
}

/* ONNX's reference aligns the far corner with the size before it is rounded, and onnxruntime with
 * the size after. */
static void expect_agreement(struct importer *m, const struct resize_attrs *resize, double size)
{
    if (resize->coordinates == COORDINATES_ALIGN_CORNERS && size != floor(size))
        onnx_refuse(m, "runtimes disagree on align_corners at a size of %g; give whole sizes",
                    size);
}

/* The product is a float's, as in onnxruntime: 10 * 0.7f is 7. */
static void scale_axis(struct importer *m, struct resize_attrs *resize, int axis, double scale)
{
    double size = (float)((double)operand(m, 0)->shape.dim[axis] * scale);
    if (!(size >= 1 && size <= (double)MAX_DIMENSION)) {
        onnx_refuse(m, "it cannot scale an axis by %g", scale);
        return;
    }
    expect_agreement(m, resize, size);
    resize->scale_factor.at[axis] = scale;
    resize->size.at[axis] = (int64_t)size;
}

/* Upsample, and Resize in opset 10, whose nearest place is rounded up on an axis that shrinks. */
static struct onnx_value *upsample(struct importer *m)
{
    struct onnx_value *x = operand(m, 0), *given = operand(m, 1);
    int rank = x->shape.rank;
    double scales[MAX_RANK] = {1, 1};
    const AneccOnnx__Attribute *listed = find_attribute(m, "scales");
    int64_t count = cells_of(m, given) ? shape_elements(given->shape)
                    : listed           ? (int64_t)listed->n_reals
                                       : 0;
    for (int axis = 0; count == rank && axis < rank; axis++)
        scales[axis] = given && given->cells ? real_at(given, axis) : listed->reals[axis];
    if (m->call.opset < 7 && rank == IMAGE_RANK) {
        scales[2] = real_attribute(m, "height_scale", 0);
        scales[3] = real_attribute(m, "width_scale", 0);
    } else if (count != rank) {
        return onnx_refuse(m, "it needs a scale for each axis");
    }
    for (int shrinks = 0; x && shrinks < 2; shrinks++) {
        struct attrs attrs = unchanged(m);
        attrs.resize.coordinates = COORDINATES_ASYMMETRIC;
        attrs.resize.rounding = shrinks ? ROUND_CEIL : ROUND_FLOOR;
        bool changes = false;
        for (int axis = 0; axis < rank; axis++) {
            attrs.resize.size.at[axis] = x->shape.dim[axis];
            if (scales[axis] != 1 && (scales[axis] < 1) == shrinks) {
                scale_axis(m, &attrs.resize, axis, scales[axis]);
                changes = true;
            }
        }
        x = changes ? value_apply(m, OP_INTERPOLATE, &x, 1, &attrs) : x;
    }
    return x;
}

static void read_sampling(struct importer *m, struct resize_attrs *resize)
{
    static const enum resize_coordinates coordinates[] = {
        COORDINATES_HALF_PIXEL,         COORDINATES_HALF_PIXEL_SYMMETRIC,
        COORDINATES_PYTORCH_HALF_PIXEL, COORDINATES_ALIGN_CORNERS,
        COORDINATES_ASYMMETRIC,         COORDINATES_TF_HALF_PIXEL_FOR_NN};
    static const enum resize_rounding roundings[] = {ROUND_PREFER_FLOOR, ROUND_PREFER_CEIL,
                                                     ROUND_FLOOR, ROUND_CEIL};
    resize->coordinates = coordinates[choice_attribute(
        m, "coordinate_transformation_mode",
        CHOICES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                "asymmetric", "tf_half_pixel_for_nn"))];
    resize->rounding = roundings[choice_attribute(
        m, "nearest_mode", CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"))];
    resize->cubic_coeff_a = real_attribute(m, "cubic_coeff_a", -0.75);
    resize->exclude_outside = int_attribute(m, "exclude_outside", 0);
    resize->antialias = int_attribute(m, "antialias", 0) && resize->mode != RESIZE_NEAREST;
    find_attribute(m, "extrapolation_value"); /* for tf_crop_and_resize alone */
}

static struct onnx_value *resize(struct importer *m)
{
    if (m->call.opset < 11)
        return upsample(m);
    struct shape x = operand(m, 0)->shape;
    struct attrs attrs = unchanged(m);
    read_sampling(m, &attrs.resize);
    enum aspect_policy policy = (enum aspect_policy)choice_attribute(
        m, "keep_aspect_ratio_policy", CHOICES("stretch", "not_larger", "not_smaller"));
    struct integers axes = ints_attribute(m, "axes");
    bool by_size = operand(m, 3) && shape_elements(operand(m, 3)->shape);
    struct onnx_value *given = operand(m, by_size ? 3 : 2);
    int64_t count = axes.count ? axes.count : x.rank;
    if (!cells_of(m, given) || shape_elements(given->shape) != count || count > x.rank)
        return onnx_refuse(m, "it needs a scale or a size for each axis");

    int resized[MAX_RANK];
    double common = policy == ASPECT_NOT_LARGER ? INFINITY : 0;
    for (int i = 0; i < count; i++) {
        if (!settle_axis(m, axes.count ? axes.at[i] : i, x.rank, &resized[i]))
            return NULL;
        double scale = real_at(given, i) / (double)x.dim[resized[i]];
        common = policy == ASPECT_NOT_LARGER ? fmin(common, scale) : fmax(common, scale);
    }
    for (int i = 0; i < count; i++) {
        int axis = resized[i];
        if (!by_size) {
            scale_axis(m, &attrs.resize, axis, real_at(given, i));
            continue;
        }
        double size = policy ? floor(common * (double)x.dim[axis] + 0.5) : real_at(given, i);
        if (!(size >= 1 && size <= (double)MAX_DIMENSION))
            return onnx_refuse(m, "it cannot give an axis the size %g", size);
        if (policy)
            expect_agreement(m, &attrs.resize, (float)(common * (double)x.dim[axis]));
        attrs.resize.size.at[axis] = (int64_t)size;
        attrs.resize.scale_factor.at[axis] = policy ? common : size / (double)x.dim[axis];
    }
    if (by_size && !policy)
        attrs.resize.scale_factor.count = 0;
    return value_apply(m, OP_INTERPOLATE, m->call.in, 1, &attrs);
}

const struct onnx_operator onnx_resizing[] = {
    {"Resize", resize, 1, .constants = ~INPUT(0), .note = "no `tf_crop_and_resize`"},
    {"Upsample", upsample, 1, .constants = INPUT(1)},
    {0},
};
