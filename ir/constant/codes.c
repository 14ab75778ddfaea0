/* Follows a constant back to its integers, doing to their steps whatever is done to the whole. On
 * the way the steps have the constant's rank, and a size of 1 on each axis along which they do not
 * change. */
#include "ir/constant/codes.h"

#include "ir/build.h"

enum { MOST_DEPTH = 32, MOST_VISITS = 256 };

struct search {
    struct graph *g;
    int visits;
};

static struct row_codes follow(struct search *s, const struct node *node, int depth);

static struct shape ones(int rank)
{
    return shape_with_rank((struct shape){1, {1}}, rank);
}

/* The width of a file's integers, if taking `offset` from them leaves them a sign; else 0. */
static int signed_bits(const struct node *node, double offset)
{
    while (op_has(node->op, TRAIT_REARRANGES))
        node = node->inputs[0];
    if (node->op != OP_CONSTANT || node->source->kind != SOURCE_FILE)
        return 0;
    enum dtype dtype = node->source->dtype;
    if ((dtype == DTYPE_I8 && offset == 0) || (dtype == DTYPE_U8 && offset == 128))
        return 8;
    return (dtype == DTYPE_I4 && offset == 0) || (dtype == DTYPE_U4 && offset == 8) ? 4 : 0;
}

/* The one axis along which the steps change stays whole, with as many elements after it. */
static struct node *reshaped(struct graph *g, const struct node *node, struct node *steps)
{
    struct shape from = node->inputs[0]->shape, to = ones(node->shape.rank);
    int64_t count = shape_elements(steps->shape);
    for (int old = 0; count > 1 && old < from.rank; old++)
        for (int axis = 0; steps->shape.dim[old] == count && axis < to.rank; axis++)
            if (node->shape.dim[axis] == count &&
                shape_span(node->shape, axis, to.rank) == shape_span(from, old, from.rank))
                to.dim[axis] = count;
    return shape_elements(to) == count ? make_reshape(g, steps, to) : NULL;
}

static struct node *rearranged(struct graph *g, const struct node *node, struct node *steps)
{
    if (node->op == OP_RESHAPE)
        return reshaped(g, node, steps);
    if (node->op == OP_PERMUTE ||
        (node->op == OP_SLICE && steps->shape.dim[node->attrs.slice.dim] > 1))
        return graph_add(g, node->op, &steps, 1, &node->attrs);
    for (int axis = 0; node->op == OP_PAD && axis < node->shape.rank; axis++) {
        const int64_t *pair = &node->attrs.pad.at[2 * (node->shape.rank - 1 - axis)];
        if ((pair[0] || pair[1]) && steps->shape.dim[axis] > 1)
            return NULL;
    }
    return steps;
}

static struct row_codes joined(struct search *s, const struct node *node, int depth)
{
    int axis = (int)node->attrs.dim, bits = 0;
    struct node **parts = NEW_ARRAY(s->g->arena, struct node *, node->input_count);
    for (size_t i = 0; i < node->input_count; i++) {
        struct row_codes part = follow(s, node->inputs[i], depth + 1);
        struct shape along = ones(node->shape.rank);
        along.dim[axis] = node->inputs[i]->shape.dim[axis];
        if (!part.steps || shape_elements(part.steps->shape) != part.steps->shape.dim[axis])
            return (struct row_codes){0};
        parts[i] = make_binary(s->g, OP_MUL, part.steps, graph_fill(s->g, along, 1));
        bits = (int)max64(bits, part.bits);
    }
    return (struct row_codes){bits, make_cat(s->g, parts, node->input_count, axis)};
}

static struct row_codes scaled(struct search *s, const struct node *node, int depth)
{
    for (int side = 0; side < (node->op == OP_MUL ? 2 : 1); side++) {
        if (!shape_equal(node->inputs[side]->shape, node->shape))
            continue;
        struct row_codes codes = follow(s, node->inputs[side], depth + 1);
        if (codes.steps)
            return (struct row_codes){codes.bits, make_scaled(s->g, node->op, codes.steps,
                                                              node->inputs[1 - side],
                                                              node->attrs.epilogue.scale)};
    }
    return (struct row_codes){0};
}

static struct row_codes follow(struct search *s, const struct node *node, int depth)
{
    struct row_codes codes = {0};
    if (depth > MOST_DEPTH || ++s->visits > MOST_VISITS)
        return codes;
    if (node->op == OP_CONSTANT)
        codes.bits = signed_bits(node, 0);
    else if (node->op == OP_SUB && node_is_number(node->inputs[1]) &&
             node->attrs.epilogue.scale == 1)
        codes.bits = signed_bits(node->inputs[0], node->inputs[1]->source->fill);
    if (codes.bits)
        return (struct row_codes){codes.bits, graph_fill(s->g, ones(node->shape.rank), 1)};
    if (node->op == OP_MUL || node->op == OP_DIV)
        return scaled(s, node, depth);
    if (node->op == OP_CAT)
        return joined(s, node, depth);
    if (node->op != OP_RESHAPE && node->op != OP_PERMUTE && node->op != OP_SLICE &&
        node->op != OP_PAD)
        return codes;
    codes = follow(s, node->inputs[0], depth + 1);
    codes.steps = codes.steps ? rearranged(s->g, node, codes.steps) : NULL;
    return codes;
}

struct row_codes find_row_codes(struct arena *arena, const struct node *constant)
{
    /* Steps are no larger than what they belong to, so building them cannot fail. */
    struct search search = {graph_create(arena, NEW(arena, struct diag)), 0};
    search.g->layer = constant->layer;
    struct row_codes codes = follow(&search, constant, 0);
    bool by_row = codes.steps && shape_elements(codes.steps->shape) == codes.steps->shape.dim[0];
    return by_row ? codes : (struct row_codes){0};
}

int row_code_bits(struct arena *arena, const struct node *constant)
{
    if (constant->op == OP_CONSTANT)
        return signed_bits(constant, 0);
    struct arena *scratch = arena_child(arena);
    int bits = find_row_codes(scratch, constant).bits;
    arena_destroy(scratch);
    return bits;
}
