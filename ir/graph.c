/* Building, pruning and verifying a graph. */
#include "ir/graph.h"

#include <string.h>

#include "ir/infer.h"
#include "ir/schema.h"

int64_t dtype_bytes(enum dtype dtype)
{
    static const uint8_t bytes[] = {
        [DTYPE_F16] = 2,  [DTYPE_BF16] = 2,         [DTYPE_F32] = 4, [DTYPE_F64] = 8,
        [DTYPE_I8] = 1,   [DTYPE_I16] = 2,          [DTYPE_I32] = 4, [DTYPE_I64] = 8,
        [DTYPE_U8] = 1,   [DTYPE_U16] = 2,          [DTYPE_U32] = 4, [DTYPE_U64] = 8,
        [DTYPE_BOOL] = 1, [DTYPE_LONG_DOUBLE] = 16,
    };
    return bytes[dtype];
}

const char *node_name(const struct node *node)
{
    if (node->source && node->source->name)
        return node->source->name;
    return node->layer->name ? node->layer->name : "";
}

bool node_is_number(const struct node *node)
{
    return node->op == OP_CONSTANT && node->source->kind == SOURCE_FILL &&
           shape_elements(node->shape) == 1;
}

bool node_is_bool(const struct node *node)
{
    return node->holds_bools;
}

int64_t node_groups(const struct node *node)
{
    return node->op == OP_CONV1D || node->op == OP_CONV2D ? node->attrs.window.groups : 1;
}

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

static struct node *append(struct graph *graph, struct node *draft)
{
    draft->id = graph->node_count;
    draft->layer = graph->layer;
    if (graph->node_count >= MAX_NODES) {
        diag_error(graph->diag, graph->layer->loc, "the graph passes the limit of %d nodes",
                   MAX_NODES);
        return NULL;
    }
    if (!infer_node(graph, draft))
        return NULL;
    struct node *node = arena_copy(graph->arena, draft, sizeof *draft);
    PUSH(graph->arena, graph->nodes, graph->node_count, node);
    return node;
}

static struct node *append_operation(struct graph *graph, enum op op, struct node *const *inputs,
                                     size_t input_count, const struct attrs *attrs)
{
    struct node draft = {
        .op = op,
        .inputs = arena_copy(graph->arena, inputs, input_count * sizeof(struct node *)),
        .input_count = input_count,
        .attrs = attrs ? *attrs : attrs_default(op),
    };
    return append(graph, &draft);
}

/* PyTorch's linear also takes a vector for a weight, and a bias that only broadcasts. */
static struct node *add_linear(struct graph *graph, struct node *const *inputs, size_t input_count,
                               const struct attrs *attrs)
{
    bool is_dot = inputs[1]->shape.rank == 1;
    struct shape row = {1, {is_dot ? 1 : inputs[1]->shape.dim[0]}};
    struct shape bias = input_count > 2 ? inputs[2]->shape : row;
    bool broadcasts =
        bias.rank <= inputs[0]->shape.rank &&
        (shape_elements(bias) == 1 || shape_equal(bias, shape_with_rank(row, bias.rank)));
    if (!broadcasts || (!is_dot && shape_equal(bias, row)))
        return append_operation(graph, OP_LINEAR, inputs, input_count, attrs);
    struct node *product = append_operation(graph, is_dot ? OP_MATMUL : OP_LINEAR, inputs, 2, NULL);
    if (!product || input_count == 2)
        return product;
    return append_operation(graph, OP_ADD, (struct node *[]){product, inputs[2]}, 2, NULL);
}

static struct node *with_rank(struct graph *graph, struct node *x, int rank)
{
    if (x->shape.rank == 1 || x->shape.rank >= rank)
        return x;
    struct shape shape = shape_with_rank(x->shape, rank);
    struct attrs attrs = attrs_default(OP_RESHAPE);
    attrs.shape.count = rank;
    memcpy(attrs.shape.at, shape.dim, sizeof shape.dim);
    return append_operation(graph, OP_RESHAPE, &x, 1, &attrs);
}

/* The leading axes of queries and keys broadcast. The operation itself shares only keys. */
static struct node *add_attention(struct graph *graph, struct node *const *inputs,
                                  size_t input_count, const struct attrs *attrs)
{
    struct node **in = arena_copy(graph->arena, inputs, input_count * sizeof(struct node *));
    int rank = (int)max64(in[0]->shape.rank, in[1]->shape.rank);
    for (size_t i = 0; i < 3; i++) {
        in[i] = with_rank(graph, in[i], rank);
        if (!in[i])
            return NULL;
    }
    struct shape copies = {rank, {1, 1, 1, 1}};
    for (int axis = 0; axis < min64(in[0]->shape.rank, in[1]->shape.rank) - 2; axis++)
        copies.dim[axis] = in[0]->shape.dim[axis] == 1 ? in[1]->shape.dim[axis] : 1;
    if (shape_elements(copies) > 1)
        in[0] = graph_add(graph, OP_MUL, (struct node *[]){in[0], graph_fill(graph, copies, 1)}, 2,
                          NULL);
    return in[0] ? append_operation(graph, OP_ATTENTION, in, input_count, attrs) : NULL;
}

struct node *graph_add(struct graph *graph, enum op op, struct node *const *inputs,
                       size_t input_count, const struct attrs *attrs)
{
    for (size_t i = 0; i < input_count; i++)
        if (!inputs[i])
            return NULL;
    if (op == OP_LINEAR && (input_count == 2 || input_count == 3))
        return add_linear(graph, inputs, input_count, attrs);
    if (op == OP_ATTENTION && input_count >= 3)
        return add_attention(graph, inputs, input_count, attrs);
    return append_operation(graph, op, inputs, input_count, attrs);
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
    for (size_t i = graph->node_count; i-- > 0;)
        for (size_t j = 0; needed[i] && j < graph->nodes[i]->input_count; j++)
            needed[graph->nodes[i]->inputs[j]->id] = true;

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

static bool verify_node(const struct graph *graph, size_t index)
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
    if (!infer_node(graph, &expected))
        return false;
    if (!shape_equal(expected.shape, node->shape))
        return invalid(graph, index, "has a shape that does not follow from its inputs");
    if (expected.constant != node->constant)
        return invalid(graph, index, "is wrongly marked as constant, or as not");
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
    for (size_t i = 0; i < graph->node_count; i++) {
        graph_prefetch(graph, i + NODES_AHEAD);
        if (!verify_node(graph, i))
            return false;
    }
    for (size_t i = 0; i < graph->output_count; i++)
        if (!stands_before(graph, graph->outputs[i].node, graph->node_count))
            return diag_error(graph->diag, NULL, "invalid IR: output '%s' is not in the graph",
                              graph->outputs[i].name);
    return true;
}
