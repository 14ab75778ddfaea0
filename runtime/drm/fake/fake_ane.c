/* For tests: a library to preload that makes /dev/accel/accel0 an ANE, with the emulator behind it.
 *
 * It knows the driver's calls by their published numbers and byte offsets, not by our own
 * structures, so that a mistake in those shows. Buffers are ranges of a memory file, which the
 * program maps with the real mmap. Every real node is hidden. When the node is closed,
 * and at exit if it is not, it prints what was leaked.
 *
 *   FAKE_ANE_NODE=N             the node's number; default 0
 *   FAKE_ANE_NAME, _MAJOR       what the driver calls itself; default "ane" and 1. Major 2 is an
 *                               engine with firmware, and firmware.c has further settings for it.
 *   FAKE_ANE_FAIL_ALLOCATION=N  the Nth allocation fails
 *   FAKE_ANE_FAIL_MAP=N         the Nth allocation cannot be mapped
 *   FAKE_ANE_STUCK=1            as major 1 after a hang: every allocation fails with ENODEV
 *   FAKE_ANE_TIME_OUT=N         a program of N tasks or more times out
 *   FAKE_ANE_IGNORE=N           such a program succeeds without running, as after a masked fault
 *   FAKE_ANE_TERMINATE=N        SIGTERM arrives during the Nth submission
 */
#define _GNU_SOURCE /* NOLINT: for memfd_create and syscall */

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/drm/fake/fake.h"
#include "runtime/emulator/emulator.h"
#include "support/file.h"

#define EXPORTED __attribute__((visibility("default")))
#define MEMORY_NAME "fake-ane"

enum { MOST_BUFFERS = 4096 };

/* The kernel's state. A preloaded library has nowhere but a global to keep it. */
static struct {
    struct arena *arena;
    struct diag diag;
    struct submit_device *emulator;
    struct device *device; /* the same */
    int memory;            /* the file */
    int64_t memory_bytes;
    struct fake_buffer buffers[MOST_BUFFERS]; /* by handle */
    uint32_t allocations, submissions;
} driver; /* NOLINT(cppcoreguidelines-avoid-non-const-global-variables) */

long fake_setting(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : fallback;
}

struct fake_buffer *fake_buffer_of(int fd, uint64_t handle)
{
    struct fake_buffer *buffer = &driver.buffers[handle < MOST_BUFFERS ? handle : 0];
    return buffer->inner.handle && buffer->owner == fd ? buffer : NULL;
}

static bool has_firmware(void)
{
    return fake_setting("FAKE_ANE_MAJOR", 1) == 2;
}

int fake_read(void *to, uint64_t bytes, int64_t offset)
{
    return file_read_at(driver.memory, to, bytes, offset);
}

int fake_allocate_inner(int64_t bytes, struct device_buffer *buffer)
{
    int error = driver.device->allocate(driver.device, bytes, buffer, &driver.diag);
    if (!error)
        driver.device->written(driver.device, buffer, 0, bytes);
    return error;
}

static int report_version(uint8_t *argument)
{
    const char *name = getenv("FAKE_ANE_NAME");
    name = name ? name : "ane";
    char *destination = NULL;
    memcpy((void *)&destination, argument + 24, sizeof destination);
    size_t room = fake_get(argument, 16, 8);
    for (size_t i = 0; i < room; i++) /* the kernel leaves it unterminated */
        destination[i] = *(i < strlen(name) ? &name[i] : "#");
    fake_put(argument, 0, 4, (uint64_t)fake_setting("FAKE_ANE_MAJOR", 1));
    fake_put(argument, 16, 8, strlen(name));
    return 0;
}

static int allocate(int fd, uint8_t *argument)
{
    int64_t bytes = align_up((int64_t)fake_get(argument, 8, 8), FAKE_PAGE_BYTES);
    if (fake_get(argument, 4, 4) != 0 || bytes <= 0 || (has_firmware() && bytes > GIB))
        return EINVAL;
    if (fake_setting("FAKE_ANE_STUCK", 0))
        return ENODEV;
    uint32_t handle = ++driver.allocations;
    if (handle == fake_setting("FAKE_ANE_FAIL_ALLOCATION", 0) || handle >= MOST_BUFFERS)
        return ENOMEM;
    struct fake_buffer *buffer = &driver.buffers[handle];
    buffer->owner = fd;
    buffer->offset = align_up(driver.memory_bytes, sysconf(_SC_PAGESIZE));
    driver.memory_bytes = buffer->offset + bytes;
    if (ftruncate(driver.memory, driver.memory_bytes) != 0)
        return ENOMEM;
    int error = fake_allocate_inner(bytes, &buffer->inner);
    bool unmappable = handle == fake_setting("FAKE_ANE_FAIL_MAP", 0);
    fake_put(argument, 0, 4, handle);
    fake_put(argument, 16, 8, (uint64_t)buffer->offset + unmappable);
    return error;
}

static int release(int fd, const uint8_t *argument)
{
    struct fake_buffer *buffer = fake_buffer_of(fd, fake_get(argument, 0, 4));
    if (!buffer || fake_get(argument, 4, 4) != 0)
        return EINVAL;
    driver.device->release(driver.device, &buffer->inner);
    *buffer = (struct fake_buffer){0};
    return 0;
}

int fake_run(struct submission *submission, struct fake_buffer *const bound[SLOT_COUNT + 1])
{
    for (size_t i = 0; i <= SLOT_COUNT; i++) {
        if (!bound[i])
            continue;
        const struct device_buffer *inner = &bound[i]->inner;
        *(i < SLOT_COUNT ? &submission->handles[i] : &submission->bootstrap) = inner->handle;
        if (fake_read(inner->memory, (uint64_t)inner->bytes, bound[i]->offset))
            return EIO;
    }
    if (++driver.submissions == fake_setting("FAKE_ANE_TERMINATE", 0))
        (void)kill(getpid(), SIGTERM);
    if (submission->task_count >= fake_setting("FAKE_ANE_TIME_OUT", MAX_TASKS + 1))
        return ETIMEDOUT;
    if (submission->task_count >= fake_setting("FAKE_ANE_IGNORE", MAX_TASKS + 1))
        return 0;
    int error = driver.emulator->submit(driver.device, submission, &driver.diag);
    for (size_t i = SLOT_SCRATCH; i < SLOT_COUNT && !error; i++)
        if (bound[i])
            error = file_write_at(driver.memory, bound[i]->inner.memory,
                                  (size_t)bound[i]->inner.bytes, bound[i]->offset);
    return error;
}

static int submit(int fd, const uint8_t *argument)
{
    struct submission submission = {
        .task_bytes = fake_get(argument, 0, 8),
        .task_count = (uint32_t)fake_get(argument, 8, 4),
        .first_task_bytes = (uint32_t)fake_get(argument, 12, 4),
    };
    /* The second rule is that of aurora-silicon/linux alone. */
    if (fake_get(argument, 148, 4) != 0 ||
        submission.task_bytes < (uint64_t)submission.task_count * submission.first_task_bytes)
        return EINVAL;

    struct fake_buffer *bound[SLOT_COUNT + 1] = {0}; /* the bootstrap's follows the slots' */
    for (size_t i = 0; i <= SLOT_COUNT; i++) {
        uint64_t handle = fake_get(argument, 16 + 4 * i, 4);
        bound[i] = fake_buffer_of(fd, handle);
        if (handle && !bound[i])
            return EINVAL;
    }
    return fake_run(&submission, bound);
}

static bool is_node(int fd)
{
    struct stat given;
    struct stat ours;
    return driver.arena && fstat(fd, &given) == 0 && fstat(driver.memory, &ours) == 0 &&
           given.st_dev == ours.st_dev && given.st_ino == ours.st_ino;
}

static int open_node(const char *path)
{
    char ours[64];
    (void)snprintf(ours, sizeof ours, "/dev/accel/accel%ld", fake_setting("FAKE_ANE_NODE", 0));
    if (strcmp(path, ours) != 0) {
        errno = ENOENT;
        return -1;
    }
    if (!driver.arena) {
        enum driver_abi abi = has_firmware() ? DRIVER_ABI_FIRMWARE : DRIVER_ABI_ANE_ACCEL;
        struct emulator_options options = {.target = chip_with_driver(abi), .threads = 1};
        driver.arena = arena_create();
        driver.diag = (struct diag){.sink = diag_to_stream, .context = stderr};
        driver.emulator = emulator_open(driver.arena, &options, &driver.diag);
        driver.device = &driver.emulator->device;
        driver.memory = memfd_create(MEMORY_NAME, MFD_CLOEXEC);
    }
    return dup(driver.memory);
}

static int open_file(int folder, const char *path, int flags, va_list arguments)
{
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    unsigned mode = creates ? va_arg(arguments, unsigned) : 0;
    if (strncmp(path, "/dev/accel/", strlen("/dev/accel/")) == 0)
        return open_node(path);
    return (int)syscall(SYS_openat, folder, path, flags, mode);
}

/* A program calls `open` by one of several names, according to how it was compiled. The header
 * would rename ours likewise, so each is given its symbol by a label. */
#define OPENER(name, folder, ...)                                                                  \
    EXPORTED int fake_##name(__VA_ARGS__, int flags, ...) __asm__(#name);                          \
    EXPORTED int fake_##name(__VA_ARGS__, int flags, ...)                                          \
    {                                                                                              \
        va_list arguments;                                                                         \
        va_start(arguments, flags);                                                                \
        int fd = open_file(folder, path, flags, arguments);                                        \
        va_end(arguments);                                                                         \
        return fd;                                                                                 \
    }
OPENER(open, AT_FDCWD, const char *path)
OPENER(open64, AT_FDCWD, const char *path)
OPENER(__open_2, AT_FDCWD, const char *path)
OPENER(__open64_2, AT_FDCWD, const char *path)
OPENER(openat, folder, int folder, const char *path)
OPENER(openat64, folder, int folder, const char *path)

EXPORTED int ioctl(int fd, unsigned long request, ...);
EXPORTED int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    uint8_t *argument = va_arg(arguments, uint8_t *);
    va_end(arguments);
    if (!is_node(fd))
        return (int)syscall(SYS_ioctl, fd, request, argument);

    errno = request == 0xc0406400   ? report_version(argument)
            : request == 0xc0186441 ? allocate(fd, argument)
            : request == 0xc0086442 ? release(fd, argument)
            : has_firmware()        ? fake_firmware_call(fd, request, argument)
            : request == 0xc0986443 ? submit(fd, argument)
                                    : ENOTTY;
    return errno ? -1 : 0;
}

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < FAKE_DESCRIPTORS; fd++)
        count += fd != driver.memory && is_node(fd);
    return count;
}

static int count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps)
        return -1;
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);)
        count += strstr(line, "memfd:" MEMORY_NAME) != NULL;
    (void)fclose(maps);
    return count;
}

__attribute__((destructor)) static void report_leaks(void)
{
    if (!driver.arena)
        return;
    int buffers = 0;
    for (uint32_t handle = 0; handle < MOST_BUFFERS; handle++)
        buffers += driver.buffers[handle].inner.handle != 0;
    (void)fprintf(stderr,
                  "fake ane: %u allocations, %u submissions; "
                  "leaked %d buffers, %d mappings, %d descriptors\n",
                  driver.allocations, driver.submissions, buffers, count_mappings(),
                  count_descriptors());
    arena_destroy(driver.arena);
    (void)syscall(SYS_close, driver.memory);
    memset(&driver, 0, sizeof driver);
}

EXPORTED int close(int fd)
{
    bool was_node = is_node(fd);
    int status = (int)syscall(SYS_close, fd);
    bool last = was_node && count_descriptors() == 0;
    if (was_node && has_firmware())
        fake_firmware_close(fd, last);
    if (last)
        report_leaks();
    return status;
}
