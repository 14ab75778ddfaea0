/* The reductions and norms that are made of `sum`, `mean`, `amax` and `layer_norm`, in steps that
 * overflow only if their result does. */
#include "ir/ops/compose.h"
#include "support/fp16.h"

struct node *make_reduction(struct graph *g, enum op op, struct node *x, struct int_list dims)
{
    struct attrs attrs = attrs_default(op);
    attrs.reduce.dims = dims;
    attrs.reduce.keepdim = true;
    return graph_add(g, op, &x, 1, &attrs);
}

/* A sum of terms from 0 to 1, as `node` times `factor`, since that of many would overflow. */
struct total {
    struct node *node;
    double factor;
};

static struct total make_total(struct graph *g, struct node *terms, struct int_list dims)
{
    const double boost = 1 / FP16_MIN_NORMAL;
    double count = 1;
    for (int i = 0; terms && i < dims.count; i++)
        count *= (double)terms->shape.dim[dims.at[i]];
    if (count <= boost)
        return (struct total){make_reduction(g, OP_SUM, terms, dims), 1};
    terms = make_with(g, OP_MUL, terms, boost);
    return (struct total){make_reduction(g, OP_MEAN, terms, dims), count / boost};
}

static struct node *expand_amin(struct graph *g, const struct node *node)
{
    struct node *negated = make_unary(g, OP_NEG, node->inputs[0]);
    return make_unary(g, OP_NEG, graph_add(g, OP_AMAX, &negated, 1, &node->attrs));
}

/* Each step multiplies one half of an axis by the other. */
static struct node *expand_prod(struct graph *g, const struct node *node)
{
    struct node *x = node->inputs[0];
    const struct int_list *dims = &node->attrs.reduce.dims;
    for (int i = 0; i < dims->count; i++) {
        int axis = (int)dims->at[i];
        while (x && x->shape.dim[axis] > 1) {
            int64_t size = x->shape.dim[axis];
            int64_t half = ceil_div(size, 2);
            struct node *rest =
                make_padded(g, make_slice(g, x, axis, half, size - half), axis, 0, size % 2, 1);
            x = make_binary(g, OP_MUL, make_slice(g, x, axis, 0, half), rest);
        }
    }
    return make_reshape(g, x, node->shape);
}

/* log(sum(exp(x))), for an x that is nowhere positive. */
static struct node *log_of_total(struct graph *g, struct node *x, struct int_list dims)
{
    struct total total = make_total(g, make_unary(g, OP_EXP, x), dims);
    struct node *logarithm = make_unary(g, OP_LOG, total.node);
    return total.factor == 1 ? logarithm : make_with(g, OP_ADD, logarithm, log(total.factor));
}

static struct node *below_largest(struct graph *g, struct node *x, struct node *largest)
{
    struct node *difference = make_binary(g, OP_SUB, x, largest);
    if (difference)
        difference->attrs.may_overflow = true; /* towards a term of zero */
    return difference;
}

static struct node *expand_logsumexp(struct graph *g, const struct node *node)
{
    struct node *x = node->inputs[0];
    struct int_list dims = node->attrs.reduce.dims;
    struct node *largest = make_reduction(g, OP_AMAX, x, dims);
    struct node *rest = log_of_total(g, below_largest(g, x, largest), dims);
    return make_reshape(g, make_binary(g, OP_ADD, largest, rest), node->shape);
}

static struct node *expand_log_softmax(struct graph *g, const struct node *node)
{
    struct int_list dims = {1, {node->attrs.dim}};
    struct node *x = node->inputs[0];
    x = below_largest(g, x, make_reduction(g, OP_AMAX, x, dims));
    return make_binary(g, OP_SUB, x, log_of_total(g, x, dims));
}

static bool infer_vector_norm(const struct check *c, struct shape *shape)
{
    double ord = c->attrs->reduce.ord;
    struct shape whole = *shape;
    if (ord < 1)
        return REFUSE(c, "expects an order of 1 or more, not %g", ord);
    if (!infer_reduction(c, shape) || !expect_eps(c, c->attrs->reduce.eps))
        return false;
    if (c->node->op == OP_NORMALIZE)
        *shape = whole;
    return true;
}

/* The factor that brings the largest size near 1. Its rounding does no harm: it cancels. */
static struct node *unit_ratio(struct graph *g, struct node *x, struct int_list dims)
{
    struct node *peak = make_reduction(g, OP_AMAX, make_unary(g, OP_ABS, x), dims);
    peak = make_with(g, OP_ADD, peak, x->constant ? 0x1p-100 : FP16_MIN_NORMAL);
    return make_unary(g, OP_RECIPROCAL, peak);
}

static struct node *norm_of_units(struct graph *g, struct node *x, const struct reduce_attrs *attrs)
{
    struct node *sizes = attrs->ord == 2 ? x : make_unary(g, OP_ABS, x);
    if (isinf(attrs->ord))
        return make_reduction(g, OP_AMAX, sizes, attrs->dims);
    struct total total = make_total(g, make_with(g, OP_POW, sizes, attrs->ord), attrs->dims);
    struct node *root = make_with(g, OP_POW, total.node, 1 / attrs->ord);
    return make_with(g, OP_MUL, root, pow(total.factor, 1 / attrs->ord));
}

static struct node *expand_vector_norm(struct graph *g, const struct node *node)
{
    const struct reduce_attrs *attrs = &node->attrs.reduce;
    struct node *x = node->inputs[0];
    struct node *norm;
    if (attrs->ord == 1 || isinf(attrs->ord)) {
        norm = make_reduction(g, attrs->ord == 1 ? OP_SUM : OP_AMAX, make_unary(g, OP_ABS, x),
                              attrs->dims);
    } else {
        struct node *ratio = unit_ratio(g, x, attrs->dims);
        norm = norm_of_units(g, make_binary(g, OP_MUL, x, ratio), attrs);
        norm = make_binary(g, OP_DIV, norm, ratio);
    }
    return make_reshape(g, norm, node->shape);
}

static struct node *expand_normalize(struct graph *g, const struct node *node)
{
    const struct reduce_attrs *attrs = &node->attrs.reduce;
    struct node *ratio = unit_ratio(g, node->inputs[0], attrs->dims);
    struct node *units = make_binary(g, OP_MUL, node->inputs[0], ratio);
    struct node *norm = norm_of_units(g, units, attrs);
    if (attrs->eps >= 0x1p-24 || node->constant) /* else no fp16 norm but zero is below it */
        norm = make_binary(g, OP_MAXIMUM, norm, make_with(g, OP_MUL, ratio, attrs->eps));
    return make_binary(g, OP_DIV, units, make_clamp(g, norm, FP16_MIN_NORMAL, INFINITY));
}

/* Norms over several axes, which become one. */

struct node *expand_row_norm(struct graph *g, const struct node *node)
{
    int axes = node->attrs.norm.normalized_shape.count;
    if (axes == 0)
        return keep_node(g, node);
    struct shape rows = shape_merged(node->shape, node->shape.rank - axes, node->shape.rank);
    struct node *in[3] = {make_reshape(g, node->inputs[0], rows)};
    for (size_t i = 1; i < node->input_count; i++)
        in[i] = make_per_channel(g, node->inputs[i], 0);
    struct attrs attrs = node->attrs;
    attrs.norm.normalized_shape = (struct int_list){0};
    return make_reshape(g, graph_add(g, node->op, in, node->input_count, &attrs), node->shape);
}

static bool infer_group_norm(const struct check *c, struct shape *shape)
{
    int64_t *groups = &c->attrs->norm.num_groups;
    bool by_instance = c->node->op == OP_INSTANCE_NORM;
    if (!expect_rank(c, 0, by_instance ? 3 : 2, MAX_RANK, "[batch, channels, ...]"))
        return false;
    if (by_instance)
        *groups = shape->dim[1];
    if (!expect_between(c, "num_groups", *groups, 1, shape->dim[1]))
        return false;
    if (shape->dim[1] % *groups != 0)
        return REFUSE(c, "cannot share the %lld channels of '%s' among %lld groups",
                      (long long)shape->dim[1], node_name(c->in[0]), (long long)*groups);
    return expect_eps(c, c->attrs->norm.eps) && expect_vectors(c, 1, shape->dim[1]);
}

static struct node *expand_group_norm(struct graph *g, const struct node *node)
{
    int64_t count = node->shape.dim[0] * node->attrs.norm.num_groups;
    struct shape rows = {2, {count, shape_elements(node->shape) / count}};
    struct attrs attrs = attrs_default(OP_LAYER_NORM);
    attrs.norm.eps = node->attrs.norm.eps;
    struct node *y = make_reshape(g, node->inputs[0], rows);
    y = make_reshape(g, graph_add(g, OP_LAYER_NORM, &y, 1, &attrs), node->shape);
    for (size_t i = 1; i < node->input_count; i++)
        y = make_binary(g, i == 1 ? OP_MUL : OP_ADD, y,
                        make_per_channel(g, node->inputs[i], node->shape.rank - 2));
    return y;
}

/* clang-format off */
#define REDUCTION OF_X, .infer = infer_reduction, .attrs = reduction_attrs, \
    DEFAULTS(.reduce.scale = 1), IDLE({"dtype", "none"})
#define GROUPED OF(1, 3, "x", "weight", "bias"), .expand = expand_group_norm, \
    .infer = infer_group_norm, DEFAULTS(.norm.eps = 1e-5)

const struct op_def statistics_ops[OP_COUNT] = {
    [OP_AMIN]      = {"amin", COMPOSED(amin), REDUCTION},
    [OP_PROD]      = {"prod", COMPOSED(prod), REDUCTION},
    [OP_LOGSUMEXP] = {"logsumexp", COMPOSED(logsumexp), REDUCTION},
    [OP_LOG_SOFTMAX] = {"log_softmax", COMPOSED(log_softmax), OF_X, .infer = infer_softmax,
                        ATTRS(NAMED_ATTR("dim", dim, INT, "-1")), DEFAULTS(.dim = -1),
                        IDLE({"dtype", "none"})},
    [OP_VECTOR_NORM] = {"vector_norm", COMPOSED(vector_norm), OF_X, .infer = infer_vector_norm,
                        ATTRS(ATTR(reduce, ord, FLOAT, "2"),
                              NAMED_ATTR("dim", reduce.dims, LIST, "all"),
                              ATTR(reduce, keepdim, BOOL, "false")),
                        DEFAULTS(.reduce.ord = 2), IDLE({"dtype", "none"})},
    [OP_NORMALIZE] = {"normalize", COMPOSED(normalize), OF_X, .infer = infer_vector_norm,
                      ATTRS(NAMED_ATTR("p", reduce.ord, FLOAT, "2"),
                            NAMED_ATTR("dim", reduce.dims, LIST, "1"),
                            ATTR(reduce, eps, FLOAT, "1e-12")),
                      DEFAULTS(.reduce = {.dims = {1, {1}}, .ord = 2, .eps = 1e-12})},
    [OP_INSTANCE_NORM] = {"instance_norm", TRAIT_PUBLIC, STAGE_SOURCE, GROUPED,
                          ATTRS(ATTR(norm, eps, FLOAT, "1e-5")),
                          IDLE({"use_input_stats", "true"}, {"momentum", ANY_NUMBER},
                               {"running_mean", "none"}, {"running_var", "none"})},
    [OP_GROUP_NORM] = {"group_norm", TRAIT_PUBLIC | TRAIT_ATTR_SECOND, STAGE_SOURCE, GROUPED,
                       ATTRS(ATTR(norm, num_groups, INT, REQUIRED),
                             ATTR(norm, eps, FLOAT, "1e-5"))},
};
/* clang-format on */
