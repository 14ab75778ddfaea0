/* From a YAML graph, an .ang program or a checkpoint to a graph. Reads no weight data. */
#ifndef FRONTEND_FRONTEND_H
#define FRONTEND_FRONTEND_H

#include "ir/graph.h"

struct frontend_options {
    const char *weights;            /* replaces the model's own */
    const char *family;             /* an .ang file in place of a built-in decoder family */
    int64_t context;                /* 0: the model's own, or the default */
    const char *const *definitions; /* NAME=VALUE */
    size_t definition_count;
    bool dry_run; /* a decoder's weights may be absent; shapes then follow from its config */
};

struct frontend_result {
    struct graph *graph;
    const char *target; /* as the model spells it, or NULL */
    const struct loc *target_loc;
    const char **files; /* every file that was read, or will be for its weights */
    size_t file_count;
};

bool frontend_read(struct arena *arena, const char *path, const struct frontend_options *options,
                   struct frontend_result *result, struct diag *diag);

#endif
