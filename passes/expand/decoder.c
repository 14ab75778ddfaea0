/* A decoder's embedding and rope, as rows that the host looks up. */
#include "passes/expand/decoder.h"

#include <math.h>

struct decoder_row {
    const struct node *made_for;
    struct node *row; /* rope's cosines and sines */
};

static struct node *make_lookup(struct graph *g, struct node *table, struct shape shape,
                                bool by_position, int64_t start, int64_t step, int64_t count)
{
    struct attrs attrs = attrs_default(OP_LOOKUP);
    attrs.lookup.shape = (struct int_list){shape.rank, {shape.dim[0], shape.dim[1]}};
    attrs.lookup.by_position = by_position;
    attrs.lookup.start = start;
    attrs.lookup.step = step;
    attrs.lookup.count = count;
    return graph_add(g, OP_LOOKUP, &table, 1, &attrs);
}

struct node *decompose_embedding(struct rewriter *r, struct node *node)
{
    int64_t width = node->shape.dim[1];
    return make_lookup(r->graph, node->inputs[0], node->shape, false, 0, width, width);
}

static bool can_share_row(const struct node *node, const struct node *other)
{
    const struct rope_attrs *a = &node->attrs.rope;
    const struct rope_attrs *b = &other->attrs.rope;
    return node->shape.dim[1] == other->shape.dim[1] && a->theta == b->theta &&
           a->scaling == b->scaling && a->factor == b->factor &&
           a->low_freq_factor == b->low_freq_factor && a->high_freq_factor == b->high_freq_factor &&
           a->original_context == b->original_context;
}

/* Nodes with the same settings share their rows. A new entry has none yet. */
static struct decoder_row *shared_row(struct rewriter *r, struct decoder_rows *known,
                                      const struct node *node)
{
    for (size_t i = 0; i < known->count; i++)
        if (can_share_row(node, known->rows[i].made_for))
            return &known->rows[i];
    PUSH(r->graph->arena, known->rows, known->count, (struct decoder_row){.made_for = node});
    return &known->rows[known->count - 1];
}

/* For each position: the cosines twice, the negated sines, the sines. */
static struct node *rope_row(struct rewriter *r, const struct node *node)
{
    int64_t size = node->shape.dim[1];
    int64_t half = size / 2;
    int64_t context = r->graph->context;
    float *table = NEW_ARRAY(r->lasting, float, context * 2 * size);
    for (int64_t pair = 0; pair < half; pair++) {
        double frequency = rope_frequency(&node->attrs.rope, size, pair);
        for (int64_t position = 0; position < context; position++) {
            float *row = table + position * 2 * size + pair;
            row[0] = row[half] = (float)cos((double)position * frequency);
            row[size + half] = (float)sin((double)position * frequency);
            row[size] = -row[size + half];
        }
    }
    const struct layer *layer = r->graph->layer;
    r->graph->layer = arena_copy(r->lasting, &(struct layer){"rope", layer->loc}, sizeof *layer);
    struct node *values = make_values(r->graph, (struct shape){2, {context, 2 * size}}, table);
    struct node *row =
        make_lookup(r->graph, values, (struct shape){1, {2 * size}}, true, 0, 2 * size, 2 * size);
    r->graph->layer = layer;
    return row;
}

/* With x = [a, b] in halves: x * [cos, cos] + [b * -sin, a * sin]. */
struct node *decompose_rope(struct rewriter *r, struct decoder_rows *known, struct node *node)
{
    struct graph *g = r->graph;
    struct decoder_row *shared = shared_row(r, known, node);
    if (!shared->row)
        shared->row = rope_row(r, node);
    struct node *x = node->inputs[0];
    int64_t size = x->shape.dim[1];
    int64_t half = size / 2;
    struct node *crossed[2];
    for (int i = 0; i < 2; i++) {
        struct node *sines = make_slice(g, shared->row, 0, size + i * half, half);
        crossed[i] = make_binary(g, OP_MUL, make_slice(g, x, 1, (1 - i) * half, half), sines);
    }
    struct node *turned = make_cat(g, crossed, 2, 1);
    struct node *cosines = make_slice(g, shared->row, 0, 0, size);
    return make_binary(g, OP_ADD, make_binary(g, OP_MUL, x, cosines), turned);
}
