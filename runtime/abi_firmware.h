/* A device whose programs are run by Apple's firmware: the Linux driver for DRIVER_ABI_FIRMWARE. */
#ifndef RUNTIME_ABI_FIRMWARE_H
#define RUNTIME_ABI_FIRMWARE_H

#include "runtime/device.h"

/* An ioctl on the node behind `device`. Returns 0 or an errno. */
typedef int firmware_call(const struct device *device, unsigned long request, void *argument);

/* Completes `buffers`, which has a name, a driver and the three calls on buffers. */
struct device *firmware_device_create(struct arena *arena, struct device buffers,
                                      const struct chip *target, firmware_call *call);

#endif
