/* What a file of definitions needs, and the short forms that its entries use. Private to ir/. */
#ifndef IR_OPS_DEFINE_H
#define IR_OPS_DEFINE_H

#include <math.h>

#include "ir/ops/check.h"
#include "ir/ops/evaluation.h"

/* clang-format off */
/* The fewest and the most inputs, and their names. */
#define INPUTS(least, most, ...) least, most, {__VA_ARGS__}

/* NOLINTBEGIN(bugprone-macro-parentheses): a member designator cannot have them */
/* An attribute under its member's name, and under another. `fallback` is only words. */
#define ATTR(family, member, type, fallback) NAMED_ATTR(#member, family.member, type, fallback)
#define NAMED_ATTR(name, member, type, fallback) \
    {name, ATTR_##type, offsetof(struct attrs, member), fallback, NULL}
#define CHOICE(family, member, choices) NAMED_CHOICE(#member, family.member, "default", choices)
#define NAMED_CHOICE(name, member, fallback, choices) \
    {name, ATTR_CHOICE, offsetof(struct attrs, member), fallback, choices}
/* NOLINTEND(bugprone-macro-parentheses) */
#define REQUIRED NULL

#define ATTRS(...) .attrs = (const struct attr_spec[]){__VA_ARGS__, {0}}
#define TEXT_ATTRS(...) .fields = (const struct attr_spec[]){__VA_ARGS__, {0}}
#define IDLE(...) .idle = (const struct idle_attr[]){__VA_ARGS__, {0}}
#define DEFAULTS(...) .defaults = &(const struct attrs){__VA_ARGS__}
/* clang-format on */

#endif
