/* The operation table as front ends and the manual see it: names, inputs and attributes, and
 * setting an attribute from what the user wrote. */
#ifndef IR_SCHEMA_H
#define IR_SCHEMA_H

#include "ir/op.h"
#include "support/arena.h"
#include "support/diag.h"

enum attr_type {
    ATTR_INT,
    ATTR_FLOAT,
    ATTR_BOOL,
    ATTR_LIST,        /* integers; one may stand alone */
    ATTR_PADDING,     /* a list, "same" or "valid" */
    ATTR_APPROXIMATE, /* "none", "tanh" or a bool */
    ATTR_CHOICE,      /* one of `choices`, stored as an enum */
    ATTR_OP,          /* an operation's name; only passes set one */
};

struct attr_spec {
    const char *name; /* NULL ends an operation's list */
    enum attr_type type;
    size_t offset;              /* in struct attrs */
    const char *fallback;       /* the default, in the manual's words; NULL if it is required */
    const char *const *choices; /* ends with NULL */
};

enum { MAX_NAMED_INPUTS = 5 };

struct op_spec {
    const char *name;
    bool is_public;    /* users may name it */
    bool decoder_only; /* graph_add refuses it unless the graph has a context */
    size_t min_inputs, max_inputs;
    const char *inputs[MAX_NAMED_INPUTS]; /* cat names only its first; the rest are NULL */
    const struct attr_spec *attrs;        /* those that users may set; never NULL */
};

/* For every operation below OP_COUNT. */
const struct op_spec *op_spec(enum op op);
/* The public operation of that name in any letter case, or OP_NONE. */
enum op op_find(const char *name);
/* The same, but an unknown name is an error with a suggestion. */
enum op op_require(struct arena *arena, const char *name, const struct loc *loc, struct diag *diag);
/* Its attribute of that name, or NULL. */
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
