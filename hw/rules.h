/* What a task must keep to: each rule is one named check with one sentence. */
#ifndef HW_RULES_H
#define HW_RULES_H

#include "hw/access.h"
#include "support/diag.h"

/* Checks known modes, limits, settings known to hang, and that every access lies inside L2 or
 * inside its slot (size 0: not bound). Reports "task N: register: sentence" and returns false. */
bool tasks_check(const struct target *target, const struct task *tasks, size_t count,
                 const int64_t slot_bytes[SLOT_COUNT], struct diag *diag);

/* Whether any core's weight stream is in the DMA notch. */
bool task_in_notch(const struct task *task);

#endif
