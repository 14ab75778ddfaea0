/* The pass "fold-gains": in a decoder, a gain for each feature that only linears read, such as a
 * norm's, goes into their weights.
 *
 *     W (g x) = (W g / s) (s x)
 *
 * Every product keeps its value, so the sums are as precise as they were. The power of two `s`
 * takes the largest gain to between 1/2 and 1, so no weight grows, and it costs no task. A weight
 * that becomes denormal is off by 2^-25 at most, which is far below the step of a sum. */
#include <math.h>

#include "ir/constant/codes.h"
#include "passes/constants.h"
#include "passes/weighted.h"

/* Packing a weight times a gain is slower than copying it, and beside so many weights one task
 * more is lost in the time that they take to stream. */
#define MOST_FOLDED_WEIGHTS (INT64_C(1) << 22)
/* So that s x stays clear of both ends of fp16's range. */
#define MOST_GAIN_OCTAVES 6

/* Of each old node. */
struct gained {
    size_t linears;     /* those that read it, and whose weights may take a gain */
    int64_t weights;    /* theirs */
    struct node *gains; /* once it is folded: what their weights are to be multiplied by */
};

/* Weights that are to be rounded by rows would lose the columns with small gains. */
static bool can_take_gains(const struct rewriter *r, const struct node *node)
{
    return node->op == OP_LINEAR && is_weighted(node) && r->options->quantize == STORAGE_FP16 &&
           !row_code_bits(r->graph->arena, node->inputs[1]);
}

/* A norm's last step: a row times its one factor, which can take `s` too. */
static bool is_normalised(const struct node *x)
{
    return x->op == OP_MUL && x->attrs.epilogue.scale == 1 && x->inputs[1]->op == OP_REDUCE &&
           x->inputs[1]->attrs.reduce.finish == FINISH_RSQRT;
}

static struct node *take_gains(struct rewriter *r, struct node *node, struct gained *gained)
{
    struct graph *g = r->graph;
    struct node *x = node->inputs[0];
    struct node *gains = node->inputs[1];
    struct sizes sizes;
    if (gained->linears != r->uses[r->origin->id] || gained->weights > MOST_FOLDED_WEIGHTS ||
        node->attrs.epilogue.scale != 1 || !gains->constant || gains->shape.rank != 1 ||
        gains->shape.dim[0] != shape_elements(node->shape) || !shape_equal(x->shape, node->shape) ||
        !is_normalised(x) || r->uses[r->origin->inputs[0]->id] != 1)
        return node;
    if (!find_sizes(g, gains, &sizes))
        sizes.largest = 1; /* its file is absent */
    if (!(fabs(log2(sizes.largest)) <= MOST_GAIN_OCTAVES))
        return node;
    double scale = exp2(ceil(log2(sizes.largest)));
    gained->gains = make_with(g, OP_MUL, gains, 1 / scale);
    return gained->gains ? make_scaled(g, OP_MUL, x->inputs[0], x->inputs[1], scale) : NULL;
}

static struct node *fold_node(struct rewriter *r, struct node *node)
{
    struct gained *all = r->state;
    if (node->op == OP_MUL)
        return take_gains(r, node, &all[r->origin->id]);
    struct node *gains = node->op == OP_LINEAR ? all[r->origin->inputs[0]->id].gains : NULL;
    if (!gains)
        return node;
    struct node *weight = make_binary(r->graph, OP_MUL, node->inputs[1], gains);
    return make_like(r->graph, node, node->inputs[0], weight, bias_of(node), &node->attrs);
}

bool fold_gains(struct rewriter *r)
{
    const struct graph *old = r->old;
    struct gained *all = r->state = NEW_ARRAY(r->graph->arena, struct gained, old->node_count);
    for (size_t i = 0; i < old->node_count; i++) {
        const struct node *node = old->nodes[i];
        if (!can_take_gains(r, node))
            continue;
        all[node->inputs[0]->id].linears++;
        all[node->inputs[0]->id].weights += shape_elements(node->inputs[1]->shape);
    }
    return rewrite_graph(r, old->context ? fold_node : NULL, false);
}
