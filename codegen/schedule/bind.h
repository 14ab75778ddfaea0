/* Turns each step of a program into one task, with addresses. */
#ifndef CODEGEN_SCHEDULE_BIND_H
#define CODEGEN_SCHEDULE_BIND_H

#include "codegen/steps.h"

struct program_plan {
    struct task *tasks; /* the program's stream.task_count of them */
    struct blob
        *blobs; /* by rising offset; constant bytes that none fills are zero; a borrower has none */
    size_t blob_count;
};

/* One serves all the programs of a list. */
struct binder *binder_create(const struct step_list *list);

/* Returns the tasks. Also gives `program`, whose slots are set, its task count, origins and size
 * of constants. Those are `owner`'s, which is the program itself or its lender; the ones that it
 * lacks are added to it and to the blobs of its plan. */
struct task *bind_program(struct binder *b, struct step *const *steps, size_t count,
                          struct program *program, struct program *owner,
                          struct program_plan *owner_plan);

#endif
