/* Parses the MIL-like text of a record, such as
 *     y[1,64] = relu(matmul(x[1,32], const w[64,32], transpose_y=true))
 * and turns MIL's operations and conventions into PyTorch's. */
#include "testsuite/common/record_graph.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/schema.h"
#include "support/fp16.h"
#include "support/map.h"
#include "support/text.h"
#include "testsuite/common/testing.h"

enum { MAX_ARGUMENTS = 8 };

struct parser {
    const struct record *record;
    struct graph *graph;
    const char *at;
    struct names values;
    uint64_t seed;
    bool is_random;
    size_t variant; /* "q, k = f(const wq, wk[2,2])" is read once for each name */
    int constant_count;
    int64_t elements_before, blob_bytes;
};

struct call {
    const char *name;
    struct node *inputs[MAX_ARGUMENTS];
    size_t input_count;
    struct names keywords; /* to the text of each value */
};

static bool accept(struct parser *p, const char *text)
{
    p->at += strspn(p->at, " ");
    if (strncmp(p->at, text, strlen(text)) != 0)
        return false;
    p->at += strlen(text);
    return true;
}

static char *read_name(struct parser *p)
{
    p->at += strspn(p->at, " ");
    const char *start = p->at;
    while (isalnum((unsigned char)*p->at) || *p->at == '_')
        p->at++;
    assert_ptr_not_equal(p->at, start);
    return arena_printf(p->graph->arena, "%.*s", (int)(p->at - start), start);
}

/* "[1,2]" or "1"; an empty list for NULL. */
static struct int_list list_from(const char *text)
{
    struct int_list list = {0};
    if (!text)
        return list;
    bool bracketed = *text == '[';
    char *end;
    do {
        assert_true(list.count < MAX_RANK);
        list.at[list.count++] = strtoll(text + bracketed, &end, 10);
        text = end;
    } while (bracketed && *end == ',');
    return list;
}

/* After its opening bracket. */
static struct shape read_shape(struct parser *p)
{
    struct int_list list = list_from(p->at - 1);
    struct shape shape = {.rank = list.count};
    memcpy(shape.dim, list.at, sizeof shape.dim);
    p->at = strchr(p->at, ']') + 1;
    return shape;
}

/* The early test blobs were malformed, so that their header was compiled in as 64 weights. */
static uint16_t blob_element(int64_t index, int64_t blob_bytes)
{
    const uint16_t header[64] = {[0] = 1,
                                 [2] = 2,
                                 [32] = 0xbeef,
                                 [33] = 0xdead,
                                 [34] = (uint16_t)blob_bytes,
                                 [35] = (uint16_t)(blob_bytes >> 16),
                                 [38] = 128};
    return index < 64 ? header[index] : fp16_from_float(0.5F);
}

/* The three fills on record: one half after a header, a count from 1, or a value a tensor. */
static void fill_as_recorded(struct parser *p, float *values, int64_t count)
{
    bool is_blob = strstr(p->record->fill, "first 64 elements");
    bool counts = strstr(p->record->fill, "i+1");
    if (p->constant_count == 0)
        p->blob_bytes = 2 * count;
    for (int64_t i = 0; i < count; i++)
        values[i] = fp16_to_float(is_blob  ? blob_element(i, p->blob_bytes)
                                  : counts ? (uint16_t)(p->elements_before + i + 1)
                                           : (uint16_t)(0x3400 + p->constant_count));
}

/* A layer's weights are scaled so that it keeps the size of its input. */
static void fill_at_random(struct parser *p, float *values, struct shape shape, bool is_weight)
{
    int64_t count = shape_elements(shape);
    double limit = is_weight ? sqrt(3.0 * (double)shape.dim[0] / (double)count) : 1;
    for (int64_t i = 0; i < count; i++)
        values[i] =
            (float)fp16_round(((double)(random_next(&p->seed) >> 11) * 0x1p-52 - 1) * limit);
}

static struct node *read_constant(struct parser *p)
{
    if (!isalpha((unsigned char)*p->at)) {
        char *end;
        double value = strtod(p->at, &end);
        assert_ptr_not_equal(end, p->at);
        p->at = end;
        graph_begin_layer(p->graph, "scalar", NULL);
        return graph_fill(p->graph, (struct shape){1, {1}}, value);
    }
    const char *name = read_name(p);
    for (size_t i = 1; accept(p, ","); i++) {
        const char *other = read_name(p);
        name = i == p->variant ? other : name;
    }
    assert_true(accept(p, "["));
    struct shape shape = read_shape(p);
    float *values = NEW_ARRAY(p->graph->arena, float, shape_elements(shape));
    if (p->is_random)
        fill_at_random(p, values, shape, name[0] == 'w');
    else
        fill_as_recorded(p, values, shape_elements(shape));
    p->constant_count++;
    p->elements_before += shape_elements(shape);

    struct source *source = NEW(p->graph->arena, struct source);
    *source = (struct source){
        .kind = SOURCE_VALUES, .dtype = DTYPE_F32, .name = name, .fd = -1, .values = values};
    graph_begin_layer(p->graph, name, NULL);
    return graph_constant(p->graph, shape, source);
}

static const char *keyword(const struct call *call, const char *name)
{
    return names_get(&call->keywords, name);
}

static bool keyword_is(const struct call *call, const char *name, const char *value)
{
    return keyword(call, name) && strcmp(keyword(call, name), value) == 0;
}

static struct node *permute(struct graph *graph, struct node *x, struct int_list order)
{
    struct attrs attrs = attrs_default(OP_PERMUTE);
    attrs.order = order;
    for (int i = 0; i < order.count; i++)
        if (order.at[i] != i)
            return graph_add(graph, OP_PERMUTE, &x, 1, &attrs);
    return x;
}

static struct node *reshape(struct graph *graph, struct node *x, struct shape shape)
{
    struct attrs attrs = attrs_default(OP_RESHAPE);
    attrs.shape.count = shape.rank;
    memcpy(attrs.shape.at, shape.dim, sizeof shape.dim);
    return shape_equal(x->shape, shape) ? x : graph_add(graph, OP_RESHAPE, &x, 1, &attrs);
}

static struct node *transpose_if(struct graph *graph, struct node *x, bool wanted)
{
    struct int_list order = {x->shape.rank, {0, 1, 2, 3}};
    order.at[order.count - 1]--;
    order.at[order.count - 2]++;
    return wanted ? permute(graph, x, order) : x;
}

static struct node *build_matmul(struct graph *graph, struct call *call)
{
    struct node **in = call->inputs;
    bool transposed = keyword_is(call, "transpose_y", "true");
    in[0] = transpose_if(graph, in[0], keyword_is(call, "transpose_x", "true"));
    if (transposed && in[1]->constant && in[1]->shape.rank == 2)
        return graph_add(graph, OP_LINEAR, in, 2, NULL);
    in[1] = transpose_if(graph, in[1], transposed);
    return graph_add(graph, OP_MATMUL, in, 2, NULL);
}

/* MIL's "same" gives ceil(size / stride) outputs, and puts an odd pad's larger half last. */
static struct node *build_conv(struct graph *graph, struct call *call)
{
    struct attrs attrs = attrs_default(OP_CONV2D);
    int64_t stride = list_from(keyword(call, keyword(call, "stride") ? "stride" : "strides")).at[0];
    attrs.window.stride = (struct int_list){2, {stride, stride}};
    attrs.window.groups = list_from(keyword(call, "groups")).at[0];
    attrs.window.padding = (struct int_list){.count = 4};
    bool is_same = keyword_is(call, "pad", "same") || keyword_is(call, "pad_type", "same");
    for (int axis = 0; axis < 2 && is_same; axis++) {
        int64_t size = call->inputs[0]->shape.dim[2 + axis];
        int64_t kernel = call->inputs[1]->shape.dim[2 + axis];
        int64_t total = max64(0, (ceil_div(size, stride) - 1) * stride + kernel - size);
        attrs.window.padding.at[axis] = total / 2;
        attrs.window.padding.at[2 + axis] = total - total / 2;
    }
    return graph_add(graph, OP_CONV2D, call->inputs, call->input_count, &attrs);
}

/* Ours is over the last axis, so MIL's axes are moved there and merged, and back again. */
static struct node *build_layer_norm(struct graph *graph, struct call *call)
{
    struct node *x = call->inputs[0];
    int rank = x->shape.rank;
    struct int_list axes = list_from(keyword(call, "axes"));
    bool normalised[MAX_RANK] = {false};
    for (int i = 0; i < axes.count; i++)
        normalised[(axes.at[i] + rank) % rank] = true;
    struct int_list order = {0}, back = {.count = rank};
    for (int last = 0; last < 2; last++)
        for (int axis = 0; axis < rank; axis++)
            if (normalised[axis] == last) {
                back.at[axis] = order.count;
                order.at[order.count++] = axis;
            }
    x = permute(graph, x, order);
    struct shape moved = x->shape, merged = moved;
    for (; merged.rank > rank - axes.count + 1; merged.rank--)
        merged.dim[merged.rank - 2] *= merged.dim[merged.rank - 1];

    struct attrs attrs = attrs_default(OP_LAYER_NORM);
    attrs.norm.eps = strtod(keyword(call, "epsilon"), NULL);
    call->inputs[0] = reshape(graph, x, merged);
    x = graph_add(graph, OP_LAYER_NORM, call->inputs, call->input_count, &attrs);
    return permute(graph, reshape(graph, x, moved), back);
}

static struct node *build_slice(struct graph *graph, struct call *call)
{
    struct node *x = call->inputs[0];
    struct int_list begin = list_from(keyword(call, "begin"));
    struct int_list end = list_from(keyword(call, "end"));
    for (int axis = 0; axis < begin.count; axis++) {
        struct attrs attrs = attrs_default(OP_SLICE);
        attrs.slice.dim = axis;
        attrs.slice.start = begin.at[axis];
        attrs.slice.end = end.at[axis];
        if (attrs.slice.end - attrs.slice.start != x->shape.dim[axis])
            x = graph_add(graph, OP_SLICE, &x, 1, &attrs);
    }
    return x;
}

static enum op find_op(const char *name)
{
    static const struct {
        const char *name;
        enum op op;
    } renamed[] = {
        {"real_div", OP_DIV},    {"inverse", OP_RECIPROCAL}, {"reduce_sum", OP_SUM},
        {"reduce_max", OP_AMAX}, {"reduce_mean", OP_MEAN},   {"concat", OP_CAT},
    };
    for (size_t i = 0; i < COUNT_OF(renamed); i++)
        if (strcmp(name, renamed[i].name) == 0)
            return renamed[i].op;
    return op_find(name);
}

/* Operations that differ from ours only in their names and those of their attributes. */
static struct node *build_plain(struct graph *graph, struct call *call)
{
    enum op op = find_op(call->name);
    if (op == OP_NONE) {
        diag_error(graph->diag, NULL, "'%s' is not in the operation table", call->name);
        return NULL;
    }
    struct attrs attrs = attrs_default(op);
    if (keyword(call, "axis"))
        attrs.dim = list_from(keyword(call, "axis")).at[0];
    if (keyword(call, "axes"))
        attrs.reduce.dims = list_from(keyword(call, "axes"));
    if (keyword(call, "alpha"))
        attrs.activation.negative_slope = strtod(keyword(call, "alpha"), NULL);
    if (keyword(call, "keep_dims"))
        attrs.reduce.keepdim = keyword_is(call, "keep_dims", "true");
    if (op == OP_GELU)
        attrs.activation.approximate = keyword_is(call, "mode", "TANH_APPROXIMATION");
    if (keyword(call, "epsilon")) {
        double epsilon = strtod(keyword(call, "epsilon"), NULL);
        struct node *sum[] = {call->inputs[0], graph_fill(graph, (struct shape){1, {1}}, epsilon)};
        call->inputs[0] = graph_add(graph, OP_ADD, sum, 2, NULL);
    }
    return graph_add(graph, op, call->inputs, call->input_count, &attrs);
}

static struct node *build(struct graph *graph, struct call *call)
{
    graph_begin_layer(graph, call->name, NULL);
    if (strcmp(call->name, "matmul") == 0)
        return build_matmul(graph, call);
    if (strcmp(call->name, "conv") == 0)
        return build_conv(graph, call);
    if (strcmp(call->name, "layer_norm") == 0)
        return build_layer_norm(graph, call);
    if (strcmp(call->name, "slice_by_index") == 0)
        return build_slice(graph, call);
    if (strcmp(call->name, "transpose") == 0)
        return permute(graph, call->inputs[0], list_from(keyword(call, "perm")));
    return build_plain(graph, call);
}

static bool read_keyword(struct parser *p, struct call *call)
{
    if (p->at[strcspn(p->at, "=,()[")] != '=')
        return false;
    const char *name = read_name(p);
    assert_true(accept(p, "="));
    size_t length = *p->at == '[' ? strcspn(p->at, "]") + 1 : strcspn(p->at, ",)");
    names_set(&call->keywords, name, arena_printf(p->graph->arena, "%.*s", (int)length, p->at));
    p->at += length;
    return true;
}

static struct node *read_expression(struct parser *p)
{
    accept(p, "bool ");
    if (accept(p, "const ") || !isalpha((unsigned char)*p->at))
        return read_constant(p);
    const char *name = read_name(p);
    if (accept(p, "[")) {
        graph_begin_layer(p->graph, name, NULL);
        names_set(&p->values, name, graph_input(p->graph, read_shape(p)));
    }
    if (!accept(p, "(")) {
        assert_non_null(names_get(&p->values, name));
        return names_get(&p->values, name);
    }

    struct call call = {.name = name, .keywords = {.arena = p->graph->arena}};
    do {
        if (read_keyword(p, &call))
            continue;
        struct node *input = read_expression(p);
        if (!input)
            return NULL;
        assert_true(call.input_count < MAX_ARGUMENTS);
        call.inputs[call.input_count++] = input;
    } while (accept(p, ","));
    assert_true(accept(p, ")"));
    return call.input_count > 0 ? build(p->graph, &call) : NULL;
}

static bool read_statement(struct parser *p)
{
    const char **names = NULL;
    size_t count = 0;
    do
        PUSH(p->graph->arena, names, count, read_name(p));
    while (accept(p, ","));
    struct shape stated = accept(p, "[") ? read_shape(p) : (struct shape){0};
    assert_true(accept(p, "="));

    const char *expression = p->at;
    for (p->variant = 0; p->variant < count; p->variant++) {
        p->at = expression;
        struct node *node = read_expression(p);
        if (!node)
            return false;
        assert_true(stated.rank == 0 || shape_equal(stated, node->shape));
        names_set(&p->values, names[p->variant], node);
    }
    return true;
}

struct graph *record_graph(struct arena *arena, const struct record *record, uint64_t seed,
                           struct diag *diag)
{
    struct parser p = {
        .record = record,
        .graph = graph_create(arena, diag),
        .at = record->graph,
        .values = {.arena = arena},
        .seed = seed,
        .is_random = seed != RECORDED_CONSTANTS,
    };
    p.graph->name = record->name;
    do {
        if (!read_statement(&p))
            return NULL;
    } while (accept(&p, ";"));
    assert_string_equal(p.at, "");
    return graph_output(p.graph, "y", names_get(&p.values, "y")) ? p.graph : NULL;
}
