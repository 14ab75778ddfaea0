/* A record's `graph` line as our IR, in operations that users can write. */
#ifndef TESTSUITE_RECORD_GRAPH_H
#define TESTSUITE_RECORD_GRAPH_H

#include "ir/graph.h"
#include "testsuite/common/record.h"

/* As a seed: the constants that Apple's compiler was given, which the record's hash is of. */
#define RECORDED_CONSTANTS UINT64_C(0)

/* Inputs and constants have their names in the record as the names of their layers, and the one
 * output is "y". Constants are SOURCE_VALUES that fp16 holds exactly; any other seed makes them
 * random, but for scalars. Reports an operation that we lack (pow, select) and returns NULL. */
struct graph *record_graph(struct arena *arena, const struct record *record, uint64_t seed,
                           struct diag *diag);

#endif
