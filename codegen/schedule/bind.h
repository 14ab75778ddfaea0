/* Turns each step of a program into one task, with addresses. */
#ifndef CODEGEN_SCHEDULE_BIND_H
#define CODEGEN_SCHEDULE_BIND_H

#include "codegen/steps.h"

struct program_plan {
    struct task *tasks; /* the program's stream.task_count of them */
    struct blob *blobs; /* by rising offset; constant bytes that none fills are zero */
    size_t blob_count;
};

/* One serves all the programs of a list. */
struct binder *binder_create(const struct step_list *list);

/* Also gives `program`, whose slots are set, its task count, origins and size of constants. */
struct program_plan bind_program(struct binder *b, struct step *const *steps, size_t count,
                                 struct program *program);

#endif
