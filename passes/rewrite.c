#include "passes/rewrite.h"

#include <math.h>

#include "support/fp16.h"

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

static struct node *copy_node(struct graph *graph, const struct node *old, struct node **copies)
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
    for (size_t i = 0; i < old->node_count; i++) {
        graph_prefetch(old, i + NODES_AHEAD);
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

bool is_known_to_exceed(const struct node *node, double limit)
{
    const struct source *source = node->source;
    if (!source || source->kind != SOURCE_VALUES)
        return source && source->kind == SOURCE_FILL && fabs(source->fill) > limit;
    int64_t count = shape_elements(node->shape);
    for (int64_t i = 0; i < count; i++)
        if (fabsf(source->values[i]) > limit)
            return true;
    return false;
}

struct node *make_unary(struct graph *g, enum op op, struct node *x)
{
    return graph_add(g, op, &x, 1, NULL);
}

struct node *make_binary(struct graph *g, enum op op, struct node *a, struct node *b)
{
    return make_scaled(g, op, a, b, 1);
}

struct node *make_scaled(struct graph *g, enum op op, struct node *a, struct node *b, double scale)
{
    struct attrs attrs = attrs_default(op);
    attrs.scale = scale;
    return graph_add(g, op, (struct node *[]){a, b}, 2, &attrs);
}

struct node *make_number(struct graph *g, double value)
{
    return graph_fill(g, (struct shape){1, {1}}, value);
}

struct node *make_values(struct graph *g, struct shape shape, const float *values)
{
    struct source source = {.kind = SOURCE_VALUES, .dtype = DTYPE_F32, .fd = -1, .values = values};
    return graph_constant(g, shape, &source);
}

struct node *make_multiple(struct graph *g, struct node *x, double factor)
{
    /* Beyond 2^40 either way, every product of a finite fp16 value is zero or overflows. */
    if (fabs(factor) < 0x1p-41)
        factor = 0;
    factor = fmax(fmin(factor, 0x1p41), -0x1p41);
    if (fabs(factor) > FP16_MAX)
        return make_multiple(g, make_multiple(g, x, 0x1p14), factor * 0x1p-14);
    if (factor != 0 && fabs(factor) < FP16_MIN_NORMAL)
        return make_multiple(g, make_multiple(g, x, factor * 0x1p14), 0x1p-14);
    return make_binary(g, OP_MUL, x, make_number(g, factor));
}

struct node *make_clamp(struct graph *g, struct node *x, double low, double high)
{
    struct attrs attrs = attrs_default(OP_CLAMP);
    attrs.min = low;
    attrs.max = high;
    return graph_add(g, OP_CLAMP, &x, 1, &attrs);
}

struct node *make_reshape(struct graph *g, struct node *x, struct shape shape)
{
    if (x && shape_equal(x->shape, shape))
        return x;
    struct attrs attrs = attrs_default(OP_RESHAPE);
    attrs.shape.count = shape.rank;
    for (int axis = 0; axis < shape.rank; axis++)
        attrs.shape.at[axis] = shape.dim[axis];
    return graph_add(g, OP_RESHAPE, &x, 1, &attrs);
}

struct node *make_permute(struct graph *g, struct node *x, struct int_list order)
{
    struct attrs attrs = attrs_default(OP_PERMUTE);
    attrs.dims = order;
    return graph_add(g, OP_PERMUTE, &x, 1, &attrs);
}

struct node *make_transpose(struct graph *g, struct node *x)
{
    if (!x)
        return NULL;
    struct int_list order = {x->shape.rank, {0, 1, 2, 3}};
    order.at[last_axis(x)]--;
    order.at[last_axis(x) - 1]++;
    return make_permute(g, x, order);
}

struct node *make_slice(struct graph *g, struct node *x, int axis, int64_t start, int64_t count)
{
    return make_strided(g, x, axis, start, count, 1);
}

struct node *make_strided(struct graph *g, struct node *x, int axis, int64_t start, int64_t count,
                          int64_t step)
{
    if (x && count == x->shape.dim[axis])
        return x;
    struct attrs attrs = attrs_default(OP_SLICE);
    attrs.dim = axis;
    attrs.start = start;
    attrs.end = start + (count - 1) * step + 1;
    attrs.step = step;
    return graph_add(g, OP_SLICE, &x, 1, &attrs);
}

struct node *make_cat(struct graph *g, struct node *const *parts, size_t count, int axis)
{
    struct attrs attrs = attrs_default(OP_CAT);
    attrs.dim = axis;
    return count == 1 ? parts[0] : graph_add(g, OP_CAT, parts, count, &attrs);
}

struct node *make_padded(struct graph *g, struct node *x, int axis, int64_t before, int64_t after,
                         double value)
{
    if (!x)
        return NULL;
    struct node *parts[3];
    size_t count = 0;
    struct shape border = x->shape;
    border.dim[axis] = before;
    if (before > 0)
        parts[count++] = graph_fill(g, border, value);
    parts[count++] = make_slice(g, x, axis, max64(-before, 0),
                                x->shape.dim[axis] + min64(before, 0) + min64(after, 0));
    border.dim[axis] = after;
    if (after > 0)
        parts[count++] = graph_fill(g, border, value);
    return make_cat(g, parts, count, axis);
}

struct node *make_tree(struct graph *g, enum op op, struct node **parts, size_t count)
{
    for (size_t gap = 1; gap < count; gap *= 2)
        for (size_t i = 0; i + gap < count; i += 2 * gap)
            parts[i] = make_binary(g, op, parts[i], parts[i + gap]);
    return parts[0];
}

struct attrs reduce_over(int axis)
{
    struct attrs attrs = attrs_default(OP_REDUCE);
    attrs.dims = (struct int_list){1, {axis}};
    return attrs;
}

struct node *make_reduce(struct graph *g, struct node *x, const struct attrs *attrs)
{
    return graph_add(g, OP_REDUCE, &x, 1, attrs);
}

struct node *make_per_channel(struct graph *g, struct node *vector, int trailing)
{
    if (!vector)
        return NULL;
    return make_reshape(g, vector,
                        (struct shape){1 + trailing, {shape_elements(vector->shape), 1, 1, 1}});
}
