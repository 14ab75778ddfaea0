/* The functions of .ang that are not operations of the graph. */
#include "frontend/ang/interpreter.h"

#include <math.h>
#include <string.h>

#include "frontend/nodes.h"
#include "frontend/weights/npy.h"
#include "frontend/weights/store.h"
#include "ir/evaluate.h"
#include "ir/torch_names.h"
#include "support/path.h"

static struct value first(const struct call *call)
{
    return call->arguments[0].value;
}

static struct value wrong_argument(struct interpreter *in, const struct call *call, size_t index,
                                   const char *wanted)
{
    const char *what =
        arena_printf(in->arena, "argument %zu of '%s'", index + 1, call->syntax->text);
    return mismatch(in, call->arguments[index].syntax, what, wanted, call->arguments[index].value);
}

static struct value builtin_shape(struct interpreter *in, const struct call *call)
{
    return shape_of(in, call->syntax, first(call));
}

static struct value builtin_len(struct interpreter *in, const struct call *call)
{
    if (first(call).kind == VALUE_LIST)
        return make_integer(first(call).count);
    if (first(call).kind == VALUE_SETTINGS)
        return make_integer((double)json_object_size(first(call).object));
    if (first(call).kind != VALUE_PATH)
        return wrong_argument(in, call, 0, "a list, or a path with numbered parts");
    for (int count = 0;; count++) {
        const char *path = first(call).text;
        struct value part = make_string(
            in, call->syntax, arena_printf(in->arena, "%s%s%d", path, *path ? "." : "", count));
        if (part.kind == VALUE_ERROR)
            return FAILED;
        if (!store_knows(in->r, part.text))
            return make_integer(count);
    }
}

static struct value builtin_type(struct interpreter *in, const struct call *call)
{
    return make_string(in, call->syntax, kind_name(first(call)));
}

static struct value builtin_str(struct interpreter *in, const struct call *call)
{
    return make_string(in, call->syntax, show(in, first(call)));
}

static struct value builtin_int(struct interpreter *in, const struct call *call)
{
    if (!is_numeric(first(call)) || fabs(first(call).number) > 0x1p53)
        return wrong_argument(in, call, 0, "a number below 2**53");
    return make_integer(trunc(first(call).number));
}

/* min and max */
static struct value builtin_extreme(struct interpreter *in, const struct call *call)
{
    bool largest = strcmp(call->syntax->text, "max") == 0;
    struct value best = first(call);
    for (size_t i = 0; i < call->count; i++) {
        struct value value = call->arguments[i].value;
        if (!is_numeric(value))
            return wrong_argument(in, call, i, "a number ('maximum' and 'minimum' take tensors)");
        if ((value.number > best.number) == largest)
            best = value;
    }
    return best;
}

/* error and warning. The message points at the first setting that it mentions. */
static struct value builtin_message(struct interpreter *in, const struct call *call)
{
    struct text text = {.arena = in->arena};
    const struct setting *setting = NULL;
    for (size_t i = 0; i < call->count; i++) {
        text_printf(&text, "%s", show(in, call->arguments[i].value));
        setting = setting ? setting : call->arguments[i].value.setting;
    }
    struct loc loc = setting ? document_place(in->config, setting) : *place_of(in, call->syntax);
    if (strcmp(call->syntax->text, "warning") == 0) {
        diag_warning(in->r->diag, &loc, "%s", text.data);
        return spend(in, call->syntax, MAX_EVALUATION_STEPS / 200) ? NO_VALUE : FAILED;
    }
    diag_error(in->r->diag, &loc, "%s", text.data);
    in->stopped = true;
    return FAILED;
}

static struct value builtin_ignore(struct interpreter *in, const struct call *call)
{
    enum { MAX_IGNORED = 64 };
    if (first(call).kind != VALUE_STRING && first(call).kind != VALUE_PATH)
        return wrong_argument(in, call, 0, "a part of a tensor's name");
    if (in->ignored_count == MAX_IGNORED)
        return fail(in, call->syntax, "'ignore' is called more than the limit of %d times",
                    MAX_IGNORED);
    PUSH(in->arena, in->ignored, in->ignored_count, first(call).text);
    return NO_VALUE;
}

static void release_json(void *json)
{
    json_decref(json);
}

/* merge(a, b): the settings of both, and b's where both have a key. Either may be none. */
static struct value builtin_merge(struct interpreter *in, const struct call *call)
{
    struct value a = first(call), b = call->arguments[1].value;
    for (size_t i = 0; i < 2; i++)
        if ((i ? b : a).kind != VALUE_SETTINGS && (i ? b : a).kind != VALUE_NONE)
            return wrong_argument(in, call, i, "a group of settings");
    if (a.kind == VALUE_NONE || b.kind == VALUE_NONE)
        return a.kind == VALUE_NONE ? b : a;
    if (!spend(in, call->syntax,
               16 * (int64_t)(1 + json_object_size(a.object) + json_object_size(b.object))))
        return FAILED;
    json_t *merged = json_copy((json_t *)a.object);
    arena_defer(in->arena, release_json, merged);
    if (json_object_update(merged, (json_t *)b.object) != 0)
        arena_exhausted(in->arena);
    b.object = merged;
    return b;
}

static struct value builtin_default_end_token(struct interpreter *in, const struct call *call)
{
    struct graph *graph = in->r->graph;
    if (first(call).kind != VALUE_INTEGER || first(call).number < 0)
        return wrong_argument(in, call, 0, "a token's number");
    if (graph->end_token_count == 0)
        PUSH(in->arena, graph->end_tokens, graph->end_token_count, (int64_t)first(call).number);
    return NO_VALUE;
}

/* For a model that has no more positions than this. Only the default context gives way. */
static struct value builtin_limit_context(struct interpreter *in, const struct call *call)
{
    struct graph_reader *r = in->r;
    struct value most = first(call);
    struct loc loc =
        most.setting ? document_place(in->config, most.setting) : *place_of(in, call->syntax);
    bool is_count = most.kind == VALUE_INTEGER && most.number >= 1;
    if (is_count && most.number >= (double)r->context)
        return NO_VALUE;
    if (is_count && !r->options->context && r->context == DEFAULT_CONTEXT &&
        r->graph->node_count == 0) {
        r->graph->context = r->context = (int64_t)most.number;
        set_variable(in, &in->globals, "context", make_integer(most.number));
        return NO_VALUE;
    }
    diag_error(r->diag, &loc,
               is_count ? "the model has only %s positions, so its context cannot be %lld"
                        : "a count of positions must be a positive integer, not %s",
               show(in, most), (long long)r->context);
    in->stopped = true;
    return FAILED;
}

/* stored_rms(path): the root mean square of a tensor, or none if its values are not at hand. */
static struct value builtin_stored_rms(struct interpreter *in, const struct call *call)
{
    if (first(call).kind != VALUE_PATH)
        return wrong_argument(in, call, 0, "a path into the weights");
    const struct stored_tensor *tensor = store_find(in->r, first(call).text);
    if (!tensor || !tensor->readable || tensor->source.fd < 0)
        return NO_VALUE;
    const struct node *node = to_node(in, call->syntax, first(call));
    if (!node || !spend(in, call->syntax, shape_elements(node->shape) / 4096))
        return FAILED;
    struct arena *scratch = arena_child(in->arena);
    const float *values = evaluate_constant(scratch, node, in->r->diag);
    double squares = 0;
    for (int64_t i = 0, end = values ? shape_elements(node->shape) : 0; i < end; i++)
        squares += (double)values[i] * values[i];
    arena_destroy(scratch);
    if (!values)
        return FAILED;
    /* Packing refuses a value that is not finite, and says where it is. */
    return isfinite(squares) ? number_value(sqrt(squares / (double)shape_elements(node->shape)))
                             : NO_VALUE;
}

static bool is_float(enum dtype dtype)
{
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16 || dtype == DTYPE_F32 || dtype == DTYPE_F64;
}

/* tensor(path, shape): checks the shape, or stands in for weights that are not at hand. */
static struct value builtin_tensor(struct interpreter *in, const struct call *call)
{
    struct graph_reader *r = in->r;
    const char *name = first(call).text;
    struct shape shape = {0};
    if (first(call).kind != VALUE_PATH)
        return wrong_argument(in, call, 0, "a path into the weights");
    if (!to_shape(in, call->syntax, name, call->arguments[1].value, &shape))
        return FAILED;
    if (r->store && r->store->absent && !store_find(r, name)) {
        struct stored_tensor *stand_in = NEW(in->arena, struct stored_tensor);
        *stand_in = (struct stored_tensor){
            .source = {SOURCE_FILE, DTYPE_BF16, name, r->store->path, .fd = -1},
            .type = "BF16",
            .readable = true,
            .dims = arena_copy(in->arena, shape.dim, sizeof shape.dim),
            .rank = (size_t)shape.rank};
        store_add(r, stand_in);
    }
    const struct stored_tensor *tensor = store_find(r, name);
    if (tensor && in->config && tensor->readable && !is_float(tensor->source.dtype) &&
        !tensor->codes.scales)
        return fail(in, call->syntax,
                    "tensor '%s' has type %s: quantised weights are not supported", name,
                    tensor->type);
    struct node *node = to_node(in, call->syntax, first(call));
    if (node && !shape_equal(node->shape, shape))
        return fail(in, call->syntax, "tensor '%s' has shape %s, but %s %s", name,
                    format_shape(in->arena, node->shape.dim, (size_t)node->shape.rank),
                    in->config ? "the config implies" : "the program expects",
                    format_shape(in->arena, shape.dim, (size_t)shape.rank));
    return make_tensor(node, name);
}

static struct value add_constant(struct interpreter *in, const struct call *call,
                                 struct source source, int64_t element_count)
{
    struct shape shape = {0};
    source.name = name_in_scope(in, call->syntax, call->syntax->text);
    source.fd = -1;
    if (!to_shape(in, call->arguments[0].syntax, source.name, first(call), &shape))
        return FAILED;
    if (source.kind == SOURCE_VALUES && element_count != shape_elements(shape))
        return fail(in, call->syntax, "shape %s needs %lld values, not %lld", show(in, first(call)),
                    (long long)shape_elements(shape), (long long)element_count);
    return make_tensor(reader_constant(in->r, &source, shape, place_of(in, call->syntax)), NULL);
}

static struct value builtin_fill(struct interpreter *in, const struct call *call)
{
    struct value fill = call->arguments[1].value;
    if (!is_numeric(fill) && fill.kind != VALUE_BOOL)
        return wrong_argument(in, call, 1, "a number");
    enum dtype dtype = fill.kind == VALUE_BOOL ? DTYPE_BOOL : DTYPE_F32;
    return add_constant(in, call, (struct source){SOURCE_FILL, dtype, .fill = fill.number}, 0);
}

static struct value builtin_random(struct interpreter *in, const struct call *call)
{
    struct value seed = call->arguments[1].value;
    if (seed.kind != VALUE_INTEGER)
        return wrong_argument(in, call, 1, "an integer, the seed");
    struct source source = {SOURCE_RANDOM, DTYPE_F32, .seed = (uint64_t)(int64_t)seed.number};
    return add_constant(in, call, source, 0);
}

struct flattened {
    float *values;
    size_t count, bools;
};

static bool flatten(struct interpreter *in, const struct syntax *s, struct value value, int rank,
                    struct flattened *flat)
{
    if (!spend(in, s, 1))
        return false;
    if (is_numeric(value) || value.kind == VALUE_BOOL) {
        PUSH(in->arena, flat->values, flat->count, (float)value.number);
        flat->bools += value.kind == VALUE_BOOL;
        return true;
    }
    if (value.kind != VALUE_LIST || rank == MAX_RANK) {
        mismatch(in, s, "an element", "a number", value);
        return false;
    }
    for (size_t i = 0; i < value.count; i++)
        if (!flatten(in, s, value.items[i], rank + 1, flat))
            return false;
    return true;
}

static struct value builtin_constant(struct interpreter *in, const struct call *call)
{
    struct flattened flat = {0};
    if (!flatten(in, call->arguments[1].syntax, call->arguments[1].value, 0, &flat))
        return FAILED;
    struct source source = {SOURCE_VALUES, flat.bools == flat.count ? DTYPE_BOOL : DTYPE_F32,
                            .values = flat.values};
    return add_constant(in, call, source, (int64_t)flat.count);
}

static struct value builtin_load(struct interpreter *in, const struct call *call)
{
    if (first(call).kind != VALUE_STRING)
        return wrong_argument(in, call, 0, "the name of a .npy file");
    if (!spend(in, call->syntax, MAX_EVALUATION_STEPS / 10000))
        return FAILED;
    const char *path = path_beside(in->arena, call->syntax->loc.file, first(call).text);
    const char *name = name_in_scope(in, call->syntax, "load");
    return make_tensor(reader_npy(in->r, name, path, place_of(in, call->syntax)), NULL);
}

static const struct builtin {
    const char *name;
    size_t least, most; /* arguments */
    struct value (*run)(struct interpreter *in, const struct call *call);
} builtins[] = {
    {"shape", 1, 1, builtin_shape},
    {"len", 1, 1, builtin_len},
    {"type", 1, 1, builtin_type},
    {"str", 1, 1, builtin_str},
    {"int", 1, 1, builtin_int},
    {"min", 2, MAX_ARGUMENTS, builtin_extreme},
    {"max", 2, MAX_ARGUMENTS, builtin_extreme},
    {"error", 1, MAX_ARGUMENTS, builtin_message},
    {"warning", 1, MAX_ARGUMENTS, builtin_message},
    {"ignore", 1, 1, builtin_ignore},
    {"merge", 2, 2, builtin_merge},
    {"default_end_token", 1, 1, builtin_default_end_token},
    {"limit_context", 1, 1, builtin_limit_context},
    {"stored_rms", 1, 1, builtin_stored_rms},
    {"tensor", 2, 2, builtin_tensor},
    {"fill", 2, 2, builtin_fill},
    {"random", 2, 2, builtin_random},
    {"constant", 2, 2, builtin_constant},
    {"load", 1, 1, builtin_load},
};

static struct value unknown_function(struct interpreter *in, const struct syntax *s)
{
    struct suggestion suggestion = {.wanted = s->text};
    suggestion_offer(&suggestion, "exists");
    for (size_t i = 0; i < COUNT_OF(builtins); i++)
        suggestion_offer(&suggestion, builtins[i].name);
    for (enum op op = OP_NONE; op < OP_COUNT; op++)
        if (op_has(op, TRAIT_PUBLIC))
            suggestion_offer(&suggestion, op_name(op));
    for (size_t i = 0; i < in->functions.capacity; i++)
        if (in->functions.entries[i].name)
            reader_offer(in->r, &suggestion, in->functions.entries[i].name);
    return fail(in, s, "unknown operation or function '%s'%s", s->text,
                operation_hint(&suggestion, in->arena));
}

struct value call_builtin(struct interpreter *in, const struct call *call)
{
    const struct syntax *s = call->syntax;
    for (const struct builtin *b = builtins; b < builtins + COUNT_OF(builtins); b++) {
        if (strcmp(b->name, s->text) != 0)
            continue;
        if (call->count < b->least || call->count > b->most)
            return fail(in, s, "'%s' takes %zu argument%s%s, not %zu", b->name, b->least,
                        b->least == 1 ? "" : "s", b->most > b->least ? " or a few more" : "",
                        call->count);
        if (call->arguments[call->count - 1].name)
            return fail(in, s, "'%s' takes its arguments by position, without names", b->name);
        return b->run(in, call);
    }
    enum op op = op_find(s->text);
    return op == OP_NONE ? unknown_function(in, s) : call_operation(in, op, call);
}
