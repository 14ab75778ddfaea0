/* From a constant node to a view of it. What cannot be streamed is computed in memory. */
#include <math.h>

#include "ir/constant/view.h"
#include "ir/evaluate.h"
#include "ir/ops/evaluation.h"
#include "support/map.h"

/* Chains of operations longer than this are computed in memory, by a loop. */
enum { MAX_NESTING = 48 };

struct opener {
    struct arena *arena;
    struct diag *diag;
    struct address_map views; /* by node, so that one which is used twice is opened once */
    int64_t held_elements;
    double steps;
};

static const struct view *open_node(struct opener *o, const struct node *node, int nesting);

static struct view dense_view(struct arena *arena, struct store store)
{
    for (size_t i = 0; i < store.part_count; i++)
        store.depth = (int)max64(store.depth, store.parts[i].store->depth + 1);
    struct view view = {arena_copy(arena, &store, sizeof store), store.shape, .factor = 1};
    shape_strides(view.shape, view.strides);
    return view;
}

struct view view_of_source(struct arena *arena, const struct node *node,
                           const struct source *source)
{
    struct view view =
        dense_view(arena, (struct store){STORE_SOURCE, node, node->shape, .source = source});
    for (int axis = 0; source->column_major && axis < node->shape.rank; axis++)
        view.strides[axis] = node->shape.dim[axis] > 1 ? shape_span(node->shape, 0, axis) : 0;
    return view;
}

static struct view wrap(struct opener *o, struct store store, const struct view *parts,
                        size_t count)
{
    store.parts = arena_copy(o->arena, parts, count * sizeof *parts);
    store.part_count = count;
    return dense_view(o->arena, store);
}

static struct view sliced(struct view view, int64_t axis, int64_t start, int64_t step, int64_t size)
{
    view.offset += start * view.strides[axis];
    view.strides[axis] *= size > 1 ? step : 0;
    view.shape.dim[axis] = size;
    return view;
}

/* Possible when each new axis lies within a run of old axes that follow one another evenly. */
static bool restride(struct view *view, struct shape shape)
{
    struct view old = *view;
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

static struct view reshaped(struct opener *o, const struct node *node, struct view view)
{
    struct view direct = view;
    if (restride(&direct, node->shape))
        return direct;
    return wrap(o, (struct store){STORE_FLAT, node, .shape = node->shape}, &view, 1);
}

static struct view permuted(const struct node *node, struct view view)
{
    struct view result = view;
    result.shape = node->shape;
    for (int axis = 0; axis < view.shape.rank; axis++)
        result.strides[axis] = view.strides[node->attrs.order.at[axis]];
    return result;
}

static struct view padded(struct opener *o, const struct node *node, struct view view)
{
    const int64_t *pair = node->attrs.pad.at;
    for (int axis = view.shape.rank - 1; axis >= 0; axis--, pair += 2) {
        view = sliced(view, axis, -min64(pair[0], 0), 1,
                      view.shape.dim[axis] + min64(pair[0], 0) + min64(pair[1], 0));
        if (pair[0] <= 0 && pair[1] <= 0)
            continue;
        struct store store = {STORE_PADDED, node, view.shape, .axis = axis,
                              .before = max64(pair[0], 0)};
        store.shape.dim[axis] = node->shape.dim[axis];
        view = wrap(o, store, &view, 1);
    }
    return view;
}

static struct view joined(struct opener *o, const struct node *node, const struct view *parts)
{
    int axis = (int)node->attrs.dim;
    int64_t *starts = NEW_ARRAY(o->arena, int64_t, node->input_count);
    for (size_t i = 1; i < node->input_count; i++)
        starts[i] = starts[i - 1] + parts[i - 1].shape.dim[axis];
    struct store store = {STORE_JOINED, node, node->shape, .axis = axis, .starts = starts};
    return wrap(o, store, parts, node->input_count);
}

static struct view broadcast(struct view view, struct shape shape)
{
    struct view wide = view;
    wide.shape = shape;
    for (int axis = 0, old = view.shape.rank - shape.rank; axis < shape.rank; axis++, old++)
        wide.strides[axis] = old >= 0 && view.shape.dim[old] > 1 ? view.strides[old] : 0;
    return wide;
}

/* The number that a view holds throughout, if that is known without reading a file; or NaN. */
static double uniform_value(const struct view *view)
{
    const struct source *source = view->store->source;
    if (source && source->kind == SOURCE_FILL)
        return source->fill * view->factor;
    if (source && source->kind == SOURCE_VALUES && shape_elements(view->store->shape) == 1)
        return source->values[0] * view->factor;
    return NAN;
}

static struct view mapped(struct opener *o, const struct node *node, struct view *parts)
{
    for (size_t i = 0; i < node->input_count; i++)
        parts[i] = broadcast(parts[i], node->shape);
    for (int i = 0; i < (node->op == OP_MUL ? 2 : node->op == OP_DIV); i++) {
        struct view scaled = parts[i];
        scaled.factor = op_apply_binary(node->op, scaled.factor, uniform_value(&parts[1 - i]));
        scaled.factor *= node->attrs.epilogue.scale;
        if (fabs(scaled.factor) > 0x1p-20 && fabs(scaled.factor) < 0x1p20)
            return scaled; /* the product of several such factors is still a normal float */
    }
    return wrap(o, (struct store){STORE_MAPPED, node, .shape = node->shape}, parts,
                node->input_count);
}

static struct view of_source(struct opener *o, const struct node *node, struct view *parts)
{
    (void)parts;
    return view_of_source(o->arena, node, node->source);
}

static struct view copied(struct opener *o, const struct node *node, struct view *parts)
{
    (void)o, (void)node;
    return parts[0];
}

static struct view of_reshape(struct opener *o, const struct node *node, struct view *parts)
{
    return reshaped(o, node, parts[0]);
}

static struct view of_permute(struct opener *o, const struct node *node, struct view *parts)
{
    (void)o;
    return permuted(node, parts[0]);
}

static struct view of_slice(struct opener *o, const struct node *node, struct view *parts)
{
    (void)o;
    const struct slice_attrs *attrs = &node->attrs.slice;
    return sliced(parts[0], attrs->dim, attrs->start, attrs->step, node->shape.dim[attrs->dim]);
}

static struct view of_pad(struct opener *o, const struct node *node, struct view *parts)
{
    return padded(o, node, parts[0]);
}

static struct view of_cat(struct opener *o, const struct node *node, struct view *parts)
{
    return joined(o, node, parts);
}

/* Makes a node's view from those of its inputs. */
typedef struct view streamer(struct opener *o, const struct node *node, struct view *parts);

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

static struct view leaf_view(struct opener *o, const struct node *node)
{
    struct view part = node->input_count ? leaf_view(o, node->inputs[0]) : (struct view){0};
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
struct step {
    const struct node *node;
    struct step *parent, *next; /* while searching; and in the order of computing */
    struct step **inputs;
    size_t inputs_found;
    float *values;
};

/* Lists a node's ancestors and then itself, and charges their cost before any of it is spent. */
static struct step *plan_steps(struct opener *o, struct arena *scratch, const struct node *root)
{
    struct address_map seen = {.arena = scratch};
    struct step *first = NULL;
    struct step **tail = &first;
    struct step *step = NEW(scratch, struct step);
    step->node = root;
    int64_t elements = o->held_elements;
    while (step) {
        const struct node *node = step->node;
        if (!step->inputs && !is_leaf(node))
            step->inputs = NEW_ARRAY(scratch, struct step *, node->input_count);
        if (step->inputs && step->inputs_found < node->input_count) {
            const struct node *input = node->inputs[step->inputs_found];
            struct step **slot = &step->inputs[step->inputs_found++];
            *slot = address_map_get(&seen, input);
            if (!*slot) {
                *slot = arena_copy(scratch, &(struct step){input, .parent = step}, sizeof *step);
                step = *slot;
                address_map_set(&seen, input, step);
            }
            continue;
        }
        elements += shape_elements(node->shape);
        o->steps += arithmetic_steps(node);
        *tail = step;
        tail = &step->next;
        step = step->parent;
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

static bool run_step(struct opener *o, struct arena *scratch, const struct step *step)
{
    const struct node *node = step->node;
    if (!step->inputs) {
        struct view view = leaf_view(o, node);
        struct reading reading = {.halves = false};
        view_read(&view, 0, shape_elements(node->shape), step->values, &reading);
        return !reading.error || view_report_error(node, reading.failed, reading.error, o->diag);
    }
    const float **inputs = NEW_ARRAY(scratch, const float *, node->input_count);
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = step->inputs[i]->values;
    op_def(node->op)->evaluate(
        &(struct evaluation){.node = node, .in = inputs, .out = step->values, .scratch = scratch});
    return true;
}

static bool compute(struct opener *o, const struct node *node, struct view *view)
{
    struct arena *scratch = arena_child(o->arena);
    struct source *source = NEW(o->arena, struct source);
    *source = (struct source){.kind = SOURCE_VALUES, .dtype = DTYPE_F32, .fd = -1};
    struct step *step = plan_steps(o, scratch, node);
    bool done = step != NULL;
    for (; step && done; step = step->next) {
        step->values =
            NEW_ARRAY(step->next ? scratch : o->arena, float, shape_elements(step->node->shape));
        source->values = step->values;
        done = run_step(o, scratch, step);
    }
    arena_destroy(scratch);
    *view = view_of_source(o->arena, node, source);
    return done;
}

static bool open_anew(struct opener *o, const struct node *node, int nesting, struct view *view)
{
    streamer *stream = streamer_of(node->op);
    if (node->op != OP_CONSTANT && (!stream || nesting == MAX_NESTING))
        return compute(o, node, view);
    struct view *parts = NEW_ARRAY(o->arena, struct view, node->input_count);
    for (size_t i = 0; i < node->input_count; i++) {
        const struct view *part = open_node(o, node->inputs[i], nesting + 1);
        if (!part)
            return false;
        parts[i] = *part;
    }
    *view = stream(o, node, parts);
    return view->store->depth <= MAX_STORE_DEPTH || compute(o, node, view);
}

static const struct view *open_node(struct opener *o, const struct node *node, int nesting)
{
    struct view *view = address_map_get(&o->views, node);
    if (view)
        return view;
    view = NEW(o->arena, struct view);
    address_map_set(&o->views, node, view);
    return open_anew(o, node, nesting, view) ? view : NULL;
}

bool view_open(struct arena *arena, const struct node *node, struct view *view, struct diag *diag)
{
    struct opener opener = {arena, diag, .views = {.arena = arena}};
    if (node->constant)
        return open_anew(&opener, node, 0, view);
    diag_error(diag, node->layer->loc, "'%s' is not a constant", node_name(node));
    return false;
}
