/* What a task must keep to: each rule is one named check with one sentence. */
#ifndef HW_RULES_H
#define HW_RULES_H

#include "hw/access.h"
#include "support/diag.h"

/* Checks known modes, limits, settings known to hang, and that every access lies inside L2 or
 * inside its slot (size 0: not bound). Reports "task N: register: sentence [rule]" and returns
 * false. Whether the waits suffice is for tasks_check_order. */
bool tasks_check(const struct chip *target, const struct task *tasks, size_t count,
                 const int64_t slot_bytes[SLOT_COUNT], struct diag *diag);

/* Holds tasks that passed tasks_check to what others learned on chips, which Apple's files and ours
 * of version 1 need not keep. Reports in the same way. */
bool tasks_check_lessons(const struct chip *target, const struct task *tasks, size_t count,
                         struct diag *diag);

struct rule_text {
    const char *name, *sentence;
};

/* The rules in the order of checking; false past the last. */
bool rule_describe(size_t index, struct rule_text *text);

/* Whether any core's weight stream is in the DMA notch. */
bool task_in_notch(const struct task *task);

#endif
