/* Whether Apple's compiler was seen to emit a task's form for its chip. */
#ifndef HW_EVIDENCE_H
#define HW_EVIDENCE_H

#include "hw/task.h"

enum evidence {
    EVIDENCE_RECORDED, /* each aspect of the form is in some record for this chip */
    EVIDENCE_INFERRED,
};

enum { MAX_ASPECTS = 12, MAX_ASPECT_BYTES = 128 };

/* A task without its sizes, addresses and waits, which follow by formula. Each aspect names the
 * settings that act together in one part of the chip, as "kernel constant 3x3 stride-2". */
struct task_form {
    char aspects[MAX_ASPECTS][MAX_ASPECT_BYTES];
    size_t count;
};

void task_form(const struct task *task, struct task_form *form);

/* A chip's forms.c, which testsuite/conformance/test_forms.c writes from the records. */
struct recorded_forms {
    const struct recorded_aspect {
        const char *aspect, *record;
    } * rows; /* in the order of strcmp */
    size_t count;
};

/* The name of a record that shows the aspect on this chip, or NULL. */
const char *aspect_record(const struct chip *target, const char *aspect);

enum evidence task_evidence(const struct chip *target, const struct task *task);

#endif
