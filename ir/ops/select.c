/* Picking and mixing the elements along one axis by a rule that is known when compiling: gathers,
 * flips and padding here, and resizing in resize.c.
 *
 * A run of evenly spaced indices is a slice, which is exact. Where there would be many slices, a
 * product with a constant matrix stands in for them. */
#include <string.h>

#include "ir/evaluate.h"
#include "ir/ops/compose.h"
#include "support/fp16.h"

enum {
    MOST_LISTED = 1 << 24,   /* taps or indices; also the last integer that a float holds */
    MOST_WEIGHTS = 1 << 26,  /* in the matrices of one axis */
    BLOCK_WEIGHTS = 1 << 18, /* a matrix ends here, so that a long axis costs only its band */
    FEWEST_BLOCK_ROWS = 64,
    LONG_RUN = 16, /* is always worth a slice */
    MOST_SHORT_RUNS = 8,
    MOST_CONSTANT_SLICES = 64,
};

bool can_list(struct graph *g, double count)
{
    return count <= MOST_LISTED ||
           diag_error(g->diag, g->layer->loc, "'%s' picks more than %d elements along one axis",
                      g->layer->name, MOST_LISTED);
}

/* The taps of some outputs, and the inputs that they reach. */
struct block {
    size_t count;
    int64_t rows, first, end;
};

static struct block next_block(const struct share *taps, size_t count)
{
    struct block b = {0, 0, taps->input, taps->input};
    for (; b.count < count; b.count++) {
        const struct share *tap = &taps[b.count];
        bool full = b.rows % FEWEST_BLOCK_ROWS == 0 && b.rows * (b.end - b.first) >= BLOCK_WEIGHTS;
        if (full && tap->output - taps->output == b.rows)
            break;
        b.rows = tap->output - taps->output + 1;
        b.first = min64(b.first, tap->input);
        b.end = max64(b.end, tap->input + 1);
    }
    return b;
}

static struct node *make_block(struct graph *g, struct node *x, const struct share *taps,
                               struct block b)
{
    int64_t width = b.end - b.first;
    float *matrix = NEW_ARRAY(g->arena, float, (b.rows * width));
    for (const struct share *tap = taps; tap < taps + b.count; tap++)
        matrix[(tap->output - taps->output) * width + tap->input - b.first] += (float)tap->weight;
    x = make_slice(g, x, last_axis(x), b.first, width);
    return make_binary(g, OP_LINEAR, x, make_values(g, (struct shape){2, {b.rows, width}}, matrix));
}

struct node *make_resampled(struct graph *g, struct node *x, int axis, const struct share *taps,
                            size_t count)
{
    int last = x ? last_axis(x) : 0;
    x = make_swapped(g, x, axis, last);
    if (!x)
        return NULL;
    struct node **parts = NULL;
    size_t part_count = 0;
    int64_t weights = 0;
    for (size_t done = 0; done < count;) {
        struct block b = next_block(taps + done, count - done);
        weights += b.rows * (b.end - b.first);
        if (weights > MOST_WEIGHTS) {
            diag_error(g->diag, g->layer->loc,
                       "'%s' needs a matrix of more than %d weights to pick its elements",
                       g->layer->name, MOST_WEIGHTS);
            return NULL;
        }
        struct node *part = make_block(g, x, taps + done, b);
        PUSH(g->arena, parts, part_count, part);
        done += b.count;
    }
    return parts ? make_swapped(g, make_cat(g, parts, part_count, last), axis, last) : NULL;
}

/* How many of the indices, from the first, rise evenly or stay the same. */
static int64_t run_length(const int64_t *indices, int64_t count)
{
    int64_t length = 1;
    while (length < count && indices[1] >= indices[0] &&
           indices[length] - indices[length - 1] == indices[1] - indices[0])
        length++;
    return length;
}

/* Slices of a constant stream from its file, but many would swell the graph. */
static bool is_computed_whole(const struct node *x, const int64_t *indices, int64_t count)
{
    return x->constant && count > MOST_CONSTANT_SLICES && run_length(indices, count) < count;
}

static struct node *make_run(struct graph *g, struct node *x, int axis, const int64_t *indices,
                             int64_t length)
{
    int64_t step = length > 1 ? indices[1] - indices[0] : 1;
    if (step > 0)
        return make_strided(g, x, axis, indices[0], length, step);
    struct shape shape = x->shape;
    shape.dim[axis] = length;
    return make_expanded(g, make_slice(g, x, axis, indices[0], 1), shape);
}

static struct node *make_picked(struct graph *g, struct node *x, int axis, const int64_t *indices,
                                int64_t count)
{
    struct node *y = NULL;
    if (x->constant) { /* which has exact arithmetic of its own */
        float *values = NEW_ARRAY(g->arena, float, count);
        for (int64_t i = 0; i < count; i++)
            values[i] = (float)indices[i];
        struct attrs attrs = attrs_default(OP_INDEX_SELECT);
        attrs.arrange.dim = axis;
        struct node *index = make_values(g, (struct shape){1, {count}}, values);
        struct node *numbers = node_is_bool(x) ? make_with(g, OP_ADD, x, 0) : x;
        if (index && numbers)
            y = graph_append(g, OP_INDEX_SELECT, (struct node *[]){numbers, index}, 2, &attrs);
    } else {
        struct share *taps = NEW_ARRAY(g->arena, struct share, count);
        for (int64_t i = 0; i < count; i++)
            taps[i] = (struct share){i, indices[i], 1};
        y = make_resampled(g, x, axis, taps, (size_t)count);
    }
    return node_is_bool(x) ? make_with(g, OP_GT, y, 0) : y;
}

struct node *make_selected(struct graph *g, struct node *x, int axis, const int64_t *indices,
                           int64_t count)
{
    if (!x || !can_list(g, (double)x->shape.dim[axis]))
        return NULL;
    if (is_computed_whole(x, indices, count))
        return make_picked(g, x, axis, indices, count);
    struct node **parts = NULL;
    size_t part_count = 0;
    for (int64_t at = 0; at < count;) {
        int64_t end = at;
        int64_t runs = 0;
        for (int64_t n; end < count && (n = run_length(indices + end, count - end)) < LONG_RUN;
             end += n)
            runs++;
        bool scattered = runs > MOST_SHORT_RUNS && !x->constant;
        int64_t length = scattered ? end - at : run_length(indices + at, count - at);
        struct node *part = (scattered ? make_picked : make_run)(g, x, axis, indices + at, length);
        PUSH(g->arena, parts, part_count, part);
        at += length;
    }
    return parts ? make_cat(g, parts, part_count, axis) : NULL;
}

/* Gathers. */

static bool infer_index(const struct check *c)
{
    bool may_take_ids = c->node->op == OP_INDEX_SELECT;
    return expect_axis(c, "dim", &c->attrs->arrange.dim) &&
           (c->in[1]->constant || (may_take_ids && c->in[0]->constant && node_as_ids(c->in[1])) ||
            REFUSE(c, "expects a constant index%s, but '%s' is computed at run time",
                   may_take_ids ? ", or an input of ids into a constant table" : "",
                   node_name(c->in[1])));
}

/* The index's axes take the place of `dim`. */
static bool infer_index_select(const struct check *c, struct shape *shape)
{
    if (!infer_index(c))
        return false;
    struct int_list dims = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        const struct shape *index = &c->in[1]->shape;
        for (int i = 0; axis == c->attrs->arrange.dim && i < index->rank; i++)
            dims.at[dims.count++] = index->dim[i];
        if (axis != c->attrs->arrange.dim)
            dims.at[dims.count++] = shape->dim[axis];
    }
    return expect_shape_list(c, &dims, shape);
}

/* Counted from 0. NULL after an error. */
static int64_t *read_indices(struct graph *g, const struct node *node)
{
    const struct node *index = node->inputs[1];
    int64_t count = shape_elements(index->shape);
    int64_t size = node->inputs[0]->shape.dim[node->attrs.arrange.dim];
    const float *values =
        can_list(g, (double)count) ? evaluate_constant(g->arena, index, g->diag) : NULL;
    if (!values)
        return NULL;
    int64_t *indices = NEW_ARRAY(g->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        double value = values[i];
        if (!(value >= (double)-size && value < (double)size && value == floor(value))) {
            diag_error(g->diag, g->layer->loc, "'%s' expects indices from %lld to %lld, not %g",
                       g->layer->name, (long long)-size, (long long)size - 1, value);
            return NULL;
        }
        indices[i] = (int64_t)value + (value < 0 ? size : 0);
    }
    return indices;
}

/* The host takes whole rows, so the table [before, n, after] is stored as [n, before * after]. */
static struct node *select_by_ids(struct graph *g, const struct node *node)
{
    struct node *table = node->inputs[0];
    int axis = (int)node->attrs.arrange.dim;
    int64_t before = shape_span(table->shape, 0, axis), size = table->shape.dim[axis];
    int64_t after = shape_span(table->shape, axis + 1, table->shape.rank);
    struct attrs swap = attrs_default(OP_PERMUTE);
    swap.order = (struct int_list){3, {1, 0, 2}};
    if (before > 1) {
        table = make_reshape(g, table, (struct shape){3, {before, size, after}});
        table = graph_add(g, OP_PERMUTE, &table, 1, &swap);
    }
    table = make_reshape(g, table, (struct shape){2, {size, before * after}});
    struct node *rows = make_binary(g, OP_TABLE_ROWS, table, node_as_ids(node->inputs[1]));
    if (rows && before > 1) {
        rows = make_reshape(g, rows, (struct shape){3, {rows->shape.dim[0], before, after}});
        rows = graph_add(g, OP_PERMUTE, &rows, 1, &swap);
    }
    return make_reshape(g, rows, node->shape);
}

static bool infer_table_rows(const struct check *c, struct shape *shape)
{
    if (!c->in[0]->constant || shape->rank != 2 || c->in[1]->op != OP_INPUT)
        return REFUSE(c, "expects a constant table [n, width] and an input");
    int64_t size = shape->dim[0];
    shape->dim[0] = shape_elements(c->in[1]->shape);
    return size <= MOST_LISTED ||
           REFUSE(c, "looks ids up in a table of more than %d rows", MOST_LISTED);
}

static void evaluate_table_rows(struct evaluation *e)
{
    struct shape table = e->node->inputs[0]->shape;
    for (int64_t i = 0; i < e->node->shape.dim[0] && !e->failed; i++) {
        float id = e->in[1][i];
        e->failed = !(id >= 0 && id < (float)table.dim[0] && id == floorf(id));
        if (e->failed)
            diag_error(e->diag, e->node->layer->loc, "'%s' has no row %g", node_name(e->node), id);
        else
            memcpy(e->out + i * table.dim[1], e->in[0] + (int64_t)id * table.dim[1],
                   (size_t)table.dim[1] * sizeof *e->out);
    }
}

static struct node *expand_index_select(struct graph *g, const struct node *node)
{
    if (!node->inputs[1]->constant)
        return select_by_ids(g, node);
    const int64_t *indices = read_indices(g, node);
    if (!indices)
        return NULL;
    const struct node *index = node->inputs[1];
    int64_t count = shape_elements(index->shape);
    if (is_computed_whole(node->inputs[0], indices, count) && !node_is_bool(node->inputs[0]))
        return keep_node(g, node);
    struct node *y =
        make_selected(g, node->inputs[0], (int)node->attrs.arrange.dim, indices, count);
    return make_reshape(g, y, node->shape);
}

static void evaluate_index_select(struct evaluation *e)
{
    struct shape x = e->node->inputs[0]->shape;
    int axis = (int)e->node->attrs.arrange.dim;
    int64_t count = shape_elements(e->node->inputs[1]->shape);
    int64_t inner = shape_span(x, axis + 1, x.rank);
    for (int64_t i = 0, end = shape_elements(e->node->shape); i < end; i++) {
        int64_t index = (int64_t)e->in[1][i / inner % count];
        index += index < 0 ? x.dim[axis] : 0;
        e->out[i] = e->in[0][(i / inner / count * x.dim[axis] + index) * inner + i % inner];
    }
}

static bool infer_gather(const struct check *c, struct shape *shape)
{
    if (!infer_index(c))
        return false;
    struct shape index = c->in[1]->shape;
    bool fits = index.rank == shape->rank;
    for (int axis = 0; fits && axis < index.rank; axis++)
        fits = axis == c->attrs->arrange.dim || index.dim[axis] <= shape->dim[axis];
    *shape = index;
    return fits || cannot_pair(c, "index", 1, "");
}

static struct node *expand_gather(struct graph *g, const struct node *node)
{
    struct node *x = node->inputs[0];
    int64_t *indices = read_indices(g, node);
    if (!indices)
        return NULL;
    int64_t count = shape_elements(node->shape);
    for (int64_t i = 0; i < count; i++) {
        struct index index = index_of(node->shape, i);
        index.at[node->attrs.arrange.dim] = indices[i];
        indices[i] = element_at(x->shape, index);
    }
    return make_reshape(g, make_selected(g, make_per_channel(g, x, 0), 0, indices, count),
                        node->shape);
}

static bool infer_flip(const struct check *c, struct shape *shape)
{
    (void)shape;
    bool marked[MAX_RANK] = {false};
    return expect_axes(c, "dims", &c->attrs->arrange.dims, marked);
}

static struct node *expand_flip(struct graph *g, const struct node *node)
{
    struct node *x = node->inputs[0];
    for (int i = 0; i < node->attrs.arrange.dims.count; i++) {
        int axis = (int)node->attrs.arrange.dims.at[i];
        int64_t size = node->shape.dim[axis];
        if (!can_list(g, (double)size))
            return NULL;
        int64_t *indices = NEW_ARRAY(g->arena, int64_t, size);
        for (int64_t j = 0; j < size; j++)
            indices[j] = size - 1 - j;
        x = make_selected(g, x, axis, indices, size);
    }
    return x;
}

/* Padding. */

static int64_t wrapped(int64_t index, int64_t period)
{
    return (index % period + period) % period;
}

static int64_t padding_source(enum pad_mode mode, int64_t index, int64_t size)
{
    if (mode == PAD_CIRCULAR)
        return wrapped(index, size);
    if (mode == PAD_REPLICATE || size == 1)
        return min64(max64(index, 0), size - 1);
    index = wrapped(index, 2 * (size - 1));
    return index < size ? index : 2 * (size - 1) - index;
}

/* As in PyTorch, a negative count crops before a wrap, but after a reflection. */
static struct node *pad_from_within(struct graph *g, struct node *x, int axis, const int64_t *pair,
                                    enum pad_mode mode)
{
    int64_t before = pair[0];
    int64_t count = before + x->shape.dim[axis] + pair[1];
    if (mode == PAD_CIRCULAR) {
        x = make_padded(g, x, axis, min64(pair[0], 0), min64(pair[1], 0), 0);
        before = max64(before, 0);
    }
    if (!x || !can_list(g, (double)count))
        return NULL;
    int64_t *indices = NEW_ARRAY(g->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        indices[i] = padding_source(mode, i - before, x->shape.dim[axis]);
    /* The inside is selected alone, so that it is one slice whatever the borders become. */
    int64_t start = min64(max64(before, 0), count);
    const int64_t ends[] = {0, start, max64(count - max64(pair[1], 0), start), count};
    struct node *parts[3];
    size_t part_count = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (ends[i + 1] > ends[i])
            parts[part_count++] =
                make_selected(g, x, axis, indices + ends[i], ends[i + 1] - ends[i]);
    return make_cat(g, parts, part_count, axis);
}

struct node *expand_pad(struct graph *g, const struct node *node)
{
    const struct attrs *attrs = &node->attrs;
    struct node *x = node->inputs[0];
    const int64_t *pair = attrs->pad.at;
    for (int axis = last_axis(x); axis >= 0 && attrs->pad_mode == PAD_CONSTANT; axis--, pair += 2)
        if (x->shape.dim[axis] + min64(pair[0], 0) + min64(pair[1], 0) == 0)
            return graph_fill(g, node->shape, attrs->pad_value);
    if (attrs->pad_mode == PAD_CONSTANT && attrs->pad_value == 0 && x->shape.rank <= DEVICE_RANK)
        return keep_node(g, node);

    double value = x->constant ? attrs->pad_value : fp16_saturate(attrs->pad_value);
    pair = attrs->pad.at;
    for (int axis = last_axis(node); axis >= 0 && x; axis--, pair += 2)
        if (pair[0] || pair[1])
            x = attrs->pad_mode == PAD_CONSTANT
                    ? make_padded(g, x, axis, pair[0], pair[1], value)
                    : pad_from_within(g, x, axis, pair, attrs->pad_mode);
    return x;
}

struct node *make_pad(struct graph *g, struct node *x, struct int_list pad, enum pad_mode mode)
{
    struct attrs attrs = attrs_default(OP_PAD);
    attrs.pad = pad;
    attrs.pad_mode = mode;
    return graph_add(g, OP_PAD, &x, 1, &attrs);
}

/* clang-format off */
#define INDEXED(name) TRAIT_PUBLIC | TRAIT_ATTR_SECOND, STAGE_SOURCE, OF(2, 2, "x", "index"), \
    .infer = infer_##name, .expand = expand_##name, ATTRS(ATTR(arrange, dim, INT, REQUIRED))

const struct op_def select_ops[OP_COUNT] = {
    [OP_INDEX_SELECT] = {"index_select", INDEXED(index_select), .evaluate = evaluate_index_select},
    [OP_GATHER] = {"gather", INDEXED(gather)},
    [OP_TABLE_ROWS] = {"table_rows", 0, STAGE_LEGAL, OF(2, 2, "table", "ids"),
                       .infer = infer_table_rows, .evaluate = evaluate_table_rows},
    [OP_FLIP]   = {"flip", COMPOSED(flip), OF_X, .infer = infer_flip,
                   ATTRS(ATTR(arrange, dims, LIST, REQUIRED))},
};
/* clang-format on */
