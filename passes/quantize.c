/* The pass "quantize": says how each weighted node stores its weights. No weight is read here.
 *
 * Codes reach 127 whatever the weights were, and the cores are taken to add them as they are. So a
 * compressed layer reads its input times 2^-8, and its scales make that good. Its sums are then
 * those of fp16 weights that reach 1/2 in every row.
 *
 * Sixteen levels suit only values that are nearly normal. With G a gain for each input and H a
 * Hadamard matrix on each block of them, which is its own inverse,
 *
 *     W x = (W / G H) (H G x)
 *
 * The first factor is what is rounded. The second is one grouped convolution, which all layers
 * that read x share. */
#include <fnmatch.h>
#include <string.h>

#include "ir/constant/codes.h"
#include "passes/weighted.h"
#include "support/fp16.h"
#include "support/text.h"

#define HEADROOM 256.0
enum {
    LEAST_WEIGHTS = 4096, /* fewer are read in less time than a task takes to start */
    LEAST_ROW = 32,       /* or the scales would take much of what is saved */
};

/* An old node, as the input of compressed layers. */
struct shared_input {
    const struct node **readers;
    size_t reader_count;
    bool rotates; /* some reader has a palette */
    struct node *shrunk, *rotated, *gains;
};

struct quantizer {
    enum weight_storage *storage; /* of each old node */
    bool *is_exact;               /* likewise: its weights came as integers, and stay those */
    struct shared_input *inputs;  /* likewise */
    struct node **constants;      /* likewise: copies that were needed ahead of their turn */
    const float *hadamard;
};

static bool can_compress(const struct node *node)
{
    if (!is_weighted(node))
        return false;
    struct convolution c = convolution_of(node);
    int64_t row = c.in_channels * c.kernel_height * c.kernel_width;
    bool strided = c.stride > 1 || (node->op == OP_CONV2D && node->attrs.window.stride.at[0] > 1);
    return !strided && !c.depthwise && row >= LEAST_ROW && row * c.out_channels >= LEAST_WEIGHTS;
}

/* A decoder's head is what its logits come from, with no weighted node in between. */
static void widen_head(const struct graph *graph, struct arena *arena, enum weight_storage *storage)
{
    bool *reaches = NEW_ARRAY(arena, bool, graph->node_count);
    reaches[graph->outputs[0].node->id] = true;
    for (size_t i = graph->node_count; i-- > 0;) {
        const struct node *node = graph->nodes[i];
        if (reaches[i] && storage[i] == STORAGE_LUT4)
            storage[i] = STORAGE_INT8;
        for (size_t j = 0; reaches[i] && !is_weighted(node) && j < node->input_count; j++)
            reaches[node->inputs[j]->id] = true;
    }
}

static bool apply_keep(struct rewriter *r, const struct kept_layers *keep,
                       enum weight_storage *storage)
{
    struct suggestion suggestion = {.wanted = keep->pattern};
    bool matched = false;
    for (size_t i = 0; i < r->old->node_count; i++) {
        const char *name = r->old->nodes[i]->layer->name;
        if (!is_weighted(r->old->nodes[i]))
            continue;
        suggestion_offer(&suggestion, name);
        if (strcmp(keep->pattern, name) != 0 && fnmatch(keep->pattern, name, 0) != 0)
            continue;
        matched = true;
        storage[i] = keep->storage < storage[i] ? keep->storage : storage[i];
    }
    return matched ||
           diag_error(r->graph->diag, NULL, "--keep: no layer with weights matches '%s'%s",
                      keep->pattern, suggestion_hint(&suggestion, r->graph->arena));
}

/* Narrow layers beside a wide one are the keys and values of grouped attention: few weights, whose
 * error every query head sees. */
static void widen_narrow_readers(struct shared_input *input, const struct quantizer *q)
{
    enum weight_storage *storage = q->storage;
    int64_t widest = 0;
    for (size_t i = 0; i < input->reader_count; i++)
        widest = max64(widest, input->readers[i]->inputs[1]->shape.dim[0]);
    for (size_t i = 0; i < input->reader_count; i++) {
        const struct node *reader = input->readers[i];
        if (q->is_exact[reader->id])
            continue;
        if (2 * reader->inputs[1]->shape.dim[0] <= widest)
            storage[reader->id] = STORAGE_INT8;
        input->rotates |= storage[reader->id] == STORAGE_LUT4;
    }
}

static bool choose_storage(struct rewriter *r, struct quantizer *q)
{
    const struct graph *old = r->old;
    struct arena *arena = r->graph->arena;
    for (size_t i = 0; i < old->node_count; i++) {
        const struct node *node = old->nodes[i];
        if (can_compress(node) && r->options->quantize != STORAGE_FP16)
            q->storage[i] = node->op == OP_LINEAR && node->inputs[1]->shape.dim[1] >= ROTATION_BLOCK
                                ? r->options->quantize
                                : STORAGE_INT8;
    }
    if (old->context && old->output_count > 0)
        widen_head(old, arena, q->storage);
    for (size_t i = 0; i < old->node_count; i++) {
        int bits = can_compress(old->nodes[i]) ? row_code_bits(arena, old->nodes[i]->inputs[1]) : 0;
        q->is_exact[i] = bits > 0;
        if (bits)
            q->storage[i] = bits == 4 ? STORAGE_LUT4 : STORAGE_INT8;
    }
    for (size_t i = 0; i < r->options->keep_count; i++)
        if (!apply_keep(r, &r->options->keeps[i], q->storage))
            return false;
    for (size_t i = 0; i < old->node_count; i++) {
        if (q->storage[i] == STORAGE_FP16)
            continue;
        struct shared_input *input = &q->inputs[old->nodes[i]->inputs[0]->id];
        PUSH(arena, input->readers, input->reader_count, old->nodes[i]);
    }
    for (size_t i = 0; i < old->node_count; i++)
        widen_narrow_readers(&q->inputs[i], q);
    return true;
}

/* x / HEADROOM, by the task that makes x where that has a factor to spare. `old` is what x stands
 * for, and has `uses` that ask for this. */
static struct node *shrink(struct rewriter *r, struct node *x, const struct node *old, size_t uses)
{
    struct graph *g = r->graph;
    struct attrs attrs = x->attrs;
    bool is_free = x->op == old->op && r->uses[old->id] == uses;
    bool scales = (x->op == OP_MUL || x->op == OP_ADD || op_has(x->op, TRAIT_PRODUCT)) &&
                  (attrs.epilogue.activation == OP_NONE || attrs.epilogue.activation == OP_RELU) &&
                  attrs.epilogue.scale / HEADROOM >= FP16_MIN_NORMAL;
    if (!is_free || !(scales || x->op == OP_RESHAPE || x->op == OP_PERMUTE))
        return make_with(g, OP_MUL, x, 1 / HEADROOM);

    struct node *first = scales ? NULL : shrink(r, x->inputs[0], old->inputs[0], 1);
    const struct layer *layer = g->layer;
    g->layer = x->layer;
    attrs.epilogue.scale /= scales ? HEADROOM : 1;
    x = graph_add(g, x->op, scales ? x->inputs : &first, x->input_count, &attrs);
    g->layer = layer;
    return x;
}

/* A weight of a layer whose turn may be still to come. */
static struct node *copy_constant(struct rewriter *r, const struct node *old)
{
    struct quantizer *q = r->state;
    struct graph *g = r->graph;
    bool *needed = NEW_ARRAY(g->arena, bool, old->id + 1);
    needed[old->id] = true;
    for (size_t i = old->id + 1; i-- > 0;)
        for (size_t j = 0; needed[i] && j < r->old->nodes[i]->input_count; j++)
            needed[r->old->nodes[i]->inputs[j]->id] = true;
    const struct layer *layer = g->layer;
    for (size_t i = 0; i <= old->id; i++) {
        g->layer = r->old->nodes[i]->layer;
        if (needed[i] && !q->constants[i] &&
            !(q->constants[i] = copy_node(g, r->old->nodes[i], q->constants)))
            return NULL;
    }
    g->layer = layer;
    return q->constants[old->id];
}

static struct node *in_whole_blocks(struct graph *g, struct node *x)
{
    int64_t spare = x ? -x->shape.dim[last_axis(x)] & (ROTATION_BLOCK - 1) : 0;
    if (!spare || !x->constant)
        return spare ? make_padded(g, x, last_axis(x), 0, spare, 0) : x;
    struct attrs attrs = attrs_default(OP_PAD);
    attrs.pad = (struct int_list){2, {0, spare}};
    return graph_add(g, OP_PAD, &x, 1, &attrs);
}

static struct node *make_gains(struct rewriter *r, const struct shared_input *input)
{
    struct graph *g = r->graph;
    struct node **matrices = NEW_ARRAY(g->arena, struct node *, input->reader_count);
    size_t count = 0;
    for (size_t i = 0; i < input->reader_count && count < MAX_CAT_INPUTS; i++)
        if (input->readers[i]->op == OP_LINEAR &&
            !(matrices[count++] =
                  in_whole_blocks(g, copy_constant(r, input->readers[i]->inputs[1]))))
            return NULL;
    struct attrs attrs = attrs_default(OP_COLUMN_GAINS);
    attrs.memo = NEW(r->lasting, struct constant_memo);
    attrs.memo->values = NEW_ARRAY(r->lasting, float, matrices[0]->shape.dim[1]);
    return graph_add(g, OP_COLUMN_GAINS, matrices, count, &attrs);
}

static const float *make_hadamard(struct arena *arena)
{
    float *matrix = NEW_ARRAY(arena, float, ROTATION_BLOCK *ROTATION_BLOCK);
    for (unsigned i = 0; i < ROTATION_BLOCK; i++)
        for (unsigned j = 0; j < ROTATION_BLOCK; j++)
            matrix[i * ROTATION_BLOCK + j] =
                (__builtin_parity(i & j) ? -1.0F : 1.0F) / ROTATION_NORM;
    return matrix;
}

/* H G x, as a layer of its own. The rows of x are the pixels of one row of an image. */
static struct node *rotate_input(struct rewriter *r, struct node *x, struct node *gains)
{
    const struct quantizer *q = r->state;
    struct graph *g = r->graph;
    const struct layer *layer = g->layer;
    struct layer own = {arena_printf(r->lasting, "%s.hadamard", layer->name), layer->loc};
    g->layer = arena_copy(r->lasting, &own, sizeof own);
    x = in_whole_blocks(g, x);
    if (!x || !gains)
        return NULL;
    struct shape shape = x->shape;
    int64_t width = shape.dim[shape.rank - 1], rows = shape_elements(shape) / width;
    struct attrs attrs = attrs_default(OP_CONV2D);
    attrs.window.groups = width / ROTATION_BLOCK;
    attrs.storage = STORAGE_INT8;

    struct node *kernel =
        make_values(g, (struct shape){2, {ROTATION_BLOCK, ROTATION_BLOCK}}, q->hadamard);
    kernel = make_binary(
        g, OP_MUL, kernel,
        make_reshape(g, gains, (struct shape){3, {attrs.window.groups, 1, ROTATION_BLOCK}}));
    kernel = make_reshape(g, kernel, (struct shape){4, {width, ROTATION_BLOCK, 1, 1}});
    x = make_reshape(g, x, (struct shape){4, {1, rows, 1, width}});
    x = graph_add(g, OP_CONV2D, (struct node *[]){make_swapped(g, x, 1, 3), kernel}, 2, &attrs);
    x = make_reshape(g, make_swapped(g, x, 1, 3), shape);
    g->layer = layer;
    return x;
}

static struct node *quantize_node(struct rewriter *r, struct node *node)
{
    struct quantizer *q = r->state;
    struct graph *g = r->graph;
    struct attrs attrs = node->attrs;
    attrs.storage = q->storage[r->origin->id];
    if (attrs.storage == STORAGE_FP16)
        return node;

    const struct node *old = r->origin->inputs[0];
    struct shared_input *input = &q->inputs[old->id];
    struct node *x = node->inputs[0], *weight = node->inputs[1], *bias = bias_of(node);
    if (!(r->options->backend_work & WORK_LEGALIZE)) { /* else the sums are another compiler's */
        x = input->shrunk = input->shrunk ? input->shrunk : shrink(r, x, old, input->reader_count);
        attrs.epilogue.scale *= HEADROOM;
        if (bias && !(bias = make_with(g, OP_MUL, bias, 1 / HEADROOM)))
            return NULL;
    }
    if (input->rotates && node->op == OP_LINEAR && !q->is_exact[r->origin->id]) {
        if (!input->rotated) {
            input->gains = make_gains(r, input);
            input->rotated = rotate_input(r, x, input->gains);
        }
        x = input->rotated;
        weight = make_binary(g, OP_ROTATE, in_whole_blocks(g, weight), input->gains);
    }

    /* No record shows a table and a palette in one stream. */
    enum op activation = attrs.epilogue.activation;
    if (attrs.storage != STORAGE_LUT4 || !op_needs_table(activation))
        return make_like(g, node, x, weight, bias, &attrs);
    struct attrs apart = attrs_default(activation);
    apart.activation = attrs.epilogue.parameters;
    attrs.epilogue.activation = OP_NONE;
    x = make_like(g, node, x, weight, bias, &attrs);
    return graph_add(g, activation, &x, 1, &apart);
}

bool quantize(struct rewriter *r)
{
    struct arena *arena = r->graph->arena;
    size_t count = r->old->node_count;
    struct quantizer q = {NEW_ARRAY(arena, enum weight_storage, count),
                          NEW_ARRAY(arena, bool, count),
                          NEW_ARRAY(arena, struct shared_input, count),
                          NEW_ARRAY(arena, struct node *, count), make_hadamard(r->lasting)};
    r->state = arena_copy(arena, &q, sizeof q);
    return choose_storage(r, r->state) && rewrite_graph(r, quantize_node, false);
}
