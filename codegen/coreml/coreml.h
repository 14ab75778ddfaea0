/* Writing a graph as a Core ML package: an fp16 ML Program, with the weights streamed into it. */
#ifndef CODEGEN_COREML_COREML_H
#define CODEGEN_COREML_COREML_H

#include "codegen/weights/write_blobs.h"
#include "ir/graph.h"

struct coreml_options {
    /* A decoder with more weights than this is cut into several packages; 0 for 1.5 GB. */
    int64_t package_bytes;
    bool dry_run; /* fill in the result, but read no weights and write nothing */
    struct write_options write;
};

struct coreml_package {
    /* The path asked for; or, if there are several, NAME-1of3.mlpackage and so on beside it. */
    const char *path;
    int64_t weight_bytes;
    size_t operation_count;
};

struct coreml_result {
    struct coreml_package *packages; /* in the order in which they run */
    size_t package_count;
    const char **notes; /* for the summary: what the host must do, and names that had to change */
    size_t note_count;
};

/* `graph` comes from passes_run with `core_ml` set. The packages appear whole or not at all, and
 * replace earlier ones. Call it under arena_try. */
bool write_coreml(struct arena *arena, const struct graph *graph, const char *path,
                  const struct coreml_options *options, struct coreml_result *result,
                  struct diag *diag);

#endif
