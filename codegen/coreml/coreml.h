/* Writing a graph as a Core ML package: an fp16 ML Program, with the weights streamed into it. */
#ifndef CODEGEN_COREML_COREML_H
#define CODEGEN_COREML_COREML_H

#include "codegen/coreml/package.h"
#include "ir/graph.h"

/* A model's packages but for their weights. It follows from shapes alone. */
struct coreml_plan {
    const char *path; /* as it was asked for */
    /* In the order in which they run. Several are NAME-1of3.mlpackage and so on, beside `path`. */
    struct package *packages;
    size_t package_count;
    const char **notes; /* for the summary: what the host must do, and names that had to change */
    size_t note_count;
};

/* `graph` has been through the passes, but for the work that Core ML does itself. A decoder with
 * more than `package_bytes` of weights (0 for 1.5 GB) is cut into several packages. NULL after
 * an error. */
struct coreml_plan *coreml_plan_create(struct arena *arena, const struct graph *graph,
                                       const char *path, int64_t package_bytes, struct diag *diag);

/* The packages appear whole or not at all, and replace earlier ones. Call it under arena_try. */
bool coreml_write(struct arena *arena, const struct coreml_plan *plan,
                  const struct write_options *options, struct diag *diag);

#endif
