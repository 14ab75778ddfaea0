/* The operations that move elements and compute nothing. */
#include <string.h>

#include "ir/ops/compose.h"

/* Takes each result from the input at the index that `source` gives, or zero outside it. */
static void gather(struct evaluation *e, struct index (*source)(const struct node *, struct index))
{
    struct shape x = e->node->inputs[0]->shape;
    for (int64_t i = 0, end = shape_elements(e->node->shape); i < end; i++) {
        struct index from = source(e->node, index_of(e->node->shape, i));
        bool inside = true;
        for (int axis = 0; axis < x.rank; axis++)
            inside = inside && from.at[axis] >= 0 && from.at[axis] < x.dim[axis];
        e->out[i] = inside ? e->in[0][element_at(x, from)] : 0;
    }
}

static bool infer_pad(const struct check *c, struct shape *shape)
{
    struct int_list *pad = &c->attrs->pad;
    if (pad->count % 2 != 0 || pad->count > 2 * shape->rank)
        return REFUSE(c, "expects 'pad' in pairs, at most %d since '%s' has shape %s", shape->rank,
                      node_name(c->in[0]), check_text(c, *shape));
    while (pad->count < 2 * shape->rank)
        pad->at[pad->count++] = 0;
    for (int i = 0; i < pad->count; i += 2) {
        int axis = shape->rank - 1 - i / 2;
        int64_t size = shape->dim[axis];
        if (!expect_between(c, "pad", pad->at[i], -size, MAX_DIMENSION) ||
            !expect_between(c, "pad", pad->at[i + 1], -size, MAX_DIMENSION))
            return false;
        int64_t kept = size + min64(pad->at[i], 0) + min64(pad->at[i + 1], 0);
        if (kept < (c->attrs->pad_mode != PAD_CONSTANT) || size + pad->at[i] + pad->at[i + 1] < 1)
            return REFUSE(c, "crops away all of axis %d of '%s', of shape %s", axis,
                          node_name(c->in[0]), check_text(c, c->in[0]->shape));
        shape->dim[axis] += pad->at[i] + pad->at[i + 1];
    }
    return true;
}

static struct index pad_source(const struct node *node, struct index index)
{
    for (int64_t i = 0; i < node->shape.rank; i++)
        index.at[node->shape.rank - 1 - i] -= node->attrs.pad.at[2 * i];
    return index;
}

static void evaluate_pad(struct evaluation *e)
{
    gather(e, pad_source);
}

static bool infer_reshape(const struct check *c, struct shape *shape)
{
    if (!expect_shape_list(c, &c->attrs->shape, shape))
        return false;
    int64_t left = shape_elements(c->in[0]->shape);
    int open_axis = NO_AXIS;
    bool fits = true;
    for (int axis = 0; axis < shape->rank && fits; axis++) {
        int64_t size = shape->dim[axis];
        if (size == -1 && open_axis == NO_AXIS)
            open_axis = axis;
        else if (size < 1)
            return REFUSE(c, "expects positive sizes and at most one -1, not %s",
                          check_text(c, *shape));
        else if (left % size == 0)
            left /= size;
        else
            fits = false;
    }
    if (!fits || (open_axis == NO_AXIS && left != 1))
        return REFUSE(c, "cannot reshape '%s', of shape %s, to %s", node_name(c->in[0]),
                      check_text(c, c->in[0]->shape), check_text(c, *shape));
    if (open_axis != NO_AXIS)
        shape->dim[open_axis] = c->attrs->shape.at[open_axis] = left;
    if (shape->rank == 0)
        c->attrs->shape = (struct int_list){1, {1}};
    return true;
}

static void evaluate_reshape(struct evaluation *e)
{
    memcpy(e->out, e->in[0], (size_t)shape_elements(e->node->shape) * sizeof *e->out);
}

static bool infer_permute(const struct check *c, struct shape *shape)
{
    struct shape x = c->in[0]->shape;
    bool marked[MAX_RANK] = {false};
    if (c->attrs->order.count != x.rank)
        return REFUSE(c, "has %d axes in 'dims', but '%s' has shape %s", c->attrs->order.count,
                      node_name(c->in[0]), check_text(c, x));
    if (!expect_axes(c, "dims", &c->attrs->order, marked))
        return false;
    for (int axis = 0; axis < x.rank; axis++)
        shape->dim[axis] = x.dim[c->attrs->order.at[axis]];
    return true;
}

static struct index permute_source(const struct node *node, struct index index)
{
    struct index from = index;
    for (int axis = 0; axis < node->shape.rank; axis++)
        from.at[node->attrs.order.at[axis]] = index.at[axis];
    return from;
}

static void evaluate_permute(struct evaluation *e)
{
    gather(e, permute_source);
}

static int64_t python_bound(int64_t index, int64_t size)
{
    return index < 0 ? max64(index + size, 0) : min64(index, size);
}

static bool infer_slice(const struct check *c, struct shape *shape)
{
    struct slice_attrs *attrs = &c->attrs->slice;
    if (!expect_axis(c, "dim", &attrs->dim) ||
        !expect_between(c, "step", attrs->step, 1, MAX_DIMENSION))
        return false;
    int64_t *size = &shape->dim[attrs->dim];
    attrs->start = python_bound(attrs->start, *size);
    attrs->end = python_bound(attrs->end, *size);
    if (attrs->end <= attrs->start)
        return REFUSE(c, "is empty: it takes %lld to %lld of axis %lld of '%s', of shape %s",
                      (long long)attrs->start, (long long)attrs->end, (long long)attrs->dim,
                      node_name(c->in[0]), check_text(c, *shape));
    *size = ceil_div(attrs->end - attrs->start, attrs->step);
    return true;
}

static struct index slice_source(const struct node *node, struct index index)
{
    const struct slice_attrs *attrs = &node->attrs.slice;
    index.at[attrs->dim] = attrs->start + index.at[attrs->dim] * attrs->step;
    return index;
}

static void evaluate_slice(struct evaluation *e)
{
    gather(e, slice_source);
}

static bool infer_cat(const struct check *c, struct shape *shape)
{
    if (!expect_axis(c, "dim", &c->attrs->dim))
        return false;
    int64_t axis = c->attrs->dim;
    for (size_t i = 1; i < c->node->input_count; i++) {
        struct shape piece = c->in[i]->shape;
        piece.dim[axis] = shape->dim[axis];
        if (!shape_equal(piece, *shape))
            return cannot_pair(c, "join", i,
                               arena_printf(c->arena, ", along axis %lld", (long long)axis));
        shape->dim[axis] += c->in[i]->shape.dim[axis];
    }
    return true;
}

static void evaluate_cat(struct evaluation *e)
{
    const struct node *node = e->node;
    float *out = e->out;
    int axis = (int)node->attrs.dim;
    for (int64_t line = 0; line < shape_span(node->shape, 0, axis); line++) {
        for (size_t i = 0; i < node->input_count; i++) {
            int64_t length = shape_span(node->inputs[i]->shape, axis, node->shape.rank);
            memcpy(out, e->in[i] + line * length, (size_t)length * sizeof *out);
            out += length;
        }
    }
}

static bool infer_diagonal(const struct check *c, struct shape *shape)
{
    struct shape x = *shape;
    *shape = (struct shape){3, {x.dim[0], x.dim[1], x.dim[3]}};
    return (x.rank == 4 && x.dim[0] == x.dim[2]) || wrong_shape(c, 0, "[a, b, a, c]");
}

static struct index diagonal_source(const struct node *node, struct index index)
{
    (void)node;
    return (struct index){{index.at[0], index.at[1], index.at[0], index.at[2]}};
}

static void evaluate_diagonal(struct evaluation *e)
{
    gather(e, diagonal_source);
}

static const char *const pad_modes[] = {"constant", "reflect", "replicate", "circular", NULL};

enum { MOVES = TRAIT_PUBLIC | TRAIT_KEEPS_BOOLS, REARRANGES = MOVES | TRAIT_REARRANGES };

/* clang-format off */
const struct op_def layout_ops[OP_COUNT] = {
    [OP_PAD]      = {"pad", MOVES, STAGE_DECOMPOSED, INPUTS(1, 1, "x"), infer_pad, evaluate_pad,
                     ATTRS(NAMED_ATTR("pad", pad, LIST, REQUIRED),
                           NAMED_CHOICE("mode", pad_mode, "\"constant\"", pad_modes),
                           NAMED_ATTR("value", pad_value, FLOAT, "0")),
                     .expand = expand_pad},
    [OP_RESHAPE]  = {"reshape", REARRANGES, STAGE_LEGAL, INPUTS(1, 1, "x"),
                     infer_reshape, evaluate_reshape,
                     ATTRS(NAMED_ATTR("shape", shape, LIST, REQUIRED))},
    [OP_PERMUTE]  = {"permute", REARRANGES, STAGE_LEGAL, INPUTS(1, 1, "x"),
                     infer_permute, evaluate_permute,
                     ATTRS(NAMED_ATTR("dims", order, LIST, REQUIRED))},
    [OP_SLICE]    = {"slice", REARRANGES, STAGE_LEGAL, INPUTS(1, 1, "x"),
                     infer_slice, evaluate_slice,
                     ATTRS(ATTR(slice, dim, INT, "0"), ATTR(slice, start, INT, "0"),
                           ATTR(slice, end, INT, "the end"), ATTR(slice, step, INT, "1")),
                     DEFAULTS(.slice = {.end = INT64_MAX, .step = 1})},
    [OP_CAT]      = {"cat", MOVES, STAGE_LEGAL, INPUTS(1, MAX_CAT_INPUTS, "x"),
                     infer_cat, evaluate_cat, ATTRS(NAMED_ATTR("dim", dim, INT, "0"))},
    [OP_DIAGONAL] = {"diagonal", 0, STAGE_LEGAL, INPUTS(1, 1, "x"),
                     infer_diagonal, .evaluate = evaluate_diagonal},
};
/* clang-format on */
