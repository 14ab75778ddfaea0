/* Which axis of a tensor goes where in the ML Program.
 *
 * Operations work at rank 4, on the graph's axes in some order. A linear wants its last
 * axis second, as the channels of [1, C, 1, S]; most operations take any order. So a result stays
 * in the order in which it was made, a permute or a reshape only changes what that order is
 * called, and a transpose is written when an operation cannot do without one. */
#ifndef CODEGEN_COREML_ARRANGE_H
#define CODEGEN_COREML_ARRANGE_H

#include "codegen/coreml/mil.h"

/* For each place, the axis that stands there, of the node's shape raised to rank 4. */
struct order {
    int axis[DEVICE_RANK];
};

#define PLAIN_ORDER ((struct order){{0, 1, 2, 3}})
#define LINEAR_ORDER ((struct order){{0, 3, 1, 2}})

/* A variable, of whatever shape, that has a node's elements in `order`. */
struct arrangement {
    struct mil_value value;
    struct order order;
    struct arrangement *next;
};

struct arranger {
    struct mil *mil;
    struct arrangement **arrangements; /* by node; the first is the one that it was made in */
};

struct shape ordered_shape(const struct node *node, struct order order);
/* The place of an axis of the node's own shape. */
int axis_place(const struct node *node, struct order order, int64_t axis);
/* Whether the same run of elements is `a` in one order and `b`, a reshape of it, in the other. */
bool orders_agree(const struct node *a, struct order of_a, const struct node *b, struct order of_b);
/* Finds such an order for `b`, if there is one. */
bool find_order(const struct node *a, struct order of_a, const struct node *b, struct order *of_b);

void arranger_define(struct arranger *a, const struct node *node, struct mil_value value,
                     struct order order);
/* The node's elements in `order`, under any shape. */
struct mil_value arranged_flat(struct arranger *a, const struct node *node, struct order order);
/* The same under `shape`, and under ordered_shape. */
struct mil_value arranged_as(struct arranger *a, const struct node *node, struct order order,
                             struct shape shape);
struct mil_value arranged(struct arranger *a, const struct node *node, struct order order);

#endif
