/* Evaluates the expressions of .ang: names, paths, settings, conditions and calls. */
#include "frontend/ang/interpreter.h"

#include <string.h>

#include "frontend/weights/store.h"

static struct value unknown_name(struct interpreter *in, const struct syntax *s)
{
    if (strcmp(s->text, "config") == 0)
        return fail(in, s, "'config' is only for a decoder family, given to --family");
    struct suggestion suggestion = {.wanted = s->text};
    const struct names *tables[] = {&in->frame->variables, &in->globals.variables};
    for (size_t t = 0; t < COUNT_OF(tables); t++)
        for (size_t i = 0; i < tables[t]->capacity; i++)
            if (tables[t]->entries[i].name)
                reader_offer(in->r, &suggestion, tables[t]->entries[i].name);
    store_offer(in->r, &suggestion, true);
    return fail(in, s, "'%s' is not a variable, and %s%s", s->text,
                in->r->store ? "no tensor's name begins so" : "the program names no weights",
                suggestion_hint(&suggestion, in->arena));
}

static struct value read_name(struct interpreter *in, const struct syntax *s, bool may_be_absent)
{
    const struct value *variable = names_get(&in->frame->variables, s->text);
    variable = variable ? variable : names_get(&in->globals.variables, s->text);
    if (variable)
        return *variable;
    const struct weight_store *store = in->r->store;
    if (may_be_absent || store_knows(in->r, s->text) || (store && store->absent))
        return (struct value){VALUE_PATH, .text = s->text};
    return unknown_name(in, s);
}

static struct value read_setting(struct interpreter *in, const struct syntax *s, struct value owner,
                                 const char *key, bool may_be_absent)
{
    const json_t *json = json_object_get(owner.object, key);
    struct setting setting = {owner.setting, key};
    if (!spend(in, s, 4 + (int64_t)strlen(key) / 8))
        return FAILED;
    if (json)
        return from_json(in, s, json, arena_copy(in->arena, &setting, sizeof setting));
    if (may_be_absent)
        return NO_VALUE;
    json_t *object = (json_t *)owner.object;
    struct suggestion suggestion = {.wanted = key};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        reader_offer(in->r, &suggestion, json_object_iter_key(at));
    const char *hint =
        suggestion.best ? arena_printf(in->arena, "; is '%s' misspelt?", suggestion.best) : "";
    return fail(in, s, "%s has no '%s'%s",
                owner.setting ? arena_printf(in->arena, "'%s'", owner.setting->key) : "the config",
                key, hint);
}

static struct value read_item(struct interpreter *in, const struct syntax *s, struct value list,
                              struct value index, bool may_be_absent)
{
    if (index.kind != VALUE_INTEGER)
        return mismatch(in, s, "a list's index", "an integer", index);
    double at = index.number < 0 ? index.number + list.count : index.number;
    if (at >= 0 && at < list.count)
        return list.items[(size_t)at];
    if (may_be_absent)
        return NO_VALUE;
    return fail(in, s, "index %s is outside a list of %u", show(in, index), list.count);
}

/* owner.key and owner[key] */
static struct value select_part(struct interpreter *in, const struct syntax *s, struct value owner,
                                struct value key, bool may_be_absent)
{
    if (owner.kind == VALUE_ERROR || key.kind == VALUE_ERROR)
        return FAILED;
    if (owner.kind == VALUE_NONE && may_be_absent)
        return NO_VALUE;
    if (owner.kind == VALUE_LIST && s->kind == SYNTAX_INDEX)
        return read_item(in, s, owner, key, may_be_absent);
    if (key.kind != VALUE_STRING && key.kind != VALUE_INTEGER)
        return mismatch(in, s, "an index", "a string or an integer", key);

    const char *word = key.kind == VALUE_STRING ? key.text : show(in, key);
    if (strcmp(word, "shape") == 0 &&
        (owner.kind == VALUE_TENSOR || (owner.kind == VALUE_PATH && store_find(in->r, owner.text))))
        return shape_of(in, s, owner);
    if (owner.kind == VALUE_SETTINGS)
        return read_setting(in, s, owner, word, may_be_absent);
    if (owner.kind == VALUE_TENSOR)
        return fail(in, s, "a tensor has only '.shape', not '%s'; 'slice' takes a part of it",
                    word);
    if (owner.kind != VALUE_PATH)
        return mismatch(in, s, arena_printf(in->arena, "what has the part '%s'", word),
                        "a group of settings or weights", owner);
    const char *dot = *owner.text ? "." : "";
    struct value path =
        make_string(in, s, arena_printf(in->arena, "%s%s%s", owner.text, dot, word));
    path.kind = path.kind == VALUE_ERROR ? VALUE_ERROR : VALUE_PATH;
    return path;
}

/* A name and the parts selected from it. */
static struct value look_up(struct interpreter *in, const struct syntax *s, bool may_be_absent)
{
    if (s->kind != SYNTAX_NAME && s->kind != SYNTAX_MEMBER && s->kind != SYNTAX_INDEX)
        return evaluate(in, s);
    if (!descend(in, s))
        return FAILED;
    struct value value;
    if (s->kind == SYNTAX_NAME) {
        value = read_name(in, s, may_be_absent);
    } else {
        struct value owner = look_up(in, s->a, may_be_absent);
        struct value key =
            s->b ? evaluate(in, s->b) : (struct value){VALUE_STRING, .text = s->text};
        value = select_part(in, s, owner, key, may_be_absent);
    }
    in->depth--;
    return value;
}

static bool is_present(struct interpreter *in, struct value value)
{
    if (value.kind != VALUE_PATH)
        return value.kind != VALUE_NONE;
    in->steps += (int64_t)strlen(value.text) / 4;
    return !*value.text || store_knows(in->r, value.text);
}

struct value evaluate_exists(struct interpreter *in, const struct syntax *s)
{
    struct value value = look_up(in, s, true);
    return value.kind == VALUE_ERROR ? FAILED : make_bool(is_present(in, value));
}

static struct value evaluate_binary(struct interpreter *in, const struct syntax *s)
{
    if (s->infix == INFIX_DEFAULT) {
        struct value value = look_up(in, s->a, true);
        return is_present(in, value) ? value : evaluate(in, s->b);
    }
    struct value left = evaluate(in, s->a);
    if (s->infix != INFIX_AND && s->infix != INFIX_OR)
        return apply_infix(in, s, s->infix, left, evaluate(in, s->b));
    bool truth;
    if (!to_truth(in, s->a, left, &truth))
        return FAILED;
    if (truth == (s->infix == INFIX_AND) && !to_truth(in, s->b, evaluate(in, s->b), &truth))
        return FAILED;
    return make_bool(truth);
}

static struct value evaluate_list(struct interpreter *in, const struct syntax *s)
{
    struct value list = make_list(in, s, s->count);
    bool sound = true;
    for (size_t i = 0; i < list.count; i++) {
        list.items[i] = evaluate(in, s->items[i]);
        sound &= list.items[i].kind != VALUE_ERROR;
    }
    return sound ? list : FAILED;
}

static struct value evaluate_call(struct interpreter *in, const struct syntax *s)
{
    const struct syntax *function = names_get(&in->functions, s->text);
    if (!function && strcmp(s->text, "exists") == 0)
        return s->count == 1 && s->items[0]->kind != SYNTAX_NAMED
                   ? evaluate_exists(in, s->items[0])
                   : fail(in, s, "'exists' takes one path or setting");
    if (!spend(in, s, 8 + 2 * (int64_t)s->count))
        return FAILED;
    struct call call = {s, NEW_ARRAY(in->arena, struct argument, s->count), s->count};
    bool sound = true;
    for (size_t i = 0; i < s->count; i++) {
        const struct syntax *item = s->items[i];
        bool named = item->kind == SYNTAX_NAMED;
        struct value value = !named && i && call.arguments[i - 1].name
                                 ? fail(in, item, "an argument without a name follows a named one")
                                 : evaluate(in, named ? item->a : item);
        call.arguments[i] = (struct argument){named ? item->text : NULL, value, item};
        sound &= value.kind != VALUE_ERROR;
    }
    if (!sound)
        return FAILED;
    if (function)
        return call_function(in, function, &call);
    return call_builtin(in, &call);
}

static struct value evaluate_kind(struct interpreter *in, const struct syntax *s)
{
    bool truth;
    switch (s->kind) {
    case SYNTAX_BOOL:
        return make_bool(s->integer);
    case SYNTAX_INTEGER:
        return make_integer(s->number);
    case SYNTAX_NUMBER:
        return number_value(s->number);
    case SYNTAX_STRING:
        return (struct value){VALUE_STRING, .text = s->text};
    case SYNTAX_NAME:
    case SYNTAX_MEMBER:
    case SYNTAX_INDEX:
        return look_up(in, s, false);
    case SYNTAX_LIST:
        return evaluate_list(in, s);
    case SYNTAX_CALL:
        return evaluate_call(in, s);
    case SYNTAX_NEGATE:
        return apply_infix(in, s, INFIX_MULTIPLY, evaluate(in, s->a), make_integer(-1));
    case SYNTAX_NOT:
        return to_truth(in, s->a, evaluate(in, s->a), &truth) ? make_bool(!truth) : FAILED;
    case SYNTAX_BINARY:
        return evaluate_binary(in, s);
    case SYNTAX_CONDITIONAL:
        return to_truth(in, s->a, evaluate(in, s->a), &truth) ? evaluate(in, truth ? s->b : s->c)
                                                              : FAILED;
    default:
        return NO_VALUE;
    }
}

struct value evaluate(struct interpreter *in, const struct syntax *s)
{
    if (!descend(in, s))
        return FAILED;
    struct value value = evaluate_kind(in, s);
    in->depth--;
    return value;
}
