/* A real engine, through the Linux driver. The device and its buffers end with the arena. */
#ifndef RUNTIME_DRM_H
#define RUNTIME_DRM_H

#include "runtime/device.h"

#define DRM_NODE "/dev/accel/accel" /* and a number */

/* NULL after an error, which it is too if the engine cannot run programs for `target`. A NULL
 * target accepts any chip, and the device says which it is. */
struct device *drm_open(struct arena *arena, const char *path, const struct chip *target,
                        struct diag *diag);

/* The first engine that can run them, or NULL. Warns of each engine that it passes over. */
struct device *drm_find(struct arena *arena, const struct chip *target, struct diag *diag);

#endif
