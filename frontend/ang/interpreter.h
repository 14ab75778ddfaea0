/* Runs an .ang program at compile time. Whatever it does to tensors becomes the graph. */
#ifndef FRONTEND_ANG_INTERPRETER_H
#define FRONTEND_ANG_INTERPRETER_H

#include "frontend/ang/syntax.h"
#include "frontend/json.h"

enum {
    MAX_PROGRAM_BYTES = 2 << 20, /* of all its files together */
    MAX_EVALUATION_STEPS = 10000000,
    MAX_TURNS = 1000000, /* of one loop */
    MAX_CALL_DEPTH = 64,
    MAX_EVALUATION_DEPTH = 512,
    MAX_ARGUMENTS = 64, /* of a function of the user's */
};

enum value_kind {
    VALUE_ERROR, /* already reported; whatever uses it is silent */
    VALUE_NONE,
    VALUE_BOOL,
    VALUE_INTEGER,
    VALUE_NUMBER,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_TENSOR,
    VALUE_PATH,     /* into the weights; a tensor once it is used as one */
    VALUE_SETTINGS, /* an object of config.json */
};

struct value {
    enum value_kind kind;
    uint32_t count; /* of a list */
    union {
        double number; /* a bool and an integer too; integers stay within 2^53 */
        struct value *items;
        struct node *node;
        const json_t *object;
    };
    const char *text;              /* a string; a path; the weight that a constant comes from */
    const struct setting *setting; /* where config.json has it */
};

#define FAILED ((struct value){.kind = VALUE_ERROR})
#define NO_VALUE ((struct value){.kind = VALUE_NONE})

struct frame {
    struct names variables;
    const char *function; /* NULL outside any */
    const struct loc *call;
    bool returned;
    struct value result;

    /* What layers are named after. */
    const char *scope;
    const char *variable;           /* being assigned */
    const struct syntax *outermost; /* the expression that gives that variable its value */
    const struct turn *turn;
};

/* The current turn of a loop, and of the loops around it. */
struct turn {
    const struct turn *outer;
    int64_t index;
};

struct interpreter {
    struct graph_reader *r;
    struct arena *arena;
    const struct document *config; /* NULL unless the program is a decoder family */
    struct frame globals, *frame;
    struct names functions, params, inputs, imports, layers;
    const char **ignored; /* parts of the names of tensors that may stay unused */
    size_t ignored_count;

    int64_t steps, program_bytes;
    int depth, call_depth;
    bool stopped; /* by a limit, or by the program */
};

struct argument {
    const char *name; /* NULL if it is given by position */
    struct value value;
    const struct syntax *syntax;
};

struct call {
    const struct syntax *syntax;
    struct argument *arguments;
    size_t count;
};

/* value.c */
bool is_built_in_path(const char *path);
/* The place with the calls that led there. In a built-in file it is config.json instead. */
const struct loc *place_of(struct interpreter *in, const struct syntax *s);
struct value fail(struct interpreter *in, const struct syntax *s, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* "`what` must be `wanted`, not ...", unless the value is an error already. */
struct value mismatch(struct interpreter *in, const struct syntax *s, const char *what,
                      const char *wanted, struct value value);
/* Both are false once the program has to stop. Each true `descend` needs an `in->depth--`. */
bool spend(struct interpreter *in, const struct syntax *s, int64_t steps);
bool descend(struct interpreter *in, const struct syntax *s);

struct value make_bool(bool truth);
struct value number_value(double number);
/* A number, if it is too large for an integer. */
struct value make_integer(double number);
struct value make_string(struct interpreter *in, const struct syntax *s, const char *text);
/* Its items are for the caller to fill. */
struct value make_list(struct interpreter *in, const struct syntax *s, size_t count);
struct value make_shape(struct interpreter *in, const struct syntax *s, const int64_t *dims,
                        size_t rank);
struct value from_json(struct interpreter *in, const struct syntax *s, const json_t *json,
                       const struct setting *setting);
bool is_numeric(struct value value);
const char *kind_name(struct value value);
/* For people; a long list is cut short. */
const char *show(struct interpreter *in, struct value value);
bool to_truth(struct interpreter *in, const struct syntax *s, struct value value, bool *truth);
bool to_shape(struct interpreter *in, const struct syntax *s, const char *name, struct value value,
              struct shape *shape);

/* expression.c */
struct value evaluate(struct interpreter *in, const struct syntax *s);
/* Whether the expression has a value other than none: a tensor or a setting that exists. */
struct value evaluate_exists(struct interpreter *in, const struct syntax *s);

/* arithmetic.c: every infix operator that needs both of its sides. */
struct value apply_infix(struct interpreter *in, const struct syntax *s, enum infix infix,
                         struct value a, struct value b);

/* operation.c */
struct node *to_node(struct interpreter *in, const struct syntax *s, struct value value);
struct value make_tensor(struct node *node, const char *weight);
struct value shape_of(struct interpreter *in, const struct syntax *s, struct value value);
/* What a layer is called that `s` makes by applying `what`. */
const char *name_in_scope(struct interpreter *in, const struct syntax *s, const char *what);
struct value call_operation(struct interpreter *in, enum op op, const struct call *call);

/* builtins.c: also reports a name that is no function at all. */
struct value call_builtin(struct interpreter *in, const struct call *call);

/* statement.c */
void set_variable(struct interpreter *in, struct frame *frame, const char *name,
                  struct value value);
struct value call_function(struct interpreter *in, const struct syntax *function,
                           const struct call *call);

#endif
