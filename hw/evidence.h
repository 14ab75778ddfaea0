/* Whether Apple's compiler was seen to emit a task's form for its chip. */
#ifndef HW_EVIDENCE_H
#define HW_EVIDENCE_H

#include "hw/model.h"

/* A form is the task's type, modes and routes; its sizes follow by formula. */
enum evidence task_evidence(const struct target *target, const struct task *task);

#endif
