/* Where the task manager may switch to another program, from what is live in L2. */
#ifndef CODEGEN_SCHEDULE_SWITCHES_H
#define CODEGEN_SCHEDULE_SWITCHES_H

#include "hw/task.h"
#include "support/arena.h"

/* Sets every task's `switches`. A spill that is not allowed, or that would not save all that is
 * live, is taken out of its two tasks. Every buffer must lie inside L2. */
void mark_switches(struct arena *arena, const struct chip *target, struct task *tasks, size_t count,
                   bool allow_spills);

#endif
