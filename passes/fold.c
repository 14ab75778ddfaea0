/* Computes small constants that stand in the model's text, so that later passes can see a
 * number for what it is. Constants that need weights stay as they are, and are computed while
 * the weights are written. */
#include "ir/evaluate.h"
#include "passes/rewrite.h"

enum { MOST_FOLDED_ELEMENTS = 4096 };

static bool is_small_and_known(const struct node *node)
{
    return node->op == OP_CONSTANT && shape_elements(node->shape) <= MOST_FOLDED_ELEMENTS &&
           (node->source->kind == SOURCE_FILL || node->source->kind == SOURCE_VALUES);
}

static struct node *fold_node(struct rewriter *r, struct node *node)
{
    int64_t elements = shape_elements(node->shape);
    if (!node->constant || elements > MOST_FOLDED_ELEMENTS)
        return node;
    if (node->op == OP_CONSTANT && (elements > 1 || node->source->kind != SOURCE_VALUES))
        return node;
    for (size_t i = 0; i < node->input_count; i++)
        if (!is_small_and_known(node->inputs[i]))
            return node;

    struct arena *scratch = arena_child(r->graph->arena);
    const float *values = evaluate_constant(scratch, node, r->graph->diag);
    if (!values)
        return NULL;
    struct source source = {.kind = elements == 1 ? SOURCE_FILL : SOURCE_VALUES,
                            .dtype = node_is_bool(node) ? DTYPE_BOOL : DTYPE_F32,
                            .name = node->source ? node->source->name : NULL,
                            .fd = -1,
                            .fill = elements == 1 ? values[0] : 0};
    if (elements > 1)
        source.values = arena_copy(r->lasting, values, (size_t)elements * sizeof *values);
    arena_destroy(scratch);
    return graph_constant(r->graph, node->shape, &source);
}

bool fold_constants(struct rewriter *r)
{
    return rewrite_graph(r, fold_node, true);
}
