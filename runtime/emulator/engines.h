/* The two engines, which compute one checked task at a time. */
#ifndef EMULATOR_ENGINES_H
#define EMULATOR_ENGINES_H

#include <math.h>
#include <stdatomic.h>

#include "runtime/emulator/job.h"
#include "support/pool.h"

enum workspace {
    WORK_BATCHES,
    WORK_BIASES,
    WORK_SCALES,
    WORK_EXPANDED,
    WORK_STRIPS,
    WORK_SUMS,
    WORK_PLACES,
    WORK_PANELS,
    WORK_COUNT,
};

/* What the host lends the engines. */
struct machine {
    struct arena *arena;
    struct pool *pool;
    const struct loops *loops;
    struct {
        void *memory;
        int64_t bytes;
    } workspaces[WORK_COUNT];
};

struct machine *machine_create(struct arena *arena, int threads, const struct loops *loops);
/* Uninitialised, and valid until the next call for the same use. Not for the pool's threads. */
void *machine_workspace(struct machine *machine, enum workspace use, int64_t bytes);
/* As pool_run, but on this thread alone if all the items together are a short time's work. */
void machine_share(struct machine *machine, int64_t items, int64_t nanoseconds,
                   void (*work)(void *context, int64_t item, int thread), void *context);

/* One task under way. */
struct run {
    struct machine *machine;
    const struct loops *loops;
    const struct job *job;
    const struct placed_task *placed;
    const struct task *task;

    atomic_bool overflowed;
};

/* Moves the task's data and computes it. Returns false after a fault. */
bool run_task(struct run *run);
bool run_neural_engine(struct run *run);
void run_planar_engine(struct run *run);

/* Calls `work` for each line of `extent`, on several threads if there are many. */
void run_lines(struct run *run, const int64_t extent[GRID_AXES],
               void (*work)(struct run *run, const struct line *line, const void *context),
               const void *context);
/* Notes any value that fp16 cannot hold, other than where `a` or `b` is infinite already. Both
 * may be NULL: then it counts only if the whole of the task's sources is finite. */
void run_watch(struct run *run, const float *values, const float *a, const float *b, int64_t count);

/* The chip makes no NaN: infinity less infinity, and zero times infinity, give zero. */
static inline float no_nan(float value)
{
    return isnan(value) ? 0 : value;
}

#endif
