#include "frontend/nodes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

char *format_shape(struct arena *arena, const int64_t *dims, size_t rank)
{
    struct text text = {.arena = arena};
    text_printf(&text, "[");
    for (size_t i = 0; i < rank; i++)
        text_printf(&text, "%s%" PRId64, i ? ", " : "", dims[i]);
    text_printf(&text, "]");
    return text.data;
}

bool reader_shape(struct graph_reader *r, const char *name, const int64_t *dims, size_t rank,
                  struct shape *shape, const struct loc *loc)
{
    if (rank > MAX_RANK)
        return diag_error(r->diag, loc, "'%s' has rank %zu; the limit is %d", name, rank, MAX_RANK);
    *shape = (struct shape){.rank = rank ? (int)rank : 1, .dim = {1}};
    double elements = 1;
    for (size_t i = 0; i < rank; i++) {
        if (dims[i] < 1)
            return diag_error(r->diag, loc, "'%s' has shape %s; every size must be at least 1",
                              name, format_shape(r->arena, dims, rank));
        shape->dim[i] = dims[i];
        elements *= (double)dims[i];
    }
    if (elements > (double)MAX_ELEMENTS)
        return diag_error(r->diag, loc, "'%s' has shape %s; the limit is %" PRId64 " elements",
                          name, format_shape(r->arena, dims, rank), MAX_ELEMENTS);
    return true;
}

void reader_output(struct graph_reader *r, const char *name, struct node *node,
                   const struct loc *loc)
{
    if (!node)
        return;
    graph_begin_layer(r->graph, name, loc);
    graph_output(r->graph, name, node);
}

static bool begin_layer(struct graph_reader *r, const char *name, const struct loc *loc)
{
    if (r->graph->node_count >= MAX_MODEL_NODES)
        return diag_error(r->diag, loc, "the model has more than the limit of %d nodes",
                          MAX_MODEL_NODES);
    graph_begin_layer(r->graph, name, loc);
    return true;
}

struct node *reader_number(struct graph_reader *r, double value, const struct loc *loc)
{
    if (isnan(value)) {
        diag_error(r->diag, loc, "NaN cannot be an operand");
        return NULL;
    }
    struct shape one = {.rank = 1, .dim = {1}};
    return begin_layer(r, "number", loc) ? graph_fill(r->graph, one, value) : NULL;
}

struct node *reader_constant(struct graph_reader *r, const struct source *source,
                             struct shape shape, const struct loc *loc)
{
    if (!begin_layer(r, source->name, loc))
        return NULL;
    return graph_constant(r->graph, shape, source);
}

/* A norm with a bias and no weight has a weight of ones. */
static struct node *stand_in(struct graph_reader *r, enum op op, struct node *const *inputs,
                             size_t index)
{
    const char *const *names = op_def(op)->inputs;
    bool is_norm = op_def(op)->min_inputs <= index && index + 1 < op_def(op)->max_inputs &&
                   index < MAX_NAMED_INPUTS && names[index] && strcmp(names[index], "weight") == 0;
    if (is_norm)
        return graph_fill(r->graph, inputs[index + 1]->shape, 1);
    diag_error(r->diag, r->graph->layer->loc, "input %zu of '%s' cannot be left out", index + 1,
               op_name(op));
    return NULL;
}

struct node *reader_operation(struct graph_reader *r, const char *name, const struct loc *loc,
                              struct attrs_builder *builder, struct node **inputs, size_t count)
{
    if (!attrs_finish(builder, loc) || !begin_layer(r, name, loc))
        return NULL;
    if (op_has(builder->op, TRAIT_DECODER))
        r->graph->context = r->context;
    while (count && !inputs[count - 1])
        count--;
    for (size_t i = 0; i < count; i++) {
        inputs[i] = inputs[i] ? inputs[i] : stand_in(r, builder->op, inputs, i);
        if (!inputs[i])
            return NULL;
    }
    struct node *result = graph_add(r->graph, builder->op, inputs, count, &builder->attrs);
    reader_note_result(r, name, result);
    return result;
}

void reader_note_result(struct graph_reader *r, const char *name, struct node *node)
{
    if (r->options->tap_count && node)
        names_set(&r->results, name, node);
}
