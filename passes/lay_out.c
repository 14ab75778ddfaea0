/* Asks each tensor to have the contiguous axis that its users need, working back from the
 * outputs. A linear wants its rows contiguous and its features as channels, and can leave
 * its result either way, so a chain of them needs no staging copy between them. Code generation
 * grants a wish where the producer can, and copies where it cannot. */
#include "ir/dense.h"
#include "passes/apple.h"
#include "passes/weighted.h"

struct wishes {
    bool *firm; /* for each node: a wish that others do not replace */
};

static void wish(struct wishes *w, struct node *node, int64_t axis, bool firm)
{
    if (node->constant || node->op == OP_INPUT || w->firm[node->id])
        return;
    node->attrs.layout.chosen = true;
    node->attrs.layout.inner = axis != NO_AXIS && node->shape.dim[axis] > 1 ? axis : NO_AXIS;
    w->firm[node->id] = firm;
}

/* The longest axis before the last. */
static int row_axis(const struct node *node)
{
    int longest = NO_AXIS;
    for (int axis = 0; axis < last_axis(node); axis++)
        if (longest == NO_AXIS || node->shape.dim[axis] >= node->shape.dim[longest])
            longest = axis;
    return longest;
}

static void wish_through_reshape(struct wishes *w, const struct node *node)
{
    struct node *x = node->inputs[0];
    if (node->attrs.layout.inner == NO_AXIS) {
        wish(w, x, NO_AXIS, false);
        return;
    }
    int64_t stride = shape_span(node->shape, (int)node->attrs.layout.inner + 1, node->shape.rank);
    int64_t length = node->shape.dim[node->attrs.layout.inner];
    int outermost = 0;
    while (x->shape.dim[outermost] == 1)
        outermost++;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t own = x->shape.dim[axis];
        /* Stubs of lines are joined by a copy, which is best made across the outermost axis. */
        bool is_stub = own < length && own <= LINE_CHANNELS / 4 && stride == 1 &&
                       x->shape.dim[outermost] >= LINE_CHANNELS;
        if (own > 1 && shape_span(x->shape, axis + 1, x->shape.rank) == stride)
            wish(w, x, is_stub ? outermost : axis, false);
    }
}

static void wish_through_elementwise(struct wishes *w, const struct node *node)
{
    for (size_t i = 0; i < node->input_count; i++) {
        struct node *x = node->inputs[i];
        int64_t axis = node->attrs.layout.inner - (node->shape.rank - x->shape.rank);
        if (node->attrs.layout.inner == NO_AXIS)
            wish(w, x, NO_AXIS, false);
        else if (axis >= 0 && x->shape.dim[axis] > 1)
            wish(w, x, axis, false);
    }
}

/* The planar engine reduces along the contiguous axis. One value to a line serves too, which
 * suits a single row between two linears. */
static void wish_for_reduce(struct wishes *w, const struct node *node)
{
    struct node *x = node->inputs[0];
    int reduced = 0;
    int last = NO_AXIS;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (x->shape.dim[axis] > node->shape.dim[axis]) {
            reduced++;
            last = axis;
        }
    }
    if (reduced > 1 || (reduced == 1 && shape_elements(node->shape) > 1))
        wish(w, x, last, true);
}

static void wish_for_inputs(struct wishes *w, struct node *node)
{
    struct node *x = node->inputs[0];
    int64_t inner = node->attrs.layout.inner;
    if (node->op == OP_LINEAR) {
        wish(w, x, inner != NO_AXIS && inner < last_axis(node) ? inner : row_axis(x), false);
    } else if (op_has(node->op, TRAIT_PRODUCT) || node->op == OP_MAX_POOL2D) {
        for (size_t i = 0; i < node->input_count; i++)
            wish(w, node->inputs[i], last_axis(node->inputs[i]), false);
    } else if (node->op == OP_REDUCE) {
        wish_for_reduce(w, node);
    } else if (node->op == OP_GAIN_OFFSET) {
        wish(w, x, last_axis(x), true);
        wish(w, node->inputs[1], row_axis(node->inputs[1]), true);
    } else if (node->op == OP_CACHE) {
        wish(w, x, inner, false);
    } else if (!node->attrs.layout.chosen || node->op == OP_DIAGONAL) {
        return;
    } else if (node->op == OP_RESHAPE) {
        wish_through_reshape(w, node);
    } else if (node->op == OP_PERMUTE) {
        wish(w, x, inner == NO_AXIS ? NO_AXIS : node->attrs.order.at[inner], false);
    } else {
        wish_through_elementwise(w, node);
    }
}

bool lay_out(struct rewriter *r)
{
    if (!rewrite_graph(r, NULL, false))
        return false;
    struct graph *g = r->graph;
    struct wishes w = {NEW_ARRAY(g->arena, bool, g->node_count)};
    for (size_t i = 0; i < g->node_count; i++)
        w.firm[i] = g->nodes[i]->attrs.layout.chosen;
    for (size_t i = 0; i < g->output_count; i++) {
        struct node *node = g->outputs[i].node;
        wish(&w, node, last_axis(node) - (is_stored_dense(g, node) ? 2 : 0), false);
    }
    for (size_t i = g->node_count; i-- > 0;)
        if (g->nodes[i]->input_count && !g->nodes[i]->constant)
            wish_for_inputs(&w, g->nodes[i]);
    apple_pack_into_rows(g);
    return true;
}
