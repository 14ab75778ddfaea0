/* The .td records under SHARED_DIR: what Apple's compiler emitted for a known graph. */
#ifndef TESTSUITE_RECORD_H
#define TESTSUITE_RECORD_H

#include "container/model.h"

struct record_tensor {
    const char *name; /* as in the graph line, where the output is always "y" */
    enum role role;
    uint32_t slot;
    int64_t shape[4], strides[4]; /* N, C, H, W; strides in bytes */
    int64_t bytes;                /* of the whole batch */
};

struct record_task {
    uint32_t *words; /* the header, then the records, in stream order */
    size_t word_count, header_count;
    size_t offset; /* bytes from the start of the stream */
};

struct record {
    const char *name; /* "binary_add_1x64x8x8" */
    const struct chip *target;
    const char *graph;
    struct record_tensor *tensors; /* the inputs by name, then the output */
    size_t tensor_count;

    int64_t constant_bytes;
    const char *constant_sha256; /* NULL where the source has only the tasks */
    const char *fill;            /* the constants, in prose */

    struct record_task *tasks; /* stream.task_count of them */
    struct task_stream stream;
    int64_t scratch_bytes;
    int64_t slot_bytes[SLOT_COUNT]; /* for tasks_check */
};

/* These fail the running test on a file that they cannot read. */
struct record *record_read(struct arena *arena, const char *path);
struct record *record_named(struct arena *arena, const struct chip *target, const char *name);
/* Every record of a target, by name. ANECC_RECORDS names another folder to take them from, which
 * holds one for each chip, such as h13/. */
struct record **record_list(struct arena *arena, const struct chip *target, size_t *count);

/* Those, and then the records in a folder such as h13-more/. These have forms that we do not emit,
 * and graphs in prose, so their tensors have no names. A run of tasks from a larger program is
 * renumbered and closed to make a whole one, with ample buffers. */
struct record **record_list_all(struct arena *arena, const struct chip *target, size_t *count);

/* NULL if there is none. */
const struct record_tensor *record_tensor(const struct record *record, const char *name);

/* A task's register writes in stream order, found without the field tables. */
struct record_write {
    uint32_t address; /* bytes */
    uint32_t value;
    int slot;    /* of a slot-relative record, else -1 */
    size_t word; /* index of the value in the task's words */
};
struct record_write *record_writes(struct arena *arena, const struct chip *target,
                                   const struct record_task *task, size_t *count);

/* SHA-256 as 64 hexadecimal digits. */
char *sha256_hex(struct arena *arena, const void *data, size_t size);

#endif
