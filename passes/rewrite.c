#include "passes/rewrite.h"

static size_t *count_uses(struct arena *arena, const struct graph *graph)
{
    size_t *uses = NEW_ARRAY(arena, size_t, graph->node_count);
    for (size_t i = 0; i < graph->node_count; i++)
        for (size_t j = 0; j < graph->nodes[i]->input_count; j++)
            uses[graph->nodes[i]->inputs[j]->id]++;
    for (size_t i = 0; i < graph->output_count; i++)
        uses[graph->outputs[i].node->id]++;
    return uses;
}

struct node *copy_node(struct graph *graph, const struct node *old, struct node **copies)
{
    if (old->op == OP_CONSTANT)
        return graph_constant(graph, old->shape, old->source);
    if (old->op == OP_INPUT) {
        struct node *input = graph_input(graph, old->shape);
        if (input)
            input->attrs = old->attrs;
        return input;
    }
    struct node **inputs = NEW_ARRAY(graph->arena, struct node *, old->input_count);
    for (size_t i = 0; i < old->input_count; i++)
        inputs[i] = copies[old->inputs[i]->id];
    return graph_add(graph, old->op, inputs, old->input_count, &old->attrs);
}

bool rewrite_graph(struct rewriter *r, rewrite_rule *rule, bool constants_too)
{
    const struct graph *old = r->old;
    struct graph *graph = r->graph;
    graph->name = old->name;
    graph->context = old->context;
    graph->end_tokens = old->end_tokens;
    graph->end_token_count = old->end_token_count;
    r->uses = count_uses(graph->arena, old);

    struct node **copies = NEW_ARRAY(graph->arena, struct node *, old->node_count);
    r->copies = copies;
    for (size_t i = 0; i < old->node_count; i++) {
        r->origin = old->nodes[i];
        graph->layer = r->origin->layer;
        copies[i] = copy_node(graph, r->origin, copies);
        if (copies[i] && rule && (constants_too || !copies[i]->constant))
            copies[i] = rule(r, copies[i]);
        if (!copies[i])
            return false;
    }
    for (size_t i = 0; i < old->output_count; i++)
        if (!graph_output(graph, old->outputs[i].name, copies[old->outputs[i].node->id]))
            return false;
    graph_prune(graph);
    return true;
}

bool origin_is_output(const struct rewriter *r)
{
    for (size_t i = 0; i < r->old->output_count; i++)
        if (r->old->outputs[i].node == r->origin)
            return true;
    return false;
}
