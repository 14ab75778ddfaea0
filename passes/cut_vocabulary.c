/* Stands in for tile.c where the back end cuts for itself. Even Core ML refuses a linear with as
 * many outputs as a vocabulary, so that alone is cut, into pieces clear of the DMA notch. */
#include "passes/cut.h"

static struct node *cut_node(struct rewriter *r, struct node *node)
{
    if (node->op != OP_LINEAR || !is_weighted(node))
        return node;
    struct convolution c = convolution_of(node);
    if (c.out_channels <= MAX_EXTENT)
        return node;
    size_t count;
    int64_t piece =
        clear_piece(r->options->target, &c, &c.out_channels, MAX_EXTENT, ROUND_CHANNELS);
    const int64_t *bounds = even_bounds(r->graph, c.out_channels, piece, &count);
    return bounds ? cut_outputs(r, node, bounds, count, NULL) : NULL;
}

bool cut_vocabulary(struct rewriter *r)
{
    return rewrite_graph(r, cut_node, false);
}
