/* The task manager: takes register writes, and on the doorbell loads and runs a queue's tasks. */
#include "runtime/emulator/manager.h"

#include <string.h>

#include "hw/rules.h"
#include "runtime/emulator/engines.h"

enum {
    REGISTER_BYTES = QUEUES + QUEUE_COUNT * QUEUE_BYTES - MANAGER_ADDRESS,
    MOST_LOADED = 64,
};

/* More than the chip that the Linux driver runs can do in the second that it waits. */
#define DEFAULT_WORK_LIMIT 0x1p43

/* What the registers say at the doorbell. */
struct order {
    uint32_t bases[SLOT_COUNT];
    uint32_t first_address, info, network;
};

/* A job that has passed every check. They hold for as long as the order and the bytes are the
 * same, since memory that has been written stays so. */
struct loaded {
    struct order order;
    struct job job;
    struct slot_base first;
    const uint8_t *task_copy, *first_copy;
    size_t task_bytes, first_bytes;
    bool has_run;
};

struct manager {
    struct arena *arena;
    struct emulator_options options;
    const struct address_space *space;
    struct machine *machine;
    uint8_t *l2;
    uint32_t registers[REGISTER_BYTES / 4];

    struct loaded *loaded[MOST_LOADED];
    size_t next_evicted;

    /* The doorbell being answered. */
    struct order order;
    struct arena *loading;
    struct diag *diag;
    bool stuck;
};

static uint32_t *chip_register(struct manager *manager, uint32_t offset)
{
    return &manager->registers[(offset - MANAGER_ADDRESS) / 4];
}

static bool is_register(uint32_t offset)
{
    return offset >= MANAGER_ADDRESS && offset - MANAGER_ADDRESS < REGISTER_BYTES &&
           offset % 4 == 0;
}

void manager_reset(struct manager *manager)
{
    memset(manager->registers, 0, sizeof manager->registers);
    *chip_register(manager, MANAGER_STATUS) = STATUS_IDLE;
}

struct manager *manager_create(struct arena *arena, const struct emulator_options *options,
                               const struct address_space *space)
{
    struct manager *manager = NEW(arena, struct manager);
    *manager = (struct manager){.arena = arena, .options = *options, .space = space};
    manager->machine =
        machine_create(arena, options->threads, options->plain ? loops_plain() : loops_best());
    manager->l2 = arena_array(arena, L2_BYTES + OVERREAD_BYTES, 1);
    manager_reset(manager);
    return manager;
}

static void evict(struct manager *manager, size_t index)
{
    if (manager->loaded[index])
        arena_destroy(manager->loaded[index]->job.arena);
    manager->loaded[index] = NULL;
}

void manager_forget(struct manager *manager, const struct mapping *mapping)
{
    for (size_t i = 0; i < MOST_LOADED; i++) {
        const struct loaded *loaded = manager->loaded[i];
        bool uses = loaded && loaded->first.mapping == mapping;
        for (int slot = 0; loaded && slot < SLOT_COUNT; slot++)
            uses |= loaded->job.slots[slot].mapping == mapping;
        if (uses)
            evict(manager, i);
    }
}

static struct slot_base translate(const struct manager *manager, uint32_t address)
{
    struct mapping *mapping = space_by_address(manager->space, address);
    if (!mapping || address - mapping->address > mapping->bytes)
        return (struct slot_base){0};
    return (struct slot_base){mapping, address - mapping->address};
}

static int64_t bound_bytes(const struct slot_base *binding)
{
    return binding->mapping ? binding->mapping->bytes - binding->offset : 0;
}

static const uint8_t *bound_memory(const struct slot_base *binding)
{
    return binding->mapping->memory + binding->offset;
}

/* The tasks lie between the bases of slots 0 and 1, but the first comes from the queue's own
 * address, where the driver has put a copy. */
static bool fetch_tasks(struct manager *manager, struct loaded *loaded)
{
    const struct order *order = &loaded->order;
    struct job *job = &loaded->job;
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        job->slots[slot] = translate(manager, order->bases[slot]);
    loaded->first = translate(manager, order->first_address);
    loaded->task_bytes = order->bases[SLOT_CONSTANTS] - order->bases[SLOT_TASKS];
    loaded->first_bytes = 4 * (((size_t)order->info >> 16) + 1);
    const struct slot_base *tasks = &job->slots[SLOT_TASKS];
    if (!tasks->mapping || !loaded->first.mapping ||
        (int64_t)loaded->task_bytes > bound_bytes(tasks) ||
        (int64_t)loaded->first_bytes > bound_bytes(&loaded->first) ||
        loaded->first_bytes > loaded->task_bytes)
        return diag_error(job->diag, NULL, "task 0: the queue's tasks lie outside their buffers");
    loaded->task_copy = arena_copy(job->arena, bound_memory(tasks), loaded->task_bytes);
    loaded->first_copy = arena_copy(job->arena, bound_memory(&loaded->first), loaded->first_bytes);

    uint8_t *bytes = arena_copy(job->arena, loaded->task_copy, loaded->task_bytes);
    memcpy(bytes, loaded->first_copy, loaded->first_bytes);
    job->count = order->info & 0xffff;
    struct task_stream stream = {.bytes = bytes,
                                 .size = loaded->task_bytes,
                                 .first_task_size = loaded->first_bytes,
                                 .task_count = job->count};
    job->tasks = tasks_decode(job->arena, job->target, &stream, job->diag);
    if (!job->tasks)
        return false;

    uint32_t *network = &job->tasks[0].header.network_id;
    if (job->target->launch.checks_network && *network != order->network)
        return job_fault(job, job->tasks, network, "the queue runs network 0x%x, not 0x%x",
                         order->network, *network);
    return true;
}

static bool check_job(struct manager *manager, struct job *job)
{
    int64_t slot_bytes[SLOT_COUNT];
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        slot_bytes[slot] = bound_bytes(&job->slots[slot]);
    if (!tasks_check(job->target, job->tasks, job->count, slot_bytes, job->diag) ||
        !job_check_supported(job))
        return false;
    manager->stuck = job_work(job) > (manager->options.work_limit > 0 ? manager->options.work_limit
                                                                      : DEFAULT_WORK_LIMIT);
    return !manager->stuck && job_place(job, manager->l2) && job_check_hazards(job);
}

static bool is_unchanged(const struct loaded *loaded)
{
    return memcmp(loaded->task_copy, bound_memory(&loaded->job.slots[SLOT_TASKS]),
                  loaded->task_bytes) == 0 &&
           memcmp(loaded->first_copy, bound_memory(&loaded->first), loaded->first_bytes) == 0;
}

/* NULL after a fault. */
static struct loaded *load(struct manager *manager)
{
    size_t place = MOST_LOADED;
    for (size_t i = 0; i < MOST_LOADED; i++) {
        struct loaded *loaded = manager->loaded[i];
        if (loaded && memcmp(&loaded->order, &manager->order, sizeof manager->order) == 0) {
            if (is_unchanged(loaded))
                return loaded;
            evict(manager, i);
        }
        if (!manager->loaded[i])
            place = i;
    }
    if (place == MOST_LOADED)
        evict(manager, place = manager->next_evicted++ % MOST_LOADED);

    manager->loading = arena_child(manager->arena);
    struct loaded *loaded = NEW(manager->loading, struct loaded);
    loaded->order = manager->order;
    loaded->job = (struct job){
        .arena = manager->loading, .target = manager->options.target, .diag = manager->diag};
    if (!fetch_tasks(manager, loaded) || !check_job(manager, &loaded->job))
        return NULL;
    manager->loading = NULL;
    return manager->loaded[place] = loaded;
}

static bool run_order(void *context)
{
    struct manager *manager = context;
    struct loaded *loaded = load(manager);
    if (!loaded)
        return false;
    struct job *job = &loaded->job;
    job->diag = manager->diag;
    for (size_t i = 0; i < job->count; i++) {
        struct run run = {.machine = manager->machine,
                          .loops = manager->machine->loops,
                          .job = job,
                          .placed = &job->placed[i],
                          .task = &job->tasks[i]};
        if (!run_task(&run))
            return false;
        if (run.overflowed && manager->options.watcher)
            manager->options.watcher(manager->options.context, i);
    }
    if (!loaded->has_run)
        job_mark_written(job);
    loaded->has_run = true;
    return true;
}

static void ring(struct manager *manager, uint32_t value, struct diag *diag)
{
    uint32_t queue = QUEUES + (value >> 8) % QUEUE_COUNT * QUEUE_BYTES;
    uint32_t network = *chip_register(manager, queue + QUEUE_NETWORK);
    manager->order = (struct order){.first_address = *chip_register(manager, MANAGER_ADDRESS),
                                    .info = *chip_register(manager, MANAGER_INFO),
                                    .network = network >> 8 & 0xff};
    memcpy(manager->order.bases, chip_register(manager, queue + QUEUE_SLOTS),
           sizeof manager->order.bases);
    if (value >> 8 >= QUEUE_COUNT ||
        !(*chip_register(manager, MANAGER_CONTROL) & CONTROL_QUEUES_ON) ||
        !*chip_register(manager, queue + QUEUE_STATUS) || !(network & 1) ||
        (value & 0xff) != *chip_register(manager, queue + QUEUE_PRIORITY) ||
        (manager->order.info & 0xffff) == 0) {
        diag_error(diag, NULL, "doorbell (0x%x): 0x%x names no queue that is ready",
                   MANAGER_DOORBELL, value);
        return;
    }

    manager->diag = diag;
    manager->stuck = false;
    bool finished = arena_try(manager->arena, diag, run_order, manager);
    arena_destroy(manager->loading);
    manager->loading = NULL;
    *chip_register(manager, MANAGER_STATUS) = manager->stuck ? 0 : STATUS_IDLE;
    for (uint32_t line = 0; finished && line < EVENT_LINES; line++) {
        uint32_t *event = chip_register(manager, MANAGER_EVENTS + line * EVENT_LINE_BYTES);
        event[0]++;
        event[1] =
            EVENT_FINISHED | manager->order.network << 16 | ((manager->order.info & 0xffff) - 1);
    }
}

uint32_t manager_read(struct manager *manager, uint32_t offset)
{
    if (!is_register(offset))
        return 0;
    /* Reading an event's last word removes it. */
    for (uint32_t line = 0; line < EVENT_LINES; line++) {
        uint32_t events = MANAGER_EVENTS + line * EVENT_LINE_BYTES;
        if (offset == events + EVENT_LINE_BYTES - 4 && *chip_register(manager, events) > 0)
            --*chip_register(manager, events);
    }
    return *chip_register(manager, offset);
}

void manager_write(struct manager *manager, uint32_t offset, uint32_t value, struct diag *diag)
{
    if (!is_register(offset))
        diag_error(diag, NULL, "there is no register at 0x%x", offset);
    else if (offset == MANAGER_DOORBELL)
        ring(manager, value, diag);
    else
        *chip_register(manager, offset) = value;
}
