/* Norms and softmax, in operations none of which can overflow or lose a row to denormals.
 *
 * How wide the planar engine is inside is not known, so the safe norms assume the least: that
 * every element is rounded to fp16 before it is summed. */
#include "passes/expand/norms.h"

#include <math.h>

#include "passes/constants.h"
#include "passes/weighted.h"
#include "support/fp16.h"

/* A row is scaled so that its largest value is this. Its square, plus the term for eps, fits fp16
 * even when centring has doubled it, and values thousands of times smaller still have squares. */
static const double row_peak = 96;
/* The least fp16 value whose reciprocal is one too. */
static const double least_divisor = 257 * 0x1p-24;

static struct node *make_mean(struct graph *g, struct node *x, struct attrs attrs)
{
    if (!x)
        return NULL;
    attrs.reduce.scale = 1 / (double)x->shape.dim[last_axis(x)];
    return make_reduce(g, x, &attrs);
}

static struct node *make_centred(struct graph *g, struct node *x, int axis)
{
    return make_binary(g, OP_SUB, x, make_mean(g, x, reduce_over(axis)));
}

static struct attrs peak_over(int axis)
{
    struct attrs attrs = reduce_over(axis);
    attrs.reduce.maximum = true;
    attrs.reduce.element = ELEMENT_ABS;
    return attrs;
}

/* x / sqrt(mean(x^2) + eps) is the same for x * r and eps * r^2, whatever r is, so the rounding
 * of r does no harm. With r near 1 / (max |x| + sqrt(eps)), both terms are of moderate size. */
static struct node *safe_norm(struct graph *g, struct node *x, int axis, double eps, bool centres)
{
    if (centres) {
        /* A difference of two values can overflow; of their halves, which are exact, it cannot. */
        struct attrs peak = peak_over(axis);
        struct attrs halving = attrs_default(OP_HALF_ABOVE);
        struct node *largest = make_reduce(g, x, &peak);
        halving.activation.min = 16384; /* below this no difference comes near overflowing */
        x = make_binary(g, OP_MUL, x, graph_add(g, OP_HALF_ABOVE, &largest, 1, &halving));
        x = make_centred(g, x, axis);
    }
    struct attrs inverse_peak = peak_over(axis);
    inverse_peak.reduce.eps = fmin(fmax(sqrt(eps), least_divisor), FP16_MAX);
    inverse_peak.reduce.finish = FINISH_RECIPROCAL;
    struct node *ratio = make_reduce(g, x, &inverse_peak);
    struct node *scaled = make_scaled(g, OP_MUL, x, ratio, row_peak);
    if (centres) /* again, for what the first mean lost in rounding */
        scaled = make_centred(g, scaled, axis);

    struct attrs squares = reduce_over(axis);
    squares.reduce.element = ELEMENT_SQUARE;
    struct node *variance = make_mean(g, scaled, squares);
    if (eps > 0) {
        struct node *root = make_multiple(g, ratio, row_peak * sqrt(eps));
        variance = make_binary(g, OP_ADD, variance, make_binary(g, OP_MUL, root, root));
    }
    struct node *gain = make_unary(g, OP_RSQRT, variance);
    if (gain)
        gain->attrs.may_overflow = true; /* only for a row of zeros, and zero times that is zero */
    return make_binary(g, OP_MUL, scaled, gain);
}

/* The same for one row of a decoder, whose time goes in starting tasks. The term for eps is one
 * more element of the row, so that one reduction gives the factor. That element is up to sqrt(n)
 * times the row's peak, which is made low enough for its square to fit. */
static struct node *short_rms_norm(struct graph *g, struct node *x, int axis, double eps)
{
    double length = (double)x->shape.dim[axis];
    double peak = 250 / sqrt(length);
    struct attrs attrs = peak_over(axis);
    attrs.reduce.eps = fmax(sqrt(eps), least_divisor);
    attrs.reduce.finish = FINISH_RECIPROCAL;
    struct node *ratio = make_reduce(g, x, &attrs);
    struct node *parts[2] = {make_scaled(g, OP_MUL, x, ratio, peak)};
    parts[1] = make_multiple(g, ratio, peak * sqrt(length * eps));

    struct node *row = make_cat(g, parts, 2, axis);
    if (row && shape_elements(row->shape) == row->shape.dim[axis]) /* as a linear takes it */
        row->attrs.layout = (struct layout_attrs){true, NO_AXIS};

    attrs = reduce_over(axis);
    attrs.reduce.element = ELEMENT_SQUARE;
    attrs.reduce.scale = 1 / length;
    attrs.reduce.finish = FINISH_RSQRT;
    return make_binary(g, OP_MUL, parts[0], make_reduce(g, row, &attrs));
}

/* The added element must start a line. In a longer row, the mean square could be denormal. */
static bool has_short_form(const struct rewriter *r, const struct node *node)
{
    enum { LONGEST_ROW = 8192 };
    int64_t length = node->shape.dim[last_axis(node)];
    return r->graph->context && !r->options->backend_work && !r->options->fast_norms &&
           node->op == OP_RMS_NORM && node->attrs.norm.eps > 0 && node->attrs.norm.eps <= 1 &&
           length % LINE_CHANNELS == 0 && length <= LONGEST_ROW;
}

/* Apple's way. It squares x as it is, and eps is held in fp16. */
static struct node *fast_norm(struct graph *g, struct node *x, int axis, double eps, bool centres)
{
    if (!x)
        return NULL;
    struct attrs attrs = reduce_over(axis);
    attrs.reduce.element = centres ? ELEMENT_SQUARED_DIFFERENCE : ELEMENT_SQUARE;
    attrs.reduce.scale = 1 / (double)x->shape.dim[axis];
    attrs.reduce.eps = eps;
    attrs.reduce.finish = FINISH_RSQRT;
    /* One task takes gains and offsets along one axis only. */
    int row_axes = 0;
    for (int i = 0; i < axis; i++)
        row_axes += x->shape.dim[i] > 1;
    if (row_axes > 2) { /* and a reduction keeps two */
        struct node *rows = make_reshape(g, x, shape_merged(x->shape, 0, axis));
        return make_reshape(g, fast_norm(g, rows, 1, eps, centres), x->shape);
    }
    if (centres && row_axes > 1)
        return fast_norm(g, make_centred(g, x, axis), axis, eps, false);
    if (!centres)
        return make_binary(g, OP_MUL, x, make_reduce(g, x, &attrs));
    struct node *mean = make_mean(g, x, reduce_over(axis));
    struct node *gain = graph_add(g, OP_REDUCE, (struct node *[]){x, mean}, 2, &attrs);
    return make_binary(g, OP_GAIN_OFFSET, x, make_cat(g, (struct node *[]){mean, gain}, 2, axis));
}

/* The gains and offsets of norms are nearly always constants. */
static struct node *with_gain(struct graph *g, struct node *x, struct node *gain)
{
    bool mixed = x && gain && gain->constant && !x->constant;
    return mixed ? make_times_constant(g, x, gain) : make_binary(g, OP_MUL, x, gain);
}

static struct node *with_offset(struct graph *g, enum op op, struct node *x, struct node *offset)
{
    bool mixed = x && offset && offset->constant && !x->constant;
    return mixed ? make_sum_with_constant(g, op, x, offset) : make_binary(g, op, x, offset);
}

struct node *decompose_norm(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    struct node *y = has_short_form(r, node)
                         ? short_rms_norm(g, node->inputs[0], last_axis(node), node->attrs.norm.eps)
                         : (r->options->fast_norms ? fast_norm : safe_norm)(
                               g, node->inputs[0], last_axis(node), node->attrs.norm.eps,
                               node->op == OP_LAYER_NORM);
    if (node->input_count > 1)
        y = with_gain(g, y, node->inputs[1]);
    return node->input_count > 2 ? with_offset(g, OP_ADD, y, node->inputs[2]) : y;
}

/* The weighted node whose channels a batch norm scales, if nothing else reads it; or NULL. */
static const struct node *weighted_before(const struct rewriter *r, const struct node *node)
{
    const struct node *written = r->origin->inputs[0];
    const struct node *x = node->inputs[0];
    for (size_t i = 1; i < node->input_count; i++)
        if (!node->inputs[i]->constant)
            return NULL;
    if (r->uses[written->id] != 1 || !op_has(written->op, TRAIT_WEIGHTED))
        return NULL;
    if (written->op == OP_CONV1D && written->shape.rank == 3)
        x = x->inputs[0]; /* by here it is a conv2d of one row, reshaped */
    return is_weighted(x) && channel_axis(x) == 1 ? x : NULL;
}

static struct node *normalise(struct graph *g, const struct node *node, struct node *y,
                              struct node *gain, int trailing)
{
    y = with_offset(g, OP_SUB, y, make_per_channel(g, node->inputs[1], trailing));
    y = with_gain(g, y, make_per_channel(g, gain, trailing));
    return node->input_count > 4
               ? with_offset(g, OP_ADD, y, make_per_channel(g, node->inputs[4], trailing))
               : y;
}

/* The sums of a layer with these gains in its weights must neither sink towards the accumulator's
 * step nor pass its limit. A trained norm's statistics say how large the results are, so there it
 * is enough that the layer as a whole is of moderate size. Written gains say nothing of the kind.
 */
static bool gains_can_fold(struct graph *g, const struct node *node, const struct node *gain)
{
    struct sizes gains;
    struct sizes deviations;
    if (!find_sizes(g, gain, &gains) || gains.largest == 0)
        return true;
    if (gains.written)
        return gains.least >= 0.25 && gains.largest <= 2;
    bool faint = node->input_count > 3 && find_sizes(g, node->inputs[3], &deviations) &&
                 deviations.largest < 0x1p-4;
    return !faint && fabs(log2(gains.largest)) <= 10;
}

struct node *decompose_batch_norm(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    struct node *const *in = node->inputs;
    const struct node *product = weighted_before(r, node);
    struct node *gain = make_unary(
        g, OP_RSQRT, make_binary(g, OP_ADD, in[2], make_number(g, node->attrs.norm.eps)));
    if (node->input_count > 3)
        gain = make_binary(g, OP_MUL, gain, in[3]);

    /* To fold it is to apply it to the product's bias, and its gain to the product's weights. */
    struct node *bias = NULL;
    if (product && gain && gains_can_fold(g, node, gain))
        bias = normalise(g, node, bias_of(product) ? bias_of(product) : make_number(g, 0), gain, 0);
    if (!bias || !can_start_sums(g, bias))
        return normalise(g, node, in[0], gain, node->shape.rank - 2);
    struct node *weight = product->inputs[1];
    g->layer = product->layer;
    weight = make_binary(g, OP_MUL, weight, make_per_channel(g, gain, last_axis(weight)));
    return make_reshape(g, make_like(g, product, product->inputs[0], weight, bias, &product->attrs),
                        node->shape);
}

struct node *make_softmax(struct graph *g, struct node *x, int axis, double boost)
{
    struct attrs largest = reduce_over(axis);
    largest.reduce.maximum = true;
    struct node *exponent = make_scaled(g, OP_SUB, x, make_reduce(g, x, &largest), M_LOG2E);
    if (exponent)
        exponent->attrs.may_overflow = true; /* towards a probability of zero */
    struct node *powers = make_unary(g, OP_EXP2, exponent);
    struct attrs inverse_sum = reduce_over(axis);
    inverse_sum.reduce.finish = FINISH_RECIPROCAL;
    return make_scaled(g, OP_MUL, make_reduce(g, powers, &inverse_sum), powers, boost);
}
