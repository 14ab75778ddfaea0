/* Printing a model whose tasks have been decoded, as text or as JSON. */
#ifndef DRIVER_ANEDUMP_DUMP_H
#define DRIVER_ANEDUMP_DUMP_H

#include <stdio.h>

#include "container/model.h"
#include "hw/cost.h"

struct dump {
    struct arena *arena;
    FILE *out;
    const struct model *model;
    struct task **tasks; /* for each program */
    bool brief;          /* leave out the registers */

    /* From --check: one sentence each. */
    bool checked;
    const char **findings;
    size_t finding_count;
};

/* Neither prints a path, a date or a version, so that the same model gives the same bytes. */
void dump_text(const struct dump *dump);
void dump_json(const struct dump *dump);

/* The name of the layer behind a task, or NULL in Apple's files. */
const char *task_layer(const struct model *model, size_t program, size_t task);

#endif
