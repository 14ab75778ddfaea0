/* A device whose programs run by one call, SUBMIT: the Linux driver for DRIVER_ABI_ANE_ACCEL, and
 * the emulator, which is given just what that driver is. */
#ifndef RUNTIME_ABI_SUBMIT_H
#define RUNTIME_ABI_SUBMIT_H

#include "runtime/device.h"

/* The driver's SUBMIT structure. Slot 0 holds the tasks, then the constants from `task_bytes`. */
struct submission {
    uint64_t task_bytes;
    uint32_t task_count, first_task_bytes;
    uint32_t handles[SLOT_COUNT];
    uint32_t bootstrap; /* a copy of the first task, on a chip that starts from one */
};

typedef int submit_call(struct device *device, const struct submission *submission,
                        struct diag *diag);

struct submit_device {
    struct device device; /* first, so that the two convert */
    struct arena *arena;
    submit_call *submit;
};

/* Completes `buffers`, which has a name, a driver and the three calls on buffers. */
struct submit_device *submit_device_create(struct arena *arena, struct device buffers,
                                           const struct chip *target, submit_call *submit);

#endif
