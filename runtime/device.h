/* What the runtime asks of an engine: buffers, and programs that are loaded and then run on them.
 * Each driver interface implements this in a file of its own: abi_submit.c, abi_firmware.c. */
#ifndef RUNTIME_DEVICE_H
#define RUNTIME_DEVICE_H

#include "container/model.h"
#include "hw/driver_limits.h"

struct device_buffer {
    uint32_t handle; /* never 0 */
    uint8_t *memory;
    int64_t bytes;
};

/* The buffer in each slot for one run, or NULL. The tasks' and the constants' slots are NULL: the
 * device fills those. */
struct device_bindings {
    const struct device_buffer *slots[SLOT_COUNT];
};

/* Room on a device for one program at a time. Each kind of device extends it. */
struct program_home {
    const struct program *occupant; /* NULL before a load, and after one that failed */
};

/* Each call that can fail returns 0, or an errno after reporting its cause. A device ends with the
 * arena that it was opened in, and its buffers and homes with it. */
struct device {
    const char *name;
    void *driver; /* for the three calls on buffers */
    const struct chip *target;
    struct driver_limits limits;

    /* The buffer is zeroed. */
    int (*allocate)(struct device *device, int64_t bytes, struct device_buffer *buffer,
                    struct diag *diag);
    void (*release)(struct device *device, struct device_buffer *buffer);
    /* Says that the host has filled these bytes. The emulator faults on reading any that neither
     * the host nor a task has written; a real engine ignores the call. */
    void (*written)(struct device *device, const struct device_buffer *buffer, int64_t offset,
                    int64_t bytes);

    /* Why a valid program must still not be loaded, or NULL. The call itself may be NULL. */
    const char *(*refusal)(const struct program *program);

    /* How much of the address window a buffer takes, and a home for any one of `programs`. A device
     * that keeps its programs is asked only about programs that share their constants. */
    int64_t (*buffer_room)(const struct device *device, int64_t bytes);
    int64_t (*home_room)(const struct device *device, const struct program *programs, size_t count);

    int (*reserve)(struct device *device, const struct program *programs, size_t count,
                   struct program_home **home, struct diag *diag);
    /* Puts one of the programs that `home` was reserved for in place of its occupant. The tasks
     * come from `program`, which has been validated, and the constants from `file`, open as `fd`.
     * Where the occupant has the same constants, they may stay and only the tasks change. */
    int (*load)(struct device *device, struct program_home *home, const struct model *file, int fd,
                const struct program *program, struct diag *diag);
    /* Runs the occupant, and returns when it has finished. */
    int (*run)(struct device *device, const struct program_home *home,
               const struct device_bindings *bindings, struct diag *diag);
};

#endif
