/* The Linux accel driver `ane`: major version 0 is eiln/ane, and 1 is joshuaswarren/omarchy-ane
 * on an M1-family chip. Both have the same three calls, in uapi/drm/ane_accel.h. No distribution
 * ships that header, so the structures are declared here. */
#include "runtime/drm/drm.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { NODE_COUNT = 64, NEWEST_MAJOR = 1, PAGE_BYTES = 16 * 1024 };

struct version_call {
    int major, minor, patch;
    struct {
        size_t length;
        char *text;
    } name, date, description;
};

struct allocate_call {
    uint32_t handle, pad;
    uint64_t bytes, map_offset;
};

struct free_call {
    uint32_t handle, pad;
};

struct submit_call {
    uint64_t task_bytes;
    uint32_t task_count, first_task_bytes;
    uint32_t handles[SLOT_COUNT];
    uint32_t bootstrap, pad;
};

#define CALL_VERSION _IOWR('d', 0x00, struct version_call)
#define CALL_ALLOCATE _IOWR('d', 0x41, struct allocate_call)
#define CALL_FREE _IOWR('d', 0x42, struct free_call)
#define CALL_SUBMIT _IOWR('d', 0x43, struct submit_call)

struct engine {
    struct device device;
    struct arena *arena;
    int fd;
    struct device_buffer *buffers; /* every one so far; a handle of 0 has been released */
    size_t buffer_count;
};

/* Returns 0 or an errno. */
static int call(const struct engine *engine, unsigned long request, void *argument)
{
    while (ioctl(engine->fd, request, argument) != 0)
        if (errno != EINTR)
            return errno;
    return 0;
}

/* There is nobody to tell of a failure here, and nothing more to try. */
static void free_buffer(const struct engine *engine, struct device_buffer *buffer)
{
    if (buffer->memory)
        (void)munmap(buffer->memory, (size_t)align_up(buffer->bytes, PAGE_BYTES));
    if (buffer->handle)
        (void)call(engine, CALL_FREE, &(struct free_call){.handle = buffer->handle});
    *buffer = (struct device_buffer){0};
}

static int allocate(struct device *device, int64_t bytes, struct device_buffer *buffer,
                    struct diag *diag)
{
    struct engine *engine = (struct engine *)device;
    PUSH(engine->arena, engine->buffers, engine->buffer_count, (struct device_buffer){0});
    struct device_buffer *kept = &engine->buffers[engine->buffer_count - 1];

    struct allocate_call request = {.bytes = (uint64_t)align_up(bytes, PAGE_BYTES)};
    int error = call(engine, CALL_ALLOCATE, &request);
    if (!error) {
        void *memory = mmap(NULL, request.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, engine->fd,
                            (off_t)request.map_offset);
        error = memory == MAP_FAILED ? errno : 0;
        *kept = (struct device_buffer){request.handle, error ? NULL : memory, bytes};
    }
    if (!error) {
        *buffer = *kept;
        return 0;
    }
    free_buffer(engine, kept);
    diag_error(diag, NULL, "%s: cannot allocate %lld bytes: %s", device->name, (long long)bytes,
               error == ENOSPC ? "the engine's address window, which all processes share, is full"
                               : strerror(error));
    return error;
}

static void release(struct device *device, struct device_buffer *buffer)
{
    struct engine *engine = (struct engine *)device;
    for (size_t i = 0; i < engine->buffer_count; i++)
        if (engine->buffers[i].handle == buffer->handle)
            free_buffer(engine, &engine->buffers[i]);
    *buffer = (struct device_buffer){0};
}

/* The driver needs no cache maintenance. */
static void written(struct device *device, const struct device_buffer *buffer, int64_t offset,
                    int64_t bytes)
{
    (void)device, (void)buffer, (void)offset, (void)bytes;
}

static const char *submit_problem(int error)
{
    switch (error) {
    case ETIMEDOUT:
        return "the program timed out after the driver's one second; the engine may hang until "
               "the driver is reloaded";
    case ECANCELED:
        return "the engine is stuck after an earlier hang; reload the driver";
    case EIO:
        return "the engine faulted; the kernel's log has the details";
    case EINVAL:
        return "the driver refused the program";
    default:
        return strerror(error);
    }
}

static int submit(struct device *device, const struct submission *submission, struct diag *diag)
{
    struct submit_call request = {
        .task_bytes = submission->task_bytes,
        .task_count = submission->task_count,
        .first_task_bytes = submission->first_task_bytes,
        .bootstrap = submission->bootstrap,
    };
    memcpy(request.handles, submission->handles, sizeof request.handles);
    int error = call((struct engine *)device, CALL_SUBMIT, &request);
    if (error)
        diag_error(diag, NULL, "%s: %s", device->name, submit_problem(error));
    return error;
}

/* Major 0 frees nothing when a process closes the node, so each buffer is freed by name. */
static void close_engine(void *resource)
{
    struct engine *engine = resource;
    for (size_t i = 0; i < engine->buffer_count; i++)
        free_buffer(engine, &engine->buffers[i]);
    if (engine->fd >= 0)
        (void)close(engine->fd);
}

enum verdict { USABLE, NO_ENGINE, UNUSABLE };

/* Opens the node and asks what it is. Unless it is usable, `*problem` says why. */
static enum verdict probe(struct engine *engine, const struct chip *target, const char **problem)
{
    engine->fd = open(engine->device.name, O_RDWR | O_CLOEXEC);
    if (engine->fd < 0) {
        int error = errno;
        *problem = strerror(error);
        return error == ENOENT || error == ENOTDIR ? NO_ENGINE : UNUSABLE;
    }
    char name[8] = "";
    struct version_call version = {.name = {sizeof name, name}};
    if (call(engine, CALL_VERSION, &version) != 0 || version.name.length != strlen("ane") ||
        memcmp(name, "ane", strlen("ane")) != 0) {
        *problem = "it is not an Apple Neural Engine";
        return NO_ENGINE;
    }
    if (version.major < 0 || version.major > NEWEST_MAJOR) {
        *problem = arena_printf(engine->arena,
                                "its driver has major version %d, and only 0 and 1 (M1-family "
                                "chips) are supported",
                                version.major);
        return UNUSABLE;
    }
    if (target->generation != GENERATION_H13) {
        *problem = arena_printf(engine->arena,
                                "it is an M1 and the model is for %s; compile with --target m1, "
                                "or run with --device emulator",
                                target->name);
        return UNUSABLE;
    }
    return USABLE;
}

static struct engine *create_engine(struct arena *arena, const char *path)
{
    struct engine *engine = NEW(arena, struct engine);
    engine->device = (struct device){.name = arena_strdup(arena, path),
                                     .allocate = allocate,
                                     .release = release,
                                     .written = written,
                                     .submit = submit};
    engine->arena = arena;
    engine->fd = -1;
    arena_defer(arena, close_engine, engine);
    return engine;
}

struct device *drm_open(struct arena *arena, const char *path, const struct chip *target,
                        struct diag *diag)
{
    struct engine *engine = create_engine(arena, path);
    const char *problem = NULL;
    if (probe(engine, target, &problem) == USABLE)
        return &engine->device;
    diag_error(diag, NULL, "cannot use %s: %s", path, problem);
    return NULL;
}

struct device *drm_find(struct arena *arena, const struct chip *target, struct diag *diag)
{
    for (int node = 0; node < NODE_COUNT; node++) {
        struct arena *attempt = arena_child(arena);
        struct engine *engine = create_engine(attempt, arena_printf(attempt, DRM_NODE "%d", node));
        const char *problem = NULL;
        enum verdict verdict = probe(engine, target, &problem);
        if (verdict == USABLE)
            return &engine->device;
        if (verdict == UNUSABLE)
            diag_warning(diag, NULL, "not using %s: %s", engine->device.name, problem);
        arena_destroy(attempt);
    }
    return NULL;
}
