/* The Linux accel driver `ane`: finds its nodes, makes the calls on buffers that all its versions
 * share, and chooses the rest by the version. No distribution ships its header,
 * uapi/drm/ane_accel.h, so the structures are declared where they are used. */
#include "runtime/drm/drm.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/abi_firmware.h"
#include "runtime/drm/node.h"

enum { NODE_COUNT = 64, PAGE_BYTES = 16 * 1024 };

static struct device *firmware_device(struct arena *arena, struct device buffers,
                                      const struct chip *target)
{
    return firmware_device_create(arena, buffers, target, drm_call);
}

/* By major version. Each serves one generation, so the version also tells the chip. */
static const struct driver_version {
    enum driver_abi abi;
    struct device *(*create)(struct arena *arena, struct device buffers, const struct chip *target);
    const char *remedy; /* for a hang */
} versions[] = {
    [0] = {DRIVER_ABI_ANE_ACCEL, drm_submit_device,
           "reload the driver (sudo modprobe -r ane && sudo modprobe ane)"},
    /* It cannot be unloaded while the engine is stuck. */
    [1] = {DRIVER_ABI_ANE_ACCEL, drm_submit_device,
           "reset it (echo 1 | sudo tee /sys/bus/platform/drivers/ane/*/reset), or else reboot"},
    [2] = {DRIVER_ABI_FIRMWARE, firmware_device, "reboot"},
};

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

#define CALL_VERSION _IOWR('d', 0x00, struct version_call)
#define CALL_ALLOCATE _IOWR('d', 0x41, struct allocate_call)
#define CALL_FREE _IOWR('d', 0x42, struct free_call)

struct drm_node {
    struct arena *arena;
    const char *path;
    int fd;
    const struct driver_version *version;
    struct device_buffer *buffers; /* every one so far; a handle of 0 has been released */
    size_t buffer_count;
};

/* Returns 0 or an errno. */
static int call(const struct drm_node *node, unsigned long request, void *argument)
{
    while (ioctl(node->fd, request, argument) != 0)
        if (errno != EINTR)
            return errno;
    return 0;
}

int drm_call(const struct device *device, unsigned long request, void *argument)
{
    return call(device->driver, request, argument);
}

const char *drm_problem(const struct device *device, int error)
{
    const struct drm_node *node = device->driver;
    switch (error) {
    case ENOSPC:
        return "the engine's address window, which all processes share, is full";
    case ETIMEDOUT:
        return arena_printf(node->arena,
                            "the program timed out after the driver's one second; if the engine "
                            "stays stuck, %s",
                            node->version->remedy);
    case ECANCELED: /* to a run, and the next to a call on buffers */
    case ENODEV:
        return arena_printf(node->arena, "the engine is stuck after an earlier hang%s; %s",
                            error == ENODEV ? ", or was removed" : "", node->version->remedy);
    case EIO:
        return "the engine faulted; the kernel's log has the details";
    default:
        return strerror(error);
    }
}

/* There is nobody to tell of a failure here, and nothing more to try. */
static void free_buffer(const struct drm_node *node, struct device_buffer *buffer)
{
    if (buffer->memory)
        (void)munmap(buffer->memory, (size_t)align_up(buffer->bytes, PAGE_BYTES));
    if (buffer->handle)
        (void)call(node, CALL_FREE, &(struct free_call){.handle = buffer->handle});
    *buffer = (struct device_buffer){0};
}

static int allocate(struct device *device, int64_t bytes, struct device_buffer *buffer,
                    struct diag *diag)
{
    struct drm_node *node = device->driver;
    PUSH(node->arena, node->buffers, node->buffer_count, (struct device_buffer){0});
    struct device_buffer *kept = &node->buffers[node->buffer_count - 1];

    struct allocate_call request = {.bytes = (uint64_t)align_up(bytes, PAGE_BYTES)};
    int error = call(node, CALL_ALLOCATE, &request);
    if (!error) {
        void *memory = mmap(NULL, request.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, node->fd,
                            (off_t)request.map_offset);
        error = memory == MAP_FAILED ? errno : 0;
        *kept = (struct device_buffer){request.handle, error ? NULL : memory, bytes};
    }
    if (!error) {
        *buffer = *kept;
        return 0;
    }
    free_buffer(node, kept);
    diag_error(diag, NULL, "%s: cannot allocate %lld bytes: %s", device->name, (long long)bytes,
               drm_problem(device, error));
    return error;
}

static void release(struct device *device, struct device_buffer *buffer)
{
    struct drm_node *node = device->driver;
    for (size_t i = 0; i < node->buffer_count; i++)
        if (node->buffers[i].handle == buffer->handle)
            free_buffer(node, &node->buffers[i]);
    *buffer = (struct device_buffer){0};
}

/* The driver needs no cache maintenance. */
static void written(struct device *device, const struct device_buffer *buffer, int64_t offset,
                    int64_t bytes)
{
    (void)device, (void)buffer, (void)offset, (void)bytes;
}

/* Major 0 frees nothing when a process closes the node, so each buffer is freed by name. */
static void close_node(void *resource)
{
    struct drm_node *node = resource;
    for (size_t i = 0; i < node->buffer_count; i++)
        free_buffer(node, &node->buffers[i]);
    if (node->fd >= 0)
        (void)close(node->fd);
}

enum verdict { USABLE, NO_ENGINE, UNUSABLE };

/* Opens the node and asks what it is. Unless it is usable, `*problem` says why. */
static enum verdict probe(struct drm_node *node, const struct chip *target, const char **problem)
{
    node->fd = open(node->path, O_RDWR | O_CLOEXEC);
    if (node->fd < 0) {
        int error = errno;
        *problem = strerror(error);
        return error == ENOENT || error == ENOTDIR ? NO_ENGINE : UNUSABLE;
    }
    char name[8] = "";
    struct version_call version = {.name = {sizeof name, name}};
    if (call(node, CALL_VERSION, &version) != 0 || version.name.length != strlen("ane") ||
        memcmp(name, "ane", strlen("ane")) != 0) {
        *problem = "it is not an Apple Neural Engine";
        return NO_ENGINE;
    }
    if (version.major < 0 || version.major >= (int)COUNT_OF(versions)) {
        *problem = arena_printf(node->arena,
                                "its driver has major version %d, and only 0 and 1 (%s) and 2 (%s) "
                                "are supported",
                                version.major, chip_with_driver(versions[0].abi)->title,
                                chip_with_driver(versions[2].abi)->title);
        return UNUSABLE;
    }
    node->version = &versions[version.major];
    if (target && target->launch.driver != node->version->abi) {
        const struct chip *present = chip_with_driver(node->version->abi);
        *problem = arena_printf(node->arena,
                                "it is an %s and the model is for %s; compile with --target %s, "
                                "or run with --device emulator",
                                present->title, target->name, present->name);
        return UNUSABLE;
    }
    return USABLE;
}

static struct drm_node *create_node(struct arena *arena, const char *path)
{
    struct drm_node *node = NEW(arena, struct drm_node);
    *node = (struct drm_node){.arena = arena, .path = arena_strdup(arena, path), .fd = -1};
    arena_defer(arena, close_node, node);
    return node;
}

static struct device *create_device(struct drm_node *node)
{
    struct device buffers = {.name = node->path,
                             .driver = node,
                             .allocate = allocate,
                             .release = release,
                             .written = written};
    return node->version->create(node->arena, buffers, chip_with_driver(node->version->abi));
}

struct device *drm_open(struct arena *arena, const char *path, const struct chip *target,
                        struct diag *diag)
{
    struct drm_node *node = create_node(arena, path);
    const char *problem = NULL;
    if (probe(node, target, &problem) == USABLE)
        return create_device(node);
    diag_error(diag, NULL, "cannot use %s: %s", path, problem);
    return NULL;
}

struct device *drm_find(struct arena *arena, const struct chip *target, struct diag *diag)
{
    for (int number = 0; number < NODE_COUNT; number++) {
        struct arena *attempt = arena_child(arena);
        struct drm_node *node = create_node(attempt, arena_printf(attempt, DRM_NODE "%d", number));
        const char *problem = NULL;
        enum verdict verdict = probe(node, target, &problem);
        if (verdict == USABLE)
            return create_device(node);
        if (verdict == UNUSABLE)
            diag_warning(diag, NULL, "not using %s: %s", node->path, problem);
        arena_destroy(attempt);
    }
    return NULL;
}
