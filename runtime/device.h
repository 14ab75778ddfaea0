/* What the runtime asks of an engine: the Linux driver's three calls. */
#ifndef RUNTIME_DEVICE_H
#define RUNTIME_DEVICE_H

#include "hw/chip.h"
#include "support/arena.h"
#include "support/diag.h"

struct device_buffer {
    uint32_t handle; /* never 0 */
    uint8_t *memory;
    int64_t bytes;
};

/* The driver's SUBMIT structure. Slot 0 holds the tasks, then the constants from `task_bytes`. */
struct submission {
    uint64_t task_bytes;
    uint32_t task_count, first_task_bytes;
    uint32_t handles[SLOT_COUNT];
    uint32_t bootstrap; /* H13: a copy of the first task; H15 has none */
};

/* Each call that can fail returns 0, or an errno after reporting its cause. */
struct device {
    const char *name;
    /* The buffer is zeroed, as the driver's is. */
    int (*allocate)(struct device *device, int64_t bytes, struct device_buffer *buffer,
                    struct diag *diag);
    void (*release)(struct device *device, struct device_buffer *buffer);
    /* Says that the host has filled these bytes. The emulator faults on reading any that neither
     * the host nor a task has written; a real engine ignores the call. */
    void (*written)(struct device *device, const struct device_buffer *buffer, int64_t offset,
                    int64_t bytes);
    int (*submit)(struct device *device, const struct submission *submission, struct diag *diag);
};

/* Called for each task that makes an infinity out of finite values. */
typedef void overflow_watcher(void *context, size_t task);

struct emulator_options {
    const struct chip *target;
    int threads;               /* 0: one for each processor */
    int64_t window_bytes;      /* 0: the driver's 3.5 GiB */
    overflow_watcher *watcher; /* may be NULL */
    void *context;
    /* Stands for the driver's time-out: the multiply-adds in one submission, with other work
     * counted as the number that take as long. 0: more than an M1 does in a second. */
    double work_limit;
    bool plain; /* no vector code; the results are the same */
};

/* The device, and any buffer not yet released, ends with the arena. NULL after an error. */
struct device *emulator_open(struct arena *arena, const struct emulator_options *options,
                             struct diag *diag);

#endif
