/* An open node of the Linux driver, as linux.c hands it to the file for the driver's version. */
#ifndef RUNTIME_DRM_NODE_H
#define RUNTIME_DRM_NODE_H

#include "runtime/device.h"

/* Makes an ioctl on the node behind `device`. Returns 0 or an errno. */
int drm_call(const struct device *device, unsigned long request, void *argument);
/* What such an errno means, and what to do about it. */
const char *drm_problem(const struct device *device, int error);

/* Completes `buffers`, which has the calls that all versions share. */
struct device *drm_submit_device(struct arena *arena, struct device buffers,
                                 const struct chip *target);

#endif
