/* The emulator's driver half. It gets what the Linux driver gets, buffers and a submission, and
 * like it only programs a task queue and rings the doorbell: it never looks at a task. */
#include <errno.h>
#include <inttypes.h>

#include "runtime/emulator/manager.h"

enum { QUEUE = 4, NETWORK = 0x40, MOST_FIRST_TASK_BYTES = 0x40000 };

static const uint32_t priorities[QUEUE_COUNT] = {1, 2, 3, 4, 5, 6, 0x1e, 0x1f};

struct emulator {
    const struct chip *target;
    struct address_space space;
    struct manager *manager;
};

static int allocate(struct device *device, int64_t bytes, struct device_buffer *buffer,
                    struct diag *diag)
{
    struct emulator *emulator = device->driver;
    struct mapping *mapping = NULL;
    int error = bytes > 0 ? space_map(&emulator->space, bytes, &mapping) : EINVAL;
    if (error) {
        diag_error(diag, NULL, "cannot allocate %" PRId64 " bytes on the emulator: %s", bytes,
                   error == ENOSPC   ? "out of device address space"
                   : error == ENOMEM ? "out of memory"
                                     : "a buffer cannot be empty");
        return error;
    }
    *buffer = (struct device_buffer){mapping->handle, mapping->memory, bytes};
    return 0;
}

static void release(struct device *device, struct device_buffer *buffer)
{
    struct emulator *emulator = device->driver;
    struct mapping *mapping = space_by_handle(&emulator->space, buffer->handle);
    if (mapping) {
        manager_forget(emulator->manager, mapping);
        space_unmap(&emulator->space, mapping);
    }
    *buffer = (struct device_buffer){0};
}

static void written(struct device *device, const struct device_buffer *buffer, int64_t offset,
                    int64_t bytes)
{
    struct emulator *emulator = device->driver;
    struct mapping *mapping = space_by_handle(&emulator->space, buffer->handle);
    if (mapping && offset >= 0 && offset < mapping->bytes && bytes > 0)
        mapping_mark_written(mapping, offset, min64(bytes, mapping->bytes - offset));
}

static void power_up(struct manager *manager, struct diag *diag)
{
    manager_write(manager, MANAGER_CONTROL,
                  manager_read(manager, MANAGER_CONTROL) | CONTROL_QUEUES_ON, diag);
    for (uint32_t queue = 0; queue < QUEUE_COUNT; queue++)
        manager_write(manager, QUEUES + queue * QUEUE_BYTES + QUEUE_PRIORITY, priorities[queue],
                      diag);
    manager_write(manager, MANAGER_EVENT_MASK, 0x04000000, diag);
    manager_write(manager, MANAGER_LINE_MASK, 6, diag);
}

/* Why the driver would refuse the submission, or NULL. */
static const char *refusal(const struct emulator *emulator, const struct submission *submission)
{
    const struct address_space *space = &emulator->space;
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        if (submission->handles[slot] && !space_by_handle(space, submission->handles[slot]))
            return "a handle names no buffer";
    const struct mapping *tasks = space_by_handle(space, submission->handles[SLOT_TASKS]);
    if (!tasks || submission->handles[SLOT_CONSTANTS])
        return "slot 0 must have a buffer, and slot 1 must not";
    if (submission->task_bytes == 0 ||
        submission->task_bytes >= (uint64_t)align_up(tasks->bytes, DEVICE_PAGE_BYTES))
        return "the tasks must take some of slot 0, and not all";
    if (submission->task_count == 0 || submission->task_count > MAX_TASKS)
        return "there must be from 1 to 65,535 tasks";
    if (!emulator->target->launch.bootstraps)
        return NULL;
    const struct mapping *bootstrap = space_by_handle(space, submission->bootstrap);
    if (!bootstrap)
        return "there is no bootstrap buffer";
    if (submission->first_task_bytes == 0 || submission->first_task_bytes % 4 ||
        submission->first_task_bytes > min64(bootstrap->bytes, MOST_FIRST_TASK_BYTES))
        return "the first task must be whole words that fit the bootstrap buffer";
    return NULL;
}

static uint32_t address_of(const struct emulator *emulator, uint32_t handle)
{
    return handle ? space_by_handle(&emulator->space, handle)->address : 0;
}

static void start(const struct emulator *emulator, const struct submission *submission,
                  struct diag *diag)
{
    struct manager *manager = emulator->manager;
    uint32_t queue = QUEUES + QUEUE * QUEUE_BYTES;
    uint32_t tasks = address_of(emulator, submission->handles[SLOT_TASKS]);
    manager_write(manager, queue + QUEUE_STATUS, 1, diag);
    for (uint32_t slot = 0; slot < SLOT_COUNT; slot++) {
        uint32_t base = slot == SLOT_CONSTANTS
                            ? tasks + (uint32_t)align_up((int64_t)submission->task_bytes, 16)
                            : address_of(emulator, submission->handles[slot]);
        manager_write(manager, queue + QUEUE_SLOTS + 4 * slot, base, diag);
    }
    /* Without a bootstrap the stream is read from its start, and each task gives its own length. */
    bool bootstraps = emulator->target->launch.bootstraps;
    manager_write(manager, queue + QUEUE_SIZE,
                  bootstraps ? (submission->first_task_bytes / 4 - 1) << 16 : 0, diag);
    manager_write(manager, queue + QUEUE_ADDRESS,
                  bootstraps ? address_of(emulator, submission->bootstrap) : tasks, diag);
    manager_write(manager, queue + QUEUE_NETWORK, NETWORK << 8 | 1, diag);

    manager_write(manager, MANAGER_ADDRESS, manager_read(manager, queue + QUEUE_ADDRESS), diag);
    manager_write(manager, MANAGER_INFO,
                  manager_read(manager, queue + QUEUE_SIZE) | submission->task_count, diag);
    manager_write(manager, MANAGER_DOORBELL, QUEUE << 8 | priorities[QUEUE], diag);
}

/* Takes every event. True if both lines reported the end of the last task. */
static bool collect_events(struct manager *manager, uint32_t task_count, struct diag *diag)
{
    int lines_finished = 0;
    for (uint32_t line = 0; line < EVENT_LINES; line++) {
        uint32_t events = MANAGER_EVENTS + line * EVENT_LINE_BYTES;
        bool finished = false;
        while (manager_read(manager, events) > 0) {
            finished |= manager_read(manager, events + 4) ==
                        (EVENT_FINISHED | NETWORK << 16 | (task_count - 1));
            for (uint32_t word = 8; word < EVENT_LINE_BYTES; word += 4)
                manager_read(manager, events + word);
        }
        lines_finished += finished;
    }
    manager_write(manager, MANAGER_ACKNOWLEDGE, ACKNOWLEDGE_EVENTS, diag);
    return lines_finished == EVENT_LINES;
}

static int submit(struct device *device, const struct submission *submission, struct diag *diag)
{
    struct emulator *emulator = device->driver;
    struct manager *manager = emulator->manager;
    const char *reason = refusal(emulator, submission);
    if (reason) {
        diag_error(diag, NULL, "the emulator refuses the submission: %s", reason);
        return EINVAL;
    }
    start(emulator, submission, diag);
    if (!(manager_read(manager, MANAGER_STATUS) & STATUS_IDLE)) {
        diag_error(diag, NULL,
                   "the program timed out: it is more work than fits the driver's one second");
        manager_reset(manager);
        power_up(manager, diag);
        return ETIMEDOUT;
    }
    bool finished = collect_events(manager, submission->task_count, diag);
    manager_write(manager, QUEUES + QUEUE * QUEUE_BYTES + QUEUE_STATUS, 0, diag);
    return finished ? 0 : EIO;
}

static void unmap_all(void *resource)
{
    struct address_space *space = resource;
    while (space->first)
        space_unmap(space, space->first);
}

struct submit_device *emulator_open(struct arena *arena, const struct emulator_options *options,
                                    struct diag *diag)
{
    if (options->window_bytes < 0 || options->window_bytes > ADDRESS_WINDOW_BYTES) {
        diag_error(diag, NULL, "the emulator's address window is at most 3.5 GiB");
        return NULL;
    }
    struct emulator *emulator = NEW(arena, struct emulator);
    emulator->target = options->target;
    emulator->space.window_bytes =
        options->window_bytes ? options->window_bytes : ADDRESS_WINDOW_BYTES;
    arena_defer(arena, unmap_all, &emulator->space);
    emulator->manager = manager_create(arena_child(arena), options, &emulator->space);
    power_up(emulator->manager, diag);
    struct device buffers = {.name = "emulator",
                             .driver = emulator,
                             .allocate = allocate,
                             .release = release,
                             .written = written};
    return submit_device_create(arena, buffers, options->target, submit);
}
