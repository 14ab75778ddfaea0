/* Stands in for linux.c on systems that have no driver. */
#include "runtime/drm/drm.h"

struct device *drm_open(struct arena *arena, const char *path, const struct chip *target,
                        struct diag *diag)
{
    (void)arena, (void)target;
    diag_error(diag, NULL, "cannot use '%s': the driver exists only on Linux; use the emulator",
               path);
    return NULL;
}

struct device *drm_find(struct arena *arena, const struct chip *target, struct diag *diag)
{
    (void)arena, (void)target, (void)diag;
    return NULL;
}
