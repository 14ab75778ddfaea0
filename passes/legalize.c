/* Builds the operations that have no task of their own from those that do. */
#include <math.h>

#include "passes/forms.h"

static struct node *legalize_pad(struct graph *g, struct node *node)
{
    struct node *x = node->inputs[0];
    const int64_t *pad = node->attrs.pad.at;
    for (int axis = last_axis(node); axis >= 0; axis--, pad += 2)
        x = make_padded(g, x, axis, pad[0], pad[1], 0);
    return x;
}

static struct node *legalize_node(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    switch (node->op) {
    case OP_CONV2D:
        return legalize_convolution(g, node);
    case OP_MAX_POOL2D:
    case OP_AVG_POOL2D:
        return legalize_pool(g, node);
    case OP_SOFTMAX:
        return make_softmax(g, node->inputs[0], (int)node->attrs.dim, 1);
    case OP_LOG:
        return make_multiple(g, make_unary(g, OP_LOG2, node->inputs[0]), M_LN2);
    case OP_PAD:
        return legalize_pad(g, node);
    case OP_CACHED_ATTENTION:
        return legalize_cached_attention(r, node);
    default:
        return node;
    }
}

bool legalize(struct rewriter *r)
{
    r->state = NEW(r->graph->arena, struct decoder_rows);
    return rewrite_graph(r, legalize_node, false);
}
