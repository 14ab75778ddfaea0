/* How much of a device's address window a model takes, and whether it is within the device's other
 * limits. The loader and the compiler both ask. */
#ifndef RUNTIME_WINDOW_H
#define RUNTIME_WINDOW_H

#include "runtime/device.h"

struct window_need {
    int64_t scratch_bytes; /* the buffer that all programs share */
    int64_t data;          /* room for that and the surfaces, which stay for good */
    int64_t programs;      /* room for every program at once */
    int64_t largest;       /* room for any one of them, or all if the device keeps them */
    int64_t buffer_bytes;  /* the largest of the surfaces, the scratch and the constants */
    int64_t least;         /* the model does not load in a smaller window */
};

/* Copies of the programs that take turns in one home. */
struct tenants {
    struct program *programs;
    size_t count;
};

#define ALL_PROGRAMS SIZE_MAX

/* Program `index` of the main entry point and those that borrow its constants, or ALL_PROGRAMS. */
struct tenants tenants_of(struct arena *arena, const struct model *model, size_t index);

struct window_need window_need(struct arena *arena, const struct device *device,
                               const struct model *model);

/* Holds a model to the device's limits other than the window, and each program to its refusals.
 * `path` is for the error. */
bool window_admits(const struct device *device, const struct model *model,
                   const struct window_need *need, const char *path, struct diag *diag);

#endif
