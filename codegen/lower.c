/* Walks the graph in order. Layout operations are handled here, and cost a task only where no
 * view can express them. */
#include "codegen/lower.h"

#include "codegen/host.h"
#include "codegen/values.h"
#include "support/text.h"

void lowering_fail(struct lowering *l, const char *reason)
{
    if (!l->failed)
        diag_error(l->graph->diag, l->node->layer->loc, "'%s' %s", l->node->layer->name, reason);
    l->failed = true;
}

static void begin_node(struct lowering *l, const struct node *node)
{
    l->node = node;
    l->graph->layer = node->layer;
}

/* Rates a way to view a node's result: the wished inner axis is best, and none is worst. */
static int view_merit(const struct view *view, int wish)
{
    int inner = view_inner(view);
    return inner == wish ? 3 : inner != NO_AXIS ? 2 : 1;
}

static void lower_view(struct lowering *l, const struct node *node)
{
    const struct node *x = node->inputs[0];
    const struct view *forms = NULL;
    size_t count = value_forms(l, x, &forms);
    for (size_t i = 0; i < count; i++) {
        struct view view = forms[i];
        if (view_apply(&view, node))
            value_add(l, node, view);
    }
    if (value_find(l, node, ANY_INNER))
        return;

    /* With one value to a line any view is possible, so one of these always works. */
    int wish = value_wish(l, node, ANY_INNER, AXIS_W);
    int best = NO_AXIS;
    int best_merit = 0;
    int64_t best_length = 0;
    for (int axis = NO_AXIS; axis < x->shape.rank; axis++) {
        struct buffer trial;
        struct view view = view_of_buffer(&trial, x->shape, view_axis(x->shape, axis), false);
        int merit = view_apply(&view, node) ? view_merit(&view, wish) : 0;
        if (merit > best_merit || (merit == best_merit && trial.width > best_length)) {
            best = view_axis(x->shape, axis);
            best_merit = merit;
            best_length = trial.width;
        }
    }
    struct view view = value_as_dense(l, x, best);
    view_apply(&view, node);
    value_add(l, node, view);
}

/* The last part goes first, as in Apple's programs. */
static void lower_gather(struct lowering *l, const struct node *node)
{
    int64_t dim = node->op == OP_CAT ? node->attrs.dim : 0;
    int64_t start = node->shape.dim[dim];
    for (size_t i = node->input_count; i-- > 0;) {
        const struct node *input = node->inputs[i];
        start -= input->shape.dim[dim];
        value_deliver(l, input, value_part(l, node, start, input));
    }
    value_add(l, node, value_whole(l, node));
}

static void lower_node(struct lowering *l, const struct node *node)
{
    switch (node->op) {
    case OP_LINEAR:
    case OP_CONV2D:
        lower_convolution(l, node);
        break;
    case OP_MATMUL:
        lower_matmul(l, node);
        break;
    case OP_REDUCE:
        lower_reduce(l, node);
        break;
    case OP_GAIN_OFFSET:
        lower_gain_offset(l, node);
        break;
    case OP_RESHAPE:
    case OP_PERMUTE:
    case OP_SLICE:
    case OP_DIAGONAL:
        lower_view(l, node);
        break;
    case OP_CAT:
    case OP_CACHE:
        lower_gather(l, node);
        break;
    case OP_LOOKUP:
        value_add(l, node, host_lookup(l, node));
        break;
    default:
        if (op_is_binary(node->op) || node->op == OP_ABS)
            lower_binary(l, node);
        else if (op_is_unary(node->op))
            lower_unary(l, node);
        else
            lowering_fail(l, "was not lowered by the passes");
    }
}

static struct view add_tensor(struct lowering *l, const char *name, enum role role,
                              const struct node *node)
{
    struct model *model = &l->plan->model;
    begin_node(l, node);
    size_t surface = new_surface(l, name, role, node->shape);
    PUSH(l->arena, model->tensors, model->tensor_count,
         (struct tensor){name, surface, node->shape.rank,
                         role == ROLE_INPUT && node->attrs.is_mask});
    return surface_view(l, surface, node->shape);
}

/* Layers are numbered as they first get a task. */
static void number_layer(struct lowering *l, struct names *numbers, const struct layer *layer,
                         size_t first_step)
{
    struct model *model = &l->plan->model;
    if (first_step == l->step_count)
        return;
    const char *key = arena_printf(l->arena, "%p", (const void *)layer);
    size_t *number = names_get(numbers, key);
    if (!number) {
        number = arena_copy(l->arena, &model->layer_count, sizeof *number);
        names_set(numbers, key, number);
        size_t count = model->layer_count;
        PUSH(l->arena, l->plan->layers, count, layer);
        PUSH(l->arena, model->layer_names, model->layer_count, layer->name);
    }
    for (size_t i = first_step; i < l->step_count; i++)
        l->steps[i]->origin.layer = *number;
}

bool lower_graph(struct lowering *l)
{
    const struct graph *graph = l->graph;
    struct names numbers = {.arena = l->arena};
    l->cache_surface = NO_SURFACE;
    values_init(l);

    struct view *outputs = NEW_ARRAY(l->arena, struct view, graph->output_count);
    for (size_t i = 0; i < graph->output_count; i++) {
        outputs[i] = add_tensor(l, graph->outputs[i].name, ROLE_OUTPUT, graph->outputs[i].node);
        value_set_home(l, graph->outputs[i].node, outputs[i]);
    }
    for (size_t i = 0; i < l->value_count && !l->failed; i++) {
        const struct node *node = graph->nodes[i];
        size_t first_step = l->step_count;
        begin_node(l, node);
        if (node->op == OP_INPUT)
            value_add(l, node, add_tensor(l, node->layer->name, ROLE_INPUT, node));
        else if (!node->constant && !is_left_to_sum(l, node))
            lower_node(l, node);
        number_layer(l, &numbers, node->layer, first_step);
    }
    for (size_t i = 0; i < graph->output_count && !l->failed; i++) {
        const struct node *node = graph->outputs[i].node;
        size_t first_step = l->step_count;
        begin_node(l, node);
        value_deliver(l, node, outputs[i]);
        number_layer(l, &numbers, node->layer, first_step);
    }
    return !l->failed;
}
