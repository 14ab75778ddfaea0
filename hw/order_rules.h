/* What the waits of a program must keep to: each rule is one named check with one sentence.
 * The tasks must have passed tasks_check. */
#ifndef HW_ORDER_RULES_H
#define HW_ORDER_RULES_H

#include "hw/rules.h"
#include "support/arena.h"

/* Reports the first race as "task N: register: ... [rule]", where the register is the wait to set,
 * and returns false. */
bool tasks_check_order(struct arena *arena, const struct chip *target, const struct task *tasks,
                       size_t count, struct diag *diag);

/* The same for a program that may be Apple's: see `runs_with_fewer_waits`. */
bool tasks_check_foreign_order(struct arena *arena, const struct chip *target,
                               const struct task *tasks, size_t count, struct diag *diag);

/* Sets each wait that the rules ask for, in a program that was compiled without them. Reports a
 * fault that no wait mends. */
bool tasks_add_missing_waits(struct arena *arena, const struct chip *target, struct task *tasks,
                             size_t count, struct diag *diag);

/* The rules in the order of checking; false past the last. */
bool order_rule_describe(size_t index, struct rule_text *text);

#endif
