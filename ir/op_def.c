/* Finding an operation's definition, and the short questions about it. */
#include "ir/op_def.h"

#include <strings.h>

#include "ir/torch_names.h"

/* These compute nothing. */
static const struct op_def leaves[OP_COUNT] = {
    [OP_NONE] = {.name = "none"},
    [OP_INPUT] = {.name = "input", .last_stage = STAGE_LEGAL},
    [OP_CONSTANT] = {.name = "constant", .last_stage = STAGE_LEGAL},
};

const struct op_def *op_def(enum op op)
{
    static const struct op_def *const families[] = {
        elementwise_ops, layout_ops,    leaves,      product_ops, reduce_ops,
        window_ops,      attention_ops, decoder_ops, logic_ops,   function_ops,
        statistics_ops,  select_ops,    resize_ops,  arrange_ops, rotation_ops,
    };
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (families[i][op].name)
            return &families[i][op];
    return NULL;
}

const char *op_name(enum op op)
{
    return op_def(op)->name;
}

bool op_has(enum op op, enum op_trait trait)
{
    return op_def(op)->traits & trait;
}

const struct attr_spec *op_attrs(enum op op)
{
    static const struct attr_spec none[] = {{0}};
    return op_def(op)->attrs ? op_def(op)->attrs : none;
}

struct attrs attrs_default(enum op op)
{
    const struct attrs *own = op_def(op)->defaults;
    struct attrs attrs = own ? *own : (struct attrs){0};
    attrs.epilogue = (struct epilogue){1, OP_NONE, activation_defaults.activation};
    attrs.layout.inner = NO_AXIS;
    return attrs;
}

enum op op_find(const char *name)
{
    for (enum op op = OP_NONE; op < OP_COUNT; op++)
        if (op_has(op, TRAIT_PUBLIC) && strcasecmp(op_name(op), name) == 0)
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
        if (op_has(op, TRAIT_PUBLIC))
            suggestion_offer(&suggestion, op_name(op));
    diag_error(diag, loc, "unknown operation '%s'%s", name, operation_hint(&suggestion, arena));
    return OP_NONE;
}

bool op_is_unary(enum op op)
{
    return op_def(op)->unary != NULL;
}

bool op_is_binary(enum op op)
{
    return op_def(op)->binary != NULL;
}

double op_apply_unary(enum op op, const struct activation_attrs *attrs, double x)
{
    return op == OP_NONE ? x : op_def(op)->unary(attrs, x);
}

double op_apply_binary(enum op op, double a, double b)
{
    return op_def(op)->binary(a, b);
}

bool op_needs_table(enum op op)
{
    return op_def(op)->curve.kind != CURVE_NONE;
}

struct curve op_curve(enum op op, const struct activation_attrs *attrs)
{
    const struct op_def *def = op_def(op);
    struct curve curve = def->curve;
    if (def->adjust_curve)
        def->adjust_curve(attrs, &curve);
    return curve;
}
