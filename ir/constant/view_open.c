/* From a constant node to a view of it. What cannot be streamed is computed in memory. */
#include <math.h>

#include "ir/constant/survey.h"
#include "ir/constant/view.h"
#include "ir/evaluate.h"
#include "ir/ops/evaluation.h"
#include "support/fp16.h"
#include "support/map.h"

/* Chains of operations longer than this are computed in memory, by a loop. */
enum { MAX_NESTING = 48 };

struct opener {
    struct arena *arena;
    struct pool *pool;
    struct diag *diag;
    struct address_map views; /* by node, so that one which is used twice is opened once */
    int64_t held_elements;
    double steps;
};

static const struct constant_view *open_node(struct opener *o, const struct node *node,
                                             int nesting);

static struct constant_view dense_view(struct arena *arena, struct constant_store store)
{
    for (size_t i = 0; i < store.part_count; i++)
        store.depth = (int)max64(store.depth, store.parts[i].store->depth + 1);
    struct constant_view view = {arena_copy(arena, &store, sizeof store), store.shape, .factor = 1};
    shape_strides(view.shape, view.strides);
    return view;
}

struct constant_view view_of_source(struct arena *arena, const struct node *node,
                                    const struct source *source)
{
    struct constant_view view = dense_view(
        arena, (struct constant_store){STORE_SOURCE, node, node->shape, .source = source});
    for (int axis = 0; source->column_major && axis < node->shape.rank; axis++)
        view.strides[axis] = node->shape.dim[axis] > 1 ? shape_span(node->shape, 0, axis) : 0;
    return view;
}

static struct constant_view wrap(struct opener *o, struct constant_store store,
                                 const struct constant_view *parts, size_t count)
{
    store.parts = arena_copy(o->arena, parts, count * sizeof *parts);
    store.part_count = count;
    return dense_view(o->arena, store);
}

static struct constant_view sliced(struct constant_view view, int64_t axis, int64_t start,
                                   int64_t step, int64_t size)
{
    view.offset += start * view.strides[axis];
    view.strides[axis] *= size > 1 ? step : 0;
    view.shape.dim[axis] = size;
    return view;
}

/* Possible when each new axis lies within a run of old axes that follow one another evenly. */
static bool restride(struct constant_view *view, struct shape shape)
{
    struct constant_view old = *view;
    int next = old.shape.rank - 1;
    int64_t stride = 0;
    int64_t left = 1; /* elements of the current run that no new axis covers yet */
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        for (; left % shape.dim[axis] != 0; left *= old.shape.dim[next--]) {
            if (left == 1)
                stride = old.strides[next];
            else if (old.shape.dim[next] > 1 && old.strides[next] != stride * left)
                return false;
        }
        view->strides[axis] = stride;
        stride *= shape.dim[axis];
        left /= shape.dim[axis];
    }
    view->shape = shape;
    return true;
}

static struct constant_view reshaped(struct opener *o, const struct node *node,
                                     struct constant_view view)
{
    struct constant_view direct = view;
    if (restride(&direct, node->shape))
        return direct;
    return wrap(o, (struct constant_store){STORE_FLAT, node, .shape = node->shape}, &view, 1);
}

static struct constant_view permuted(const struct node *node, struct constant_view view)
{
    struct constant_view result = view;
    result.shape = node->shape;
    for (int axis = 0; axis < view.shape.rank; axis++)
        result.strides[axis] = view.strides[node->attrs.order.at[axis]];
    return result;
}

static struct constant_view padded(struct opener *o, const struct node *node,
                                   struct constant_view view)
{
    const int64_t *pair = node->attrs.pad.at;
    for (int axis = view.shape.rank - 1; axis >= 0; axis--, pair += 2) {
        view = sliced(view, axis, -min64(pair[0], 0), 1,
                      view.shape.dim[axis] + min64(pair[0], 0) + min64(pair[1], 0));
        if (pair[0] <= 0 && pair[1] <= 0)
            continue;
        struct constant_store store = {STORE_PADDED, node, view.shape, .axis = axis,
                                       .before = max64(pair[0], 0)};
        store.shape.dim[axis] = node->shape.dim[axis];
        view = wrap(o, store, &view, 1);
    }
    return view;
}

static struct constant_view joined(struct opener *o, const struct node *node,
                                   const struct constant_view *parts)
{
    int axis = (int)node->attrs.dim;
    int64_t *starts = NEW_ARRAY(o->arena, int64_t, node->input_count);
    for (size_t i = 1; i < node->input_count; i++)
        starts[i] = starts[i - 1] + parts[i - 1].shape.dim[axis];
    struct constant_store store = {STORE_JOINED, node, node->shape, .axis = axis, .starts = starts};
    return wrap(o, store, parts, node->input_count);
}

static struct constant_view broadcast(struct constant_view view, struct shape shape)
{
    struct constant_view wide = view;
    wide.shape = shape;
    for (int axis = 0, old = view.shape.rank - shape.rank; axis < shape.rank; axis++, old++)
        wide.strides[axis] = old >= 0 && view.shape.dim[old] > 1 ? view.strides[old] : 0;
    return wide;
}

/* The number that a view holds throughout, if that is known without reading a file; or NaN. */
static double uniform_value(const struct constant_view *view)
{
    const struct source *source = view->store->source;
    if (source && source->kind == SOURCE_FILL)
        return source->fill * view->factor;
    if (source && source->kind == SOURCE_VALUES && shape_elements(view->store->shape) == 1)
        return source->values[0] * view->factor;
    return NAN;
}

/* A row that a matrix repeats is read once and held. One that is unreadable or beyond fp16 stays
 * as it is, for the error to name its tensor. */
static struct constant_view held(struct opener *o, const struct node *node,
                                 struct constant_view row)
{
    int64_t count = shape_elements(row.shape);
    float *values = NEW_ARRAY(o->arena, float, count);
    struct constant_reading reading = {.halves = false};
    view_read(&row, 0, count, values, &reading);
    for (int64_t i = 0; i < count; i++)
        if (reading.error || !(fabsf(values[i]) <= FP16_MAX))
            return row;
    struct source *source = NEW(o->arena, struct source);
    *source =
        (struct source){.kind = SOURCE_VALUES, .dtype = DTYPE_F32, .fd = -1, .values = values};
    return view_of_source(o->arena, node, source);
}

static struct constant_view mapped(struct opener *o, const struct node *node,
                                   struct constant_view *parts)
{
    if (node->op == OP_MUL && node->shape.rank == 2 && parts[1].shape.rank == 1 &&
        isnan(uniform_value(&parts[1])))
        parts[1] = held(o, node->inputs[1], parts[1]);
    for (size_t i = 0; i < node->input_count; i++)
        parts[i] = broadcast(parts[i], node->shape);
    for (int i = 0; i < (node->op == OP_MUL ? 2 : node->op == OP_DIV); i++) {
        struct constant_view scaled = parts[i];
        scaled.factor = op_apply_binary(node->op, scaled.factor, uniform_value(&parts[1 - i]));
        scaled.factor *= node->attrs.epilogue.scale;
        if (fabs(scaled.factor) > 0x1p-20 && fabs(scaled.factor) < 0x1p20)
            return scaled; /* the product of several such factors is still a normal float */
    }
    return wrap(o, (struct constant_store){STORE_MAPPED, node, .shape = node->shape}, parts,
                node->input_count);
}

static struct constant_view of_source(struct opener *o, const struct node *node,
                                      struct constant_view *parts)
{
    (void)parts;
    return view_of_source(o->arena, node, node->source);
}

static struct constant_view copied(struct opener *o, const struct node *node,
                                   struct constant_view *parts)
{
    (void)o, (void)node;
    return parts[0];
}

static struct constant_view of_reshape(struct opener *o, const struct node *node,
                                       struct constant_view *parts)
{
    return reshaped(o, node, parts[0]);
}

static struct constant_view of_permute(struct opener *o, const struct node *node,
                                       struct constant_view *parts)
{
    (void)o;
    return permuted(node, parts[0]);
}

static struct constant_view of_slice(struct opener *o, const struct node *node,
                                     struct constant_view *parts)
{
    (void)o;
    const struct slice_attrs *attrs = &node->attrs.slice;
    return sliced(parts[0], attrs->dim, attrs->start, attrs->step, node->shape.dim[attrs->dim]);
}

static struct constant_view of_pad(struct opener *o, const struct node *node,
                                   struct constant_view *parts)
{
    return padded(o, node, parts[0]);
}

static struct constant_view of_cat(struct opener *o, const struct node *node,
                                   struct constant_view *parts)
{
    return joined(o, node, parts);
}

/* For gains that are in memory. */
static struct constant_view rotated(struct opener *o, const struct node *node,
                                    struct constant_view *parts)
{
    float *factors = NEW_ARRAY(o->arena, float, node->shape.dim[1]);
    for (int64_t i = 0; i < node->shape.dim[1]; i++)
        factors[i] = 1 / (ROTATION_NORM * parts[1].store->source->values[i]);
    return wrap(o, (struct constant_store){STORE_ROTATED, node, node->shape, .factors = factors},
                parts, 1);
}

/* Makes a node's view from those of its inputs. */
typedef struct constant_view streamer(struct opener *o, const struct node *node,
                                      struct constant_view *parts);

/* NULL for an operation that has to be computed in memory, which is right for any. */
static streamer *streamer_of(enum op op)
{
    static streamer *const streamers[OP_COUNT] = {
        [OP_CONSTANT] = of_source, [OP_COPY] = copied,    [OP_RESHAPE] = of_reshape,
        [OP_PERMUTE] = of_permute, [OP_SLICE] = of_slice, [OP_PAD] = of_pad,
        [OP_CAT] = of_cat,
    };
    if (streamers[op])
        return streamers[op];
    return op_is_unary(op) || op_is_binary(op) ? mapped : NULL;
}

/* A short chain of rearrangements of a source, which is read without its ancestors. */
static bool is_leaf(const struct node *node)
{
    for (int length = 0; length < MAX_STORE_DEPTH; length++)
        if ((op_has(node->op, TRAIT_REARRANGES) && streamer_of(node->op)) || node->op == OP_COPY)
            node = node->inputs[0];
    return node->op == OP_CONSTANT;
}

static struct constant_view leaf_view(struct opener *o, const struct node *node)
{
    struct constant_view part =
        node->input_count ? leaf_view(o, node->inputs[0]) : (struct constant_view){0};
    return streamer_of(node->op)(o, node, &part);
}

static double arithmetic_steps(const struct node *node)
{
    const struct op_def *def = op_def(node->op);
    if (def->steps)
        return def->steps(node);
    return (double)shape_elements(node->shape) +
           (node->input_count ? (double)shape_elements(node->inputs[0]->shape) : 0);
}

/* One node of a computation in memory. */
struct pending {
    const struct node *node;
    struct pending *parent, *next; /* while searching; and in the order of computing */
    struct pending **inputs;
    size_t inputs_found;
    float *values;
};

/* Lists a node's ancestors and then itself, and charges their cost before any of it is spent. */
static struct pending *plan_computation(struct opener *o, struct arena *scratch,
                                        const struct node *root)
{
    struct address_map seen = {.arena = scratch};
    struct pending *first = NULL;
    struct pending **tail = &first;
    struct pending *pending = NEW(scratch, struct pending);
    pending->node = root;
    int64_t elements = o->held_elements;
    while (pending) {
        const struct node *node = pending->node;
        if (!pending->inputs && !is_leaf(node))
            pending->inputs = NEW_ARRAY(scratch, struct pending *, node->input_count);
        if (pending->inputs && pending->inputs_found < node->input_count) {
            const struct node *input = node->inputs[pending->inputs_found];
            struct pending **slot = &pending->inputs[pending->inputs_found++];
            *slot = address_map_get(&seen, input);
            if (!*slot) {
                *slot = arena_copy(scratch, &(struct pending){input, .parent = pending},
                                   sizeof *pending);
                pending = *slot;
                address_map_set(&seen, input, pending);
            }
            continue;
        }
        elements += shape_elements(node->shape);
        o->steps += arithmetic_steps(node);
        *tail = pending;
        tail = &pending->next;
        pending = pending->parent;
    }
    o->held_elements += shape_elements(root->shape);
    if (elements <= MAX_HELD_ELEMENTS && o->steps <= (double)MAX_CONSTANT_STEPS)
        return first;
    diag_error(o->diag, root->layer->loc,
               "'%s' is too large a constant to compute: the limits are %lld values in memory and "
               "%lld steps",
               node_name(root), (long long)MAX_HELD_ELEMENTS, (long long)MAX_CONSTANT_STEPS);
    return NULL;
}

static bool compute_pending(struct opener *o, struct arena *scratch, const struct pending *pending)
{
    const struct node *node = pending->node;
    if (!pending->inputs) {
        struct constant_view view = leaf_view(o, node);
        struct constant_reading reading = {.halves = false};
        view_read(&view, 0, shape_elements(node->shape), pending->values, &reading);
        return !reading.error || view_report_error(node, reading.failed, reading.error, o->diag);
    }
    const float **inputs = NEW_ARRAY(scratch, const float *, node->input_count);
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = pending->inputs[i]->values;
    op_def(node->op)->evaluate(&(struct evaluation){
        .node = node, .in = inputs, .out = pending->values, .scratch = scratch});
    return true;
}

static bool compute(struct opener *o, const struct node *node, struct constant_view *view)
{
    struct arena *scratch = arena_child(o->arena);
    struct source *source = NEW(o->arena, struct source);
    *source = (struct source){.kind = SOURCE_VALUES, .dtype = DTYPE_F32, .fd = -1};
    struct pending *pending = plan_computation(o, scratch, node);
    bool done = pending != NULL;
    for (; pending && done; pending = pending->next) {
        pending->values = NEW_ARRAY(pending->next ? scratch : o->arena, float,
                                    shape_elements(pending->node->shape));
        source->values = pending->values;
        done = compute_pending(o, scratch, pending);
    }
    arena_destroy(scratch);
    *view = view_of_source(o->arena, node, source);
    return done;
}

static bool open_gains(struct opener *o, const struct node *node, struct constant_view *view)
{
    struct source source = {.kind = SOURCE_VALUES, .dtype = DTYPE_F32, .fd = -1};
    source.values = survey_columns(o->arena, o->pool, node, o->diag);
    *view = view_of_source(o->arena, node, arena_copy(o->arena, &source, sizeof source));
    return source.values != NULL;
}

static bool open_anew(struct opener *o, const struct node *node, int nesting,
                      struct constant_view *view)
{
    if (node->op == OP_COLUMN_GAINS)
        return open_gains(o, node, view);
    streamer *stream = streamer_of(node->op);
    if (node->op == OP_ROTATE && node->inputs[1]->op == OP_COLUMN_GAINS)
        stream = rotated;
    if (node->op != OP_CONSTANT && (!stream || nesting == MAX_NESTING))
        return compute(o, node, view);
    struct constant_view *parts = NEW_ARRAY(o->arena, struct constant_view, node->input_count);
    for (size_t i = 0; i < node->input_count; i++) {
        const struct constant_view *part = open_node(o, node->inputs[i], nesting + 1);
        if (!part)
            return false;
        parts[i] = *part;
    }
    *view = stream(o, node, parts);
    return view->store->depth <= MAX_STORE_DEPTH || compute(o, node, view);
}

static const struct constant_view *open_node(struct opener *o, const struct node *node, int nesting)
{
    struct constant_view *view = address_map_get(&o->views, node);
    if (view)
        return view;
    view = NEW(o->arena, struct constant_view);
    address_map_set(&o->views, node, view);
    return open_anew(o, node, nesting, view) ? view : NULL;
}

bool view_open(struct arena *arena, struct pool *pool, const struct node *node,
               struct constant_view *view, struct diag *diag)
{
    struct opener opener = {arena, pool, diag, .views = {.arena = arena}};
    if (node->constant)
        return open_anew(&opener, node, 0, view);
    diag_error(diag, node->layer->loc, "'%s' is not a constant", node_name(node));
    return false;
}
