/* What a decoder does for one token, as rows that the host looks up and products over a cache. */
#include "passes/expand/decoder.h"

#include <math.h>

#include "ir/mask.h"
#include "passes/expand/norms.h"

enum { CACHE_ALIGNMENT = DMA_ALIGNMENT / 2 }; /* the positions in a line */

struct decoder_row {
    const struct node *made_for;
    struct node *row;      /* rope's cosines and sines, or attention's mask */
    struct node *selector; /* attention's */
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
    if (node->op != other->op)
        return false;
    if (node->op != OP_ROPE)
        return shape_equal(node->shape, other->shape) &&
               shape_equal(node->inputs[1]->shape, other->inputs[1]->shape) &&
               node->attrs.attention.window == other->attrs.attention.window &&
               node->attrs.attention.scale == other->attrs.attention.scale;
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

/* The cache has only earlier positions. This token's own key follows them, always in view. */
static struct node *mask_row(struct rewriter *r, int64_t slots, int64_t window)
{
    const struct layer *layer = r->graph->layer;
    r->graph->layer = arena_copy(r->lasting, &(struct layer){"mask", layer->loc}, sizeof *layer);
    struct node *row = make_position_mask(r->graph, r->lasting, (struct mask_reach){1, window},
                                          slots, (struct shape){1, {slots + 1}});
    r->graph->layer = layer;
    return row;
}

/* [heads, key heads, d]: the scale where a head meets its own key head, else zero. */
static struct node *head_selector(struct rewriter *r, const struct node *node)
{
    struct graph *g = r->graph;
    int64_t heads = node->shape.dim[0];
    int64_t key_heads = node->inputs[1]->shape.dim[0];
    float *own = NEW_ARRAY(r->lasting, float, heads *key_heads);
    for (int64_t head = 0; head < heads; head++)
        own[head * key_heads + head / (heads / key_heads)] = 1;
    struct node *scale =
        graph_fill(g, (struct shape){1, {node->shape.dim[1]}}, node->attrs.attention.scale);
    return make_binary(g, OP_MUL, make_values(g, (struct shape){3, {heads, key_heads, 1}}, own),
                       scale);
}

static struct node *make_laid_out(struct graph *g, enum op op, struct node *x, int64_t slots,
                                  int inner)
{
    struct attrs attrs = attrs_default(op);
    attrs.slots = slots;
    attrs.layout.chosen = true;
    attrs.layout.inner = inner;
    return graph_add(g, op, &x, 1, &attrs);
}

/* A task has one kernel, so a product for each key head would cost two tasks a head. Instead each
 * query is spread over the width of all key heads, with zeros but for its own, and two products
 * serve the whole layer. The wasted arithmetic is less than reading the cache takes.
 *
 *     queries  [heads, key heads * d]
 *     keys     [slots + 1, key heads * d], positions contiguous
 *     scores   [heads, slots + 1]
 *     values   [slots + 1, key heads * d], features contiguous
 *     mixed    [key heads, heads of each, key heads, d], of which the diagonal is wanted */
struct node *legalize_cached_attention(struct rewriter *r, struct decoder_rows *known,
                                       struct node *node)
{
    struct graph *g = r->graph;
    int64_t heads = node->shape.dim[0];
    int64_t size = node->shape.dim[1];
    int64_t key_heads = node->inputs[1]->shape.dim[0];
    struct shape row = {2, {1, key_heads * size}};
    int64_t slots = align_up(max64(g->context - 1, 1), CACHE_ALIGNMENT);
    struct decoder_row *shared = shared_row(r, known, node);
    if (!shared->row) {
        shared->row = mask_row(r, slots, node->attrs.attention.window);
        shared->selector = head_selector(r, node);
    }

    struct node *keys = make_laid_out(g, OP_CACHE, make_reshape(g, node->inputs[1], row), slots, 0);
    struct node *values =
        make_laid_out(g, OP_CACHE, make_reshape(g, node->inputs[2], row), slots, 1);
    struct node *queries = make_reshape(g, node->inputs[0], (struct shape){3, {heads, 1, size}});
    queries = make_binary(g, OP_MUL, shared->selector, queries);
    queries = make_reshape(g, queries, (struct shape){2, {heads, row.dim[1]}});
    struct node *scores = make_binary(g, OP_MATMUL, queries, make_transpose(g, keys));
    scores = make_binary(g, OP_ADD, scores, shared->row);
    if (scores)
        scores->attrs.may_overflow = true;

    /* The cores may drop a product below 2^-15. A boost of 1 for every 8 positions keeps that loss
     * under 2^-12 up to 512 of them. It stops at 64, since values must stay below 32,768 / boost.
     */
    double boost = (double)(INT64_C(1) << min64(ceil_log2(ceil_div(g->context, 8)), 6));
    struct node *mixed =
        make_scaled(g, OP_MATMUL, make_softmax(g, scores, 1, boost), values, 1 / boost);
    mixed =
        make_reshape(g, mixed, (struct shape){4, {key_heads, heads / key_heads, key_heads, size}});
    return make_reshape(g, make_laid_out(g, OP_COPY, make_unary(g, OP_DIAGONAL, mixed), 0, 2),
                        node->shape);
}
