/* Tasks to the words of a chip's task stream, and back, through that chip's field table. */
#ifndef HW_CODEC_H
#define HW_CODEC_H

#include "hw/task.h"
#include "support/arena.h"
#include "support/diag.h"

struct task_stream {
    const uint8_t *bytes;
    size_t size;
    size_t first_task_size;
    size_t task_count;
    /* Offsets in `bytes` of the words that hold an address in the constants. Set by encoding. */
    uint32_t *relocations;
    size_t relocation_count;
};

/* A value that does not fit its field is an error that names the task and the field. */
bool tasks_encode(struct arena *arena, const struct target *target, const struct task *tasks,
                  size_t count, struct task_stream *stream, struct diag *diag);

/* Safe on any bytes. Returns stream->task_count tasks, or NULL after an error that names the
 * task and the register: an unknown register, a bit that no field explains, a broken chain. */
struct task *tasks_decode(struct arena *arena, const struct target *target,
                          const struct task_stream *stream, struct diag *diag);

/* The register that holds `member`, a pointer into `task`, as "src1.dma.row_stride (0x1380c)". */
struct register_name {
    char text[80];
};
struct register_name task_register(const struct target *target, const struct task *task,
                                   const uint32_t *member);

#endif
