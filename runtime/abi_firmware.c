/* Major version 2 of the Linux driver. Turns a program into the six sections that the firmware
 * loads, and a run's bindings into its list of buffers. The layouts are those of ane_accel.h and
 * libane in joshuaswarren/omarchy-ane, whose authors found them by trial.
 *
 * Three things shape this file:
 *  - One refusal by the firmware blocks the engine until a reboot, so `refusal` goes first.
 *  - The firmware reads sections in place, so a step and its prefill name one buffer of constants.
 *  - Only closing the node unloads a program, and on older drivers nothing does. But the driver
 *    knows a program by its bytes, so nothing here may vary from one opening to the next. */
#include "runtime/abi_firmware.h"

#include <errno.h>
#include <string.h>

#include "support/bytes.h"

enum {
    PAGE_BYTES = 16 * 1024,
    GUARD_BYTES = PAGE_BYTES, /* the engine was seen to fault just past the end of a surface */
    PRIORITY = 2,
    TIME_OUT_MS = 5000, /* the most that aurora-silicon/linux allows */
};

/* Ids are only labels, but these are the ones that have run. */
enum { FIRST_OUTPUT_ID = 4, OTHER_SURFACE_IDS = 5, SCRATCH_ID = 0x40 };

enum section_id {
    SECTION_BUFFERS = 1, /* "generic" */
    SECTION_CONSTANTS = 2,
    SECTION_TASKS = 3,
    SECTION_SLOTS = 4, /* "operation" */
    SECTION_PROCEDURE = 5,
    SECTION_TASK_COUNT = 7, /* "task properties" */
};

enum {
    SECTION_COUNT = 6,
    BUFFERS_HEAD_BYTES = 0x208,
    BUFFERS_ENTRY_BYTES = 0x30,
    SLOTS_BYTES = 0x410,
    PROCEDURE_BYTES = 0x38,
    TASK_COUNT_BYTES = 0x28,
};

/* A task stream as the firmware walks it. */
enum {
    STREAM_HEAD_BYTES = 16,
    TASK_ALIGNMENT = 16,
    TASK_HEADER_BYTES = 32,
    TASK_EVENTS_AT = 8,
    TASK_LIVE_L2_AT = 24,
    EVENTS_OPEN = 0x08,
    EVENTS_CLOSE = 0x22,
};

enum buffer_type { TYPE_INPUT, TYPE_OUTPUT };

struct section_entry {
    uint32_t id, handle;
    uint64_t bytes, offset;
};

struct buffer_entry {
    uint32_t id, handle, type, flags;
    uint64_t reserved, bytes;
};

struct load_request {
    uint64_t sections, binds; /* no driver uses the binds */
    uint32_t section_count, bind_count, program, pad;
};

struct process_request {
    uint32_t program, process;
};

struct execute_request {
    uint32_t program, process, priority, time_out_ms, buffer_count, pad;
    uint64_t buffers;
};

/* Linux's _IOWR, spelt out because the compiler asks this file for sizes on every system. */
#define REQUEST(number, type) (3UL << 30 | sizeof(type) << 16 | (unsigned long)'d' << 8 | (number))
#define CALL_LOAD REQUEST(0x44, struct load_request)
#define CALL_CREATE_PROCESS REQUEST(0x45, struct process_request)
#define CALL_EXECUTE REQUEST(0x46, struct execute_request)

struct firmware_device {
    struct device device;  /* first, so that the two convert */
    struct device buffers; /* allocates without a guard page */
    struct arena *arena;
    firmware_call *call;
};

/* A program, and what the firmware knows it by. */
struct tenant {
    const struct program *program;
    struct process_request ids;
    struct buffer_entry buffers[SLOT_COUNT]; /* inputs, outputs, scratch; without handles */
    int slots[SLOT_COUNT];                   /* of each of those */
    uint32_t buffer_count;
};

/* All its programs are in the firmware at once. The occupant is only the one that runs next. */
struct firmware_home {
    struct program_home home; /* first, so that the two convert */
    struct tenant *tenants;
    size_t count;
    const struct tenant *current;
};

/* Sets `*end` to where the last task ends, or returns why the stream must not be loaded. */
static const char *walk_tasks(const struct task_stream *stream, size_t *end)
{
    *end = STREAM_HEAD_BYTES;
    for (size_t i = 0; i < stream->task_count; i++) {
        size_t start = (size_t)align_up((int64_t)*end, TASK_ALIGNMENT);
        if (start + TASK_HEADER_BYTES > stream->size)
            return "it has fewer tasks than it states";
        const uint8_t *task = stream->bytes + start;
        *end = start + 4 * (size_t)(load32(task) >> 16 & 0x7ff);
        if (*end < start + TASK_HEADER_BYTES || *end > stream->size)
            return "a task's length is wrong";
        /* aurora-silicon/linux reports that other marks stop the firmware after the run. */
        bool last = i + 1 == stream->task_count;
        if (load32(task + TASK_EVENTS_AT) !=
            ((i == 0 ? EVENTS_OPEN : 0U) | (last ? EVENTS_CLOSE : 0U)))
            return "its tasks' events do not mark just its start and its end";
        if (last && load32(task + TASK_LIVE_L2_AT) != 0)
            return "its last task keeps data in L2";
    }
    return stream->task_count ? NULL : "it has no tasks";
}

/* The firmware's other checks are on words that the writers below make, and always pass. */
static const char *refusal(const struct program *program)
{
    bool has_buffers = program->scratch_bytes > 0;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        if (program->slots[slot] != NO_SURFACE && slot <= SLOT_SCRATCH)
            return "a tensor is in a reserved slot";
        has_buffers |= program->slots[slot] != NO_SURFACE;
    }
    size_t end = 0;
    return has_buffers ? walk_tasks(&program->stream, &end) : "it has no tensors";
}

static int64_t buffer_room(const struct device *device, int64_t bytes)
{
    (void)device;
    return bytes ? align_up(bytes, PAGE_BYTES) + GUARD_BYTES : 0;
}

static int64_t constants_bytes(const struct program *program)
{
    return program->constant_bytes ? program->constant_bytes : PAGE_BYTES;
}

/* The programs share their constants. Every other section but the tasks fits one page. */
static int64_t home_room(const struct device *device, const struct program *programs, size_t count)
{
    int64_t room = buffer_room(device, constants_bytes(programs));
    for (size_t i = 0; i < count; i++)
        room += buffer_room(device, (int64_t)programs[i].stream.size) +
                (SECTION_COUNT - 2) * buffer_room(device, PAGE_BYTES);
    return room;
}

static int allocate(struct device *device, int64_t bytes, struct device_buffer *buffer,
                    struct diag *diag)
{
    struct device *buffers = &((struct firmware_device *)device)->buffers;
    int error = buffers->allocate(buffers, buffer_room(device, bytes), buffer, diag);
    if (error == ENOMEM || error == ENOSPC)
        diag_note(diag, NULL,
                  "programs that were loaded earlier can hold the engine's memory until a reboot");
    if (!error)
        buffer->bytes = bytes;
    return error;
}

static const char *problem(unsigned long request, int error)
{
    if (error == ETIMEDOUT && request == CALL_EXECUTE)
        return "the program timed out after five seconds, or an earlier one failed; the driver has "
               "quarantined the engine, which is stuck until a reboot";
    switch (error) {
    case ETIMEDOUT:
    case ENODEV:
        return "the driver has quarantined the engine after a refusal or a time-out by its "
               "firmware; it is stuck until a reboot";
    case EPROTO:
        return "the firmware refused the program, and the engine is stuck until a reboot; "
               "please report this";
    case ENOSPC:
        return "the firmware's table of programs, which all processes share, is full; close "
               "other models, or reboot if the driver is one that never unloads a program";
    case EBUSY:
        return "the firmware is not taking commands; if that lasts, reboot";
    case EINVAL:
        return "the driver refused the program";
    case EIO:
        return "the engine faulted, and may need a reboot; the kernel's log has the details";
    default:
        return strerror(error);
    }
}

static int ask(struct device *device, unsigned long request, void *argument, struct diag *diag)
{
    int error = ((struct firmware_device *)device)->call(device, request, argument);
    if (error)
        diag_error(diag, NULL, "%s: %s", device->name, problem(request, error));
    return error;
}

static void add_buffer(struct tenant *tenant, int slot, int id, enum buffer_type type,
                       int64_t bytes)
{
    tenant->slots[tenant->buffer_count] = slot;
    tenant->buffers[tenant->buffer_count++] = (struct buffer_entry){
        .id = (uint32_t)id, .type = type, .bytes = (uint64_t)align_up(max64(bytes, 1), PAGE_BYTES)};
}

/* Scratch counts as an input. But every program on record has an output, so where a program only
 * hands values on to the next, scratch is that. */
static void list_buffers(struct tenant *tenant, const struct model *file)
{
    const struct program *program = tenant->program;
    bool has_output = false;
    int next_id = OTHER_SURFACE_IDS;
    tenant->buffer_count = 0;
    for (enum buffer_type type = TYPE_INPUT; type <= TYPE_OUTPUT; type++) {
        for (int slot = 0; slot < SLOT_COUNT; slot++) {
            if (program->slots[slot] == NO_SURFACE)
                continue;
            const struct surface *surface = &file->surfaces[program->slots[slot]];
            bool is_output = surface->is_cache || (surface->role & ROLE_OUTPUT);
            if (is_output != (type == TYPE_OUTPUT))
                continue;
            int id = is_output && !has_output ? FIRST_OUTPUT_ID : next_id++;
            add_buffer(tenant, slot, id, type, surface->bytes);
            has_output |= is_output;
        }
    }
    if (program->scratch_bytes > 0)
        add_buffer(tenant, SLOT_SCRATCH, SCRATCH_ID, has_output ? TYPE_INPUT : TYPE_OUTPUT,
                   program->scratch_bytes);
}

/* Each writer gets zeros. Numbers without a name are libane's, and their meaning is unknown. */

static void write_buffers(uint8_t *to, const struct tenant *tenant)
{
    store32(to, 1);
    store32(to + 4, 0x10);
    store32(to + BUFFERS_HEAD_BYTES - 4, tenant->buffer_count);
    for (size_t i = 0; i < tenant->buffer_count; i++) {
        const struct buffer_entry *buffer = &tenant->buffers[i];
        uint8_t *entry = to + BUFFERS_HEAD_BYTES + i * BUFFERS_ENTRY_BYTES;
        store32(entry, 1);
        store32(entry + 4, buffer->id);
        store32(entry + 8, buffer->type);
        store32(entry + 0x10, buffer->type + 1);
        store64(entry + 0x20, (int64_t)buffer->bytes);
        store32(entry + 0x28, 0xffff);
    }
}

/* Pairs of a slot and the id of its buffer or section. */
static void write_slots(uint8_t *to, const struct tenant *tenant)
{
    int64_t pairs = 0;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        uint32_t id = slot == SLOT_CONSTANTS ? SECTION_CONSTANTS : 0;
        for (size_t i = 0; i < tenant->buffer_count; i++)
            if (tenant->slots[i] == slot)
                id = tenant->buffers[i].id;
        if (!id)
            continue;
        store32(to + 0x10 + 8 * pairs, slot);
        store32(to + 0x14 + 8 * pairs++, id);
    }
    store32(to, 1);
    store32(to + 0xc, pairs);
}

static void write_procedure(uint8_t *to)
{
    static const uint32_t words[PROCEDURE_BYTES / 4] = {1, 0, 0x18, 0, 0x20, 0,          1,
                                                        3, 0, 0,    1, 0,    0xffffffff, 4};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        store32(to + 4 * i, words[i]);
}

static void write_section(uint8_t *to, enum section_id id, const struct tenant *tenant,
                          size_t task_bytes)
{
    const struct task_stream *stream = &tenant->program->stream;
    switch (id) {
    case SECTION_BUFFERS:
        write_buffers(to, tenant);
        break;
    case SECTION_TASKS: /* the stream's head must be zero, unlike in a container */
        memcpy(to + STREAM_HEAD_BYTES, stream->bytes + STREAM_HEAD_BYTES,
               task_bytes - STREAM_HEAD_BYTES);
        break;
    case SECTION_SLOTS:
        write_slots(to, tenant);
        break;
    case SECTION_PROCEDURE:
        write_procedure(to);
        break;
    case SECTION_TASK_COUNT:
        store32(to, 1);
        store32(to + 0xc, (int64_t)stream->task_count);
        store64(to + 0x20, (int64_t)task_bytes);
        break;
    case SECTION_CONSTANTS: /* written once for the whole home */
        break;
    }
}

static int load_tenant(struct device *device, struct tenant *tenant,
                       const struct device_buffer *constants, struct diag *diag)
{
    size_t task_bytes = 0;
    (void)walk_tasks(&tenant->program->stream, &task_bytes); /* it has passed `refusal` */
    struct section_entry sections[SECTION_COUNT] = {
        {.id = SECTION_BUFFERS,
         .bytes = BUFFERS_HEAD_BYTES + (uint64_t)tenant->buffer_count * BUFFERS_ENTRY_BYTES},
        {.id = SECTION_CONSTANTS, .bytes = (uint64_t)constants->bytes, .handle = constants->handle},
        {.id = SECTION_TASKS, .bytes = task_bytes},
        {.id = SECTION_SLOTS, .bytes = SLOTS_BYTES},
        {.id = SECTION_PROCEDURE, .bytes = PROCEDURE_BYTES},
        {.id = SECTION_TASK_COUNT, .bytes = TASK_COUNT_BYTES},
    };
    struct device_buffer own[SECTION_COUNT] = {0};
    int error = 0;
    for (size_t i = 0; i < SECTION_COUNT && !error; i++) {
        if (sections[i].handle)
            continue;
        error = allocate(device, (int64_t)sections[i].bytes, &own[i], diag);
        sections[i].handle = own[i].handle;
        if (!error)
            write_section(own[i].memory, sections[i].id, tenant, task_bytes);
    }
    struct load_request request = {.sections = (uintptr_t)sections, .section_count = SECTION_COUNT};
    error = error ? error : ask(device, CALL_LOAD, &request, diag);
    tenant->ids.program = request.program;
    error = error ? error : ask(device, CALL_CREATE_PROCESS, &tenant->ids, diag);
    for (size_t i = 0; i < SECTION_COUNT; i++)
        if (own[i].handle)
            device->release(device, &own[i]);
    return error;
}

/* The driver keeps the sections that it needs. Ours go at once, since if it had the programs
 * already they are a second copy. */
static int load_home(struct device *device, struct firmware_home *home, const struct model *file,
                     int fd, struct diag *diag)
{
    const struct program *first = home->tenants[0].program;
    struct device_buffer constants = {0};
    int error = allocate(device, constants_bytes(first), &constants, diag);
    if (error)
        return error;
    error = program_read_constants(first, fd, constants.memory, 0, first->constant_bytes);
    if (error)
        diag_error(diag, NULL, "cannot read the weights: %s", strerror(error));
    for (size_t i = 0; i < home->count && !error; i++) {
        list_buffers(&home->tenants[i], file);
        error = load_tenant(device, &home->tenants[i], &constants, diag);
    }
    device->release(device, &constants);
    return error;
}

static int reserve(struct device *device, const struct program *programs, size_t count,
                   struct program_home **result, struct diag *diag)
{
    (void)diag;
    struct arena *arena = ((struct firmware_device *)device)->arena;
    struct firmware_home *home = NEW(arena, struct firmware_home);
    home->tenants = NEW_ARRAY(arena, struct tenant, count);
    home->count = count;
    for (size_t i = 0; i < count; i++)
        home->tenants[i].program = arena_copy(arena, &programs[i], sizeof *programs);
    *result = &home->home;
    return 0;
}

static int load(struct device *device, struct program_home *base, const struct model *file, int fd,
                const struct program *program, struct diag *diag)
{
    struct firmware_home *home = (struct firmware_home *)base;
    int error = base->occupant ? 0 : load_home(device, home, file, fd, diag);
    base->occupant = error ? NULL : program;
    for (size_t i = 0; i < home->count; i++)
        if (home->tenants[i].program->stream.bytes == program->stream.bytes)
            home->current = &home->tenants[i];
    return error;
}

static int run(struct device *device, const struct program_home *base,
               const struct device_bindings *bindings, struct diag *diag)
{
    const struct tenant *tenant = ((const struct firmware_home *)base)->current;
    struct buffer_entry buffers[SLOT_COUNT];
    for (size_t i = 0; i < tenant->buffer_count; i++) {
        buffers[i] = tenant->buffers[i];
        buffers[i].handle = bindings->slots[tenant->slots[i]]->handle;
    }
    struct execute_request request = {.program = tenant->ids.program,
                                      .process = tenant->ids.process,
                                      .priority = PRIORITY,
                                      .time_out_ms = TIME_OUT_MS,
                                      .buffer_count = tenant->buffer_count,
                                      .buffers = (uintptr_t)buffers};
    return ask(device, CALL_EXECUTE, &request, diag);
}

struct device *firmware_device_create(struct arena *arena, struct device buffers,
                                      const struct chip *target, firmware_call *call)
{
    struct firmware_device *made = NEW(arena, struct firmware_device);
    *made = (struct firmware_device){buffers, buffers, arena, call};
    made->device.target = target;
    made->device.limits = driver_limits(DRIVER_ABI_FIRMWARE);
    made->device.allocate = allocate;
    made->device.refusal = refusal;
    made->device.buffer_room = buffer_room;
    made->device.home_room = home_room;
    made->device.reserve = reserve;
    made->device.load = load;
    made->device.run = run;
    return &made->device;
}
