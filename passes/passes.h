/* The passes, each from a graph to a new graph, and the order in which they run. */
#ifndef PASSES_PASSES_H
#define PASSES_PASSES_H

#include "passes/options.h"

/* The name and purpose of the pass at `index` in the pipeline; false past its end. The first,
 * "input", changes nothing. */
bool pass_describe(size_t index, const char **name, const char **purpose);

/* Runs the pipeline, verifying after each pass, and stops after the pass named `last` if that
 * is not NULL. Leaves `graph` as it was. NULL after an error. */
struct graph *passes_run(const struct graph *graph, const struct pass_options *options,
                         const char *last, struct pass_log *log);

/* The same for the pass `name` and no other, on a graph that is ready for it. */
struct graph *pass_run_alone(const struct graph *graph, const struct pass_options *options,
                             const char *name, struct pass_log *log);

#endif
