/* The pass "pair-ropes": where an attention's queries and keys are turned alike, one rope turns
 * both, as further heads of one tensor. */
#include "passes/rewrite.h"

static bool is_rope(const struct node *node)
{
    return node->op == OP_ROPE || node->op == OP_ROPE_WITH;
}

/* The rope that gives this input, perhaps before a term is added to it. */
static struct node *rope_of(const struct rewriter *r, struct node *node, size_t input)
{
    const struct node *old = r->origin->inputs[input];
    struct node *x = node->inputs[input];
    if (x->op == OP_ADD && r->uses[old->id] == 1) {
        x = x->inputs[0];
        old = old->inputs[0];
    }
    return is_rope(x) && r->uses[old->id] == 1 ? x : NULL;
}

static struct node *pair_node(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    if (node->op != OP_CACHED_ATTENTION)
        return node;
    struct node *ropes[2] = {rope_of(r, node, 0), rope_of(r, node, 1)};
    if (!ropes[0] || !ropes[1] || ropes[0]->shape.dim[1] != ropes[1]->shape.dim[1])
        return node;
    struct turning first = rope_turning(g->arena, ropes[0], g->diag);
    struct turning second = rope_turning(g->arena, ropes[1], g->diag);
    if (!first.frequencies || !second.frequencies)
        return NULL;
    if (!turn_alike(first, second))
        return node;

    g->layer = ropes[0]->layer;
    struct node *inputs[3] = {ropes[0]->inputs[0], ropes[1]->inputs[0]};
    inputs[0] = make_cat(g, inputs, 2, 0);
    inputs[1] = ropes[0]->inputs[ropes[0]->input_count - 1];
    struct node *both = graph_add(g, ropes[0]->op, inputs, ropes[0]->input_count, &ropes[0]->attrs);
    for (int i = 0; i < 2; i++) {
        const struct node *old = node->inputs[i];
        g->layer = old->layer;
        inputs[i] = make_slice(g, both, 0, i * ropes[0]->shape.dim[0], ropes[i]->shape.dim[0]);
        if (old != ropes[i])
            inputs[i] = make_binary(g, OP_ADD, inputs[i], old->inputs[1]);
    }
    inputs[2] = node->inputs[2];
    g->layer = node->layer;
    return graph_add(g, node->op, inputs, 3, &node->attrs);
}

bool pair_ropes(struct rewriter *r)
{
    return rewrite_graph(r, pair_node, false);
}
