/* The infix operators of .ang. On numbers, strings and lists they are worked out at once, with
 * Python's meanings; on a tensor they add an operation to the graph. */
#include "frontend/ang/interpreter.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *spelling;
    enum op op;
} infixes[] = {
    [INFIX_ADD] = {"+", OP_ADD},
    [INFIX_SUBTRACT] = {"-", OP_SUB},
    [INFIX_MULTIPLY] = {"*", OP_MUL},
    [INFIX_DIVIDE] = {"/", OP_DIV},
    [INFIX_FLOOR_DIVIDE] = {"//", OP_NONE},
    [INFIX_REMAINDER] = {"%", OP_NONE},
    [INFIX_POWER] = {"**", OP_POW},
    [INFIX_MATMUL] = {"@", OP_MATMUL},
    [INFIX_LESS] = {"<", OP_NONE},
    [INFIX_AT_MOST] = {"<=", OP_NONE},
    [INFIX_GREATER] = {">", OP_NONE},
    [INFIX_AT_LEAST] = {">=", OP_NONE},
    [INFIX_IN] = {"in", OP_NONE},
};

static bool is_tensor(struct value value)
{
    return value.kind == VALUE_TENSOR || value.kind == VALUE_PATH;
}

static struct value wrong_kinds(struct interpreter *in, const struct syntax *s, enum infix infix,
                                struct value a, struct value b)
{
    if (s->kind == SYNTAX_NEGATE)
        return mismatch(in, s, "what is negated", "a number or a tensor", a);
    return fail(in, s, "'%s' cannot join %s (%s) and %s (%s)", infixes[infix].spelling, show(in, a),
                kind_name(a), show(in, b), kind_name(b));
}

static bool equal(struct interpreter *in, const struct syntax *s, struct value a, struct value b)
{
    if (!spend(in, s, 1))
        return false;
    if (is_numeric(a) && is_numeric(b))
        return a.number == b.number;
    if (a.kind != b.kind || a.count != b.count)
        return false;
    switch (a.kind) {
    case VALUE_BOOL:
        return a.number == b.number;
    case VALUE_STRING:
    case VALUE_PATH:
        return strcmp(a.text, b.text) == 0;
    case VALUE_TENSOR:
        return a.node == b.node;
    case VALUE_SETTINGS:
        return a.object == b.object;
    case VALUE_LIST:
        break;
    default:
        return true;
    }
    if (!descend(in, s))
        return false;
    size_t same = 0;
    while (same < a.count && equal(in, s, a.items[same], b.items[same]))
        same++;
    in->depth--;
    return same == a.count;
}

static struct value contains(struct interpreter *in, const struct syntax *s, struct value item,
                             struct value whole)
{
    if (item.kind == VALUE_STRING && !spend(in, s, (int64_t)strlen(item.text) / 8))
        return FAILED;
    if (item.kind == VALUE_STRING && whole.kind == VALUE_SETTINGS)
        return make_bool(json_object_get(whole.object, item.text));
    if (item.kind == VALUE_STRING && whole.kind == VALUE_STRING)
        return spend(in, s, (int64_t)strlen(whole.text) / 2)
                   ? make_bool(strstr(whole.text, item.text))
                   : FAILED;
    if (whole.kind != VALUE_LIST)
        return wrong_kinds(in, s, INFIX_IN, item, whole);
    for (size_t i = 0; i < whole.count && !in->stopped; i++)
        if (equal(in, s, item, whole.items[i]))
            return make_bool(true);
    return make_bool(false);
}

static struct value on_numbers(struct interpreter *in, const struct syntax *s, enum infix infix,
                               struct value left, struct value right)
{
    double a = left.number, b = right.number, result;
    bool divides = infix == INFIX_DIVIDE || infix == INFIX_FLOOR_DIVIDE || infix == INFIX_REMAINDER;
    if (divides && b == 0)
        return fail(in, s, "division by zero");
    switch (infix) {
    case INFIX_LESS:
        return make_bool(a < b);
    case INFIX_AT_MOST:
        return make_bool(a <= b);
    case INFIX_GREATER:
        return make_bool(a > b);
    case INFIX_AT_LEAST:
        return make_bool(a >= b);
    case INFIX_ADD:
        result = a + b;
        break;
    case INFIX_SUBTRACT:
        result = a - b;
        break;
    case INFIX_MULTIPLY:
        result = a * b;
        break;
    case INFIX_DIVIDE:
        result = a / b;
        break;
    case INFIX_FLOOR_DIVIDE:
        result = floor(a / b);
        break;
    case INFIX_REMAINDER:
        result = a - b * floor(a / b);
        break;
    case INFIX_POWER:
        result = pow(a, b);
        break;
    default:
        return wrong_kinds(in, s, infix, left, right);
    }
    if (isnan(result))
        return fail(in, s, "%g %s %g is not a number", a, infixes[infix].spelling, b);
    bool whole = left.kind == VALUE_INTEGER && right.kind == VALUE_INTEGER && infix != INFIX_DIVIDE;
    if (whole && fabs(result) >= 0x1p53)
        return fail(in, s, "the result is too large for an integer, whose limit is 2**53");
    return whole ? make_integer(result) : number_value(result);
}

static struct value join_lists(struct interpreter *in, const struct syntax *s, struct value a,
                               struct value b)
{
    struct value list = make_list(in, s, (size_t)a.count + b.count);
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = i < a.count ? a.items[i] : b.items[i - a.count];
    return list;
}

static bool joins_string(struct value value)
{
    return value.kind == VALUE_STRING || value.kind == VALUE_INTEGER;
}

struct value apply_infix(struct interpreter *in, const struct syntax *s, enum infix infix,
                         struct value a, struct value b)
{
    if (a.kind == VALUE_ERROR || b.kind == VALUE_ERROR)
        return FAILED;
    if (infix == INFIX_EQUAL || infix == INFIX_UNEQUAL)
        return make_bool(equal(in, s, a, b) == (infix == INFIX_EQUAL));
    if (infix == INFIX_IN)
        return contains(in, s, a, b);
    if (is_numeric(a) && is_numeric(b))
        return on_numbers(in, s, infix, a, b);
    if (infix == INFIX_ADD && a.kind == VALUE_LIST && b.kind == VALUE_LIST)
        return join_lists(in, s, a, b);
    if (infix == INFIX_ADD && joins_string(a) && joins_string(b))
        return make_string(in, s, arena_printf(in->arena, "%s%s", show(in, a), show(in, b)));

    bool squares = infix == INFIX_POWER && is_tensor(a) && is_numeric(b) && b.number == 2;
    enum op op = squares ? OP_MUL : infixes[infix].op;
    if (op == OP_NONE || !(is_tensor(a) || is_numeric(a)) || !(is_tensor(b) || is_numeric(b)))
        return wrong_kinds(in, s, infix, a, b);
    struct argument sides[] = {{NULL, a, s->a}, {NULL, squares ? a : b, s->b ? s->b : s}};
    return call_operation(in, op, &(struct call){s, sides, COUNT_OF(sides)});
}
