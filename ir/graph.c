/* Building, pruning and verifying a graph. */
#include "ir/graph.h"

#include <string.h>

#include "ir/ops/check.h"
#include "ir/schema.h"

struct graph *graph_create(struct arena *arena, struct diag *diag)
{
    struct graph *graph = NEW(arena, struct graph);
    graph->arena = arena;
    graph->diag = diag;
    graph_begin_layer(graph, "", NULL);
    return graph;
}

void graph_begin_layer(struct graph *graph, const char *name, const struct loc *loc)
{
    struct layer *layer = NEW(graph->arena, struct layer);
    *layer = (struct layer){name, loc};
    graph->layer = layer;
}

static bool infer(const struct graph *graph, struct node *node)
{
    return check_node(&(struct check){graph->arena, graph->diag, graph->context, node, &node->attrs,
                                      node->inputs});
}

static struct node *append(struct graph *graph, struct node *draft)
{
    draft->id = graph->node_count;
    draft->layer = graph->layer;
    if (graph->node_count >= MAX_NODES) {
        diag_error(graph->diag, graph->layer->loc, "the graph passes the limit of %d nodes",
                   MAX_NODES);
        return NULL;
    }
    if (!infer(graph, draft))
        return NULL;
    struct node *node = arena_copy(graph->arena, draft, sizeof *draft);
    PUSH(graph->arena, graph->nodes, graph->node_count, node);
    return node;
}

static struct node draft_of(struct graph *graph, enum op op, struct node *const *inputs,
                            size_t input_count, const struct attrs *attrs)
{
    return (struct node){
        .op = op,
        .inputs = arena_copy(graph->arena, inputs, input_count * sizeof(struct node *)),
        .input_count = input_count,
        .attrs = attrs ? *attrs : attrs_default(op),
        .layer = graph->layer,
    };
}

struct node *graph_append(struct graph *graph, enum op op, struct node *const *inputs,
                          size_t input_count, const struct attrs *attrs)
{
    struct node draft = draft_of(graph, op, inputs, input_count, attrs);
    return append(graph, &draft);
}

struct node *graph_add(struct graph *graph, enum op op, struct node *const *inputs,
                       size_t input_count, const struct attrs *attrs)
{
    for (size_t i = 0; i < input_count; i++)
        if (!inputs[i])
            return NULL;
    const struct op_def *def = op_def(op);
    if (def->adapt && input_count >= def->min_inputs)
        return def->adapt(graph, inputs, input_count, attrs);
    if (!def->expand)
        return graph_append(graph, op, inputs, input_count, attrs);
    struct node draft = draft_of(graph, op, inputs, input_count, attrs);
    return infer(graph, &draft) ? def->expand(graph, &draft) : NULL;
}

struct node *graph_input(struct graph *graph, struct shape shape)
{
    struct node draft = {.op = OP_INPUT, .shape = shape, .attrs = attrs_default(OP_INPUT)};
    return append(graph, &draft);
}

struct node *graph_constant(struct graph *graph, struct shape shape, const struct source *source)
{
    struct node draft = {
        .op = OP_CONSTANT,
        .shape = shape,
        .attrs = attrs_default(OP_CONSTANT),
        .source = arena_copy(graph->arena, source, sizeof *source),
    };
    return append(graph, &draft);
}

struct node *graph_fill(struct graph *graph, struct shape shape, double value)
{
    struct source source = {.kind = SOURCE_FILL, .dtype = DTYPE_F32, .fd = -1, .fill = value};
    return graph_constant(graph, shape, &source);
}

bool graph_output(struct graph *graph, const char *name, struct node *node)
{
    if (!node)
        return false;
    if (graph->output_count >= MAX_OUTPUTS)
        return diag_error(graph->diag, graph->layer->loc,
                          "the graph passes the limit of %d outputs", MAX_OUTPUTS);
    for (size_t i = 0; i < graph->output_count; i++)
        if (strcmp(graph->outputs[i].name, name) == 0)
            return diag_error(graph->diag, graph->layer->loc, "output '%s' is named twice", name);
    PUSH(graph->arena, graph->outputs, graph->output_count, (struct graph_output){name, node});
    return true;
}

void graph_prune(struct graph *graph)
{
    bool *needed = NEW_ARRAY(graph->arena, bool, graph->node_count);
    for (size_t i = 0; i < graph->output_count; i++)
        needed[graph->outputs[i].node->id] = true;
    for (size_t i = graph->node_count; i-- > 0;) {
        needed[i] |= graph->nodes[i]->op == OP_CACHE;
        for (size_t j = 0; needed[i] && j < graph->nodes[i]->input_count; j++)
            needed[graph->nodes[i]->inputs[j]->id] = true;
    }

    size_t kept = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        if (needed[i] || graph->nodes[i]->op == OP_INPUT) {
            graph->nodes[i]->id = kept;
            graph->nodes[kept++] = graph->nodes[i];
        }
    }
    graph->node_count = kept;
}

static bool stands_before(const struct graph *graph, const struct node *node, size_t index)
{
    return node && node->id < index && graph->nodes[node->id] == node;
}

static bool invalid(const struct graph *graph, size_t index, const char *problem)
{
    const struct node *node = graph->nodes[index];
    return diag_error(graph->diag, node->layer->loc, "invalid IR: %%%zu, %s of '%s', %s", index,
                      op_name(node->op), node_name(node), problem);
}

static bool verify_node(const struct graph *graph, size_t index, enum stage stage)
{
    const struct node *node = graph->nodes[index];
    if (node->id != index)
        return invalid(graph, index, "has the wrong number");
    if (node->op == OP_NONE || (node->op == OP_CONSTANT) != (node->source != NULL))
        return invalid(graph, index, "is neither an operation nor a constant with a source");
    for (size_t i = 0; i < node->input_count; i++)
        if (!stands_before(graph, node->inputs[i], index))
            return invalid(graph, index, "has an input that does not stand before it");

    struct node expected = *node;
    if (!infer(graph, &expected))
        return false;
    if (!shape_equal(expected.shape, node->shape))
        return invalid(graph, index, "has a shape that does not follow from its inputs");
    if (expected.constant != node->constant)
        return invalid(graph, index, "is wrongly marked as constant, or as not");
    if (!node->constant && op_def(node->op)->last_stage < stage)
        return invalid(graph, index, "should have been rewritten by an earlier pass");
    struct attr_fields fields = attr_fields(node->op);
    for (const struct attr_spec *field = fields.at; field->name; field++)
        if (!attr_equal(field, &expected.attrs, &node->attrs))
            return invalid(graph, index,
                           arena_printf(graph->arena, "has '%s' out of normal form", field->name));
    if (node->attrs.layout.chosen &&
        (node->attrs.layout.inner < NO_AXIS || node->attrs.layout.inner >= node->shape.rank))
        return invalid(graph, index, "is laid out along an axis that it lacks");
    return true;
}

bool graph_verify(const struct graph *graph)
{
    return graph_verify_stage(graph, STAGE_SOURCE);
}

bool graph_verify_stage(const struct graph *graph, enum stage stage)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        if (!verify_node(graph, i, stage))
            return false;
    }
    for (size_t i = 0; i < graph->output_count; i++)
        if (!stands_before(graph, graph->outputs[i].node, graph->node_count))
            return diag_error(graph->diag, NULL, "invalid IR: output '%s' is not in the graph",
                              graph->outputs[i].name);
    return true;
}
