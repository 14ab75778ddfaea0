/* What is known of an operation: its spelling, its rules and its arithmetic. The definitions are
 * in ops/, a file for each family. Front ends, the printer, the verifier and the passes ask here.
 */
#ifndef IR_OP_DEF_H
#define IR_OP_DEF_H

#include "ir/node.h"

enum op_trait {
    TRAIT_PUBLIC = 1 << 0,      /* users may name it */
    TRAIT_DECODER = 1 << 1,     /* needs a graph with a context, and is never constant */
    TRAIT_FUSES = 1 << 2,       /* may become a product's activation */
    TRAIT_PRODUCT = 1 << 3,     /* takes a whole epilogue */
    TRAIT_WEIGHTED = 1 << 4,    /* a product whose inputs are x, a weight and perhaps a bias */
    TRAIT_REARRANGES = 1 << 5,  /* each result is an element of its one input */
    TRAIT_KEEPS_BOOLS = 1 << 6, /* gives bools from bools, in PyTorch */
    TRAIT_GIVES_BOOLS = 1 << 7,
    TRAIT_ATTR_SECOND = 1 << 8, /* in PyTorch, its first attribute stands before its second input */
};

/* How far the passes have come. */
enum stage {
    STAGE_SOURCE,     /* as a front end wrote it */
    STAGE_DECOMPOSED, /* what Core ML takes */
    STAGE_LEGAL,      /* what the chip takes */
};

enum attr_type {
    ATTR_INT,
    ATTR_FLOAT,
    ATTR_BOOL,
    ATTR_LIST,        /* integers; one may stand alone */
    ATTR_FLOATS,      /* the same of numbers */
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

/* One of PyTorch's further arguments, which scripts copy out of its graphs. It is taken where it
 * changes nothing: with its `only` value, or with either bool if it has none. */
struct idle_attr {
    const char *name, *only;
};
#define ANY_NUMBER "a number" /* for `only` */

enum curve_kind {
    CURVE_NONE,
    CURVE_SMOOTH,    /* flat, or x itself, outside -reach to reach */
    CURVE_FROM_ZERO, /* flat beyond `reach`; odd, or never given a negative input */
    CURVE_LINES,     /* x * (x < 0 ? slope : 1), kept between `below` and `above` */
    CURVE_STEP,      /* `below` until `reach`, then `above` */
    /* These repeat from octave to octave. */
    CURVE_EXP2,
    CURVE_RECIPROCAL,
    CURVE_SQRT,
    CURVE_RSQRT,
    CURVE_LOG2,
};

/* The outline of an activation: with its function, all that a back end needs to tabulate it. */
struct curve {
    enum curve_kind kind;
    double reach;        /* of a smooth curve, a power of two */
    double below, above; /* its values at the two ends; an infinite `above` follows x */
    double slope;
    bool has_corner; /* its slope may jump at zero, so no knot is moved to suit a curvature */
};

struct check;      /* ops/check.h */
struct evaluation; /* ops/evaluation.h */
struct graph;

enum { MAX_NAMED_INPUTS = 5 };

struct op_def {
    const char *name;
    unsigned traits;
    enum stage last_stage; /* after it, only constant nodes may still have the operation */
    size_t min_inputs, max_inputs;
    const char *inputs[MAX_NAMED_INPUTS]; /* cat names only its first */

    /* Checks the inputs and attributes, brings those to their normal form, and works out `shape`,
     * which starts as the first input's. */
    bool (*infer)(const struct check *c, struct shape *shape);
    void (*evaluate)(struct evaluation *e);
    /* A composition has this instead of `evaluate`, and may lack `infer`: graph_add checks the
     * node, and then calls it for the same value from other operations. With both, it composes
     * some forms and appends the others. */
    struct node *(*expand)(struct graph *g, const struct node *node);

    /* The rest is optional. Each list ends with a NULL name. */
    const struct attr_spec *attrs;  /* those that users may set, in positional order */
    const struct attr_spec *fields; /* all of its own, as the IR's text has them; else `attrs` */
    const struct idle_attr *idle;
    const struct attrs *defaults; /* of its member of the union; else zeros */

    /* About how many arithmetic steps `evaluate` takes, if more than one an element. */
    double (*steps)(const struct node *node);
    /* Takes graph_add's place, to accept more of PyTorch's forms than a node may have. */
    struct node *(*adapt)(struct graph *g, struct node *const *inputs, size_t input_count,
                          const struct attrs *attrs);

    /* Steps that hold in fp16 alone, which replace a node as it passes its last stage. */
    struct node *(*lower)(struct graph *g, const struct node *node);

    /* The exact value, for an operation that works on each element alone. */
    double (*unary)(const struct activation_attrs *attrs, double x);
    double (*binary)(double a, double b);
    struct curve curve;
    void (*adjust_curve)(const struct activation_attrs *attrs, struct curve *curve);
    /* The same value from other operations, where one table is too coarse. */
    struct node *(*accurate)(struct graph *g, const struct node *node);
};

/* NULL if nobody has defined it, which a test rules out. */
const struct op_def *op_def(enum op op);
const char *op_name(enum op op);
bool op_has(enum op op, enum op_trait trait);
/* The attributes that users may set. Never NULL. */
const struct attr_spec *op_attrs(enum op op);
struct attrs attrs_default(enum op op);

/* The public operation of that name in any letter case, or OP_NONE. */
enum op op_find(const char *name);
/* The same, but an unknown name is an error with a suggestion. */
enum op op_require(struct arena *arena, const char *name, const struct loc *loc, struct diag *diag);

/* Operations of one input, or of two, that work on each element alone. */
bool op_is_unary(enum op op);
bool op_is_binary(enum op op);
/* Their exact values, before any epilogue. OP_NONE gives x. */
double op_apply_unary(enum op op, const struct activation_attrs *attrs, double x);
double op_apply_binary(enum op op, double a, double b);
/* Whether an activation has a curve. ReLU needs none. */
bool op_needs_table(enum op op);
struct curve op_curve(enum op op, const struct activation_attrs *attrs);

/* How a rope of either kind turns a head: element i against element i + pairs. */
struct turning {
    int64_t pairs;
    const double *frequencies; /* radians a position; NULL after an error */
    double gain;
};
struct turning rope_turning(struct arena *arena, const struct node *rope, struct diag *diag);
bool turn_alike(struct turning a, struct turning b);

/* The families, each by operation, with no name where an operation is another's. */
extern const struct op_def elementwise_ops[OP_COUNT], layout_ops[OP_COUNT], product_ops[OP_COUNT],
    window_ops[OP_COUNT], reduce_ops[OP_COUNT], attention_ops[OP_COUNT], decoder_ops[OP_COUNT],
    logic_ops[OP_COUNT], function_ops[OP_COUNT], statistics_ops[OP_COUNT], select_ops[OP_COUNT],
    resize_ops[OP_COUNT], arrange_ops[OP_COUNT], rotation_ops[OP_COUNT];
/* Every member of struct activation_attrs, which an epilogue has too. */
extern const struct attr_spec activation_fields[];
extern const struct attrs activation_defaults;

#endif
