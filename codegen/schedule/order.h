/* The bits that order a program's tasks, from the addresses that the tasks touch. */
#ifndef CODEGEN_SCHEDULE_ORDER_H
#define CODEGEN_SCHEDULE_ORDER_H

#include "hw/task.h"
#include "support/arena.h"
#include "support/diag.h"

/* Sets the waits in L2 and in memory, the cache hints, the switch points and the marks of live
 * L2, as Apple's compiler would. A port that is bound but not enabled asks for a spill.
 * `serial` makes every task wait for all before it, for finding a race on a chip. */
bool tasks_order(struct arena *arena, const struct chip *target, struct task *tasks, size_t count,
                 bool serial, struct diag *diag);

#endif
