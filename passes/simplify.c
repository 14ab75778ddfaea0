/* Drops operations that change nothing, and merges rearrangements that follow each other. */
#include "passes/rewrite.h"

static struct node *simplify_permute(struct graph *g, struct node *node)
{
    struct node *x = node->inputs[0];
    struct int_list order = node->attrs.order;
    bool moves = false;
    for (int i = 0; i < order.count; i++) {
        if (x->op == OP_PERMUTE)
            order.at[i] = x->attrs.order.at[order.at[i]];
        moves |= order.at[i] != i;
    }
    if (x->op != OP_PERMUTE)
        return moves ? node : x;
    return moves ? make_permute(g, x->inputs[0], order) : x->inputs[0];
}

static bool is_identity(const struct node *node)
{
    if (node->op == OP_SLICE || node->op == OP_CAT)
        return shape_equal(node->shape, node->inputs[0]->shape);
    if (node->op != OP_MUL && node->op != OP_ADD && node->op != OP_SUB)
        return false;
    const struct node *number = node->inputs[1];
    return node_is_number(number) && number->source->fill == (node->op == OP_MUL) &&
           node->attrs.epilogue.scale == 1 && shape_equal(node->shape, node->inputs[0]->shape);
}

static struct node *simplify_node(struct rewriter *r, struct node *node)
{
    if (node->op == OP_PERMUTE)
        return simplify_permute(r->graph, node);
    if (node->op == OP_RESHAPE) {
        struct node *x = node->inputs[0];
        return make_reshape(r->graph, x->op == OP_RESHAPE ? x->inputs[0] : x, node->shape);
    }
    return is_identity(node) ? node->inputs[0] : node;
}

bool simplify(struct rewriter *r)
{
    return rewrite_graph(r, simplify_node, false);
}
