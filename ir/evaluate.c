/* Running a whole graph by plain arithmetic, with a decoder's position and caches. */
#include "ir/evaluate.h"

#include <string.h>

#include "ir/constant/view.h"
#include "ir/ops/evaluation.h"

static bool read_floats(const struct node *node, const struct constant_view *view, float *out,
                        struct diag *diag)
{
    struct constant_reading reading = {.halves = false};
    view_read(view, 0, shape_elements(node->shape), out, &reading);
    return !reading.error || view_report_error(node, reading.failed, reading.error, diag);
}

const float *evaluate_constant(struct arena *arena, const struct node *node, struct diag *diag)
{
    if (shape_elements(node->shape) > MAX_HELD_ELEMENTS) {
        diag_error(diag, node->layer->loc,
                   "'%s' is too large a constant to compute: the limit is %lld values in memory",
                   node_name(node), (long long)MAX_HELD_ELEMENTS);
        return NULL;
    }
    struct arena *scratch = arena_child(arena);
    struct constant_view view;
    float *values = NULL;
    if (view_open(scratch, NULL, node, &view, diag))
        values = NEW_ARRAY(arena, float, shape_elements(node->shape));
    bool done = values && read_floats(node, &view, values, diag);
    arena_destroy(scratch);
    return done ? values : NULL;
}

bool constant_number(struct arena *arena, const struct node *node, double *number)
{
    if (!node || !node->constant || shape_elements(node->shape) > 1)
        return false;
    if (node_is_number(node)) {
        *number = node->source->fill;
        return true;
    }
    const float *value = evaluate_constant(arena, node, &(struct diag){0});
    if (value)
        *number = *value;
    return value != NULL;
}

struct evaluator {
    const struct graph *graph;
    struct arena *arena;
    float **values;   /* by node */
    float **memories; /* by node: what it keeps from one position to the next */
    int64_t position;
    bool has_constants;
};

struct evaluator *evaluator_create(struct arena *arena, const struct graph *graph)
{
    struct evaluator *e = NEW(arena, struct evaluator);
    e->graph = graph;
    e->arena = arena;
    e->values = NEW_ARRAY(arena, float *, graph->node_count);
    e->memories = NEW_ARRAY(arena, float *, graph->node_count);
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = graph->nodes[i];
        e->values[i] = NEW_ARRAY(arena, float, shape_elements(node->shape));
    }
    return e;
}

static void copy_floats(float *to, const float *from, int64_t count)
{
    memcpy(to, from, (size_t)count * sizeof *to);
}

static bool run_node(const struct evaluator *e, struct arena *scratch, const struct node *node,
                     int64_t token)
{
    float *out = e->values[node->id];
    if (node->op == OP_CONSTANT) {
        struct constant_view view = view_of_source(scratch, node, node->source);
        return read_floats(node, &view, out, e->graph->diag);
    }
    const float **in = NEW_ARRAY(scratch, const float *, node->input_count);
    for (size_t i = 0; i < node->input_count; i++)
        in[i] = e->values[node->inputs[i]->id];
    struct evaluation evaluation = {
        .node = node,
        .in = in,
        .out = out,
        .scratch = scratch,
        .context = e->graph->context,
        .position = e->position,
        .token = token,
        .lasting = e->arena,
        .memory = &e->memories[node->id],
        .diag = e->graph->diag,
    };
    op_def(node->op)->evaluate(&evaluation);
    return !evaluation.failed;
}

bool evaluator_run(struct evaluator *evaluator, const float *const *inputs, int64_t token)
{
    const struct graph *graph = evaluator->graph;
    if (graph->context && evaluator->position == graph->context)
        return diag_error(graph->diag, NULL, "the context of %lld positions is full",
                          (long long)graph->context);
    struct arena *scratch = arena_child(evaluator->arena);
    bool done = true;
    for (size_t i = 0; i < graph->node_count && done; i++) {
        const struct node *node = graph->nodes[i];
        if (node->op == OP_INPUT)
            copy_floats(evaluator->values[i], *inputs++, shape_elements(node->shape));
        else if (!node->constant || !evaluator->has_constants)
            done = run_node(evaluator, scratch, node, token);
    }
    arena_destroy(scratch);
    evaluator->has_constants |= done;
    evaluator->position += done;
    return done;
}

const float *evaluator_value(const struct evaluator *evaluator, const struct node *node)
{
    return evaluator->values[node->id];
}
