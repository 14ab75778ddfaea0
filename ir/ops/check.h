/* Checking one node against its operation's rules, and what those rules are written with. Each
 * function that can fail reports at the node's layer. Private to ir/. */
#ifndef IR_OPS_CHECK_H
#define IR_OPS_CHECK_H

#include "ir/op_def.h"

/* The node in hand. Every message has its layer for a subject. */
struct check {
    struct arena *arena;
    struct diag *diag;
    int64_t context; /* the graph's */
    struct node *node;
    struct attrs *attrs;
    struct node *const *in;
};

/* Checks the node, brings its attributes to their normal form, and sets `constant` and, unless it
 * is an input or a constant, `shape`. */
bool check_node(const struct check *c);

PRINTF_LIKE(2, 3) void check_complain(const struct check *c, const char *format, ...);
#define REFUSE(...) (check_complain(__VA_ARGS__), false)
const char *check_text(const struct check *c, struct shape shape);
/* These two always fail. */
bool wrong_shape(const struct check *c, size_t input, const char *wanted);
bool cannot_pair(const struct check *c, const char *verb, size_t other, const char *reason);

bool expect_rank(const struct check *c, size_t input, int low, int high, const char *wanted);
bool expect_shape(const struct check *c, size_t input, struct shape shape);
bool expect_broadcast_to(const struct check *c, size_t input, struct shape shape);
/* Every input from `first` on holds one value for each of `length` channels. */
bool expect_vectors(const struct check *c, size_t first, int64_t length);
bool expect_channels(const struct check *c, int64_t wanted, int64_t found);
bool expect_between(const struct check *c, const char *name, int64_t value, int64_t low,
                    int64_t high);
bool expect_finite(const struct check *c, const char *name, double value);
/* An axis of the first input, which it makes count from 0. */
bool expect_axis(const struct check *c, const char *name, int64_t *axis);
/* The same for a list without repeats, whose axes it marks. */
bool expect_axes(const struct check *c, const char *name, struct int_list *axes,
                 bool marked[MAX_RANK]);
/* Makes a shape of `list`. */
bool expect_shape_list(const struct check *c, const struct int_list *list, struct shape *shape);
bool expect_within_limits(const struct check *c, struct shape shape);

#endif
