/* Seeded graphs over every operation that users can name, with prime and tiny sizes. */
#ifndef TESTSUITE_RANDOM_GRAPH_H
#define TESTSUITE_RANDOM_GRAPH_H

#include "testsuite/common/trial.h"

/* Adds a few operations on tensors of up to about `elements`, and outputs. Values stay near 1 and
 * away from the poles of functions, so that a small error in one step stays small. */
void random_graph(struct trial *t, int64_t elements);

#endif
