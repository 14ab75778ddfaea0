/* Plain arithmetic for every operation, in float with sums in double. It computes constants,
 * and it is the reference that tests hold the passes and the emulator to. */
#ifndef IR_EVALUATE_H
#define IR_EVALUATE_H

#include "ir/graph.h"

/* What one constant may take to compute: values held in memory at once, and arithmetic steps. */
#define MAX_HELD_ELEMENTS (INT64_C(1) << 28)
#define MAX_CONSTANT_STEPS (INT64_C(1) << 34)

/* The elements of a constant node, row-major. NULL after an error. */
const float *evaluate_constant(struct arena *arena, const struct node *node, struct diag *diag);
/* Whether the node is a constant of one value that can be read, and that value. */
bool constant_number(struct arena *arena, const struct node *node, double *number);

struct evaluator;
struct evaluator *evaluator_create(struct arena *arena, const struct graph *graph);
/* Runs the graph on its inputs, given in the order of their nodes. A decoder takes `token` and
 * moves on one position. */
bool evaluator_run(struct evaluator *evaluator, const float *const *inputs, int64_t token);
/* Any node's value in the last run, until the next. */
const float *evaluator_value(const struct evaluator *evaluator, const struct node *node);

#endif
