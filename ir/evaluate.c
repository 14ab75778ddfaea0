/* Running a whole graph by plain arithmetic, with a decoder's position and caches. */
#include "ir/evaluate.h"

#include <math.h>
#include <string.h>

#include "ir/constant/view.h"
#include "ir/kernels.h"

static bool read_floats(const struct node *node, const struct view *view, float *out,
                        struct diag *diag)
{
    struct reading reading = {.halves = false};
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
    struct view view;
    float *values = NULL;
    if (view_open(scratch, node, &view, diag))
        values = NEW_ARRAY(arena, float, shape_elements(node->shape));
    bool done = values && read_floats(node, &view, values, diag);
    arena_destroy(scratch);
    return done ? values : NULL;
}

struct evaluator {
    const struct graph *graph;
    struct arena *arena;
    float **values; /* by node */
    float **caches; /* cached_attention: for each position, its keys and then its values */
    int64_t position;
    bool has_constants;
};

struct evaluator *evaluator_create(struct arena *arena, const struct graph *graph)
{
    struct evaluator *e = NEW(arena, struct evaluator);
    e->graph = graph;
    e->arena = arena;
    e->values = NEW_ARRAY(arena, float *, graph->node_count);
    e->caches = NEW_ARRAY(arena, float *, graph->node_count);
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = graph->nodes[i];
        e->values[i] = NEW_ARRAY(arena, float, shape_elements(node->shape));
        if (node->op == OP_CACHED_ATTENTION)
            e->caches[i] = arena_array(arena, 2 * sizeof(float) * (size_t)graph->context,
                                       (size_t)shape_elements(node->inputs[1]->shape));
    }
    return e;
}

static void copy_floats(float *to, const float *from, int64_t count)
{
    memcpy(to, from, (size_t)count * sizeof *to);
}

static bool look_up(const struct evaluator *e, const struct node *node, const float *table,
                    int64_t token, float *out)
{
    struct attrs attrs = node->attrs;
    if (node->op == OP_EMBEDDING)
        attrs = (struct attrs){.lookup = {.step = node->shape.dim[1], .count = node->shape.dim[1]}};
    int64_t index = attrs.lookup.by_position ? e->position : token;
    int64_t moved;
    if (index < 0 || __builtin_mul_overflow(index, attrs.lookup.step, &moved) ||
        moved < -attrs.lookup.start ||
        moved > shape_elements(node->inputs[0]->shape) - attrs.lookup.count - attrs.lookup.start)
        return diag_error(e->graph->diag, node->layer->loc, "'%s' has no row %lld", node_name(node),
                          (long long)index);
    copy_floats(out, table + attrs.lookup.start + moved, attrs.lookup.count);
    return true;
}

static void rope(const struct node *node, int64_t position, const float *x, float *out)
{
    int64_t size = node->shape.dim[1];
    for (int64_t pair = 0; pair < size / 2; pair++) {
        double angle = (double)position * rope_frequency(&node->attrs.rope, size, pair);
        for (int64_t i = pair; i < shape_elements(node->shape); i += size) {
            int64_t j = i + size / 2;
            out[i] = (float)(x[i] * cos(angle) - x[j] * sin(angle));
            out[j] = (float)(x[j] * cos(angle) + x[i] * sin(angle));
        }
    }
}

static void attend_to_cache(const struct evaluator *e, struct arena *scratch,
                            const struct node *node, const float *const *in, float *out)
{
    int64_t size = node->shape.dim[1];
    int64_t width = shape_elements(node->inputs[1]->shape);
    int64_t heads = node->shape.dim[0];
    float *cache = e->caches[node->id];
    copy_floats(cache + 2 * width * e->position, in[1], width);
    copy_floats(cache + 2 * width * e->position + width, in[2], width);

    int64_t first =
        node->attrs.attention.window ? max64(e->position + 1 - node->attrs.attention.window, 0) : 0;
    int64_t count = e->position + 1 - first;
    for (int64_t head = 0; head < heads; head++) {
        const float *keys = cache + 2 * width * first + head / (heads / (width / size)) * size;
        struct attention_row row = {
            .query = in[0] + head * size,
            .keys = keys,
            .values = keys + width,
            .count = count,
            .key_size = size,
            .value_size = size,
            .key_stride = 2 * width,
            .value_stride = 2 * width,
            .scale = node->attrs.attention.scale,
            .scores = NEW_ARRAY(scratch, double, count),
        };
        kernel_attend(&row, out + head * size);
    }
}

/* The node's own value is its cache: the last row still holds the step before. */
static void advance_cache(const struct node *node, int64_t position, const float *x, float *rows)
{
    int64_t width = node->shape.dim[1];
    float *last = rows + node->attrs.slots * width;
    if (position > 0 && position <= node->attrs.slots)
        copy_floats(rows + (position - 1) * width, last, width);
    copy_floats(last, x, width);
}

static bool run_node(const struct evaluator *e, struct arena *scratch, const struct node *node,
                     int64_t token)
{
    float *out = e->values[node->id];
    if (node->op == OP_CONSTANT) {
        struct view view = view_of_source(scratch, node, node->source);
        return read_floats(node, &view, out, e->graph->diag);
    }
    const float **in = NEW_ARRAY(scratch, const float *, node->input_count);
    for (size_t i = 0; i < node->input_count; i++)
        in[i] = e->values[node->inputs[i]->id];
    if (node->op == OP_EMBEDDING || node->op == OP_LOOKUP)
        return look_up(e, node, in[0], token, out);
    if (node->op == OP_ROPE)
        rope(node, e->position, in[0], out);
    else if (node->op == OP_CACHED_ATTENTION)
        attend_to_cache(e, scratch, node, in, out);
    else if (node->op == OP_CACHE)
        advance_cache(node, e->position, in[0], out);
    else
        kernel_run(scratch, node, in, out);
    return true;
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
