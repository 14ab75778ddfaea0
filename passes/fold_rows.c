/* The cores take 32 output channels a pass, not 16, from an image of at most 8 by 8. So on H13
 * Apple runs a feed-forward block over 64 rows as such an image, and so do we. */
#include "passes/layer.h"

enum { SIDE = 8, ROWS = SIDE * SIDE, WIDE_PASS_CHANNELS = 32 * CORE_COUNT };

static struct node *on_image(struct graph *g, const struct node *layer, struct node *x)
{
    g->layer = layer->layer;
    return make_like(g, layer, x, layer->inputs[1],
                     layer->input_count > 2 ? layer->inputs[2] : NULL, &layer->attrs);
}

static struct node *fold_node(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    if (!r->options->target->folds_rows || node->op != OP_LINEAR)
        return node;
    const struct node *first = node->inputs[0];
    if (first->op != OP_LINEAR || first->inputs[0]->op == OP_LINEAR || first->shape.rank < 2 ||
        r->uses[r->origin->inputs[0]->id] != 1 || first->shape.dim[last_axis(first) - 1] != ROWS)
        return node;
    struct convolution widening = convolution_of(first);
    if (widening.out_width != ROWS || widening.out_channels < WIDE_PASS_CHANNELS)
        return node;

    g->layer = first->layer;
    struct node *x =
        make_reshape(g, first->inputs[0], (struct shape){3, {SIDE, SIDE, widening.in_channels}});
    struct node *y = make_reshape(g, on_image(g, node, on_image(g, first, x)), node->shape);
    /* The image's rows come together in L2, and leave it as a matrix. */
    for (size_t i = 0; i < r->old->output_count; i++)
        if (r->old->outputs[i].node == r->origin)
            return make_unary(g, OP_COPY, y);
    return y;
}

bool fold_rows(struct rewriter *r)
{
    return rewrite_graph(r, fold_node, false);
}
