/* The pass "prefill": from the graph of a decoder's step to one that takes many tokens at once.
 * Every node that is not constant gains a leading axis of rows, one for each token:
 *
 *     [1, n] -> [rows, n]        [heads, d] -> [rows, heads, d]
 *
 * It runs once the weights have their final cuts, so both graphs ask for the same packed weights.
 * Its outputs are the attentions, for the keys and values that they store. So the head drops out,
 * and a prompt's last token takes a step. */
#include "passes/weighted.h"

struct widener {
    struct rewriter *r;
    struct graph *g;
    int64_t rows;
    /* For each old node: its copy if it is constant, and else its rows, in any shape. */
    struct node **copies;
};

/* How the operands of one node are seen: all with `rank` axes, and then the rows either before
 * those (a `shift` of 1) or in place of a first axis that is 1 in all of them. */
struct frame {
    int rank, shift;
};

static bool works_along_first_axis(const struct node *node, int rank)
{
    const struct attrs *attrs = &node->attrs;
    switch (node->op) {
    case OP_REDUCE:
        return attrs->reduce.dims.at[0] == 0;
    case OP_PERMUTE:
        return attrs->order.at[0] != 0;
    case OP_SLICE:
        return attrs->slice.dim == 0;
    case OP_CAT:
    case OP_SOFTMAX:
        return attrs->dim == 0;
    case OP_MATMUL:
    case OP_CACHED_ATTENTION:
        return rank == 2;
    default:
        return rank == 1;
    }
}

static struct frame frame_of(const struct node *node)
{
    size_t count = op_has(node->op, TRAIT_WEIGHTED) ? 1 : node->input_count;
    struct frame frame = {node->shape.rank, 0};
    for (size_t i = 0; i < count; i++)
        frame.rank = (int)max64(frame.rank, node->inputs[i]->shape.rank);
    frame.shift = works_along_first_axis(node, frame.rank) ||
                  shape_with_rank(node->shape, frame.rank).dim[0] > 1;
    for (size_t i = 0; i < count; i++)
        frame.shift |= shape_with_rank(node->inputs[i]->shape, frame.rank).dim[0] > 1;
    return frame;
}

static void shift_attrs(const struct widener *w, enum op op, struct attrs *attrs, int shift)
{
    attrs->layout = attrs_default(op).layout;
    if (op == OP_REDUCE) {
        for (int i = 0; i < attrs->reduce.dims.count; i++)
            attrs->reduce.dims.at[i] += shift;
    } else if (op == OP_PERMUTE && shift) {
        for (int i = attrs->order.count++; i > 0; i--)
            attrs->order.at[i] = attrs->order.at[i - 1] + 1;
        attrs->order.at[0] = 0;
    } else if (op == OP_SLICE) {
        attrs->slice.dim += shift;
    } else if (op == OP_CAT || op == OP_SOFTMAX) {
        attrs->dim += shift;
    } else if (op == OP_CACHED_ATTENTION) {
        attrs->attention.rows = w->rows;
    }
}

/* The rows of an old node in a frame. A constant is repeated. */
static struct node *rows_of(struct widener *w, const struct node *old, struct frame frame)
{
    struct shape shape =
        shape_with_rank(shape_with_rank(old->shape, frame.rank), frame.rank + frame.shift);
    shape.dim[0] = w->rows;
    if (old->constant)
        return make_expanded(w->g, w->copies[old->id], shape);
    return w->copies[old->id] = make_reshape(w->g, w->copies[old->id], shape);
}

static struct node *widen_lookup(struct widener *w, const struct node *node)
{
    struct attrs attrs = attrs_default(OP_LOOKUP);
    attrs.lookup = node->attrs.lookup;
    attrs.lookup.rows = w->rows;
    attrs.lookup.shape = (struct int_list){2, {w->rows, shape_elements(node->shape)}};
    return graph_add(w->g, OP_LOOKUP, &w->copies[node->inputs[0]->id], 1, &attrs);
}

/* Weights that are cut for a step need not fit kernel memory, so a task takes one work unit. */
static struct node *widen_linear(struct widener *w, const struct node *node)
{
    struct graph *g = w->g;
    struct convolution c = convolution_of(node);
    int64_t rows = w->rows * c.out_width;
    struct node *x = w->copies[node->inputs[0]->id] =
        make_reshape(g, w->copies[node->inputs[0]->id], (struct shape){2, {rows, c.in_channels}});
    bool streams = core_stream_bytes(w->r->options->target, &c) > KERNEL_MEMORY_BYTES;
    int64_t most = streams && !(w->r->options->backend_work & WORK_TILE) ? BATCH_PIXELS : INT32_MAX;
    size_t count = (size_t)ceil_div(rows, most);
    struct node **parts = NEW_ARRAY(g->arena, struct node *, count);
    struct attrs attrs = node->attrs;
    shift_attrs(w, OP_LINEAR, &attrs, 0);
    for (size_t i = 0; i < count; i++) {
        int64_t first = (int64_t)i * most;
        struct node *part = count > 1 ? make_slice(g, x, 0, first, min64(most, rows - first)) : x;
        parts[i] = make_like(g, node, part, w->copies[node->inputs[1]->id],
                             bias_of(node) ? w->copies[bias_of(node)->id] : NULL, &attrs);
    }
    return make_cat(g, parts, count, 0);
}

/* A convolution of one pixel takes the tokens as a row of pixels; as images each is a task. */
static struct node *widen_pixel(struct widener *w, const struct node *node)
{
    struct graph *g = w->g;
    struct node *x = rows_of(w, node->inputs[0], (struct frame){DEVICE_RANK, 0});
    struct attrs attrs = node->attrs;
    shift_attrs(w, OP_CONV2D, &attrs, 0);
    x = make_like(g, node, make_swapped(g, x, 0, 3), w->copies[node->inputs[1]->id],
                  bias_of(node) ? w->copies[bias_of(node)->id] : NULL, &attrs);
    return make_swapped(g, x, 0, 3);
}

static bool is_pixel_in_groups(const struct node *node)
{
    const struct shape *x = &node->inputs[0]->shape;
    return node->op == OP_CONV2D && is_weighted(node) && convolution_of(node).groups > 1 &&
           shape_elements(*x) == x->dim[1] && shape_elements(node->shape) == node->shape.dim[1] &&
           shape_span(node->inputs[1]->shape, 2, DEVICE_RANK) == 1 &&
           node->attrs.window.stride.at[1] == 1;
}

static bool takes_images(enum op op)
{
    return op == OP_CONV2D || op == OP_MAX_POOL2D || op == OP_AVG_POOL2D;
}

static struct node *widen(struct widener *w, const struct node *node)
{
    struct graph *g = w->g;
    if (node->op == OP_RESHAPE)
        return w->copies[node->inputs[0]->id];
    if (node->op == OP_LOOKUP)
        return widen_lookup(w, node);
    if (node->op == OP_LINEAR && is_weighted(node))
        return widen_linear(w, node);
    if (node->op == OP_CONV2D && is_pixel_in_groups(node))
        return widen_pixel(w, node);

    struct frame frame = frame_of(node);
    if (node->op == OP_INPUT || frame.rank + frame.shift > DEVICE_RANK) {
        diag_error(g->diag, NULL, "'%s' %s", node_name(node),
                   node->op == OP_INPUT ? "is an input, which has one value a step"
                                        : "has no axis to spare for the tokens");
        return NULL;
    }
    bool broadcasts = op_is_binary(node->op) || node->op == OP_MATMUL || takes_images(node->op);
    struct node **inputs = NEW_ARRAY(g->arena, struct node *, node->input_count);
    for (size_t i = 0; i < node->input_count; i++) {
        const struct node *x = node->inputs[i];
        inputs[i] = x->constant && broadcasts ? w->copies[x->id] : rows_of(w, x, frame);
    }
    struct attrs attrs = node->attrs;
    shift_attrs(w, node->op, &attrs, frame.shift);
    return graph_add(g, node->op, inputs, node->input_count, &attrs);
}

static bool *find_needed(struct arena *arena, const struct graph *graph)
{
    bool *needed = NEW_ARRAY(arena, bool, graph->node_count);
    for (size_t i = graph->node_count; i-- > 0;) {
        const struct node *node = graph->nodes[i];
        needed[i] |= node->op == OP_CACHED_ATTENTION;
        for (size_t j = 0; needed[i] && j < node->input_count; j++)
            needed[node->inputs[j]->id] = true;
    }
    return needed;
}

bool widen_to_rows(struct rewriter *r)
{
    const struct graph *old = r->old;
    struct graph *g = r->graph;
    struct widener w = {r, g, prefill_rows(old, r->options),
                        NEW_ARRAY(g->arena, struct node *, old->node_count)};
    const bool *needed = find_needed(g->arena, old);
    g->name = old->name;
    g->context = old->context;
    for (size_t i = 0; i < old->node_count; i++) {
        const struct node *node = old->nodes[i];
        if (!needed[i])
            continue;
        g->layer = node->layer;
        w.copies[i] = node->constant ? copy_node(g, node, w.copies) : widen(&w, node);
        if (!w.copies[i] ||
            (node->op == OP_CACHED_ATTENTION &&
             !graph_output(g, arena_printf(r->lasting, "attention_%zu", g->output_count),
                           w.copies[i])))
            return false;
    }
    graph_prune(g);
    return true;
}

int64_t prefill_rows(const struct graph *graph, const struct pass_options *options)
{
    int64_t rows = min64(options->prefill, graph->context);
    for (size_t i = 0; rows > 1 && i < graph->node_count; i++)
        if (graph->nodes[i]->op == OP_CACHED_ATTENTION)
            return rows;
    return 0;
}
