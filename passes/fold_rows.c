/* On H13 Apple runs a few layers over 16, 32 or 64 rows as an image 8 wide, and so do we. For 64
 * rows that has a plain use: from an image of at most 8 by 8 the cores take 32 output channels a
 * pass, not 16. */
#include "passes/layer.h"

enum { SIDE = 8, WIDE_PASS_CHANNELS = 32 * CORE_COUNT };

static struct node *on_image(struct graph *g, const struct node *layer, struct node *x)
{
    g->layer = layer->layer;
    return make_like(g, layer, x, layer->inputs[1],
                     layer->input_count > 2 ? layer->inputs[2] : NULL, &layer->attrs);
}

static bool is_output(const struct rewriter *r)
{
    for (size_t i = 0; i < r->old->output_count; i++)
        if (r->old->outputs[i].node == r->origin)
            return true;
    return false;
}

/* For the layers from `first` to `last`, which are two or the same. Fewer than 64 rows are on
 * record only for layers that run from an input to an output, and would cost others two copies. */
static bool is_folded(const struct rewriter *r, const struct node *first, const struct node *last)
{
    struct convolution c = convolution_of(first);
    if (first->shape.rank < 2 || first->shape.dim[last_axis(first) - 1] != c.out_width ||
        first->inputs[0]->op == OP_LINEAR || c.out_channels < WIDE_PASS_CHANNELS)
        return false;
    if (c.out_width == SIDE * SIDE)
        return first != last;
    return (c.out_width == 2 * SIDE || c.out_width == 4 * SIDE) &&
           first->inputs[0]->op == OP_INPUT && is_output(r);
}

static struct node *fold_node(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    if (!r->options->target->folds_rows || node->op != OP_LINEAR)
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
    return is_output(r) ? make_unary(g, OP_COPY, y) : y;
}

bool fold_rows(struct rewriter *r)
{
    return rewrite_graph(r, fold_node, false);
}
