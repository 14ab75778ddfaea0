/* Writing a plan's file, with the weights streamed into it. */
#ifndef CODEGEN_WRITE_H
#define CODEGEN_WRITE_H

#include <stdatomic.h>

#include "codegen/plan.h"
#include "support/file.h"

struct write_options {
    int threads;              /* 0: one for each processor */
    const atomic_int *cancel; /* once it is not 0 the write fails soon; may be NULL */
    /* Called on the caller's thread; may be NULL. */
    void (*progress)(void *context, int64_t bytes_done, int64_t bytes_total);
    void *context;
};

/* These fill `output` and leave it to the caller to commit. */
bool write_hwx(struct arena *arena, struct plan *plan, struct output *output,
               const struct write_options *options, struct diag *diag);
bool write_anec(struct arena *arena, struct plan *plan, struct output *output,
                const struct write_options *options, struct diag *diag);
/* From an existing .hwx, ours or Apple's. */
bool convert_to_anec(struct arena *arena, const char *hwx_path, struct output *output,
                     struct diag *diag);

/* Streams each blob to its `offset`, here a place in the file. */
bool write_blobs(struct arena *arena, const struct blob *blobs, size_t count, struct output *output,
                 const struct write_options *options, struct diag *diag);

#endif
