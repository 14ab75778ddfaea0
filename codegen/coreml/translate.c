/* Each operation of the graph as operations of Core ML, in the way that it runs them on the Neural
 * Engine: fp16, static shapes, and a linear as a 1x1 convolution on [1, C, 1, S].
 *
 * The order in which C evaluates the parts of an initialiser is open. So that every compiler
 * writes the same bytes, a call here adds at most one thing to the program in its arguments. */
#include "codegen/coreml/translate.h"

#include <math.h>
#include <string.h>

#include "codegen/coreml/arrange.h"
#include "codegen/coreml/compose.h"
#include "support/fp16.h"

struct translator {
    struct interface *interface;
    struct mil *m;
    struct arranger a;
    bool *feeds_linear;     /* by node */
    struct mil_value **ids; /* by node: the int32 variable of an input that indexes a table */
    struct mil_value position;
    /* Each state stacks the caches of the package's attentions: [layers, heads, context, width]. */
    struct mil_value keys, values;
    int64_t cache_layer; /* of the next attention */
};

typedef struct mil_value activation_rule(struct mil *m, const struct activation_attrs *attrs,
                                         struct mil_value x);
/* `order` comes as the operands' own, and leaves as the result's. */
typedef struct mil_value operation_rule(struct translator *t, const struct node *node,
                                        struct order *order);

/* An operation's row in the table near the end of this file. */
struct translation {
    /* Core ML's operation of the same meaning. For an activation that is all that it takes. */
    const char *type;
    activation_rule *activation;
    operation_rule *operation;
    bool never_computed; /* by a package */
};
static const struct translation translations[OP_COUNT];

static struct mil_value identity(struct mil *m, const struct activation_attrs *attrs,
                                 struct mil_value x)
{
    (void)m, (void)attrs;
    return x;
}

static struct mil_value natural_log(struct mil *m, const struct activation_attrs *attrs,
                                    struct mil_value x)
{
    (void)attrs;
    return mil_apply_exactly(m, "log", x);
}

static struct mil_value binary_log(struct mil *m, const struct activation_attrs *attrs,
                                   struct mil_value x)
{
    (void)attrs;
    return mil_times(m, mil_apply_exactly(m, "log", x), M_LOG2E);
}

static struct mil_value inverse_root(struct mil *m, const struct activation_attrs *attrs,
                                     struct mil_value x)
{
    return mil_apply_exactly(m, "rsqrt", mil_plus(m, x, attrs->eps));
}

static struct mil_value reciprocal(struct mil *m, const struct activation_attrs *attrs,
                                   struct mil_value x)
{
    (void)attrs;
    return mil_apply_exactly(m, "inverse", x);
}

static struct mil_value gelu(struct mil *m, const struct activation_attrs *attrs,
                             struct mil_value x)
{
    return MIL(m, "gelu", x.shape, {"x", x},
               {"mode", mil_string(m, attrs->approximate ? "TANH_APPROXIMATION" : "EXACT")});
}

static struct mil_value leaky_relu(struct mil *m, const struct activation_attrs *attrs,
                                   struct mil_value x)
{
    return MIL(m, "leaky_relu", x.shape, {"x", x}, {"alpha", mil_half(m, attrs->negative_slope)});
}

static struct mil_value elu(struct mil *m, const struct activation_attrs *attrs, struct mil_value x)
{
    return MIL(m, "elu", x.shape, {"x", x}, {"alpha", mil_half(m, attrs->alpha)});
}

/* `clip` refuses bounds that are equal or crossed. */
static struct mil_value clamp(struct mil *m, const struct activation_attrs *attrs,
                              struct mil_value x)
{
    if (attrs->min != -INFINITY)
        x = mil_combine(m, "maximum", x, mil_half(m, attrs->min));
    return attrs->max == INFINITY ? x : mil_combine(m, "minimum", x, mil_half(m, attrs->max));
}

static struct mil_value gelu_gate(struct mil *m, const struct activation_attrs *attrs,
                                  struct mil_value x)
{
    if (!attrs->approximate)
        return mil_plus(m, mil_times(m, mil_apply(m, "erf", mil_times(m, x, M_SQRT1_2)), 0.5), 0.5);
    double slope = 2 * sqrt(2 / M_PI);
    struct mil_value gain =
        mil_plus(m, mil_times(m, mil_combine(m, "mul", x, x), slope * 0.044715), slope);
    return mil_apply(m, "sigmoid", mil_combine(m, "mul", x, gain));
}

static struct mil_value softcap(struct mil *m, const struct activation_attrs *attrs,
                                struct mil_value x)
{
    return mil_times(m, mil_apply(m, "tanh", mil_times(m, x, 1 / attrs->alpha)), attrs->alpha);
}

static struct mil_value softplus_tail(struct mil *m, const struct activation_attrs *attrs,
                                      struct mil_value x)
{
    (void)attrs;
    return mil_apply(m, "softplus", mil_times(m, x, -1));
}

/* Without a comparison, whose result would not be fp16. */
static struct mil_value half_above(struct mil *m, const struct activation_attrs *attrs,
                                   struct mil_value x)
{
    x = mil_apply(m, "sign", mil_plus(m, mil_times(m, x, -1), attrs->min));
    return mil_plus(m, mil_times(m, mil_apply(m, "relu", x), 0.5), 0.5);
}

static struct mil_value activate(struct mil *m, enum op op, const struct activation_attrs *attrs,
                                 struct mil_value x)
{
    const struct translation *row = &translations[op];
    return row->activation ? row->activation(m, attrs, x) : mil_apply(m, row->type, x);
}

/* What passes fused into a product. */
static struct mil_value finish(struct mil *m, const struct node *node, struct mil_value y)
{
    const struct epilogue *e = &node->attrs.epilogue;
    y = mil_times(m, y, e->scale);
    return e->activation == OP_NONE ? y : activate(m, e->activation, &e->parameters, y);
}

static void declare_input(struct translator *t, const struct node *node, const char *name)
{
    struct order order;
    find_order(node, PLAIN_ORDER, node, &order);
    struct mil_value *ids = t->ids[node->id];
    if (ids)
        *ids = mil_input(t->m, name, MIL_INT32, node->shape);
    arranger_define(&t->a, node,
                    ids ? mil_to_half(t->m, *ids) : mil_input(t->m, name, MIL_FP16, node->shape),
                    order);
}

/* For an operation that takes any order: that of its largest operand, which then need not move.
 * Between equals it is the order that linears give and take. */
static struct order common_order(const struct translator *t, const struct node *node)
{
    struct order order = PLAIN_ORDER;
    int64_t best = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const struct node *input = node->inputs[i];
        if (input->constant)
            continue;
        struct order own = t->a.arrangements[input->id]->order;
        int64_t merit =
            2 * shape_elements(input->shape) + (memcmp(&own, &LINEAR_ORDER, sizeof own) == 0);
        if (merit > best) {
            best = merit;
            order = own;
        }
    }
    return order;
}

/* Core ML dilates only a constant kernel, so any other gets its zeros written out: the kernel is
 * seen as [before, taps, 1, after], its third axis is padded at the end to `dilation`, and the
 * zeros after the last tap are cut off. */
static struct mil_value spread_kernel(struct mil *m, struct mil_value weight, int place,
                                      int64_t dilation)
{
    if (dilation == 1)
        return weight;
    struct shape shape = weight.shape;
    struct shape taps = {DEVICE_RANK,
                         {shape_span(shape, 0, place), shape.dim[place], 1,
                          shape_span(shape, place + 1, DEVICE_RANK)}};
    weight =
        mil_pad(m, mil_reshape(m, weight, taps), (int64_t[2 * DEVICE_RANK]){[5] = dilation - 1});
    shape.dim[place] *= dilation;
    return mil_slice(m, mil_reshape(m, weight, shape), place, 0, shape.dim[place] - dilation + 1,
                     1);
}

/* Adds the arguments that convolutions and poolings share. Returns the end of the list. */
static struct mil_argument *add_window(struct mil *m, const struct attrs *attrs,
                                       struct mil_argument *next)
{
    const int64_t *p = attrs->window.padding.at;
    /* Ours is top, left, bottom, right; Core ML has top, bottom, left, right. */
    const int64_t padding[] = {p[0], p[2], p[1], p[3]};
    bool pads = p[0] || p[1] || p[2] || p[3];
    *next++ = (struct mil_argument){"strides", mil_ints(m, attrs->window.stride.at, 2)};
    *next++ = (struct mil_argument){"pad_type", mil_string(m, pads ? "custom" : "valid")};
    *next++ = (struct mil_argument){"pad", mil_ints(m, padding, 4)};
    return next;
}

static struct mil_value convolution(struct translator *t, const struct node *node,
                                    struct order *order)
{
    *order = node->op == OP_LINEAR ? LINEAR_ORDER : PLAIN_ORDER;
    struct mil *m = t->m;
    const struct node *kernel = node->inputs[1];
    struct attrs attrs = node->op == OP_LINEAR ? attrs_default(OP_CONV2D) : node->attrs;
    struct shape shape = kernel->shape;
    if (node->op == OP_LINEAR)
        shape = (struct shape){DEVICE_RANK, {shape.dim[0], shape.dim[1], 1, 1}};
    struct mil_argument arguments[9] = {{"x", arranged(&t->a, node->inputs[0], *order)}};
    struct mil_value weight = node->attrs.storage == STORAGE_FP16
                                  ? arranged_as(&t->a, kernel, PLAIN_ORDER, shape)
                                  : mil_compressed_weight(m, node, shape);
    for (int i = 0; i < 2 && !kernel->constant; i++) {
        weight = spread_kernel(m, weight, 2 + i, attrs.window.dilation.at[i]);
        attrs.window.dilation.at[i] = 1;
    }
    struct mil_argument *next = add_window(m, &attrs, arguments + 1);
    *next++ = (struct mil_argument){"weight", weight};
    *next++ = (struct mil_argument){"dilations", mil_ints(m, attrs.window.dilation.at, 2)};
    *next++ = (struct mil_argument){"groups", mil_int(m, attrs.window.groups)};
    if (node->input_count > 2) {
        const struct node *bias = node->inputs[2];
        *next = (struct mil_argument){"bias", arranged_as(&t->a, bias, PLAIN_ORDER, bias->shape)};
    }
    return finish(m, node, mil_operation(m, "conv", ordered_shape(node, *order), arguments));
}

static struct mil_value pool(struct translator *t, const struct node *node, struct order *order)
{
    *order = PLAIN_ORDER;
    struct mil *m = t->m;
    struct mil_argument arguments[8] = {{"x", arranged(&t->a, node->inputs[0], PLAIN_ORDER)}};
    struct mil_argument *next = add_window(m, &node->attrs, arguments + 1);
    *next++ =
        (struct mil_argument){"kernel_sizes", mil_ints(m, node->attrs.window.kernel_size.at, 2)};
    *next++ = (struct mil_argument){"ceil_mode", mil_bool(m, false)};
    if (node->op == OP_AVG_POOL2D)
        *next = (struct mil_argument){"exclude_padding_from_average", mil_bool(m, false)};
    return mil_operation(m, translations[node->op].type, ordered_shape(node, PLAIN_ORDER),
                         arguments);
}

/* An operand that was made with its rows and columns exchanged is taken as it is. */
static struct mil_value matmul(struct translator *t, const struct node *node, struct order *order)
{
    *order = PLAIN_ORDER;
    const struct order exchanged = {{0, 1, 3, 2}};
    struct mil_value operands[2];
    bool transposed[2];
    for (int i = 0; i < 2; i++) {
        const struct node *x = node->inputs[i];
        struct order made = x->constant ? PLAIN_ORDER : t->a.arrangements[x->id]->order;
        transposed[i] =
            !orders_agree(x, made, x, PLAIN_ORDER) && orders_agree(x, made, x, exchanged);
        operands[i] = arranged(&t->a, x, transposed[i] ? exchanged : PLAIN_ORDER);
    }
    return finish(t->m, node,
                  mil_product(t->m, operands[0], transposed[0], operands[1], transposed[1]));
}

static struct mil_value binary(struct translator *t, const struct node *node, struct order *order)
{
    const struct node *right = node->inputs[1];
    double scale = node->attrs.epilogue.scale;
    struct mil_value x = arranged(&t->a, node->inputs[0], *order);
    bool is_number = right->op == OP_CONSTANT && right->source->kind == SOURCE_FILL &&
                     shape_elements(right->shape) == 1 && fabs(right->source->fill) <= FP16_MAX;
    struct mil_value y =
        is_number ? mil_half(t->m, right->source->fill) : arranged(&t->a, right, *order);
    /* A softmax's factor is there to keep probabilities out of the denormals, so it must come
     * before the division. Its powers are at most 1, and cannot overflow by it. */
    if (node->op == OP_MUL && right->op == OP_EXP2 && scale > 1 && scale <= FP16_MAX) {
        y = mil_times(t->m, y, scale);
        scale = 1;
    }
    return mil_times(t->m, mil_combine(t->m, translations[node->op].type, x, y), scale);
}

static struct mil_value reduce(struct translator *t, const struct node *node, struct order *order)
{
    struct mil *m = t->m;
    const struct attrs *attrs = &node->attrs;
    struct mil_value x = arranged(&t->a, node->inputs[0], *order);
    if (attrs->reduce.element == ELEMENT_SQUARED_DIFFERENCE)
        x = mil_combine(m, "sub", x, arranged(&t->a, node->inputs[1], *order));
    if (attrs->reduce.element != ELEMENT_PLAIN)
        x = attrs->reduce.element == ELEMENT_ABS ? mil_apply(m, "abs", x)
                                                 : mil_combine(m, "mul", x, x);

    int64_t places[DEVICE_RANK];
    double count = 1;
    for (int i = 0; i < attrs->reduce.dims.count; i++) {
        places[i] = axis_place(node, *order, attrs->reduce.dims.at[i]);
        count *= (double)x.shape.dim[places[i]];
    }
    /* A sum that is to be scaled down may not fit fp16 before that, but its mean does. */
    bool averages = !attrs->reduce.maximum && fabs(attrs->reduce.scale) < 1;
    const char *type = attrs->reduce.maximum ? "reduce_max"
                       : averages            ? "reduce_mean"
                                             : "reduce_sum";
    struct mil_value axes = mil_ints(m, places, attrs->reduce.dims.count);
    x = MIL(m, type, ordered_shape(node, *order), {"x", x}, {"axes", axes},
            {"keep_dims", mil_bool(m, true)});
    x = mil_plus(m, mil_times(m, x, averages ? attrs->reduce.scale * count : attrs->reduce.scale),
                 attrs->reduce.eps);
    if (attrs->reduce.finish == FINISH_NONE)
        return x;
    return mil_apply_exactly(m, attrs->reduce.finish == FINISH_RSQRT ? "rsqrt" : "inverse", x);
}

static struct mil_value gain_offset(struct translator *t, const struct node *node,
                                    struct order *order)
{
    int place = axis_place(node, *order, node->shape.rank - 1);
    struct mil_value x = arranged(&t->a, node->inputs[0], *order);
    struct mil_value pairs = arranged(&t->a, node->inputs[1], *order);
    x = mil_combine(t->m, "sub", x, mil_slice(t->m, pairs, place, 0, 1, 1));
    return mil_combine(t->m, "mul", x, mil_slice(t->m, pairs, place, 1, 2, 1));
}

static struct mil_value pad_or_crop(struct translator *t, const struct node *node,
                                    struct order *order)
{
    struct mil_value x = arranged(&t->a, node->inputs[0], *order);
    int64_t pairs[DEVICE_RANK][2] = {{0}};
    const int64_t *pair = node->attrs.pad.at;
    for (int axis = node->shape.rank - 1; axis >= 0; axis--, pair += 2) {
        int place = axis_place(node, *order, axis);
        x = mil_slice(t->m, x, place, -min64(pair[0], 0), x.shape.dim[place] + min64(pair[1], 0),
                      1);
        pairs[place][0] = max64(pair[0], 0);
        pairs[place][1] = max64(pair[1], 0);
    }
    int64_t flat[2 * DEVICE_RANK];
    memcpy(flat, pairs, sizeof flat);
    return mil_pad(t->m, x, flat);
}

static struct mil_value cat(struct translator *t, const struct node *node, struct order *order)
{
    struct mil_argument *pieces =
        NEW_ARRAY(t->m->arena, struct mil_argument, node->input_count + 3);
    for (size_t i = 0; i < node->input_count; i++)
        pieces[i] = (struct mil_argument){"values", arranged(&t->a, node->inputs[i], *order)};
    return mil_concat(t->m, pieces, node->input_count, axis_place(node, *order, node->attrs.dim),
                      ordered_shape(node, *order));
}

/* Users report that Core ML keeps a model off the engine if it has more than two states, or one
 * whose width is no multiple of 32 (apple/coremltools, issue 2631). So all layers share two, which
 * are as large as the largest layer needs. */
static void declare_caches(struct translator *t, size_t first, size_t end)
{
    enum { STATE_WIDTH_MULTIPLE = 32 };
    const struct graph *graph = t->interface->graph;
    struct shape shape = {DEVICE_RANK, {0, 0, graph->context, 0}};
    for (size_t i = first; i < end; i++) {
        if (graph->nodes[i]->op != OP_CACHED_ATTENTION)
            continue;
        struct shape row = graph->nodes[i]->inputs[1]->shape;
        shape.dim[0]++;
        shape.dim[1] = max64(shape.dim[1], shape_from_end(row, 2));
        shape.dim[3] = max64(shape.dim[3], align_up(shape_from_end(row, 1), STATE_WIDTH_MULTIPLE));
    }
    if (shape.dim[0] == 0)
        return;
    const struct mil *step = t->m->lender;
    struct names *taken = &t->interface->taken;
    t->keys = mil_state(t->m, step ? step->states[0] : mil_claim_name(taken, "keys"), shape);
    t->values = mil_state(t->m, step ? step->states[1] : mil_claim_name(taken, "values"), shape);
}

/* [layer, 0, position, 0]: where this token's row starts in a state. */
static struct mil_value cache_corner(struct translator *t)
{
    struct mil *m = t->m;
    if (!t->position.name)
        t->position = mil_input(m, t->interface->position, MIL_INT32, (struct shape){1, {1}});
    struct mil_argument parts[6] = {{"values", mil_ints(m, (int64_t[]){t->cache_layer, 0}, 2)},
                                    {"values", t->position}};
    parts[2] = (struct mil_argument){"values", mil_ints(m, (int64_t[]){0}, 1)};
    return mil_concat(m, parts, 3, 0, (struct shape){1, {DEVICE_RANK}});
}

/* [1, heads, tokens, d], of a step's [heads, d] or of prefill's [tokens, heads, d]. */
static struct order heads_first(const struct node *node)
{
    return node->shape.rank == 2 ? PLAIN_ORDER : (struct order){{0, 2, 1, 3}};
}

/* Puts the tokens' keys or values in a state, and returns the layer's [1, heads, context, d]. */
static struct mil_value update_cache(struct translator *t, const struct node *node,
                                     struct mil_value state, struct mil_value begin)
{
    struct mil *m = t->m;
    const struct shape x = shape_with_rank(node->shape, 3);
    int64_t heads = x.dim[1], size = x.dim[2];
    struct mil_value row = arranged_as(&t->a, node, heads_first(node),
                                       (struct shape){DEVICE_RANK, {1, heads, x.dim[0], size}});
    row = mil_pad(m, row, (int64_t[2 * DEVICE_RANK]){[7] = state.shape.dim[3] - size});
    struct mil_value end = mil_combine(m, "add", begin, mil_ints(m, row.shape.dim, DEVICE_RANK));
    struct mil_value strides = mil_ints(m, (int64_t[]){1, 1, 1, 1}, DEVICE_RANK);
    struct mil_value none = mil_falses(m, DEVICE_RANK);

    struct mil_value old = MIL(m, "read_state", state.shape, {"input", state});
    mil_write_state(m, state,
                    MIL(m, "slice_update", state.shape, {"x", old}, {"update", row},
                        {"begin", begin}, {"end", end}, {"stride", strides}, {"begin_mask", none},
                        {"end_mask", none}, {"squeeze_mask", none}));
    struct mil_value cache = MIL(m, "read_state", state.shape, {"input", state});
    cache = mil_slice(m, cache, 0, t->cache_layer, t->cache_layer + 1, 1);
    return mil_slice(m, mil_slice(m, cache, 1, 0, heads, 1), 3, 0, size, 1);
}

/* The queries that share a key head are the rows of one product with that head's cache. */
static struct mil_value cached_attention(struct translator *t, const struct node *node,
                                         struct order *order)
{
    *order = heads_first(node);
    struct mil *m = t->m;
    const struct shape q = shape_with_rank(node->shape, 3);
    int64_t key_heads = shape_from_end(node->inputs[1]->shape, 2);
    struct shape grouped = {DEVICE_RANK, {1, key_heads, q.dim[0] * q.dim[1] / key_heads, q.dim[2]}};
    struct mil_value corner = cache_corner(t);
    struct mil_value keys = update_cache(t, node->inputs[1], t->keys, corner);
    struct mil_value values = update_cache(t, node->inputs[2], t->values, corner);
    t->cache_layer++;
    struct mil_value queries = mil_times(m, arranged_as(&t->a, node->inputs[0], *order, grouped),
                                         node->attrs.attention.scale);
    struct mil_value scores = mil_product(m, queries, false, keys, true);
    if (node->attrs.attention.softcap > 0)
        scores =
            softcap(m, &(struct activation_attrs){.alpha = node->attrs.attention.softcap}, scores);
    struct shape shared = scores.shape;
    if (q.dim[0] > 1) /* the mask has a row for each token */
        scores = mil_reshape(m, scores,
                             (struct shape){DEVICE_RANK, {1, q.dim[1], q.dim[0], shared.dim[3]}});
    scores =
        mil_combine(m, "add", scores, arranged(&t->a, t->interface->masks[node->id], PLAIN_ORDER));
    return mil_product(m, mil_reshape(m, mil_softmax(m, scores, 3), shared), false, values, false);
}

/* Costs nothing if the result has some order in which the elements already are. */
static struct mil_value table_rows(struct translator *t, const struct node *node,
                                   struct order *order)
{
    struct mil *m = t->m;
    const struct node *table = node->inputs[0];
    struct mil_value values = mil_weight(m, table, table->shape);
    struct mil_value ids =
        mil_reshape(m, *t->ids[node->inputs[1]->id], (struct shape){1, {node->shape.dim[0]}});
    struct mil_value zero = mil_int(m, 0);
    *order = PLAIN_ORDER;
    return MIL(m, "gather", node->shape, {"x", values}, {"indices", ids}, {"axis", zero},
               {"batch_dims", zero}, {"validate_indices", mil_bool(m, true)});
}

static struct mil_value reshape(struct translator *t, const struct node *node, struct order *order)
{
    const struct node *x = node->inputs[0];
    struct order from = *order;
    if (!find_order(x, from, node, order)) {
        *order = LINEAR_ORDER;
        if (!t->feeds_linear[node->id] || !find_order(node, *order, x, &from))
            *order = from = PLAIN_ORDER;
    }
    return arranged_flat(&t->a, x, from);
}

static struct mil_value permute(struct translator *t, const struct node *node, struct order *order)
{
    struct order from = *order;
    int lead = DEVICE_RANK - node->shape.rank;
    for (int axis = 0; axis < node->shape.rank; axis++)
        order->axis[axis_place(node, from, node->attrs.order.at[axis])] = lead + axis;
    return arranged_flat(&t->a, node->inputs[0], from);
}

static struct mil_value softmax_node(struct translator *t, const struct node *node,
                                     struct order *order)
{
    return mil_softmax(t->m, arranged(&t->a, node->inputs[0], *order),
                       axis_place(node, *order, node->attrs.dim));
}

static struct mil_value slice_node(struct translator *t, const struct node *node,
                                   struct order *order)
{
    const struct slice_attrs *s = &node->attrs.slice;
    return mil_slice(t->m, arranged(&t->a, node->inputs[0], *order),
                     axis_place(node, *order, s->dim), s->start, s->end, s->step);
}

/* A row for every operation that the passes can leave; the tests refuse a gap. */
static const struct translation translations[OP_COUNT] = {
    [OP_LINEAR] = {.operation = convolution},
    [OP_CONV2D] = {.operation = convolution},
    [OP_MATMUL] = {.operation = matmul},
    [OP_MAX_POOL2D] = {"max_pool", .operation = pool},
    [OP_AVG_POOL2D] = {"avg_pool", .operation = pool},

    [OP_ADD] = {"add", .operation = binary},
    [OP_SUB] = {"sub", .operation = binary},
    [OP_MUL] = {"mul", .operation = binary},
    [OP_MAXIMUM] = {"maximum", .operation = binary},
    [OP_MINIMUM] = {"minimum", .operation = binary},

    [OP_RELU] = {.type = "relu"},
    [OP_RELU6] = {.type = "relu6"},
    [OP_SIGMOID] = {.type = "sigmoid"},
    [OP_TANH] = {.type = "tanh"},
    [OP_SILU] = {.type = "silu"},
    [OP_SOFTPLUS] = {.type = "softplus"},
    [OP_EXP] = {.type = "exp"},
    [OP_EXP2] = {.type = "exp2"},
    [OP_SQRT] = {.type = "sqrt"},
    [OP_ABS] = {.type = "abs"},
    [OP_ERF] = {.type = "erf"},
    [OP_SIN] = {.type = "sin"},
    [OP_COS] = {.type = "cos"},
    [OP_FLOOR] = {.type = "floor"},
    [OP_COPY] = {.activation = identity},
    [OP_LOG] = {.activation = natural_log},
    [OP_LOG2] = {.activation = binary_log},
    [OP_RSQRT] = {.activation = inverse_root},
    [OP_RECIPROCAL] = {.activation = reciprocal},
    [OP_GELU] = {.activation = gelu},
    [OP_LEAKY_RELU] = {.activation = leaky_relu},
    [OP_ELU] = {.activation = elu},
    [OP_CLAMP] = {.activation = clamp},
    [OP_SOFTCAP] = {.activation = softcap},
    [OP_GELU_GATE] = {.activation = gelu_gate},
    [OP_SOFTPLUS_TAIL] = {.activation = softplus_tail},
    [OP_HALF_ABOVE] = {.activation = half_above},

    [OP_REDUCE] = {.operation = reduce},
    [OP_GAIN_OFFSET] = {.operation = gain_offset},
    [OP_SOFTMAX] = {.operation = softmax_node},
    [OP_CACHED_ATTENTION] = {.operation = cached_attention},
    [OP_PAD] = {.operation = pad_or_crop},
    [OP_RESHAPE] = {.operation = reshape},
    [OP_PERMUTE] = {.operation = permute},
    [OP_SLICE] = {.operation = slice_node},
    [OP_CAT] = {.operation = cat},
    [OP_TABLE_ROWS] = {.operation = table_rows},

    [OP_INPUT] = {.never_computed = true},
    [OP_LOOKUP] = {.never_computed = true},
    [OP_CONSTANT] = {.never_computed = true},
    /* These are made by the pass "legalize", which Core ML does without. */
    [OP_TANH_GATE] = {.never_computed = true},
    [OP_NEAR_SINE] = {.never_computed = true},
    [OP_DIAGONAL] = {.never_computed = true},
    [OP_CACHE] = {.never_computed = true},
};

static bool is_computable(enum op op)
{
    const struct translation *row = &translations[op];
    return row->operation || (op_is_unary(op) && (row->type || row->activation));
}

bool translation_exists(enum op op)
{
    return is_computable(op) || translations[op].never_computed;
}

static void receive(struct translator *t, const struct node *node)
{
    if (node && !node->constant && !t->a.arrangements[node->id])
        declare_input(t, node, t->interface->names[node->id]);
}

static void send(struct translator *t, const struct node *node, const char *name)
{
    receive(t, node);
    mil_output(t->m, name, arranged_flat(&t->a, node, PLAIN_ORDER), node->shape);
}

static bool translate_node(struct translator *t, const struct node *node, struct diag *diag)
{
    t->m->layer = node->layer->name;
    if (shape_elements(node->shape) > INT32_MAX && !node->constant)
        return diag_error(diag, node->layer->loc, "'%s' has more elements than Core ML can count",
                          node_name(node));
    if (node->op == OP_INPUT)
        receive(t, node);
    if (node->constant || node->op == OP_INPUT || node->op == OP_LOOKUP)
        return true;
    enum op fused = node->attrs.epilogue.activation;
    enum op checked = fused != OP_NONE && is_computable(node->op) ? fused : node->op;
    if (!is_computable(checked))
        return diag_error(diag, node->layer->loc, "'%s' has a %s, which Core ML cannot be given",
                          node_name(node), op_name(checked));

    for (size_t i = 0; i < node->input_count; i++)
        receive(t, node->inputs[i]);
    receive(t, t->interface->masks[node->id]);
    struct order order = common_order(t, node);
    operation_rule *rule = translations[node->op].operation;
    struct mil_value value = rule ? rule(t, node, &order)
                                  : activate(t->m, node->op, &node->attrs.activation,
                                             arranged(&t->a, node->inputs[0], order));
    arranger_define(&t->a, node, value, order);
    if (t->interface->names[node->id])
        send(t, node, t->interface->names[node->id]);
    return true;
}

struct mil *translate(struct arena *arena, struct interface *interface, size_t first, size_t end,
                      struct mil *step, struct diag *diag)
{
    const struct graph *graph = interface->graph;
    struct translator t = {interface, mil_create(arena, &interface->taken),
                           .feeds_linear = NEW_ARRAY(arena, bool, graph->node_count)};
    t.ids = NEW_ARRAY(arena, struct mil_value *, graph->node_count);
    for (size_t i = first; i < end; i++)
        if (graph->nodes[i]->op == OP_TABLE_ROWS)
            t.ids[graph->nodes[i]->inputs[1]->id] = NEW(arena, struct mil_value);
    t.m->lender = step;
    t.a = (struct arranger){t.m, NEW_ARRAY(arena, struct arrangement *, graph->node_count)};
    for (size_t i = end; i-- > first;) {
        const struct node *node = graph->nodes[i];
        if (node->op == OP_LINEAR || (node->op == OP_SLICE && t.feeds_linear[i]))
            t.feeds_linear[node->inputs[0]->id] = true;
    }
    declare_caches(&t, first, end);
    if (shape_elements(t.keys.shape) > INT32_MAX) {
        diag_error(diag, NULL,
                   "a package's cache has more elements than Core ML can count; compile with a "
                   "smaller --context or --package-size");
        return NULL;
    }
    for (size_t i = first; i < end; i++)
        if (!translate_node(&t, graph->nodes[i], diag))
            return NULL;
    for (size_t i = 0; i < graph->output_count; i++) {
        const struct node *node = graph->outputs[i].node;
        if (node->id >= first && node->id < end)
            send(&t, node, interface->output_names[i]);
    }
    return t.m;
}
