/* Computes a `column_gains` node by streaming its matrices. Private to ir/. */
#ifndef IR_CONSTANT_SURVEY_H
#define IR_CONSTANT_SURVEY_H

#include "ir/graph.h"
#include "support/pool.h"

/* The gains, in the node's memo if it has one, and else in the arena. NULL after an error.
 * `pool` may be NULL. */
const float *survey_columns(struct arena *arena, struct pool *pool, const struct node *node,
                            struct diag *diag);

#endif
