/* The pass "attend": a decoder's attention, as products over a cache. It comes after "prefill",
 * since one token and a chunk of them are best served in different ways.
 *
 * Either way the new keys and values go to fixed rows after the cache's slots, and attention is
 * over the whole. A mask hides the slots that hold no earlier position. */
#include "ir/mask.h"
#include "passes/expand/norms.h"
#include "support/fp16.h"

enum { CACHE_ALIGNMENT = DMA_ALIGNMENT / 2 }; /* the positions in a line */

/* What attentions with the same settings share. */
struct shared {
    const struct node *made_for;
    struct node *mask, *selector;
};

struct attender {
    struct shared *known;
    size_t count;
};

/* A new entry has nothing yet. */
static struct shared *find_shared(struct rewriter *r, const struct node *node)
{
    struct attender *a = r->state;
    for (struct shared *s = a->known; s && s < a->known + a->count; s++)
        if (shape_equal(node->shape, s->made_for->shape) &&
            shape_equal(node->inputs[1]->shape, s->made_for->inputs[1]->shape) &&
            node->attrs.attention.window == s->made_for->attrs.attention.window &&
            node->attrs.attention.scale == s->made_for->attrs.attention.scale)
            return s;
    PUSH(r->graph->arena, a->known, a->count, (struct shared){.made_for = node});
    return &a->known[a->count - 1];
}

/* A layer with a window keeps a ring, in which position p has slot p % slots. The ring holds a
 * chunk more than the window, so that no token of a chunk sees a slot that the chunk will take. */
static int64_t cache_slots(const struct rewriter *r, int64_t window)
{
    int64_t context = r->graph->context;
    int64_t chunk = max64(min64(r->options->prefill, context), 1);
    int64_t earlier = window ? min64(window - 1 + chunk - 1, context - 1) : context - 1;
    return align_up(max64(earlier, 1), CACHE_ALIGNMENT);
}

/* [rows, slots + rows]. A token sees the slots that are in its window and before the chunk, and
 * then the chunk's own rows in its window. */
static struct node *chunk_mask(struct rewriter *r, int64_t rows, int64_t window)
{
    struct graph *g = r->graph;
    int64_t slots = cache_slots(r, window);
    struct node *stored = make_position_mask(g, r->lasting, (struct mask_reach){1, window}, slots,
                                             (struct shape){1, {slots}});
    struct node *near = make_position_mask(g, r->lasting, (struct mask_reach){1, window}, slots,
                                           (struct shape){2, {rows, slots}});
    float *own = NEW_ARRAY(r->lasting, float, rows *rows);
    for (int64_t i = 0; i < rows * rows; i++) {
        int64_t back = i / rows - i % rows;
        own[i] = back >= 0 && (!window || back < window) ? 0 : (float)-FP16_MAX;
    }
    struct node *parts[2] = {make_binary(g, OP_MINIMUM, near, stored)};
    parts[1] = make_values(g, (struct shape){2, {rows, rows}}, own);
    return make_cat(g, parts, 2, 1);
}

/* A step's own key is always in view. */
static struct node *make_mask(struct rewriter *r, const struct attention_attrs *attrs)
{
    struct graph *g = r->graph;
    const struct layer *layer = g->layer;
    int64_t slots = cache_slots(r, attrs->window);
    g->layer = arena_copy(r->lasting, &(struct layer){"mask", layer->loc}, sizeof *layer);
    struct node *mask =
        attrs->rows ? chunk_mask(r, attrs->rows, attrs->window)
                    : make_position_mask(g, r->lasting, (struct mask_reach){1, attrs->window},
                                         slots, (struct shape){1, {slots + 1}});
    g->layer = layer;
    return mask;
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

/* Each is [slots + rows, key heads * d]. Keys have their positions contiguous, and values their
 * features. */
struct caches {
    struct node *keys, *values;
};

static struct node *make_capped(struct graph *g, struct node *scores, double cap)
{
    struct attrs attrs = attrs_default(OP_SOFTCAP);
    attrs.activation.alpha = cap;
    struct node *capped = graph_add(g, OP_SOFTCAP, &scores, 1, &attrs);
    return capped ? op_def(OP_SOFTCAP)->lower(g, capped) : NULL;
}

static struct node *weigh_values(struct graph *g, const struct node *node, struct node *queries,
                                 struct caches caches, struct node *mask)
{
    struct node *scores = make_binary(g, OP_MATMUL, queries, make_transpose(g, caches.keys));
    if (node->attrs.attention.softcap > 0)
        scores = make_capped(g, scores, node->attrs.attention.softcap);
    scores = make_binary(g, OP_ADD, scores, mask);
    if (!scores)
        return NULL;
    scores->attrs.may_overflow = true;

    /* The cores may drop a product below 2^-15. A boost of 1 for every 8 positions keeps that loss
     * under 2^-12 up to 512 of them. It stops at 64, since values must stay below 32,768 / boost.
     */
    int64_t window = node->attrs.attention.window;
    int64_t seen = window ? min64(window, g->context) : g->context;
    double boost = (double)(INT64_C(1) << min64(ceil_log2(ceil_div(seen, 8)), 6));
    return make_scaled(g, OP_MATMUL, make_softmax(g, scores, last_axis(scores), boost),
                       caches.values, 1 / boost);
}

/* A task has one kernel, so a product for each key head would cost two tasks a head. Instead each
 * query is spread over the width of all key heads, with zeros but for its own, and two products
 * serve the whole layer. The wasted arithmetic is less than reading the cache takes.
 *
 *     queries  [heads, key heads * d]
 *     scores   [heads, slots + 1]
 *     mixed    [key heads, heads of each, key heads, d], of which the diagonal is wanted */
static struct node *attend_one(struct graph *g, const struct node *node, struct caches caches,
                               const struct shared *shared)
{
    int64_t heads = node->shape.dim[0];
    int64_t size = node->shape.dim[1];
    int64_t key_heads = node->inputs[1]->shape.dim[0];
    struct node *queries = make_reshape(g, node->inputs[0], (struct shape){3, {heads, 1, size}});
    queries = make_binary(g, OP_MUL, shared->selector, queries);
    queries = make_reshape(g, queries, (struct shape){2, {heads, key_heads * size}});
    struct node *mixed =
        make_reshape(g, weigh_values(g, node, queries, caches, shared->mask),
                     (struct shape){4, {key_heads, heads / key_heads, key_heads, size}});
    return make_reshape(g, make_laid_out(g, OP_COPY, make_unary(g, OP_DIAGONAL, mixed), 0, 2),
                        node->shape);
}

/* The rows of one head fill a task, so nothing is spread. Key heads take turns, which keeps the
 * scores that are alive at once small: [heads of each, rows, slots + rows]. */
static struct node *attend_many(struct graph *g, const struct node *node, struct caches caches,
                                const struct shared *shared)
{
    int64_t size = node->shape.dim[2];
    int64_t key_heads = node->inputs[1]->shape.dim[1];
    int64_t group = node->shape.dim[1] / key_heads;
    struct node *queries =
        make_swapped(g, make_multiple(g, node->inputs[0], node->attrs.attention.scale), 0, 1);
    struct node **mixed = NEW_ARRAY(g->arena, struct node *, key_heads);
    for (int64_t head = 0; head < key_heads; head++) {
        struct caches own = {make_slice(g, caches.keys, 1, head * size, size), NULL};
        own.values = make_slice(g, caches.values, 1, head * size, size);
        mixed[head] = weigh_values(g, node, make_slice(g, queries, 0, head * group, group), own,
                                   shared->mask);
    }
    return make_swapped(g, make_cat(g, mixed, (size_t)key_heads, 0), 0, 1);
}

static struct node *attend_node(struct rewriter *r, struct node *node)
{
    if (node->op != OP_CACHED_ATTENTION)
        return node;
    struct graph *g = r->graph;
    int64_t rows = max64(node->attrs.attention.rows, 1);
    struct shared *shared = find_shared(r, node);
    if (!shared->mask) {
        shared->mask = make_mask(r, &node->attrs.attention);
        shared->selector = rows == 1 ? head_selector(r, node) : NULL;
    }
    int64_t slots = cache_slots(r, node->attrs.attention.window);
    struct shape flat = {2, {rows, shape_elements(node->inputs[1]->shape) / rows}};
    struct caches caches = {
        make_laid_out(g, OP_CACHE, make_reshape(g, node->inputs[1], flat), slots, 0), NULL};
    caches.values = make_laid_out(g, OP_CACHE, make_reshape(g, node->inputs[2], flat), slots, 1);
    return (rows == 1 ? attend_one : attend_many)(g, node, caches, shared);
}

/* Runs one more pass over what the last has made. */
static bool then(struct rewriter *r, bool (*pass)(struct rewriter *))
{
    r->old = r->graph;
    r->graph = graph_create(r->old->arena, r->old->diag);
    return pass(r);
}

bool attend(struct rewriter *r)
{
    const struct graph *old = r->old;
    r->state = NEW(r->graph->arena, struct attender);
    if (!rewrite_graph(r, attend_node, false))
        return false;
    if (!old->context)
        return true;
    /* A chunk is run only for its caches, which pruning keeps. */
    const struct node *first = old->outputs[0].node;
    if (first->op == OP_CACHED_ATTENTION && first->attrs.attention.rows)
        r->graph->output_count = 0;
    return then(r, simplify) && then(r, fuse) && then(r, band) && then(r, tile_sums);
}
