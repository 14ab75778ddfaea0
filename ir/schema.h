/* A node's attributes by name: listing them, and setting one from what the user wrote. */
#ifndef IR_SCHEMA_H
#define IR_SCHEMA_H

#include "ir/op_def.h"
#include "support/arena.h"
#include "support/diag.h"

/* The operation's attribute of that name, or NULL. */
const struct attr_spec *op_find_attr(enum op op, const char *name);

/* Every attribute that a node of the operation has, those that only passes set included, in the
 * order and spelling of the IR's text. A NULL name ends them. */
struct attr_fields {
    struct attr_spec at[24];
};
struct attr_fields attr_fields(enum op op);
bool attr_equal(const struct attr_spec *spec, const struct attrs *a, const struct attrs *b);

enum attr_value_kind {
    ATTR_VALUE_NONE, /* keeps the default */
    ATTR_VALUE_INT,
    ATTR_VALUE_FLOAT,
    ATTR_VALUE_BOOL,
    /* Also serves as a number or a bool that it spells ("3", "1e-5", "-.inf", "True", "null"),
     * so YAML's scalars can be handed over as they are. */
    ATTR_VALUE_STRING,
    ATTR_VALUE_LIST,
};

struct attr_value {
    enum attr_value_kind kind;
    int64_t integer; /* a bool too */
    double number;
    const char *string;
    const struct attr_value *items;
    size_t count;
};

/* Collects one node's attributes: attrs_begin, attrs_set for each, attrs_finish, and then
 * graph_add with `&builder.attrs`, which checks them against the shapes. */
struct attrs_builder {
    struct arena *arena;
    struct diag *diag;
    enum op op;
    struct attrs attrs;
    const struct attr_spec *specs; /* the operation's */
    uint64_t named, given;         /* a bit for each of them */
};

struct attrs_builder attrs_begin(struct arena *arena, enum op op, struct diag *diag);
/* Reports an unknown (with a suggestion) or repeated name, or a value of the wrong type. */
bool attrs_set(struct attrs_builder *builder, const char *name, const struct attr_value *value,
               const struct loc *loc);
/* Reports a required attribute that was not set. */
bool attrs_finish(struct attrs_builder *builder, const struct loc *loc);

#endif
