/* The emulator as a device: a chip of any kind behind the SUBMIT call. */
#ifndef EMULATOR_EMULATOR_H
#define EMULATOR_EMULATOR_H

#include "runtime/abi_submit.h"

/* Called for each task that makes an infinity out of finite values. */
typedef void overflow_watcher(void *context, size_t task);

struct emulator_options {
    const struct chip *target;
    int threads;               /* 0: one for each processor */
    int64_t window_bytes;      /* 0: the driver's 3.5 GiB */
    overflow_watcher *watcher; /* may be NULL */
    void *context;
    /* Stands for the driver's time-out: the multiply-adds in one submission, with other work
     * counted as the number that take as long. 0: more than a chip does in a second. */
    double work_limit;
    bool plain; /* no vector code; the results are the same */
};

/* NULL after an error. */
struct submit_device *emulator_open(struct arena *arena, const struct emulator_options *options,
                                    struct diag *diag);

#endif
