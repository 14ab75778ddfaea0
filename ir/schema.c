/* The one table of operations: their names, inputs, attributes and defaults. */
#include "ir/schema.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "support/text.h"

/* An attribute under the name of its member, and under another. */
#define ATTR(family, member, type, fallback) RENAMED(#member, family.member, type, fallback)
#define RENAMED(name, member, type, fallback)                                                      \
    {                                                                                              \
        name, ATTR_##type, offsetof(struct attrs, member), fallback, NULL                          \
    }
#define CHOICE(family, member, choices)                                                            \
    {                                                                                              \
#member, ATTR_CHOICE, offsetof(struct attrs, family.member), "default", choices            \
    }
#define ATTRS(...) ((const struct attr_spec[]){__VA_ARGS__, {0}})
#define REQUIRED NULL

static const char *const scalings[] = {"default", "linear", "llama3", NULL};
static const char *const elements[] = {"plain", "abs", "square", "squared_difference", NULL};
static const char *const finishes[] = {"none", "reciprocal", "rsqrt", NULL};

static const struct attr_spec no_attrs[] = {{0}};

static const struct attr_spec conv_attrs[] = {
    ATTR(window, stride, LIST, "1"),
    ATTR(window, padding, PADDING, "0"),
    ATTR(window, dilation, LIST, "1"),
    ATTR(window, groups, INT, "1"),
    {0},
};

static const struct attr_spec pool_attrs[] = {
    ATTR(window, kernel_size, LIST, REQUIRED),
    ATTR(window, stride, LIST, "the kernel size"),
    ATTR(window, padding, LIST, "0"),
    {0},
};

static const struct attr_spec reduction_attrs[] = {
    RENAMED("dim", reduce.dims, LIST, "all"),
    ATTR(reduce, keepdim, BOOL, "false"),
    {0},
};

static const struct attr_spec slice_attrs[] = {
    ATTR(slice, dim, INT, "0"),
    ATTR(slice, start, INT, "0"),
    ATTR(slice, end, INT, "the end"),
    ATTR(slice, step, INT, "1"),
    {0},
};

static const struct attr_spec rope_attrs[] = {
    ATTR(rope, theta, FLOAT, "10000"),
    CHOICE(rope, scaling, scalings),
    ATTR(rope, factor, FLOAT, "1"),
    ATTR(rope, low_freq_factor, FLOAT, "1"),
    ATTR(rope, high_freq_factor, FLOAT, "4"),
    ATTR(rope, original_context, INT, "8192"),
    {0},
};

#define PUBLIC true, false
#define DECODER true, true
#define INTERNAL false, false
#define INTERNAL_DECODER false, true

/* clang-format off */
static const struct op_spec ops[OP_COUNT] = {
    [OP_NONE]       = {"none",       INTERNAL, 0, 0, {0}, no_attrs},
    [OP_INPUT]      = {"input",      INTERNAL, 0, 0, {0}, no_attrs},
    [OP_CONSTANT]   = {"constant",   INTERNAL, 0, 0, {0}, no_attrs},

    [OP_LINEAR]     = {"linear",     PUBLIC, 2, 3, {"x", "weight", "bias"}, no_attrs},
    [OP_CONV1D]     = {"conv1d",     PUBLIC, 2, 3, {"x", "weight", "bias"}, conv_attrs},
    [OP_CONV2D]     = {"conv2d",     PUBLIC, 2, 3, {"x", "weight", "bias"}, conv_attrs},
    [OP_MATMUL]     = {"matmul",     PUBLIC, 2, 2, {"a", "b"}, no_attrs},

    [OP_ADD]        = {"add",        PUBLIC, 2, 2, {"a", "b"}, no_attrs},
    [OP_SUB]        = {"sub",        PUBLIC, 2, 2, {"a", "b"}, no_attrs},
    [OP_MUL]        = {"mul",        PUBLIC, 2, 2, {"a", "b"}, no_attrs},
    [OP_DIV]        = {"div",        PUBLIC, 2, 2, {"a", "b"}, no_attrs},
    [OP_MAXIMUM]    = {"maximum",    PUBLIC, 2, 2, {"a", "b"}, no_attrs},
    [OP_MINIMUM]    = {"minimum",    PUBLIC, 2, 2, {"a", "b"}, no_attrs},

    [OP_RELU]       = {"relu",       PUBLIC, 1, 1, {"x"}, no_attrs},
    [OP_RELU6]      = {"relu6",      PUBLIC, 1, 1, {"x"}, no_attrs},
    [OP_SIGMOID]    = {"sigmoid",    PUBLIC, 1, 1, {"x"}, no_attrs},
    [OP_TANH]       = {"tanh",       PUBLIC, 1, 1, {"x"}, no_attrs},
    [OP_SILU]       = {"silu",       PUBLIC, 1, 1, {"x"}, no_attrs},
    [OP_SOFTPLUS]   = {"softplus",   PUBLIC, 1, 1, {"x"}, no_attrs},
    [OP_EXP]        = {"exp",        PUBLIC, 1, 1, {"x"}, no_attrs},
    [OP_LOG]        = {"log",        PUBLIC, 1, 1, {"x"}, no_attrs},
    [OP_SQRT]       = {"sqrt",       PUBLIC, 1, 1, {"x"}, no_attrs},
    [OP_RSQRT]      = {"rsqrt",      PUBLIC, 1, 1, {"x"}, no_attrs},
    [OP_RECIPROCAL] = {"reciprocal", PUBLIC, 1, 1, {"x"}, no_attrs},
    [OP_ABS]        = {"abs",        PUBLIC, 1, 1, {"x"}, no_attrs},
    [OP_GELU]       = {"gelu",       PUBLIC, 1, 1, {"x"},
                       ATTRS(ATTR(activation, approximate, APPROXIMATE, "\"none\""))},
    [OP_LEAKY_RELU] = {"leaky_relu", PUBLIC, 1, 1, {"x"},
                       ATTRS(ATTR(activation, negative_slope, FLOAT, "0.01"))},
    [OP_CLAMP]      = {"clamp",      PUBLIC, 1, 1, {"x"},
                       ATTRS(ATTR(activation, min, FLOAT, "none"), ATTR(activation, max, FLOAT, "none"))},

    [OP_SUM]        = {"sum",        PUBLIC, 1, 1, {"x"}, reduction_attrs},
    [OP_MEAN]       = {"mean",       PUBLIC, 1, 1, {"x"}, reduction_attrs},
    [OP_AMAX]       = {"amax",       PUBLIC, 1, 1, {"x"}, reduction_attrs},
    [OP_SOFTMAX]    = {"softmax",    PUBLIC, 1, 1, {"x"}, ATTRS(RENAMED("dim", dim, INT, "-1"))},
    [OP_LAYER_NORM] = {"layer_norm", PUBLIC, 1, 3, {"x", "weight", "bias"},
                       ATTRS(ATTR(norm, eps, FLOAT, "1e-5"))},
    [OP_RMS_NORM]   = {"rms_norm",   PUBLIC, 1, 3, {"x", "weight", "bias"},
                       ATTRS(ATTR(norm, eps, FLOAT, "1e-6"))},
    [OP_BATCH_NORM] = {"batch_norm", PUBLIC, 3, 5,
                       {"x", "running_mean", "running_var", "weight", "bias"},
                       ATTRS(ATTR(norm, eps, FLOAT, "1e-5"))},
    [OP_MAX_POOL2D] = {"max_pool2d", PUBLIC, 1, 1, {"x"}, pool_attrs},
    [OP_AVG_POOL2D] = {"avg_pool2d", PUBLIC, 1, 1, {"x"}, pool_attrs},

    [OP_PAD]        = {"pad",        PUBLIC, 1, 1, {"x"}, ATTRS(RENAMED("pad", pad, LIST, REQUIRED))},
    [OP_RESHAPE]    = {"reshape",    PUBLIC, 1, 1, {"x"}, ATTRS(RENAMED("shape", shape, LIST, REQUIRED))},
    [OP_PERMUTE]    = {"permute",    PUBLIC, 1, 1, {"x"}, ATTRS(RENAMED("dims", order, LIST, REQUIRED))},
    [OP_SLICE]      = {"slice",      PUBLIC, 1, 1, {"x"}, slice_attrs},
    [OP_CAT]        = {"cat",        PUBLIC, 1, MAX_CAT_INPUTS, {"x"}, ATTRS(RENAMED("dim", dim, INT, "0"))},
    [OP_ATTENTION]  = {"scaled_dot_product_attention", PUBLIC, 3, 4, {"q", "k", "v", "mask"},
                       ATTRS(ATTR(attention, is_causal, BOOL, "false"), ATTR(attention, scale, FLOAT, "1 / sqrt(d)"))},

    [OP_EMBEDDING]        = {"embedding",        DECODER, 1, 1, {"table"}, no_attrs},
    [OP_ROPE]             = {"rope",             DECODER, 1, 1, {"x"}, rope_attrs},
    [OP_CACHED_ATTENTION] = {"cached_attention", DECODER, 3, 3, {"q", "k", "v"},
                             ATTRS(ATTR(attention, window, INT, "all"), ATTR(attention, scale, FLOAT, "1 / sqrt(d)"))},

    [OP_COPY]          = {"copy",          INTERNAL, 1, 1, {"x"}, no_attrs},
    [OP_EXP2]          = {"exp2",          INTERNAL, 1, 1, {"x"}, no_attrs},
    [OP_LOG2]          = {"log2",          INTERNAL, 1, 1, {"x"}, no_attrs},
    [OP_GELU_GATE]     = {"gelu_gate",     INTERNAL, 1, 1, {"x"}, no_attrs},
    [OP_SOFTPLUS_TAIL] = {"softplus_tail", INTERNAL, 1, 1, {"x"}, no_attrs},
    [OP_HALF_ABOVE]    = {"half_above",    INTERNAL, 1, 1, {"x"}, no_attrs},
    [OP_REDUCE]        = {"reduce",        INTERNAL, 1, 2, {"x", "y"}, no_attrs},
    [OP_GAIN_OFFSET]   = {"gain_offset",   INTERNAL, 2, 2, {"x", "s"}, no_attrs},
    [OP_DIAGONAL]      = {"diagonal",      INTERNAL, 1, 1, {"x"}, no_attrs},
    [OP_LOOKUP]        = {"lookup",        INTERNAL_DECODER, 1, 1, {"table"}, no_attrs},
    [OP_CACHE]         = {"cache",         INTERNAL_DECODER, 1, 1, {"x"}, no_attrs},
};

/* clang-format on */

static const struct attr_spec activation_fields[] = {
    ATTR(activation, eps, FLOAT, ""),
    ATTR(activation, negative_slope, FLOAT, ""),
    ATTR(activation, min, FLOAT, ""),
    ATTR(activation, max, FLOAT, ""),
    ATTR(activation, approximate, APPROXIMATE, ""),
    {0},
};

static bool is_window(enum op op)
{
    return op == OP_CONV1D || op == OP_CONV2D || op == OP_MAX_POOL2D || op == OP_AVG_POOL2D;
}

static bool is_reduction(enum op op)
{
    return op == OP_SUM || op == OP_MEAN || op == OP_AMAX || op == OP_REDUCE;
}

static struct attr_spec *append(struct attr_spec *to, const struct attr_spec *from, size_t shift)
{
    for (; from->name; from++, to++) {
        *to = *from;
        to->offset += shift;
    }
    return to;
}

struct attr_fields attr_fields(enum op op)
{
    struct attr_fields fields = {0};
    struct attr_spec *end = fields.at;
    if (is_window(op))
        end = append(end,
                     ATTRS(ATTR(window, kernel_size, LIST, ""), ATTR(window, stride, LIST, ""),
                           ATTR(window, padding, PADDING, ""), ATTR(window, dilation, LIST, ""),
                           ATTR(window, groups, INT, "")),
                     0);
    else if (is_reduction(op))
        end = append(end,
                     ATTRS(ATTR(reduce, dims, LIST, ""), ATTR(reduce, keepdim, BOOL, ""),
                           ATTR(reduce, maximum, BOOL, ""), CHOICE(reduce, element, elements),
                           CHOICE(reduce, finish, finishes), ATTR(reduce, scale, FLOAT, ""),
                           ATTR(reduce, eps, FLOAT, "")),
                     0);
    else if (op == OP_LOOKUP)
        end = append(end,
                     ATTRS(ATTR(lookup, shape, LIST, ""), ATTR(lookup, start, INT, ""),
                           ATTR(lookup, step, INT, ""), ATTR(lookup, count, INT, ""),
                           ATTR(lookup, by_position, BOOL, "")),
                     0);
    else if (op == OP_CACHED_ATTENTION)
        end = append(end,
                     ATTRS(ATTR(attention, scale, FLOAT, ""), ATTR(attention, window, INT, "")), 0);
    else if (op == OP_CACHE)
        end = append(end, ATTRS(RENAMED("count", slots, INT, "")), 0);
    else
        end = append(end, op_is_unary(op) ? activation_fields : ops[op].attrs, 0);
    bool is_product = op >= OP_LINEAR && op <= OP_MATMUL;
    if (is_product || op_is_binary(op))
        end = append(
            end, ATTRS(ATTR(epilogue, scale, FLOAT, ""), ATTR(epilogue, activation, OP, "")), 0);
    if (is_product)
        end = append(end, activation_fields, offsetof(struct attrs, epilogue.parameters));
    append(end,
           ATTRS(RENAMED("may_overflow", may_overflow, BOOL, ""),
                 RENAMED("is_mask", is_mask, BOOL, ""),
                 RENAMED("laid_out", layout.chosen, BOOL, ""), ATTR(layout, inner, INT, "")),
           0);
    return fields;
}

struct attrs attrs_default(enum op op)
{
    const struct activation_attrs plain = {
        .negative_slope = 0.01, .min = -INFINITY, .max = INFINITY};
    struct attrs attrs = {.epilogue = {.scale = 1, .parameters = plain}, .layout.inner = NO_AXIS};
    if (is_window(op)) {
        int axes = op == OP_CONV1D ? 1 : 2;
        bool pools = op == OP_MAX_POOL2D || op == OP_AVG_POOL2D;
        attrs.window.dilation = (struct int_list){axes, {1, 1}};
        attrs.window.stride = (struct int_list){pools ? 0 : axes, {1, 1}};
        attrs.window.padding.count = 2 * axes;
        attrs.window.groups = 1;
    }
    if (op_is_unary(op))
        attrs.activation = plain;
    if (is_reduction(op))
        attrs.reduce.scale = 1;
    if (op == OP_SLICE)
        attrs.slice = (struct slice_attrs){.end = INT64_MAX, .step = 1};
    if (op == OP_LOOKUP)
        attrs.lookup.step = 1;
    if (op == OP_ROPE)
        attrs.rope = (struct rope_attrs){10000, 1, 1, 4, 8192, ROPE_PLAIN};
    if (op == OP_SOFTMAX)
        attrs.dim = -1;
    if (op == OP_LAYER_NORM || op == OP_BATCH_NORM)
        attrs.norm.eps = 1e-5;
    if (op == OP_RMS_NORM)
        attrs.norm.eps = 1e-6;
    if (op == OP_ATTENTION || op == OP_CACHED_ATTENTION)
        attrs.attention.scale = NAN; /* until graph_add knows the size of a head */
    return attrs;
}

const struct op_spec *op_spec(enum op op)
{
    return &ops[op];
}

const char *op_name(enum op op)
{
    return ops[op].name;
}

enum op op_find(const char *name)
{
    for (enum op op = OP_NONE; op < OP_COUNT; op++)
        if (ops[op].is_public && strcasecmp(ops[op].name, name) == 0)
            return op;
    return OP_NONE;
}

enum op op_require(struct arena *arena, const char *name, const struct loc *loc, struct diag *diag)
{
    enum op found = op_find(name);
    if (found != OP_NONE)
        return found;
    struct suggestion suggestion = {.wanted = name};
    for (enum op op = OP_NONE; op < OP_COUNT; op++)
        if (ops[op].is_public)
            suggestion_offer(&suggestion, ops[op].name);
    diag_error(diag, loc, "unknown operation '%s'%s", name, suggestion_hint(&suggestion, arena));
    return OP_NONE;
}

const struct attr_spec *op_find_attr(enum op op, const char *name)
{
    for (const struct attr_spec *spec = ops[op].attrs; spec->name; spec++)
        if (strcmp(spec->name, name) == 0)
            return spec;
    return NULL;
}

bool attr_equal(const struct attr_spec *spec, const struct attrs *a, const struct attrs *b)
{
    const void *left = (const char *)a + spec->offset;
    const void *right = (const char *)b + spec->offset;
    switch (spec->type) {
    case ATTR_INT:
        return *(const int64_t *)left == *(const int64_t *)right;
    case ATTR_FLOAT:
        return *(const double *)left == *(const double *)right;
    case ATTR_BOOL:
    case ATTR_APPROXIMATE:
        return *(const bool *)left == *(const bool *)right;
    case ATTR_CHOICE:
    case ATTR_OP:
        return memcmp(left, right, sizeof(int)) == 0;
    default:
        break;
    }
    const struct int_list *one = left;
    const struct int_list *other = right;
    return one->count == other->count &&
           memcmp(one->at, other->at, (size_t)one->count * sizeof one->at[0]) == 0;
}
