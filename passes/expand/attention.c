/* scaled_dot_product_attention as two products around a softmax. */
#include "passes/expand/attention.h"

#include <math.h>

#include "passes/constants.h"
#include "passes/expand/norms.h"
#include "passes/expand/products.h"
#include "support/fp16.h"

/* The cores may drop a product below 2^-15. Up to this many keys, that loses under 0.002. */
enum { MOST_PLAIN_KEYS = 64 };
#define MAX_CAUSAL_ELEMENTS (INT64_C(1) << 28)

/* With many keys, probabilities are raised far above the accumulator's step, and each column of the
 * values is scaled to at most 1 so that the sums still cannot overflow. */
struct node *make_weighted_values(struct graph *g, struct node *scores, struct node *values)
{
    if (!scores || !values)
        return NULL;
    int axis = last_axis(scores);
    if (scores->shape.dim[axis] <= MOST_PLAIN_KEYS)
        return make_product(g, make_unary(g, OP_SOFTMAX, scores), values);

    const double boost = 1 / FP16_MIN_NORMAL;
    struct attrs inverse_peak = reduce_over(last_axis(values) - 1);
    inverse_peak.reduce.maximum = true;
    inverse_peak.reduce.element = ELEMENT_ABS;
    inverse_peak.reduce.eps = FP16_MIN_NORMAL;
    inverse_peak.reduce.finish = FINISH_RECIPROCAL;
    struct node *ratio = make_reduce(g, values, &inverse_peak);
    struct node *scaled = make_binary(g, OP_MUL, values, ratio);
    struct node *product = make_product(g, make_softmax(g, scores, axis, boost), scaled);
    if (!product)
        return NULL;
    struct node *peak = make_unary(g, OP_RECIPROCAL, ratio);
    if (peak && scores->shape.rank == 1) { /* the product has no axis of rows */
        struct shape row = peak->shape;
        row.rank--;
        row.dim[row.rank - 1] = row.dim[row.rank];
        peak = make_reshape(g, peak, row);
    }
    return make_binary(g, OP_MUL, make_multiple(g, product, 1 / boost), peak);
}

static struct node *causal_mask(struct rewriter *r, int64_t queries, int64_t keys)
{
    struct graph *g = r->graph;
    if (queries * keys > MAX_CAUSAL_ELEMENTS) {
        diag_error(g->diag, g->layer->loc, "'%s' needs a causal mask of more than %lld scores",
                   g->layer->name, (long long)MAX_CAUSAL_ELEMENTS);
        return NULL;
    }
    /* Key minus query is positive exactly where the mask is; the constant is computed late. */
    int64_t length = max64(queries, keys);
    float *counting = NEW_ARRAY(r->lasting, float, length);
    for (int64_t i = 0; i < length; i++)
        counting[i] = (float)i;
    struct node *query = make_values(g, (struct shape){2, {queries, 1}}, counting);
    struct node *key = make_values(g, (struct shape){1, {keys}}, counting);
    struct node *ahead = make_binary(g, OP_SUB, key, query);
    struct node *lowest = make_number(g, -FP16_MAX);
    return make_binary(g, OP_MUL, make_clamp(g, ahead, 0, 1), lowest);
}

static struct node *additive_mask(struct graph *g, struct node *mask)
{
    if (!node_is_bool(mask))
        return mask->constant ? make_saturated(g, mask, false) : mask;
    struct node *highest = make_number(g, FP16_MAX);
    return make_binary(g, OP_MUL, make_binary(g, OP_SUB, mask, make_number(g, 1)), highest);
}

/* The queries that share a key head become further rows of that head. */
static struct shape by_key_heads(struct shape shape, const struct node *keys)
{
    if (shape.rank > 2) {
        int heads = shape.rank - 3;
        shape.dim[heads + 1] *= shape.dim[heads] / keys->shape.dim[heads];
        shape.dim[heads] = keys->shape.dim[heads];
    }
    return shape;
}

struct node *decompose_attention(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    struct node *q = node->inputs[0];
    struct node *k = node->inputs[1];
    int last = last_axis(q);
    struct shape each_head = q->shape;
    each_head.dim[last] = k->shape.dim[last - 1];

    /* Scaled first, since a sum overflows before any factor on its result. */
    struct node *scaled =
        q->constant ? make_binary(g, OP_MUL, q, make_number(g, node->attrs.attention.scale))
                    : make_multiple(g, q, node->attrs.attention.scale);
    struct node *keys = make_transpose(g, k);
    struct node *scores = make_product(g, make_reshape(g, scaled, by_key_heads(q->shape, k)), keys);
    if (node->attrs.attention.is_causal || node->input_count > 3) {
        struct node *mask = node->attrs.attention.is_causal
                                ? causal_mask(r, each_head.dim[last - 1], each_head.dim[last])
                                : additive_mask(g, node->inputs[3]);
        scores = make_binary(g, OP_ADD, make_reshape(g, scores, each_head), mask);
        if (scores)
            scores->attrs.may_overflow = true;
        scores = make_reshape(g, scores, by_key_heads(each_head, k));
    }
    return make_reshape(g, make_weighted_values(g, scores, node->inputs[2]), node->shape);
}
