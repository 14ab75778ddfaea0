/* A node's attributes by name: listing them, and setting one from what the user wrote. */
#include "ir/schema.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "ir/number.h"
#include "support/text.h"

_Static_assert(sizeof(enum op) == sizeof(int) && sizeof(enum rope_scaling) == sizeof(int),
               "choices are stored as ints");

const struct attr_spec *op_find_attr(enum op op, const char *name)
{
    for (const struct attr_spec *spec = op_attrs(op); spec->name; spec++)
        if (strcmp(spec->name, name) == 0)
            return spec;
    return NULL;
}

static const struct attr_spec epilogue_fields[] = {
    {"scale", ATTR_FLOAT, offsetof(struct attrs, epilogue.scale), "", NULL},
    {"activation", ATTR_OP, offsetof(struct attrs, epilogue.activation), "", NULL},
    {0},
};

static const struct attr_spec weighted_fields[] = {
    {"storage", ATTR_CHOICE, offsetof(struct attrs, storage), "",
     (const char *const[]){"fp16", "int8", "lut4", NULL}},
    {0},
};

static const struct attr_spec common_fields[] = {
    {"may_overflow", ATTR_BOOL, offsetof(struct attrs, may_overflow), "", NULL},
    {"is_mask", ATTR_BOOL, offsetof(struct attrs, is_mask), "", NULL},
    {"laid_out", ATTR_BOOL, offsetof(struct attrs, layout.chosen), "", NULL},
    {"inner", ATTR_INT, offsetof(struct attrs, layout.inner), "", NULL},
    {0},
};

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
    const struct op_def *def = op_def(op);
    struct attr_fields fields;
    struct attr_spec *end = append(fields.at, def->fields ? def->fields : op_attrs(op), 0);
    if (def->binary || def->traits & TRAIT_PRODUCT)
        end = append(end, epilogue_fields, 0);
    if (def->traits & TRAIT_PRODUCT)
        end = append(end, activation_fields,
                     offsetof(struct attrs, epilogue.parameters) -
                         offsetof(struct attrs, activation));
    if (def->traits & TRAIT_WEIGHTED)
        end = append(end, weighted_fields, 0);
    *append(end, common_fields, 0) = (struct attr_spec){0};
    return fields;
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

static bool spells(const struct attr_value *value, const char *word)
{
    return value->kind == ATTR_VALUE_STRING && strcasecmp(value->string, word) == 0;
}

static bool is_none(const struct attr_value *value)
{
    return value->kind == ATTR_VALUE_NONE || spells(value, "none") || spells(value, "null") ||
           spells(value, "~");
}

static bool read_float(const struct attr_value *value, double *number)
{
    if (value->kind == ATTR_VALUE_INT || value->kind == ATTR_VALUE_FLOAT) {
        *number = value->kind == ATTR_VALUE_INT ? (double)value->integer : value->number;
        return !isnan(*number);
    }
    return value->kind == ATTR_VALUE_STRING && parse_number(value->string, number) &&
           !isnan(*number);
}

static bool read_int(const struct attr_value *value, int64_t *integer)
{
    if (value->kind == ATTR_VALUE_INT) {
        *integer = value->integer;
        return true;
    }
    if (value->kind == ATTR_VALUE_STRING) {
        char *end;
        errno = 0;
        *integer = strtoll(value->string, &end, 10);
        if (end != value->string && !*end)
            return errno == 0;
    }
    double number; /* scripts write 2.0 for 2 */
    return read_float(value, &number) && number_to_integer(number, integer);
}

static bool read_bool(const struct attr_value *value, bool *truth)
{
    int64_t integer = value->integer;
    if (spells(value, "true") || spells(value, "yes") || spells(value, "on"))
        integer = 1;
    else if (spells(value, "false") || spells(value, "no") || spells(value, "off"))
        integer = 0;
    else if (value->kind != ATTR_VALUE_BOOL && !read_int(value, &integer))
        return false;
    *truth = integer != 0;
    return integer == 0 || integer == 1;
}

static bool read_list(const struct attr_value *value, struct int_list *list)
{
    bool alone = value->kind != ATTR_VALUE_LIST;
    size_t count = alone ? 1 : value->count;
    if (count > COUNT_OF(list->at))
        return false;
    *list = (struct int_list){.count = (int)count};
    for (size_t i = 0; i < count; i++)
        if (!read_int(alone ? value : &value->items[i], &list->at[i]))
            return false;
    return true;
}

static bool read_floats(const struct attr_value *value, struct float_list *list)
{
    bool alone = value->kind != ATTR_VALUE_LIST;
    size_t count = alone ? 1 : value->count;
    if (count > COUNT_OF(list->at))
        return false;
    *list = (struct float_list){.count = (int)count};
    for (size_t i = 0; i < count; i++)
        if (!read_float(alone ? value : &value->items[i], &list->at[i]))
            return false;
    return true;
}

static bool read_choice(const struct attr_spec *spec, const struct attr_value *value, void *member)
{
    bool is_op = spec->type == ATTR_OP;
    for (int i = 0; is_op ? i < OP_COUNT : spec->choices[i] != NULL; i++) {
        if (spells(value, is_op ? op_name((enum op)i) : spec->choices[i])) {
            memcpy(member, &i, sizeof i);
            return true;
        }
    }
    return false;
}

static bool store(const struct attr_spec *spec, const struct attr_value *value, struct attrs *attrs)
{
    void *member = (char *)attrs + spec->offset;
    switch (spec->type) {
    case ATTR_INT:
        return read_int(value, member);
    case ATTR_FLOAT:
        return read_float(value, member);
    case ATTR_BOOL:
        return read_bool(value, member);
    case ATTR_LIST:
        return read_list(value, member);
    case ATTR_FLOATS:
        return read_floats(value, member);
    case ATTR_PADDING:
        attrs->window.same_padding = spells(value, "same");
        return attrs->window.same_padding || spells(value, "valid") || read_list(value, member);
    case ATTR_APPROXIMATE:
        *(bool *)member = spells(value, "tanh");
        return *(bool *)member || read_bool(value, member);
    default:
        return read_choice(spec, value, member);
    }
}

static const char *expected_text(struct arena *arena, const struct attr_spec *spec)
{
    static const char *const texts[] = {
        [ATTR_INT] = "an integer",
        [ATTR_FLOAT] = "a number",
        [ATTR_BOOL] = "true or false",
        [ATTR_LIST] = "an integer or a list of at most 12 integers",
        [ATTR_FLOATS] = "a number or a list of at most 6 numbers",
        [ATTR_PADDING] = "an integer, a list of integers, \"same\" or \"valid\"",
        [ATTR_APPROXIMATE] = "\"none\" or \"tanh\"",
        [ATTR_OP] = "the name of an operation",
    };
    if (spec->type != ATTR_CHOICE)
        return texts[spec->type];
    struct text text = {.arena = arena};
    for (const char *const *choice = spec->choices; *choice; choice++)
        text_printf(&text, "%s\"%s\"", !text.length ? "" : choice[1] ? ", " : " or ", *choice);
    return text.data;
}

static bool report_unknown(const struct attrs_builder *builder, const char *name,
                           const struct loc *loc)
{
    struct suggestion suggestion = {.wanted = name};
    struct text known = {.arena = builder->arena};
    for (const struct attr_spec *spec = builder->specs; spec->name; spec++) {
        suggestion_offer(&suggestion, spec->name);
        text_printf(&known, "%s%s", known.length ? ", " : "; it takes ", spec->name);
    }
    const char *hint = known.length ? known.data : "; it takes none";
    if (suggestion.best)
        hint = suggestion_hint(&suggestion, builder->arena);
    return diag_error(builder->diag, loc, "unknown attribute '%s' of %s%s", name,
                      op_name(builder->op), hint);
}

static bool changes_nothing(const struct idle_attr *idle, const struct attr_value *value)
{
    const struct attr_value only = {ATTR_VALUE_STRING, .string = idle->only};
    bool truth, wanted;
    if (value->kind == ATTR_VALUE_LIST)
        return value->count == 2 && changes_nothing(idle, &value->items[0]) &&
               changes_nothing(idle, &value->items[1]);
    if (!idle->only)
        return read_bool(value, &truth);
    if (read_bool(&only, &wanted))
        return read_bool(value, &truth) && truth == wanted;
    double number, wanted_number;
    if (strcmp(idle->only, ANY_NUMBER) == 0)
        return read_float(value, &number);
    return read_float(&only, &wanted_number) ? read_float(value, &number) && number == wanted_number
                                             : spells(value, idle->only);
}

static bool set_other(const struct attrs_builder *builder, const char *name,
                      const struct attr_value *value, const struct loc *loc)
{
    for (const struct idle_attr *idle = op_def(builder->op)->idle; idle && idle->name; idle++)
        if (strcmp(idle->name, name) == 0)
            return is_none(value) || changes_nothing(idle, value) ||
                   diag_error(builder->diag, loc, "'%s' of %s is implemented only as %s", name,
                              op_name(builder->op), idle->only ? idle->only : "true or false");
    return report_unknown(builder, name, loc);
}

struct attrs_builder attrs_begin(struct arena *arena, enum op op, struct diag *diag)
{
    return (struct attrs_builder){
        .arena = arena,
        .diag = diag,
        .op = op,
        .attrs = attrs_default(op),
        .specs = op_attrs(op),
    };
}

bool attrs_set(struct attrs_builder *builder, const char *name, const struct attr_value *value,
               const struct loc *loc)
{
    const struct attr_spec *spec = builder->specs;
    while (spec->name && strcmp(spec->name, name) != 0)
        spec++;
    if (!spec->name)
        return set_other(builder, name, value, loc);

    uint64_t bit = UINT64_C(1) << (spec - builder->specs);
    if (builder->named & bit)
        return diag_error(builder->diag, loc, "attribute '%s' is given twice", name);
    builder->named |= bit;
    if (is_none(value))
        return true;
    builder->given |= bit;
    if (store(spec, value, &builder->attrs))
        return true;
    const char *found = value->kind == ATTR_VALUE_STRING
                            ? arena_printf(builder->arena, ", not '%s'", value->string)
                            : "";
    return diag_error(builder->diag, loc, "'%s' of %s must be %s%s", name, op_name(builder->op),
                      expected_text(builder->arena, spec), found);
}

bool attrs_finish(struct attrs_builder *builder, const struct loc *loc)
{
    for (int i = 0; builder->specs[i].name; i++)
        if (!builder->specs[i].fallback && !(builder->given >> i & 1))
            return diag_error(builder->diag, loc, "%s needs the attribute '%s'",
                              op_name(builder->op), builder->specs[i].name);
    return true;
}
