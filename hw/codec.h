/* Tasks to the words of a chip's task stream, and back, through that chip's field table. */
#ifndef HW_CODEC_H
#define HW_CODEC_H

#include "hw/task.h"
#include "support/arena.h"
#include "support/diag.h"

/* The chip's register map says what comes before the first task, and how tasks are aligned. */
struct task_stream {
    const uint8_t *bytes;
    size_t size;
    size_t first_task_size;
    size_t task_count;
    /* Offsets in `bytes` of the words that hold an address in the constants. Set by encoding. */
    uint32_t *relocations;
    size_t relocation_count;
    /* Set by encoding: the slot by which the words name the constants, where a task has
     * SLOT_CONSTANTS. See `has_weight_segment`. */
    uint32_t constants_slot;
};

/* Where tasks link to each other, Apple moves one that would cross a page to the next. */
enum { TASK_PAGE_BYTES = 16 * 1024 };

static inline bool task_crosses_page(size_t offset, size_t words)
{
    return offset % TASK_PAGE_BYTES + 4 * words > TASK_PAGE_BYTES;
}

/* A value that does not fit its field is an error that names the task and the field. */
bool tasks_encode(struct arena *arena, const struct chip *target, const struct task *tasks,
                  size_t count, struct task_stream *stream, struct diag *diag);

/* The same where tensors take the slots below `free_slot`, whether or not a task names them. */
bool tasks_encode_beside(struct arena *arena, const struct chip *target, const struct task *tasks,
                         size_t count, uint32_t free_slot, struct task_stream *stream,
                         struct diag *diag);

/* Has all that is bound to one slot name another. */
void task_move_slot(struct task *task, uint32_t from, uint32_t to);

/* Safe on any bytes. Returns stream->task_count tasks, or NULL after an error that names the
 * task and the register: an unknown register, a bit that no field explains, a broken chain. */
struct task *tasks_decode(struct arena *arena, const struct chip *target,
                          const struct task_stream *stream, struct diag *diag);

/* For a walk over a stream that needs only the headers. Nothing is checked, and words past the
 * end of the stream read as 0. A task's length is known only where its header gives it. */
size_t stream_first_offset(const struct chip *target);
struct task_header stream_header(const struct chip *target, const struct task_stream *stream,
                                 size_t offset);
size_t stream_next_offset(const struct chip *target, const struct task_header *header,
                          size_t offset);

/* The register that holds `member`, a pointer into `task`, as "src1.dma.row_stride (0x1380c)". */
struct register_name {
    char text[80];
};
struct register_name task_register(const struct chip *target, const struct task *task,
                                   const uint32_t *member);

enum field_evidence {
    FIELD_RECORDED, /* seen in use in Apple's output for this chip */
    FIELD_INFERRED, /* placed by a public register map or a neighbouring chip */
    FIELD_UNKNOWN,  /* we write what Apple writes, without knowing what it does */
};

struct field_view {
    const char *name; /* "src1.dma.row_stride" */
    int lsb, width;   /* from 32 up: a part of the packet that writes the register */
    uint32_t value;   /* the real quantity */
    char text[24];    /* the same for people: "64", "0x400", "0.5", "relu" */
    enum field_evidence evidence;
};

enum { MAX_REGISTER_FIELDS = 16 };

struct register_view {
    bool in_header;
    uint32_t address; /* or the number of a header word */
    uint32_t word;
    size_t field_count; /* 0 for a register that is always zero */
    struct field_view fields[MAX_REGISTER_FIELDS];
};

/* Visits the header words, then the registers that encoding writes for `task`, block by block.
 * A value that does not fit is cut to its field. */
void task_walk(const struct chip *target, const struct task *task,
               void (*visit)(void *context, const struct register_view *view), void *context);

#endif
