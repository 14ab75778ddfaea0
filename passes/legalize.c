/* Builds the operations that have no task of their own from those that do. */
#include <math.h>

#include "passes/expand/norms.h"
#include "passes/expand/windows.h"

static struct node *convolution(struct rewriter *r, struct node *node)
{
    return legalize_convolution(r->graph, node);
}

static struct node *pool(struct rewriter *r, struct node *node)
{
    return legalize_pool(r->graph, node);
}

static struct node *softmax(struct rewriter *r, struct node *node)
{
    return make_softmax(r->graph, node->inputs[0], (int)node->attrs.dim, 1);
}

static struct node *logarithm(struct rewriter *r, struct node *node)
{
    return make_multiple(r->graph, make_unary(r->graph, OP_LOG2, node->inputs[0]), M_LN2);
}

static struct node *pad(struct rewriter *r, struct node *node)
{
    struct node *x = node->inputs[0];
    const int64_t *pair = node->attrs.pad.at;
    for (int axis = last_axis(node); axis >= 0; axis--, pair += 2)
        x = make_padded(r->graph, x, axis, pair[0], pair[1], 0);
    return x;
}

/* An operation with no rule stays. The verifier refuses one that should not have. */
static rewrite_rule *const rules[OP_COUNT] = {
    [OP_CONV2D] = convolution, [OP_MAX_POOL2D] = pool, [OP_AVG_POOL2D] = pool,
    [OP_SOFTMAX] = softmax,    [OP_LOG] = logarithm,   [OP_PAD] = pad,
};

static struct node *legalize_node(struct rewriter *r, struct node *node)
{
    if (op_def(node->op)->lower)
        return op_def(node->op)->lower(r->graph, node);
    return rules[node->op] ? rules[node->op](r, node) : node;
}

bool legalize(struct rewriter *r)
{
    return rewrite_graph(r, legalize_node, false);
}
