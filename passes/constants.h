/* Arithmetic between a tensor and a constant that fp16 may not hold.
 *
 * These are the only places where a plan depends on stored values, and then only where the usual
 * form would spoil a result. In a dry run, a constant whose file is absent counts as ordinary. */
#ifndef PASSES_CONSTANTS_H
#define PASSES_CONSTANTS_H

#include "ir/build.h"

/* Of a constant's values, without their signs. Zeros are left out. */
struct sizes {
    double least, largest;
    bool written; /* from numbers and short lists in the model's text, and not from weights */
};

/* False for a constant that is too large to compute here, a stored matrix, or an absent file. */
bool find_sizes(struct graph *g, const struct node *constant, struct sizes *sizes);
/* Whether a constant is small enough to be the bias of a product. */
bool can_start_sums(struct graph *g, const struct node *bias);

/* x * factors, in two steps where fp16 cannot hold the factors. */
struct node *make_times_constant(struct graph *g, struct node *x, struct node *factors);
/* x / divisors, in two steps where a reciprocal is no normal fp16 number. */
struct node *make_over_constant(struct graph *g, struct node *x, struct node *divisors);
/* OP_ADD or OP_SUB, with a constant on either side: by halves where it passes fp16. */
struct node *make_sum_with_constant(struct graph *g, enum op op, struct node *a, struct node *b);

/* A mask, brought within fp16 on the side on which it lowers a result. */
struct node *make_saturated(struct graph *g, struct node *mask, bool subtracted);
/* Tells the user that a constant of the layer in hand has been cut to the range of fp16. */
void warn_of_saturation(struct graph *g);

#endif
