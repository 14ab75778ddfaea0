/* Walks the graph in order, and gives each node to its operation's entry in one table. */
#include "codegen/select/select.h"

#include "codegen/select/activation.h"
#include "codegen/select/dense.h"
#include "codegen/select/host.h"
#include "codegen/select/placement.h"
#include "codegen/select/planar.h"
#include "codegen/select/pool.h"
#include "codegen/select/product.h"
#include "codegen/select/rearrange.h"
#include "ir/dense.h"

static struct operand add_tensor(struct selector *s, const char *name, enum role role)
{
    const struct node *node = s->node;
    bool dense = is_stored_dense(s->graph, node);
    struct operand whole =
        new_surface(s, name, role, dense ? dense_surface_shape(node->shape) : node->shape);
    struct model_tensor tensor = {name, whole.buffer->surface.index, node->shape.rank,
                                  .is_mask = role == ROLE_INPUT && node->attrs.is_mask,
                                  .is_dense = dense};
    for (int axis = 0; dense && axis < DEVICE_RANK; axis++)
        tensor.dense_shape[axis] = shape_with_rank(node->shape, DEVICE_RANK).dim[axis];
    PUSH(s->arena, s->model->tensors, s->model->tensor_count, tensor);
    return whole;
}

static void select_input(struct selector *s, const struct node *node)
{
    struct operand surface = add_tensor(s, node->layer->name, ROLE_INPUT);
    if (is_stored_dense(s->graph, node))
        read_dense(s, surface);
    else
        value_add(s, node, surface);
}

static void select_lookup(struct selector *s, const struct node *node)
{
    value_add(s, node, host_lookup(s, node));
}

static void select_table_rows(struct selector *s, const struct node *node)
{
    value_add(s, node, host_table_rows(s, node));
}

static void refuse(struct selector *s, const struct node *node)
{
    (void)node;
    selector_fail(s, "was not lowered by the passes");
}

typedef void select_entry(struct selector *s, const struct node *node);

/* There is no default: a test fails for an operation that is neither here nor a table activation.
 */
static select_entry *const entries[OP_COUNT] = {
    [OP_INPUT] = select_input,
    [OP_LOOKUP] = select_lookup,
    [OP_TABLE_ROWS] = select_table_rows,

    [OP_LINEAR] = select_convolution,
    [OP_CONV2D] = select_convolution,
    [OP_MATMUL] = select_matmul,
    [OP_COPY] = select_activation,
    [OP_RELU] = select_activation,

    [OP_ADD] = select_add_or_sub,
    [OP_SUB] = select_add_or_sub,
    [OP_MUL] = select_mul,
    [OP_MAXIMUM] = select_maximum,
    [OP_MINIMUM] = select_minimum,
    [OP_ABS] = select_abs,
    [OP_REDUCE] = select_reduce,
    [OP_MAX_POOL2D] = select_max_pool,
    [OP_GAIN_OFFSET] = select_gain_offset,

    [OP_RESHAPE] = select_rearrangement,
    [OP_PERMUTE] = select_rearrangement,
    [OP_SLICE] = select_rearrangement,
    [OP_DIAGONAL] = select_rearrangement,
    [OP_CAT] = select_gather,
    [OP_CACHE] = select_gather,
    [OP_CONSTANT] = refuse,
    [OP_CACHED_ATTENTION] = refuse,
};

static select_entry *entry_of(enum op op)
{
    if (op != OP_NONE && op_def(op)->last_stage < STAGE_LEGAL)
        return refuse; /* the passes write it in terms of the others, unless it is constant */
    /* A table activation needs no row: its definition has the curve. */
    return !entries[op] && op_needs_table(op) ? select_activation : entries[op];
}

bool select_knows(enum op op)
{
    return entry_of(op) != NULL;
}

static void begin_node(struct selector *s, const struct node *node)
{
    s->node = node;
    s->derived->layer = node->layer;
}

static void select_node(struct selector *s, const struct node *node)
{
    begin_node(s, node);
    if (node->constant || is_left_to_sum(s, node))
        return;
    select_entry *entry = entry_of(node->op);
    if (entry)
        entry(s, node);
    else
        selector_fail(s, "is an operation for which no steps are known");
    if (!s->failed && value_find(s, node, ANY_INNER))
        value_send_home(s, node);
}

struct selection *select_steps(const struct graph *graph, struct model *model,
                               struct weight_pool *weights, const struct selection *step)
{
    struct arena *arena = graph->arena;
    struct selector s = {
        .arena = arena,
        .graph = graph,
        .target = model->target,
        .result = NEW(arena, struct selection),
        .model = model,
        .entry = &model->entries[model->entry_count - 1],
        .step = step,
        .weights = weights,
        .derived = graph_create(arena, graph->diag),
        .layer_numbers = {.arena = arena},
        .cache_surface = NO_SURFACE,
    };
    s.result->list = (struct step_list){
        .arena = arena, .diag = graph->diag, .target = s.target, .weights = weights};
    s.result->caches = NEW_ARRAY(arena, const struct buffer *, graph->node_count);
    s.result->tail_rows =
        graph->prefill && graph->prefill->graph ? graph->prefill->rows : s.entry->rows;
    for (size_t i = 0; step && i < step->list.layer_count; i++)
        layer_number(&s, step->layers[i]);
    values_init(&s);

    /* Outputs get their surfaces first, so that a step can write its result straight there. */
    struct operand *outputs = NEW_ARRAY(arena, struct operand, graph->output_count);
    for (size_t i = 0; i < graph->output_count; i++) {
        begin_node(&s, graph->outputs[i].node);
        outputs[i] = add_tensor(&s, graph->outputs[i].name, ROLE_OUTPUT);
        if (!is_stored_dense(graph, s.node))
            value_set_home(&s, s.node, outputs[i]);
    }
    for (size_t i = 0; i < graph->node_count && !s.failed; i++)
        select_node(&s, graph->nodes[i]);
    for (size_t i = 0; i < graph->output_count && !s.failed; i++) {
        begin_node(&s, graph->outputs[i].node);
        if (is_stored_dense(graph, s.node))
            write_dense(&s, outputs[i]);
        else
            value_deliver(&s, s.node, outputs[i]);
    }
    return s.failed ? NULL : s.result;
}
