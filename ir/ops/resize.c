/* interpolate and the adaptive pools. Each axis is resized alone, from a list of taps. */
#include "ir/ops/compose.h"

static int count_of_axes(const struct check *c)
{
    const struct resize_attrs *attrs = &c->attrs->resize;
    if (c->node->op != OP_INTERPOLATE)
        return c->node->op == OP_ADAPTIVE_AVG_POOL1D ? 1 : 2;
    int listed = (int)max64(attrs->size.count, attrs->scale_factor.count);
    return listed > 1 ? listed : (int)max64(c->in[0]->shape.rank - 2, 1);
}

/* Leaves a size for each resized axis, and a factor: 0 where the sizes give it. */
static bool infer_resize(const struct check *c, struct shape *shape)
{
    struct resize_attrs *attrs = &c->attrs->resize;
    struct int_list sizes = attrs->size;
    struct float_list factors = attrs->scale_factor;
    int axes = count_of_axes(c);
    if (!sizes.count && !factors.count)
        return REFUSE(c, "needs a 'size' or a 'scale_factor'");
    if (axes > shape->rank || (sizes.count > 1 && sizes.count != axes) ||
        (factors.count > 1 && factors.count != axes))
        return REFUSE(c, "has the wrong number of sizes or factors for '%s', of shape %s",
                      node_name(c->in[0]), check_text(c, *shape));
    bool interpolates = attrs->mode >= RESIZE_LINEAR && attrs->mode != RESIZE_AREA;
    if (!interpolates && (attrs->align_corners || attrs->antialias))
        return REFUSE(c, "takes 'align_corners' and 'antialias' only in a mode that interpolates");
    for (int i = 0; i < axes; i++) {
        int64_t *size = &shape->dim[shape->rank - axes + i];
        double factor = factors.count ? factors.at[i % factors.count] : 0;
        double scaled = floor((double)*size * factor);
        if (factors.count && !(factor > 0 && scaled <= (double)MAX_DIMENSION))
            return REFUSE(c, "cannot scale an axis of %lld by %g", (long long)*size, factor);
        *size = attrs->size.at[i] = sizes.count ? sizes.at[i % sizes.count] : (int64_t)scaled;
        attrs->scale_factor.at[i] = attrs->recompute_scale_factor ? 0 : factor;
    }
    attrs->size.count = attrs->scale_factor.count = axes;
    return expect_finite(c, "cubic_coeff_a", attrs->cubic_coeff_a);
}

struct resizing {
    struct graph *g;
    struct resize_attrs attrs;
    int64_t in, out;
    double scale; /* outputs to an input */
    bool follows_pytorch;
    struct share *taps;
    size_t count;
};

static void add_tap(struct resizing *r, int64_t output, double input, double weight)
{
    struct share tap = {output, (int64_t)fmin(fmax(input, 0), (double)r->in - 1), weight};
    PUSH(r->g->arena, r->taps, r->count, tap);
}

static double source_position(const struct resizing *r, int64_t output)
{
    double at = (double)output;
    double in = (double)r->in;
    double out = (double)r->out;
    double centred = (at + 0.5) / r->scale - 0.5;
    /* ONNX aligns the corners of the scaled length, before it is rounded down. */
    double length = r->follows_pytorch ? out : in * r->scale;
    switch (r->attrs.coordinates) {
    case COORDINATES_HALF_PIXEL_SYMMETRIC:
        return centred + in / 2 * (1 - out / (in * r->scale));
    case COORDINATES_PYTORCH_HALF_PIXEL:
        return r->out > 1 ? centred : 0;
    case COORDINATES_ALIGN_CORNERS:
        return r->out > 1 ? at * (in - 1) / (length - 1) : 0;
    case COORDINATES_ASYMMETRIC:
        return at / r->scale;
    case COORDINATES_TF_HALF_PIXEL_FOR_NN:
        return (at + 0.5) / r->scale;
    default:
        return centred;
    }
}

static double nearest_input(const struct resizing *r, int64_t output)
{
    if (r->follows_pytorch) { /* which works in float, and so settles ties in its own way */
        float offset = r->attrs.mode == RESIZE_NEAREST_EXACT ? 0.5F : 0;
        return floorf(((float)output + offset) * (float)(1 / r->scale));
    }
    const double tie = 1e-9; /* a position this near to a boundary is on it, but for rounding */
    double at = source_position(r, output);
    switch (r->attrs.rounding) {
    case ROUND_CEIL:
        return ceil(at - tie);
    case ROUND_PREFER_FLOOR:
        return ceil(at - 0.5 - tie);
    case ROUND_PREFER_CEIL:
        return floor(at + 0.5 + tie);
    default:
        return floor(at + tie);
    }
}

/* A triangle, or Keys's cubic. */
static double filter_weight(const struct resize_attrs *attrs, double distance)
{
    double a = attrs->cubic_coeff_a;
    double d = fabs(distance);
    if (attrs->mode != RESIZE_BICUBIC)
        return fmax(1 - d, 0);
    if (d <= 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

/* Antialiasing widens the filter by the factor of a reduction. */
static double filter_width(const struct resizing *r)
{
    return r->attrs.antialias ? fmax(1 / r->scale, 1) : 1;
}

static void add_filter(struct resizing *r, int64_t output)
{
    double at = source_position(r, output);
    double width = filter_width(r);
    double reach = (r->attrs.mode == RESIZE_BICUBIC ? 2 : 1) * width;
    size_t first = r->count;
    double total = 0;
    at = fmin(fmax(at, -reach), (double)r->in + reach);
    for (int64_t input = (int64_t)ceil(at - reach); (double)input <= at + reach; input++) {
        double weight = filter_weight(&r->attrs, ((double)input - at) / width);
        if (weight == 0 || (r->attrs.exclude_outside && (input < 0 || input >= r->in)))
            continue;
        add_tap(r, output, (double)input, weight);
        total += weight;
    }
    for (size_t i = first; i < r->count; i++)
        r->taps[i].weight /= total;
    if (r->count == first)
        add_tap(r, output, at, 1);
}

static void add_area(struct resizing *r, int64_t output)
{
    int64_t first = output * r->in / r->out;
    int64_t end = ceil_div((output + 1) * r->in, r->out);
    for (int64_t input = first; input < end; input++)
        add_tap(r, output, (double)input, 1 / (double)(end - first));
}

static struct node *select_taps(const struct resizing *r, struct node *x, int axis)
{
    int64_t *indices = NEW_ARRAY(r->g->arena, int64_t, r->out);
    for (size_t i = 0; i < r->count; i++)
        indices[i] = r->taps[i].input;
    return make_selected(r->g, x, axis, indices, r->out);
}

static struct node *resize_axis(struct resizing *r, struct node *x, int axis)
{
    if (!can_list(r->g, (double)r->in + (double)r->out * 4 * filter_width(r)))
        return NULL;
    for (int64_t output = 0; output < r->out; output++) {
        if (r->attrs.mode == RESIZE_AREA)
            add_area(r, output);
        else if (r->attrs.mode >= RESIZE_LINEAR)
            add_filter(r, output);
        else
            add_tap(r, output, nearest_input(r, output), 1);
    }
    return (int64_t)r->count == r->out ? select_taps(r, x, axis)
                                       : make_resampled(r->g, x, axis, r->taps, r->count);
}

static struct resizing resizing_of(struct graph *g, const struct node *node, int axis)
{
    struct resizing r = {g, node->attrs.resize, node->inputs[0]->shape.dim[axis],
                         .out = node->shape.dim[axis]};
    double factor = r.attrs.scale_factor.at[axis - node->shape.rank + r.attrs.size.count];
    r.scale = factor > 0 ? factor : (double)r.out / (double)r.in;
    r.follows_pytorch = r.attrs.coordinates == COORDINATES_DEFAULT;
    if (r.follows_pytorch && r.attrs.align_corners)
        r.attrs.coordinates = COORDINATES_ALIGN_CORNERS;
    if (r.follows_pytorch && r.attrs.antialias) { /* as Pillow has it */
        r.attrs.exclude_outside = true;
        r.attrs.cubic_coeff_a = -0.5;
    }
    return r;
}

static struct node *expand_resize(struct graph *g, const struct node *node)
{
    struct node *x = node->inputs[0];
    int first = node->shape.rank - node->attrs.resize.size.count;
    struct int_list averaged = {0};
    for (int axis = first; axis < node->shape.rank; axis++)
        if (node->attrs.resize.mode == RESIZE_AREA && node->shape.dim[axis] == 1)
            averaged.at[averaged.count++] = axis;
    if (averaged.count)
        x = make_reduction(g, OP_MEAN, x, averaged);
    for (int axis = first; axis < node->shape.rank && x; axis++) {
        struct resizing r = resizing_of(g, node, axis);
        if (x->shape.dim[axis] != r.out || (r.in == r.out && r.scale != 1 && !r.follows_pytorch))
            x = resize_axis(&r, x, axis);
    }
    return x;
}

static const char *const modes[] = {"nearest", "nearest-exact", "linear", "bilinear",
                                    "bicubic", "area",          NULL};
static const char *const coordinates[] = {
    "default",       "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
    "align_corners", "asymmetric", "tf_half_pixel_for_nn", NULL};
static const char *const roundings[] = {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil",
                                        NULL};

/* clang-format off */
#define ADAPTIVE COMPOSED(resize), OF_X, .infer = infer_resize, \
    ATTRS(NAMED_ATTR("output_size", resize.size, LIST, REQUIRED)), \
    DEFAULTS(.resize.mode = RESIZE_AREA)

const struct op_def resize_ops[OP_COUNT] = {
    [OP_ADAPTIVE_AVG_POOL1D] = {"adaptive_avg_pool1d", ADAPTIVE},
    [OP_ADAPTIVE_AVG_POOL2D] = {"adaptive_avg_pool2d", ADAPTIVE},
    [OP_INTERPOLATE] = {
        "interpolate", COMPOSED(resize), OF_X, .infer = infer_resize,
        ATTRS(ATTR(resize, size, LIST, "none"), ATTR(resize, scale_factor, FLOATS, "none"),
              NAMED_CHOICE("mode", resize.mode, "\"nearest\"", modes),
              ATTR(resize, align_corners, BOOL, "false"),
              ATTR(resize, recompute_scale_factor, BOOL, "false"),
              ATTR(resize, antialias, BOOL, "false"),
              NAMED_CHOICE("coordinates", resize.coordinates, "PyTorch's", coordinates),
              NAMED_CHOICE("rounding", resize.rounding, "\"floor\"", roundings)),
        DEFAULTS(.resize.cubic_coeff_a = -0.75)},
};
/* clang-format on */
