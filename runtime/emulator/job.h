/* A job: the tasks of one submission, decoded and checked once and then run any number of times. */
#ifndef EMULATOR_JOB_H
#define EMULATOR_JOB_H

#include "hw/access.h"
#include "hw/codec.h"
#include "runtime/emulator/grid.h"
#include "runtime/emulator/memory.h"

/* Where a slot's base register points. `mapping` is NULL if nothing is there. */
struct slot_base {
    struct mapping *mapping;
    int64_t offset;
};

struct placed_port {
    int64_t extent[GRID_AXES];
    /* Where the engine finds the values. A streamed port is served straight from memory: it
     * passes through L2 a patch at a time and leaves nothing of use there. */
    struct grid grid;
    struct grid memory; /* of a port that names a slot */
    /* The bytes of the tensor's rows, exactly; in memory, from the start of the mapping. */
    struct region l2_rows, memory_rows;
};

struct placed_task {
    const struct task *task;
    struct placed_port ports[PORT_COUNT];
};

struct job {
    struct arena *arena;
    const struct chip *target;
    struct slot_base slots[SLOT_COUNT];
    struct task *tasks;
    struct placed_task *placed;
    size_t count;
    struct diag *diag; /* of the submission under way */
};

/* Reports "task N: register: ...", for `member` of `task`. Returns false. */
bool job_fault(const struct job *job, const struct task *task, const uint32_t *member,
               const char *format, ...) PRINTF_LIKE(4, 5);

static inline uint8_t *job_address(const struct job *job, uint32_t slot, int64_t offset)
{
    return job->slots[slot].mapping->memory + job->slots[slot].offset + offset;
}

static inline bool port_stays_in_l2(const struct port *port)
{
    return port->l2.type == L2_RESIDENT || port->l2.type == L2_KEPT;
}

/* By DMA, or as one end of a spill. */
static inline bool port_names_memory(const struct task *task, enum port_index port)
{
    return task->ports[port].dma.enabled || (port == PORT_RESULT && task->switches.saves_result) ||
           (port == PORT_SOURCE1 && task->switches.restores_source);
}

/* A result's row in memory, with the zeros that may complete its last line. */
static inline int64_t port_written_bytes(const struct port *port, const struct region *rows)
{
    return port->dma.zero_pad_last ? align_up(rows->run, DMA_ALIGNMENT) : rows->run;
}

static inline int64_t region_run_count(const struct region *region)
{
    return region->counts[0] * region->counts[1] * region->counts[2];
}

static inline int64_t region_run_start(const struct region *region, int64_t index)
{
    int64_t outer = index / region->counts[2];
    return region->base + outer / region->counts[1] * region->strides[0] +
           outer % region->counts[1] * region->strides[1] +
           index % region->counts[2] * region->strides[2];
}

/* The stages of loading, in order. Each returns false after a fault. */

/* Refuses what the rules allow but the emulator has no meaning for. */
bool job_check_supported(const struct job *job);
/* Works out where every port lies, in `l2` and in the slots. */
bool job_place(struct job *job, uint8_t *l2);
/* Follows every line of L2 and memory through the tasks, to see that each read finds a value;
 * then holds the waits to their rules. */
bool job_check_hazards(const struct job *job);

/* Multiply-adds, with every other operation counted as the number that take as long. */
double job_work(const struct job *job);
/* Records that a run has written the results. */
void job_mark_written(const struct job *job);

#endif
