/* Brings every tensor down to the rank that the back ends take.
 *
 * A node of higher rank is computed on operands whose neighbouring axes are merged, and reshaped
 * to its own shape. Its users look through that reshape, so none is left. */
#include <assert.h>

#include "passes/rewrite.h"

static struct node *reshaped(struct graph *g, struct node *x, struct shape shape)
{
    while (x && x->op == OP_RESHAPE && !x->constant && x->shape.rank > DEVICE_RANK)
        x = x->inputs[0];
    return make_reshape(g, x, shape);
}

/* Permutes. */

/* Drops the axes of 1, and merges those that stay neighbours. */
static void merge_runs(struct shape *shape, struct int_list *order)
{
    for (int i = 0; i < order->count && order->count > 1; i++) {
        int axis = (int)order->at[i];
        bool follows = i > 0 && order->at[i - 1] == axis - 1;
        if (!follows && shape->dim[axis] > 1)
            continue;
        int first = axis > 0 ? axis - 1 : 0;
        *shape = shape_merged(*shape, first, first + 2);
        order->count--;
        for (int j = 0; j < order->count; j++) {
            order->at[j] = order->at[j + (j >= i)];
            order->at[j] -= order->at[j] > axis;
        }
        i = -1;
    }
}

/* What does not merge into one permute is done by moving one axis forward at a time. */
static struct node *permute_in_steps(struct graph *g, struct node *x, struct shape shape,
                                     struct int_list order)
{
    merge_runs(&shape, &order);
    if (shape.rank <= DEVICE_RANK)
        return make_permute(g, reshaped(g, x, shape), order);
    int to = order.at[0] == 0;
    int from = (int)order.at[to];
    struct shape blocks = {4,
                           {shape_span(shape, 0, to), shape_span(shape, to, from), shape.dim[from],
                            shape_span(shape, from + 1, shape.rank)}};
    x = make_permute(g, reshaped(g, x, blocks), (struct int_list){4, {0, 2, 1, 3}});
    for (int axis = from; axis > to; axis--)
        shape.dim[axis] = shape.dim[axis - 1];
    shape.dim[to] = blocks.dim[2];
    for (int i = to + 1; i < order.count; i++)
        order.at[i] += order.at[i] < from;
    order.at[to] = to;
    return permute_in_steps(g, x, shape, order);
}

/* Every other operation works on a frame of axes, to which its operands broadcast. */

enum { REDUCED = 1, ALONE = 2, FIRST_BROADCAST = 4 };

struct frame {
    struct shape shape;
    /* Axes may merge if they have the same marks, unless they are ALONE. FIRST_BROADCAST << i
     * marks those along which operand i is broadcast. */
    unsigned marks[MAX_RANK];
    size_t operands; /* the inputs after these, such as weights, stay as they are */
};

static bool is_reduction(enum op op)
{
    return op == OP_SUM || op == OP_MEAN || op == OP_AMAX;
}

/* Where an operation keeps the one axis that it works along, or NULL. */
static int64_t *named_axis(enum op op, struct attrs *attrs)
{
    if (op == OP_SLICE)
        return &attrs->slice.dim;
    return op == OP_CAT || op == OP_SOFTMAX ? &attrs->dim : NULL;
}

static struct frame frame_of(struct node *node)
{
    enum op op = node->op;
    bool has_weights =
        op == OP_LINEAR || op == OP_LAYER_NORM || op == OP_RMS_NORM || op == OP_BATCH_NORM;
    struct frame f = {is_reduction(op) ? node->inputs[0]->shape : node->shape,
                      .operands = has_weights ? 1 : node->input_count};
    int last = f.shape.rank - 1;
    for (size_t i = 0; i < f.operands && op != OP_CAT; i++)
        for (int axis = 0; axis <= last; axis++)
            if (shape_with_rank(node->inputs[i]->shape, last + 1).dim[axis] == 1)
                f.marks[axis] |= (unsigned)FIRST_BROADCAST << i;
    for (int i = 0; is_reduction(op) && i < node->attrs.reduce.dims.count; i++)
        f.marks[node->attrs.reduce.dims.at[i]] |= REDUCED;
    if (named_axis(op, &node->attrs))
        f.marks[*named_axis(op, &node->attrs)] |= ALONE;
    if (op == OP_BATCH_NORM)
        f.marks[0] = f.marks[1] = ALONE;
    else if (has_weights || op == OP_MATMUL)
        f.marks[last] |= ALONE;
    if (op == OP_MATMUL)
        f.marks[last - 1] |= ALONE;
    return f;
}

/* The first axis that can merge with the next, or NO_AXIS. An axis of 1 goes before any other,
 * and the last axes are kept longest, since they are likeliest to be the contiguous ones. */
static int mergeable_axis(const struct frame *f)
{
    for (int axis = 0; axis < f->shape.rank; axis++)
        if (f->shape.dim[axis] == 1 && !(f->marks[axis] & ALONE))
            return axis == f->shape.rank - 1 ? axis - 1 : axis;
    for (int axis = 0; axis + 1 < f->shape.rank; axis++)
        if (f->marks[axis] == f->marks[axis + 1] && !(f->marks[axis] & ALONE))
            return axis;
    return NO_AXIS;
}

static struct node *reduce_node(struct graph *g, struct node *node);

static struct node *remade(struct graph *g, const struct node *node, struct node **inputs,
                           const struct attrs *attrs)
{
    return reduce_node(g, graph_add(g, node->op, inputs, node->input_count, attrs));
}

static struct node *merge_axis(struct graph *g, const struct node *node, const struct frame *f,
                               int axis)
{
    struct node **in =
        arena_copy(g->arena, node->inputs, node->input_count * sizeof(struct node *));
    for (size_t i = 0; i < f->operands; i++)
        in[i] = reshaped(
            g, in[i], shape_merged(shape_with_rank(in[i]->shape, f->shape.rank), axis, axis + 2));
    struct attrs attrs = node->attrs;
    int64_t *named = named_axis(node->op, &attrs);
    if (named)
        *named -= *named > axis;
    if (!is_reduction(node->op))
        return remade(g, node, in, &attrs);

    int dropped = f->shape.dim[axis] == 1 ? axis : axis + 1;
    attrs.reduce.dims.count = 0;
    for (int old = 0; old < f->shape.rank; old++)
        if (old != dropped && f->marks[old] & REDUCED)
            attrs.reduce.dims.at[attrs.reduce.dims.count++] = old - (old > dropped);
    return attrs.reduce.dims.count ? remade(g, node, in, &attrs) : in[0];
}

/* When no axes merge, the shortest that is free is taken one index at a time. */
static struct node *split_axis(struct graph *g, const struct node *node, const struct frame *f)
{
    int axis = NO_AXIS;
    for (int i = 0; i < f->shape.rank; i++)
        if (!(f->marks[i] & (REDUCED | ALONE)) &&
            (axis == NO_AXIS || f->shape.dim[i] < f->shape.dim[axis]))
            axis = i;
    assert(axis != NO_AXIS); /* an operation holds on to few axes, and reduced ones would merge */
    struct attrs attrs = node->attrs;
    if (is_reduction(node->op))
        attrs.reduce.keepdim = true;
    struct node **parts = NEW_ARRAY(g->arena, struct node *, f->shape.dim[axis]);
    struct node **in =
        arena_copy(g->arena, node->inputs, node->input_count * sizeof(struct node *));
    for (int64_t at = 0; at < f->shape.dim[axis]; at++) {
        for (size_t i = 0; i < f->operands; i++) {
            struct shape shape = shape_with_rank(node->inputs[i]->shape, f->shape.rank);
            in[i] = reshaped(g, node->inputs[i], shape);
            if (shape.dim[axis] > 1)
                in[i] = reduce_node(g, make_slice(g, in[i], axis, at, 1));
        }
        parts[at] = remade(g, node, in, &attrs);
    }
    return reduce_node(g, make_cat(g, parts, (size_t)f->shape.dim[axis], axis));
}

/* A product with a vector, as one with a matrix. */
static struct node *product_of_matrices(struct graph *g, const struct node *node)
{
    struct node *in[] = {node->inputs[0], node->inputs[1]};
    if (in[0]->shape.rank == 1)
        in[0] = make_reshape(g, in[0], shape_with_rank(in[0]->shape, 2));
    else
        in[1] = make_per_channel(g, in[1], 1);
    return remade(g, node, in, &node->attrs);
}

static bool is_too_deep(const struct node *node)
{
    bool deep = node->shape.rank > DEVICE_RANK;
    for (size_t i = 0; i < node->input_count; i++)
        deep |= node->inputs[i]->shape.rank > DEVICE_RANK;
    return deep && !node->constant;
}

static struct node *reduce_node(struct graph *g, struct node *node)
{
    if (!node || !is_too_deep(node))
        return node;
    struct node *x = node->inputs[0];
    struct node *y;
    if (node->op == OP_RESHAPE) {
        y = x;
    } else if (node->op == OP_PERMUTE) {
        y = permute_in_steps(g, x, x->shape, node->attrs.order);
    } else if (op_is_unary(node->op)) {
        y = remade(g, node, x->inputs, &node->attrs); /* on what x is a reshape of */
    } else if (node->op == OP_MATMUL && min64(x->shape.rank, node->inputs[1]->shape.rank) == 1) {
        y = product_of_matrices(g, node);
    } else {
        struct frame f = frame_of(node);
        int axis = mergeable_axis(&f);
        y = axis == NO_AXIS ? split_axis(g, node, &f) : merge_axis(g, node, &f, axis);
    }
    return reshaped(g, y, node->shape);
}

static struct node *reduce_rank_of(struct rewriter *r, struct node *node)
{
    struct graph *g = r->graph;
    bool is_input = node->op == OP_INPUT;
    if (node->shape.rank > DEVICE_RANK && (is_input || origin_is_output(r))) {
        diag_error(g->diag, g->layer->loc,
                   "'%s' is an %s of rank %d, but inputs and outputs have rank 1 to %d; use "
                   "'reshape' inside the model",
                   node_name(node), is_input ? "input" : "output", node->shape.rank, DEVICE_RANK);
        return NULL;
    }
    return reduce_node(g, node);
}

bool reduce_rank(struct rewriter *r)
{
    return rewrite_graph(r, reduce_rank_of, true);
}
