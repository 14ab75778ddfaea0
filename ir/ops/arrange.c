/* The operations that are made of reshapes, permutes, slices and joins. */
#include "ir/ops/compose.h"

static bool infer_two_axes(const struct check *c, struct shape *shape)
{
    (void)shape;
    const struct attr_spec *names = op_attrs(c->node->op);
    struct arrange_attrs *attrs = &c->attrs->arrange;
    return expect_axis(c, names[0].name, &attrs->dim) &&
           expect_axis(c, names[1].name, &attrs->other_dim);
}

static bool infer_flatten(const struct check *c, struct shape *shape)
{
    struct arrange_attrs *attrs = &c->attrs->arrange;
    if (!infer_two_axes(c, shape) ||
        !expect_between(c, "end_dim", attrs->other_dim, attrs->dim, shape->rank - 1))
        return false;
    *shape = shape_merged(*shape, (int)attrs->dim, (int)attrs->other_dim + 1);
    return true;
}

static bool infer_squeeze(const struct check *c, struct shape *shape)
{
    bool marked[MAX_RANK] = {false};
    struct shape x = *shape;
    if (!expect_axes(c, "dim", &c->attrs->arrange.dims, marked))
        return false;
    shape->rank = 0;
    for (int axis = 0; axis < x.rank; axis++)
        if (x.dim[axis] > 1 || (c->attrs->arrange.dims.count && !marked[axis]))
            shape->dim[shape->rank++] = x.dim[axis];
    return true;
}

static bool infer_unsqueeze(const struct check *c, struct shape *shape)
{
    int64_t dim = c->attrs->arrange.dim;
    if (!expect_between(c, "dim", dim, -shape->rank - 1, shape->rank))
        return false;
    dim += dim < 0 ? shape->rank + 1 : 0;
    struct int_list dims = {.count = shape->rank + 1};
    for (int axis = 0; axis < dims.count; axis++)
        dims.at[axis] = axis == dim ? 1 : shape->dim[axis - (axis > dim)];
    return expect_shape_list(c, &dims, shape);
}

static bool infer_expand(const struct check *c, struct shape *shape)
{
    struct shape x = *shape;
    if (!expect_shape_list(c, &c->attrs->arrange.sizes, shape))
        return false;
    bool fits = shape->rank >= x.rank;
    for (int axis = 0; fits && axis < x.rank; axis++) {
        int64_t *size = &shape->dim[shape->rank - x.rank + axis];
        *size = *size == -1 ? x.dim[axis] : *size;
        fits = x.dim[axis] == 1 || x.dim[axis] == *size;
    }
    return fits || REFUSE(c, "cannot expand '%s', of shape %s, to %s", node_name(c->in[0]),
                          check_text(c, x), check_text(c, *shape));
}

static bool infer_tile(const struct check *c, struct shape *shape)
{
    struct shape times;
    if (!expect_shape_list(c, &c->attrs->arrange.sizes, &times))
        return false;
    int rank = (int)max64(times.rank, shape->rank);
    times = shape_with_rank(times, rank);
    *shape = shape_with_rank(*shape, rank);
    for (int axis = 0; axis < rank; axis++) {
        if (!expect_between(c, op_attrs(c->node->op)->name, times.dim[axis], 1, MAX_DIMENSION))
            return false;
        shape->dim[axis] *= times.dim[axis];
    }
    return true;
}

/* Copies are joined a few at a time, so that n of them take about log(n) joins. */
static struct node *make_copies(struct graph *g, struct node *x, int axis, int64_t times)
{
    enum { AT_ONCE = 4 };
    struct node *parts[2 * AT_ONCE];
    size_t count = 0;
    struct node *share = times >= AT_ONCE ? make_copies(g, x, axis, times / AT_ONCE) : NULL;
    for (int i = 0; times >= AT_ONCE && i < AT_ONCE; i++)
        parts[count++] = share;
    for (int i = 0; i < times % AT_ONCE; i++)
        parts[count++] = x;
    return count ? make_cat(g, parts, count, axis) : NULL;
}

static struct node *expand_tile(struct graph *g, const struct node *node)
{
    struct shape shape = shape_with_rank(node->inputs[0]->shape, node->shape.rank);
    struct node *x = make_reshape(g, node->inputs[0], shape);
    for (int axis = shape.rank; axis-- > 0;)
        if (shape.dim[axis] > 1)
            x = make_copies(g, x, axis, node->shape.dim[axis] / shape.dim[axis]);
    return make_expanded(g, x, node->shape);
}

static int64_t piece_size(enum op op, const struct arrange_attrs *attrs, int64_t length)
{
    return op == OP_CHUNK ? ceil_div(length, attrs->count) : attrs->sizes.at[0];
}

static bool infer_split(const struct check *c, struct shape *shape)
{
    struct arrange_attrs *attrs = &c->attrs->arrange;
    enum op op = c->node->op;
    if (!expect_axis(c, "dim", &attrs->dim) ||
        (op == OP_CHUNK && !expect_between(c, "chunks", attrs->count, 1, MAX_DIMENSION)))
        return false;
    int64_t length = shape->dim[attrs->dim];
    int64_t total = 0;
    for (int i = 0; op == OP_SPLIT && i < max64(attrs->sizes.count, 1);
         total += attrs->sizes.at[i++])
        if (!expect_between(c, "split_size_or_sections", attrs->sizes.at[i], 1, MAX_DIMENSION))
            return false;
    bool listed = op == OP_SPLIT && attrs->sizes.count > 1;
    if (listed && total != length)
        return REFUSE(c, "has sections that add up to %lld, but axis %lld of '%s' has %lld",
                      (long long)total, (long long)attrs->dim, node_name(c->in[0]),
                      (long long)length);
    int64_t size = piece_size(op, attrs, length);
    int64_t pieces = listed ? attrs->sizes.count : ceil_div(length, size);
    if (!expect_between(c, "index", attrs->index, -pieces, pieces - 1))
        return false;
    attrs->index += attrs->index < 0 ? pieces : 0;
    shape->dim[attrs->dim] =
        listed ? attrs->sizes.at[attrs->index] : min64(size, length - attrs->index * size);
    return true;
}

static struct node *expand_split(struct graph *g, const struct node *node)
{
    const struct arrange_attrs *attrs = &node->attrs.arrange;
    struct node *x = node->inputs[0];
    int64_t start = attrs->index * piece_size(node->op, attrs, x->shape.dim[attrs->dim]);
    for (int i = 1; attrs->sizes.count > 1 && i < attrs->index; i++)
        start += attrs->sizes.at[i] - attrs->sizes.at[0];
    return make_slice(g, x, (int)attrs->dim, start, node->shape.dim[attrs->dim]);
}

static bool infer_roll(const struct check *c, struct shape *shape)
{
    (void)shape;
    struct arrange_attrs *attrs = &c->attrs->arrange;
    bool marked[MAX_RANK] = {false};
    return expect_axes(c, "dims", &attrs->dims, marked) &&
           (attrs->dims.count == attrs->sizes.count ||
            REFUSE(c, "expects as many 'shifts' as 'dims'"));
}

static struct node *expand_roll(struct graph *g, const struct node *node)
{
    const struct arrange_attrs *attrs = &node->attrs.arrange;
    struct node *x = node->inputs[0];
    for (int i = 0; i < attrs->dims.count; i++) {
        int axis = (int)attrs->dims.at[i];
        int64_t size = node->shape.dim[axis];
        int64_t shift = (attrs->sizes.at[i] % size + size) % size;
        if (shift == 0)
            continue;
        struct node *end = make_slice(g, x, axis, size - shift, shift);
        x = make_cat(g, (struct node *[]){end, make_slice(g, x, axis, 0, size - shift)}, 2, axis);
    }
    return x;
}

static bool infer_shuffle(const struct check *c, struct shape *shape)
{
    int64_t factor = c->attrs->arrange.count;
    if (!expect_rank(c, 0, 3, MAX_RANK, "[..., channels, height, width]") ||
        !expect_between(c, op_attrs(c->node->op)->name, factor, 1, 1 << 15))
        return false;
    int64_t *image = &shape->dim[shape->rank - 3];
    bool up = c->node->op == OP_PIXEL_SHUFFLE;
    if (up ? image[0] % (factor * factor) : image[1] % factor || image[2] % factor)
        return wrong_shape(c, 0,
                           arena_printf(c->arena, "%s that %lld divides",
                                        up ? "a number of channels" : "a height and a width",
                                        (long long)(up ? factor * factor : factor)));
    image[0] = up ? image[0] / (factor * factor) : image[0] * factor * factor;
    for (int i = 1; i < 3; i++)
        image[i] = up ? image[i] * factor : image[i] / factor;
    return true;
}

struct node *make_shuffled(struct graph *g, struct node *x, int64_t rows, int64_t columns)
{
    if (!x || rows * columns == 1)
        return x;
    struct shape shape = x->shape;
    int64_t *image = &shape.dim[shape.rank - 3];
    image[0] /= rows * columns;
    int64_t planes = shape_span(shape, 0, shape.rank - 2);
    x = make_reshape(g, x, (struct shape){5, {planes, rows, columns, image[1], image[2]}});
    image[1] *= rows;
    image[2] *= columns;
    return make_reshape(g, make_permute(g, x, (struct int_list){5, {0, 3, 1, 4, 2}}), shape);
}

static struct node *expand_unshuffle(struct graph *g, const struct node *node)
{
    int64_t factor = node->attrs.arrange.count;
    struct node *x = node->inputs[0];
    struct shape blocks = {5,
                           {shape_span(x->shape, 0, x->shape.rank - 2),
                            shape_from_end(node->shape, 2), factor, shape_from_end(node->shape, 1),
                            factor}};
    x = make_permute(g, make_reshape(g, x, blocks), (struct int_list){5, {0, 2, 4, 1, 3}});
    return make_reshape(g, x, node->shape);
}

/* clang-format off */
EXPANSION(reshape, make_reshape(g, x, node->shape))
EXPANSION(expand, make_expanded(g, x, node->shape))
EXPANSION(transpose,
          make_swapped(g, x, (int)node->attrs.arrange.dim, (int)node->attrs.arrange.other_dim))
EXPANSION(shuffle, make_shuffled(g, x, node->attrs.arrange.count, node->attrs.arrange.count))

#define AS(name, member, type, fallback) NAMED_ATTR(name, arrange.member, type, fallback)
#define PIECE AS("dim", dim, INT, "0"), AS("index", index, INT, REQUIRED)

const struct op_def arrange_ops[OP_COUNT] = {
    [OP_TRANSPOSE] = {"transpose", COMPOSED(transpose), OF_X, .infer = infer_two_axes,
                      ATTRS(AS("dim0", dim, INT, REQUIRED), AS("dim1", other_dim, INT, REQUIRED))},
    [OP_FLATTEN]   = {"flatten", COMPOSED(reshape), OF_X, .infer = infer_flatten,
                      ATTRS(AS("start_dim", dim, INT, "0"), AS("end_dim", other_dim, INT, "-1")),
                      DEFAULTS(.arrange.other_dim = -1)},
    [OP_SQUEEZE]   = {"squeeze", COMPOSED(reshape), OF_X, .infer = infer_squeeze,
                      ATTRS(AS("dim", dims, LIST, "all"))},
    [OP_UNSQUEEZE] = {"unsqueeze", COMPOSED(reshape), OF_X, .infer = infer_unsqueeze,
                      ATTRS(AS("dim", dim, INT, REQUIRED))},
    [OP_EXPAND]    = {"expand", COMPOSED(expand), OF_X, .infer = infer_expand,
                      ATTRS(AS("size", sizes, LIST, REQUIRED))},
    [OP_TILE]      = {"tile", COMPOSED(tile), OF_X, .infer = infer_tile,
                      ATTRS(AS("dims", sizes, LIST, REQUIRED))},
    [OP_REPEAT]    = {"repeat", COMPOSED(tile), OF_X, .infer = infer_tile,
                      ATTRS(AS("repeats", sizes, LIST, REQUIRED))},
    [OP_SPLIT]     = {"split", COMPOSED(split), OF_X, .infer = infer_split,
                      ATTRS(AS("split_size_or_sections", sizes, LIST, REQUIRED), PIECE)},
    [OP_CHUNK]     = {"chunk", COMPOSED(split), OF_X, .infer = infer_split,
                      ATTRS(AS("chunks", count, INT, REQUIRED), PIECE)},
    [OP_ROLL]      = {"roll", COMPOSED(roll), OF_X, .infer = infer_roll,
                      ATTRS(AS("shifts", sizes, LIST, REQUIRED), AS("dims", dims, LIST, REQUIRED))},
    [OP_PIXEL_SHUFFLE]   = {"pixel_shuffle", COMPOSED(shuffle), OF_X, .infer = infer_shuffle,
                            ATTRS(AS("upscale_factor", count, INT, REQUIRED))},
    [OP_PIXEL_UNSHUFFLE] = {"pixel_unshuffle", COMPOSED(unshuffle), OF_X, .infer = infer_shuffle,
                            ATTRS(AS("downscale_factor", count, INT, REQUIRED))},
};
/* clang-format on */
