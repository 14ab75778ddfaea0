/* Printing a model whose tasks have been decoded, as text or as JSON. */
#ifndef DRIVER_ANEDUMP_DUMP_H
#define DRIVER_ANEDUMP_DUMP_H

#include <stdio.h>

#include "container/input_file.h"
#include "container/model.h"
#include "hw/cost.h"

struct weight_hash {
    const char *kind; /* "layer"; "table", for the host's; or "task", in a file without layers */
    const char *name, *digits;
};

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

    /* From --hashes. */
    bool hashed;
    struct weight_hash *hashes;
    size_t hash_count;
};

/* Neither prints a path, a date or a version, so that the same model gives the same bytes. */
void dump_text(const struct dump *dump);
void dump_json(const struct dump *dump);

/* hashes.c: fills in `hashes`, once the tasks are decoded. */
bool hash_weights(struct dump *dump, const struct input_file *file);

/* The name of the layer behind a task, or NULL in Apple's files. */
const char *task_layer(const struct model *model, size_t program, size_t task);

#endif
