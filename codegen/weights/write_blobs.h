/* Streams packed weights into a file: the only time at which their values are read. */
#ifndef CODEGEN_WEIGHTS_WRITE_BLOBS_H
#define CODEGEN_WEIGHTS_WRITE_BLOBS_H

#include <stdatomic.h>

#include "codegen/weights/pool.h"
#include "container/checksum.h"
#include "support/file.h"

struct write_options {
    int threads;              /* 0: one for each processor */
    const atomic_int *cancel; /* once it is not 0 the write fails soon; may be NULL */
    /* Called on the caller's thread; may be NULL. */
    void (*progress)(void *context, int64_t bytes_done, int64_t bytes_total);
    void *context;

    const struct file_stamp *sources; /* the write fails if one of these files has changed */
    size_t source_count;
    struct checksum *checksum; /* gets all that is written; may be NULL */
};

/* Streams each blob to its `offset`, here a place in the file. */
bool write_blobs(struct arena *arena, const struct blob *blobs, size_t count, struct output *output,
                 const struct write_options *options, struct diag *diag);

#endif
