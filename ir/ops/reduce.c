/* Reductions, and the operations that are made of them: softmax and the norms. */
#include "ir/ops/compose.h"

bool infer_reduction(const struct check *c, struct shape *shape)
{
    struct reduce_attrs *attrs = &c->attrs->reduce;
    struct shape x = c->in[0]->shape;
    bool internal = c->node->op == OP_REDUCE;
    bool paired = internal && attrs->element == ELEMENT_SQUARED_DIFFERENCE;
    if (paired != (c->node->input_count == 2))
        return REFUSE(c, "takes a second input for a squared difference, and only then");
    bool marked[MAX_RANK] = {false};
    if ((paired && !expect_broadcast_to(c, 1, x)) || !expect_axes(c, "dim", &attrs->dims, marked))
        return false;

    bool all = attrs->dims.count == 0;
    attrs->dims = (struct int_list){0};
    shape->rank = 0;
    for (int axis = 0; axis < x.rank; axis++) {
        bool reduced = all || marked[axis];
        if (reduced)
            attrs->dims.at[attrs->dims.count++] = axis;
        if (!reduced || attrs->keepdim || internal)
            shape->dim[shape->rank++] = reduced ? 1 : x.dim[axis];
    }
    return expect_finite(c, "scale", attrs->scale);
}

static double finish_reduction(const struct node *node, double total, int64_t count)
{
    const struct reduce_attrs *attrs = &node->attrs.reduce;
    if (node->op != OP_REDUCE)
        return node->op == OP_MEAN ? total / (double)count : total;
    total = total * attrs->scale + attrs->eps;
    if (attrs->finish == FINISH_NONE)
        return total;
    return 1 / (attrs->finish == FINISH_RSQRT ? sqrt(total) : total);
}

static void evaluate_reduction(struct evaluation *e)
{
    const struct node *node = e->node;
    const struct reduce_attrs *attrs = &node->attrs.reduce;
    enum reduce_element element = node->op == OP_REDUCE ? attrs->element : ELEMENT_PLAIN;
    bool largest = node->op == OP_AMAX || (node->op == OP_REDUCE && attrs->maximum);
    struct shape x = widened(node->inputs[0]);
    struct shape kept = x;
    struct shape gone = shape_with_rank((struct shape){0}, MAX_RANK);
    for (int i = 0; i < attrs->dims.count; i++) {
        int64_t axis = attrs->dims.at[i] + MAX_RANK - node->inputs[0]->shape.rank;
        gone.dim[axis] = x.dim[axis];
        kept.dim[axis] = 1;
    }
    int64_t count = shape_elements(gone);
    for (int64_t i = 0, end = shape_elements(kept); i < end; i++) {
        struct index base = index_of(kept, i);
        double total = largest ? -INFINITY : 0;
        for (int64_t j = 0; j < count; j++) {
            struct index index = index_of(gone, j);
            for (int axis = 0; axis < MAX_RANK; axis++)
                index.at[axis] += base.at[axis];
            double value = e->in[0][element_at(x, index)];
            if (element == ELEMENT_SQUARED_DIFFERENCE)
                value -= e->in[1][element_at(widened(node->inputs[1]), index)];
            if (element != ELEMENT_PLAIN)
                value = element == ELEMENT_ABS ? fabs(value) : value * value;
            total = op_apply_binary(largest ? OP_MAXIMUM : OP_ADD, total, value);
        }
        e->out[i] = (float)finish_reduction(node, total, count);
    }
}

bool infer_softmax(const struct check *c, struct shape *shape)
{
    (void)shape;
    return expect_axis(c, "dim", &c->attrs->dim);
}

static void evaluate_softmax(struct evaluation *e)
{
    const struct node *node = e->node;
    int axis = (int)node->attrs.dim;
    int64_t stride = shape_span(node->shape, axis + 1, node->shape.rank);
    int64_t line = node->shape.dim[axis] * stride;
    for (int64_t row = 0; row < shape_span(node->shape, 0, axis) * stride; row++) {
        int64_t first = row / stride * line + row % stride;
        double largest = -INFINITY;
        double sum = 0;
        for (int64_t i = first; i < first + line; i += stride)
            largest = fmax(largest, e->in[0][i]);
        for (int64_t i = first; i < first + line; i += stride)
            sum += exp(e->in[0][i] - largest);
        for (int64_t i = first; i < first + line; i += stride)
            e->out[i] = (float)(exp(e->in[0][i] - largest) / sum);
    }
}

bool expect_eps(const struct check *c, double eps)
{
    return (eps >= 0 && !isinf(eps)) ||
           REFUSE(c, "expects 'eps' to be finite and not negative, not %g", eps);
}

/* Without `normalized_shape`, a weight of several axes stands for it. */
static bool infer_row_norm(const struct check *c, struct shape *shape)
{
    struct int_list *stated = &c->attrs->norm.normalized_shape;
    int axes = stated->count ? stated->count : c->node->input_count > 1 ? c->in[1]->shape.rank : 1;
    struct shape row = {.rank = (int)min64(axes, shape->rank)};
    bool fits = stated->count <= shape->rank;
    for (int i = 0; i < row.rank; i++) {
        row.dim[i] = shape_from_end(*shape, row.rank - i);
        fits &= !stated->count || stated->at[i] == row.dim[i];
        stated->at[i] = row.dim[i];
    }
    if (!fits)
        return wrong_shape(c, 0, "a shape that ends with 'normalized_shape'");
    stated->count = row.rank > 1 ? row.rank : 0;
    for (size_t i = 1; i < c->node->input_count; i++)
        if (!expect_shape(c, i, row))
            return false;
    return expect_eps(c, c->attrs->norm.eps);
}

static bool infer_batch_norm(const struct check *c, struct shape *shape)
{
    return expect_eps(c, c->attrs->norm.eps) &&
           expect_rank(c, 0, 2, MAX_RANK, "[batch, channels, ...]") &&
           expect_vectors(c, 1, shape->dim[1]);
}

/* Applies the optional weight and bias, which are the inputs from `first` on. */
static float affine(const struct node *node, const float *const *in, size_t first, int64_t channel,
                    double x)
{
    if (node->input_count > first)
        x *= in[first][channel];
    return (float)(node->input_count > first + 1 ? x + in[first + 1][channel] : x);
}

static void evaluate_row_norm(struct evaluation *e)
{
    const struct node *node = e->node;
    int64_t length = shape_from_end(node->shape, 1);
    for (int64_t first = 0; first < shape_elements(node->shape); first += length) {
        const float *x = e->in[0] + first;
        double mean = 0;
        double squares = 0;
        for (int64_t i = 0; node->op == OP_LAYER_NORM && i < length; i++)
            mean += x[i];
        mean /= (double)length;
        for (int64_t i = 0; i < length; i++)
            squares += (x[i] - mean) * (x[i] - mean);
        double deviation = sqrt(squares / (double)length + node->attrs.norm.eps);
        for (int64_t i = 0; i < length; i++)
            e->out[first + i] = affine(node, e->in, 1, i, (x[i] - mean) / deviation);
    }
}

static void evaluate_batch_norm(struct evaluation *e)
{
    const struct node *node = e->node;
    int64_t plane = shape_span(node->shape, 2, node->shape.rank);
    for (int64_t i = 0, end = shape_elements(node->shape); i < end; i++) {
        int64_t c = i / plane % node->shape.dim[1];
        double x = ((double)e->in[0][i] - e->in[1][c]) / sqrt(e->in[2][c] + node->attrs.norm.eps);
        e->out[i] = affine(node, e->in, 3, c, x);
    }
}

static const char *const elements[] = {"plain", "abs", "square", "squared_difference", NULL};
static const char *const finishes[] = {"none", "reciprocal", "rsqrt", NULL};

const struct attr_spec reduction_attrs[] = {
    NAMED_ATTR("dim", reduce.dims, LIST, "all"),
    ATTR(reduce, keepdim, BOOL, "false"),
    {0},
};

static const struct attr_spec reduction_fields[] = {
    ATTR(reduce, dims, LIST, ""),     ATTR(reduce, keepdim, BOOL, ""),
    ATTR(reduce, maximum, BOOL, ""),  CHOICE(reduce, element, elements),
    CHOICE(reduce, finish, finishes), ATTR(reduce, scale, FLOAT, ""),
    ATTR(reduce, eps, FLOAT, ""),     {0},
};

#define REDUCES                                                                                    \
    infer_reduction, evaluate_reduction, .fields = reduction_fields, DEFAULTS(.reduce.scale = 1)
#define REDUCTION INPUTS(1, 1, "x"), REDUCES, .attrs = reduction_attrs, IDLE({"dtype", "none"})
#define ROW_NORM(value)                                                                            \
    infer_row_norm, evaluate_row_norm,                                                             \
        .expand = expand_row_norm,                                                                 \
        ATTRS(ATTR(norm, eps, FLOAT, #value),                                                      \
              ATTR(norm, normalized_shape, LIST, "the weight's, or the last axis")),               \
        DEFAULTS(.norm.eps = (value))

/* clang-format off */
const struct op_def reduce_ops[OP_COUNT] = {
    [OP_SUM]    = {"sum",  TRAIT_PUBLIC, STAGE_SOURCE, REDUCTION},
    [OP_MEAN]   = {"mean", TRAIT_PUBLIC, STAGE_SOURCE, REDUCTION},
    [OP_AMAX]   = {"amax", TRAIT_PUBLIC, STAGE_SOURCE, REDUCTION},
    [OP_REDUCE] = {"reduce", 0, STAGE_LEGAL, INPUTS(1, 2, "x", "y"), REDUCES},

    [OP_SOFTMAX]    = {"softmax", TRAIT_PUBLIC, STAGE_DECOMPOSED, INPUTS(1, 1, "x"),
                       infer_softmax, evaluate_softmax,
                       ATTRS(NAMED_ATTR("dim", dim, INT, "-1")), DEFAULTS(.dim = -1),
                       IDLE({"dtype", "none"})},
    [OP_LAYER_NORM] = {"layer_norm", TRAIT_PUBLIC, STAGE_SOURCE,
                       INPUTS(1, 3, "x", "weight", "bias"),
                       ROW_NORM(1e-5)},
    [OP_RMS_NORM]   = {"rms_norm", TRAIT_PUBLIC, STAGE_SOURCE,
                       INPUTS(1, 3, "x", "weight", "bias"),
                       ROW_NORM(1e-6)},
    [OP_BATCH_NORM] = {"batch_norm", TRAIT_PUBLIC, STAGE_SOURCE,
                       INPUTS(3, 5, "x", "running_mean", "running_var", "weight", "bias"),
                       infer_batch_norm, evaluate_batch_norm,
                       ATTRS(ATTR(norm, eps, FLOAT, "1e-5")), DEFAULTS(.norm.eps = 1e-5),
                       IDLE({"training", "false"}, {"momentum", ANY_NUMBER})},
};
/* clang-format on */
