/* A back end turns a graph into one kind of output. The pipeline picks one by the output's name,
 * runs the passes that it asks for, and then knows it only through this interface. */
#ifndef DRIVER_BACKENDS_BACKEND_H
#define DRIVER_BACKENDS_BACKEND_H

#include "codegen/hwx.h"
#include "driver/options.h"
#include "driver/paths.h"

/* One output on its way through a back end. */
struct artifact {
    struct arena *arena;
    struct diag *diag;
    const struct options *options;
    const struct write_options *write;
    const char *path; /* without a final slash; NULL in a dry run that names none */

    /* Left by `plan`. */
    struct paths files;            /* all that `write` will create or replace */
    struct plan *tasks;            /* NULL if the back end makes no tasks */
    struct rounded_layer *rounded; /* the compressed weights of a back end without `tasks` */
    size_t rounded_count;
    void *state; /* the back end's own */
};

struct backend {
    const char *suffix;
    bool writes_folders;

    /* What it asks of the passes. */
    unsigned own_work;    /* of enum pass_work */
    enum alias_fix alias; /* unless --alias is given */

    /* Decides everything, and refuses what must be refused; reads no weights, writes nothing. */
    bool (*plan)(struct artifact *a, struct graph *graph, const struct chip *target);
    /* A few lines for the user. NULL where the estimate of the tasks says it all. */
    const char *(*summary)(const struct artifact *a, const struct pass_log *log);
    /* The files appear whole or not at all. */
    bool (*write)(const struct artifact *a);
    /* Writes the same from a compiled model, with no plan. NULL if it cannot. */
    bool (*convert)(const struct artifact *a, const char *hwx_path);
};

extern const struct backend hwx_backend, anec_backend, coreml_backend;

/* The back end whose suffix `path` has; for any other name, or NULL, the .hwx one. Takes a final
 * slash off the name of a folder. */
const struct backend *backend_for(char *path);

/* What the back end and the user's options together ask of the passes. */
struct pass_options backend_pass_options(const struct backend *backend,
                                         const struct options *options, const struct chip *target);

/* For back ends that put tasks in one file: their `plan`, and the last act of their `write`. */
bool backend_plan_tasks(struct artifact *a, struct graph *graph, const struct chip *target);
bool backend_commit(const struct artifact *a, struct output *output);

#endif
