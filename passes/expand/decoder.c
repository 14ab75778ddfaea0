/* A decoder's embedding and rope, as rows that the host looks up. */
#include "passes/expand/decoder.h"

#include <math.h>

struct decoder_row {
    struct turning turning;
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
    return make_lookup(r->graph, node->inputs[0], node->shape, node->attrs.lookup.by_position, 0,
                       width, width);
}

/* For each position: the cosines twice, the negated sines, the sines. */
static struct node *rope_row(struct rewriter *r, struct turning turning)
{
    int64_t half = turning.pairs;
    int64_t size = 2 * half;
    int64_t context = r->graph->context;
    float *table = NEW_ARRAY(r->lasting, float, context * 2 * size);
    for (int64_t position = 0; position < context; position++) {
        for (int64_t pair = 0; pair < half; pair++) {
            float *row = table + position * 2 * size + pair;
            double angle = (double)position * turning.frequencies[pair];
            row[0] = row[half] = (float)(turning.gain * cos(angle));
            row[size + half] = (float)(turning.gain * sin(angle));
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

/* Ropes that turn alike share their row. */
static struct node *shared_row(struct rewriter *r, struct decoder_rows *known,
                               struct turning turning)
{
    for (size_t i = 0; i < known->count; i++)
        if (turn_alike(turning, known->rows[i].turning))
            return known->rows[i].row;
    struct node *row = rope_row(r, turning);
    PUSH(r->graph->arena, known->rows, known->count, ((struct decoder_row){turning, row}));
    return row;
}

/* With x = [a, b] in halves: x * [cos, cos] + [b * -sin, a * sin]. */
struct node *decompose_rope(struct rewriter *r, struct decoder_rows *known, struct node *node)
{
    struct graph *g = r->graph;
    struct turning turning = rope_turning(g->arena, node, g->diag);
    struct node *row = turning.frequencies ? shared_row(r, known, turning) : NULL;
    if (!row)
        return NULL;
    int64_t half = turning.pairs;
    int64_t size = 2 * half;
    int64_t still = node->shape.dim[1] - size;
    struct node *x = node->inputs[0];
    struct node *crossed[2];
    for (int i = 0; i < 2; i++) {
        struct node *sines = make_slice(g, row, 0, size + i * half, half);
        crossed[i] = make_binary(g, OP_MUL, make_slice(g, x, 1, (1 - i) * half, half), sines);
    }
    struct node *turned = make_cat(g, crossed, 2, 1);
    struct node *cosines = make_slice(g, row, 0, 0, size);
    struct node *straight =
        make_binary(g, OP_MUL, still ? make_slice(g, x, 1, 0, size) : x, cosines);
    struct node *parts[2] = {make_binary(g, OP_ADD, straight, turned)};
    if (!still)
        return parts[0];
    parts[1] = make_slice(g, x, 1, size, still);
    return make_cat(g, parts, 2, 1);
}
