/* Whether Apple's compiler was seen to emit a task's form for its chip. */
#ifndef HW_EVIDENCE_H
#define HW_EVIDENCE_H

#include "hw/task.h"

enum evidence {
    EVIDENCE_RECORDED, /* Apple's compiler was seen to emit this form for this chip */
    EVIDENCE_INFERRED,
};

/* A form is the task's type, modes and routes; its sizes follow by formula. */
static inline enum evidence task_evidence(const struct chip *target, const struct task *task)
{
    return target->is_recorded(task) ? EVIDENCE_RECORDED : EVIDENCE_INFERRED;
}

#endif
