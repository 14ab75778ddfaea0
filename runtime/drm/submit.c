/* Major versions 0 (eiln/ane) and 1 (joshuaswarren/omarchy-ane) of the Linux driver: the ioctl
 * behind abi_submit.c. */
#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>

#include "runtime/abi_submit.h"
#include "runtime/drm/node.h"

struct submit_request {
    uint64_t task_bytes;
    uint32_t task_count, first_task_bytes;
    uint32_t handles[SLOT_COUNT];
    uint32_t bootstrap, pad;
};

#define CALL_SUBMIT _IOWR('d', 0x43, struct submit_request)

static int submit(struct device *device, const struct submission *submission, struct diag *diag)
{
    struct submit_request request = {
        .task_bytes = submission->task_bytes,
        .task_count = submission->task_count,
        .first_task_bytes = submission->first_task_bytes,
        .bootstrap = submission->bootstrap,
    };
    memcpy(request.handles, submission->handles, sizeof request.handles);
    int error = drm_call(device, CALL_SUBMIT, &request);
    if (error)
        diag_error(diag, NULL, "%s: %s", device->name,
                   error == EINVAL ? "the driver refused the program" : drm_problem(device, error));
    return error;
}

struct device *drm_submit_device(struct arena *arena, struct device buffers,
                                 const struct chip *target)
{
    return &submit_device_create(arena, buffers, target, submit)->device;
}
