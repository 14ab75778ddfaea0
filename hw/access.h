/* The bytes that a task's ports touch, in L2 and in memory. */
#ifndef HW_ACCESS_H
#define HW_ACCESS_H

#include "hw/task.h"

struct port_shape {
    int64_t groups, channels, height, width; /* `groups` is the depth in a task that has one */
};

/* The tensor as a port stores it: after reduction, broadcasting and transposition. */
struct port_shape port_shape(const struct task *task, enum port_index port);

/* Whether only a part of the tensor is in L2 at any time. A result that is marked as kept, but has
 * no stride between its groups, holds one group at a time. */
bool port_passes_through(const struct task *task, enum port_index port);

enum { REGION_AXES = 3 };

/* Runs of `run` bytes at base + i * strides[0] + j * strides[1] + k * strides[2]. Axes are sorted
 * by falling stride; one that is not needed has a count of 1 and a stride of 0. */
struct region {
    int64_t base, run;
    int64_t counts[REGION_AXES], strides[REGION_AXES];
};

struct region region_of_range(int64_t base, int64_t bytes);
/* One past the last byte. Never overflows, whatever the task held. */
int64_t region_end(const struct region *region);
/* Exact, except that it gives up and says yes on a pattern that would take long to settle. */
bool regions_overlap(const struct region *a, const struct region *b);

/* In whole 16-byte lines. A streamed buffer holds a patch at a time; no register gives the size
 * of an unbuffered result, so that one is an estimate, which 256 KiB of free L2 always satisfies.
 */
struct region port_l2_region(const struct task *task, enum port_index port);
/* What an unbuffered result takes on a chip where that is more than the estimate; else 0. */
int64_t direct_result_room(const struct chip *target, const struct task *task);
/* What other tasks must keep clear of: the larger of those two. */
struct region port_l2_room(const struct chip *target, const struct task *task,
                           enum port_index port);
/* From the slot's base, in whole 64-byte lines. */
struct region port_memory_region(const struct task *task, enum port_index port);
/* From the first to the last byte of the cores' streams; a run of 0 if there are none. */
struct region kernel_region(const struct task *task);

/* Whether it has weights or a table. Successive NE tasks that both do finish in order. */
static inline bool task_reads_kernel(const struct task *task)
{
    return task->type == TASK_NE && (task->kernel.cores[0].enabled || task->kernel.table_enabled);
}

#endif
