/* On a chip that `folds_rows`, runs two chained linears on 64 rows as an image of 8 by 8, from
 * which the cores take 32 output channels a batch, not 16:
 *
 *     [64, n] -> reshape [8, 8, n] -> linear -> linear -> reshape [64, m] */
#include "passes/apple.h"
#include "passes/weighted.h"

enum { SIDE = 8, WIDE_ROUND_CHANNELS = 2 * ROUND_CHANNELS };

static struct node *on_image(struct graph *g, const struct node *linear, struct node *x)
{
    g->layer = linear->layer;
    return make_like(g, linear, x, linear->inputs[1], bias_of(linear), &linear->attrs);
}

/* For the linears from `first` to `last`, which are two or the same. */
static bool is_folded(const struct rewriter *r, const struct node *first, const struct node *last)
{
    struct convolution c = convolution_of(first);
    if (first->shape.rank < 2 || first->shape.dim[last_axis(first) - 1] != c.out_width ||
        first->inputs[0]->op == OP_LINEAR || c.out_channels < WIDE_ROUND_CHANNELS)
        return false;
    if (c.out_width == SIDE * SIDE)
        return first != last;
    return apple_folds_few_rows(r, first);
}

static struct node *fold_node(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    if (!r->options->target->choices.folds_rows || node->op != OP_LINEAR)
        return node;
    bool chained = node->inputs[0]->op == OP_LINEAR && r->uses[r->origin->inputs[0]->id] == 1;
    const struct node *first = chained ? node->inputs[0] : node;
    if (!is_folded(r, first, node))
        return node;

    g->layer = first->layer;
    struct convolution c = convolution_of(first);
    struct shape image = {3, {c.out_width / SIDE, SIDE, c.in_channels}};
    struct node *y = on_image(g, first, make_reshape(g, first->inputs[0], image));
    y = make_reshape(g, chained ? on_image(g, node, y) : y, node->shape);
    /* The image's rows come together in L2, and leave it as a matrix. */
    return origin_is_output(r) ? make_unary(g, OP_COPY, y) : y;
}

bool fold_rows(struct rewriter *r)
{
    return rewrite_graph(r, fold_node, false);
}
