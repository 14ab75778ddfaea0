/* The values of .ang, its messages, and the limits on a run. */
#include "frontend/ang/interpreter.h"

#include <math.h>
#include <string.h>

#include "frontend/families/families.h"
#include "frontend/nodes.h"

bool is_built_in_path(const char *path)
{
    for (const struct built_in_file *file = built_in_files; file->name; file++)
        if (file->path == path)
            return true;
    return false;
}

const struct loc *place_of(struct interpreter *in, const struct syntax *s)
{
    struct loc *loc = arena_copy(in->arena, &s->loc, sizeof s->loc);
    if (!is_built_in_path(s->loc.file)) {
        loc->function = in->frame->function;
        loc->caller = in->frame->call;
    } else if (in->frame->call) {
        *loc = *in->frame->call;
    } else if (in->config) {
        *loc = (struct loc){.file = in->config->path};
    }
    return loc;
}

struct value fail(struct interpreter *in, const struct syntax *s, const char *format, ...)
{
    if (in->stopped)
        return FAILED;
    va_list arguments;
    va_start(arguments, format);
    char *message = arena_vprintf(in->arena, format, arguments);
    va_end(arguments);
    diag_error(in->r->diag, place_of(in, s), "%s", message);
    return FAILED;
}

struct value mismatch(struct interpreter *in, const struct syntax *s, const char *what,
                      const char *wanted, struct value value)
{
    if (value.kind == VALUE_ERROR || in->stopped)
        return FAILED;
    const char *shown = value.kind == VALUE_STRING ? arena_printf(in->arena, "\"%s\"", value.text)
                                                   : show(in, value);
    if (value.kind == VALUE_PATH)
        return fail(in, s, "%s must be %s, but '%s' is a path into the weights", what, wanted,
                    shown);
    if (!value.setting)
        return fail(in, s, "%s must be %s, not %s", what, wanted, shown);
    struct loc loc = document_place(in->config, value.setting);
    diag_error(in->r->diag, &loc, "'%s' must be %s, not %s", value.setting->key, wanted, shown);
    return FAILED;
}

bool spend(struct interpreter *in, const struct syntax *s, int64_t steps)
{
    in->steps += steps;
    if (in->steps > MAX_EVALUATION_STEPS)
        fail(in, s, "the program runs for more than the limit of %d steps", MAX_EVALUATION_STEPS);
    in->stopped |= in->steps > MAX_EVALUATION_STEPS || reader_errors(in->r) >= MAX_ERRORS;
    return !in->stopped;
}

bool descend(struct interpreter *in, const struct syntax *s)
{
    if (in->depth >= MAX_EVALUATION_DEPTH) {
        fail(in, s, "expressions, blocks and calls nest deeper than the limit of %d",
             MAX_EVALUATION_DEPTH);
        in->stopped = true;
    }
    /* A name costs as much as it takes to hash. */
    if (!spend(in, s, 1 + (s->text ? (int64_t)strlen(s->text) / 8 : 0)))
        return false;
    in->depth++;
    return true;
}

struct value make_bool(bool truth)
{
    return (struct value){VALUE_BOOL, .number = truth};
}

struct value number_value(double number)
{
    return (struct value){VALUE_NUMBER, .number = number};
}

struct value make_integer(double number)
{
    int64_t integer;
    if (!number_to_integer(number, &integer))
        return number_value(number);
    return (struct value){VALUE_INTEGER, .number = (double)integer};
}

struct value make_string(struct interpreter *in, const struct syntax *s, const char *text)
{
    size_t length = strnlen(text, MAX_NAME_BYTES + 1);
    if (length > MAX_NAME_BYTES)
        return fail(in, s, "a string or path is longer than the limit of %d bytes", MAX_NAME_BYTES);
    if (!spend(in, s, 6 + (int64_t)length / 8))
        return FAILED;
    return (struct value){VALUE_STRING, .text = text};
}

struct value make_list(struct interpreter *in, const struct syntax *s, size_t count)
{
    if (!spend(in, s, 2 * (int64_t)count))
        return FAILED;
    return (struct value){VALUE_LIST, (uint32_t)count,
                          .items = NEW_ARRAY(in->arena, struct value, count)};
}

struct value make_shape(struct interpreter *in, const struct syntax *s, const int64_t *dims,
                        size_t rank)
{
    struct value list = make_list(in, s, rank);
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = make_integer((double)dims[i]);
    return list;
}

struct value from_json(struct interpreter *in, const struct syntax *s, const json_t *json,
                       const struct setting *setting)
{
    struct value value = NO_VALUE;
    double number;
    bool truth = json_is_true(json);
    if (json_to_number(json, &number)) {
        value = make_integer(number);
    } else if (json_is_boolean(json) ||
               (json_is_string(json) && parse_bool(json_string_value(json), &truth))) {
        value = make_bool(truth);
    } else if (json_is_string(json)) {
        value = make_string(in, s, json_to_text(json));
    } else if (json_is_object(json)) {
        value = (struct value){VALUE_SETTINGS, .object = json};
    } else if (json_is_array(json)) {
        value = make_list(in, s, json_array_size(json));
        for (size_t i = 0; i < value.count; i++) {
            value.items[i] = from_json(in, s, json_array_get(json, i), setting);
            if (!spend(in, s, 4) || value.items[i].kind == VALUE_ERROR)
                return FAILED;
        }
    }
    value.setting = setting;
    return value;
}

bool is_numeric(struct value value)
{
    return value.kind == VALUE_INTEGER || value.kind == VALUE_NUMBER;
}

const char *kind_name(struct value value)
{
    static const char *const names[] = {"error",  "none", "bool",   "int",  "float",
                                        "string", "list", "tensor", "path", "settings"};
    return names[value.kind];
}

static void show_into(struct text *text, struct value value)
{
    enum { LONGEST = 200 };
    switch (value.kind) {
    case VALUE_BOOL:
        text_printf(text, "%s", value.number != 0 ? "true" : "false");
        break;
    case VALUE_INTEGER:
        text_printf(text, "%lld", (long long)value.number);
        break;
    case VALUE_NUMBER:
        /* "2.0", or a message that asks for an integer would seem to have been given one. */
        if (value.number == floor(value.number) && fabs(value.number) <= 0x1p53)
            text_printf(text, "%lld.0", (long long)value.number);
        else
            text_printf(text, "%.15g", value.number);
        break;
    case VALUE_STRING:
    case VALUE_PATH:
        text_printf(text, "%s", value.text);
        break;
    case VALUE_TENSOR:
        text_printf(
            text, "a tensor of shape %s",
            format_shape(text->arena, value.node->shape.dim, (size_t)value.node->shape.rank));
        break;
    case VALUE_LIST:
        text_printf(text, "[");
        for (size_t i = 0; i < value.count; i++) {
            text_printf(text, "%s%s", i ? ", " : "", text->length > LONGEST ? "..." : "");
            if (text->length > LONGEST)
                break;
            show_into(text, value.items[i]);
        }
        text_printf(text, "]");
        break;
    default:
        text_printf(text, "%s", kind_name(value));
    }
}

const char *show(struct interpreter *in, struct value value)
{
    struct text text = {.arena = in->arena};
    show_into(&text, value);
    in->steps += 8 + 2 * (int64_t)text.length;
    return text.data;
}

bool to_truth(struct interpreter *in, const struct syntax *s, struct value value, bool *truth)
{
    bool has_number = value.kind == VALUE_BOOL || is_numeric(value);
    *truth = has_number && value.number != 0;
    if (has_number || value.kind == VALUE_NONE)
        return true;
    mismatch(in, s, "a condition", "true or false", value);
    return false;
}

bool to_shape(struct interpreter *in, const struct syntax *s, const char *name, struct value value,
              struct shape *shape)
{
    int64_t dims[MAX_RANK] = {0};
    if (value.kind != VALUE_LIST) {
        mismatch(in, s, "a shape", "a list of integers", value);
        return false;
    }
    for (size_t i = 0; i < value.count && i < MAX_RANK; i++) {
        if (!is_numeric(value.items[i]) || !number_to_integer(value.items[i].number, &dims[i])) {
            mismatch(in, s, "a size", "an integer", value.items[i]);
            return false;
        }
    }
    return reader_shape(in->r, name, dims, value.count, shape, place_of(in, s));
}
