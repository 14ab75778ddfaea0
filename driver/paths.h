/* The files that a compile reads and writes: keeping them apart, and listing them for Make. */
#ifndef DRIVER_PATHS_H
#define DRIVER_PATHS_H

#include "support/arena.h"
#include "support/diag.h"
#include "support/path.h"

struct paths {
    const char **items;
    size_t count;
};

/* Passes over NULL. Keeps the pointer. */
void paths_add(struct arena *arena, struct paths *paths, const char *path);

/* Refuses an output that is, or as a folder holds, an input or another output, under whatever
 * name: through links, or `..`. */
bool paths_check_apart(struct arena *arena, const struct paths *outputs, const struct paths *inputs,
                       struct diag *diag);

/* A rule by which `targets` depend on `inputs`. NULL after an error. */
const char *paths_as_depfile(struct arena *arena, const struct paths *targets,
                             const struct paths *inputs, bool for_ninja, struct diag *diag);

#endif
