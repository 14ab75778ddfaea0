/* A model's programs: checked, placed in the device's address window, and submitted in order. */
#include <stdio.h>
#include <string.h>

#include "container/container.h"
#include "hw/rules.h"
#include "runtime/runtime.h"
#include "support/file.h"

enum {
    /* The driver starts queue entry 0x40, and the bootstrap task's third byte must name it
     * (eiln/ane, ane_tm.c and libane). */
    BOOTSTRAP_ID_BYTE = 2,
    BOOTSTRAP_ID = 0x40,
};

/* Puts the file, and the program if there are several, before the error. Returns false. */
static bool blame(ane_model *model, size_t program)
{
    if (model->file->program_count > 1)
        runtime_fail(model, "%s: program %zu: %s", model->path, program, model->error);
    else
        runtime_fail(model, "%s: %s", model->path, model->error);
    return false;
}

/* The driver checks no bounds: a wrong offset would reach whatever buffer is mapped there. */
bool programs_validate(ane_model *model)
{
    const struct model *file = model->file;
    for (size_t i = 0; i < file->program_count; i++) {
        const struct task_stream *stream = &file->programs[i].stream;
        int64_t slot_bytes[SLOT_COUNT];
        program_slot_bytes(file, &file->programs[i], slot_bytes);

        struct arena *arena = arena_child(model->arena);
        const struct task *tasks = tasks_decode(arena, file->target, stream, &model->diag);
        bool valid =
            tasks && tasks_check(file->target, tasks, stream->task_count, slot_bytes, &model->diag);
        arena_destroy(arena);
        if (!valid)
            return blame(model, i);
    }
    return true;
}

/* The driver puts the constants at the next multiple of 16, but their DMA needs 64. */
static int64_t task_bytes(const struct program *program)
{
    return align_up((int64_t)program->stream.size, DMA_ALIGNMENT);
}

/* The driver wants slot 0 to be larger than its tasks, even where there are no constants. */
static int64_t code_bytes(const struct program *program)
{
    return task_bytes(program) + max64(program->constant_bytes, DMA_ALIGNMENT);
}

static int64_t bootstrap_bytes(const ane_model *model, const struct program *program)
{
    bool needed = model->file->target->generation == GENERATION_H13;
    return needed ? (int64_t)program->stream.first_task_size : 0;
}

/* The driver rounds every buffer up. */
static int64_t in_pages(int64_t bytes)
{
    return align_up(bytes, PAGE_BYTES);
}

static bool allocate(ane_model *model, int64_t bytes, struct device_buffer *buffer)
{
    return bytes == 0 || model->device->allocate(model->device, bytes, buffer, &model->diag) == 0;
}

/* What must be on the device together, in bytes. */
struct room {
    int64_t code, bootstrap;
};

static struct room room_for(const ane_model *model, const struct program *program)
{
    return (struct room){in_pages(code_bytes(program)), in_pages(bootstrap_bytes(model, program))};
}

static struct home *create_home(ane_model *model, struct room room)
{
    struct home *home = NEW(model->arena, struct home);
    bool made = allocate(model, room.code, &home->code) &&
                allocate(model, room.bootstrap, &home->bootstrap);
    return made ? home : NULL;
}

/* The tasks come from the copy that was validated, not from the file again. */
static bool move_in(ane_model *model, struct home *home, const struct program *program)
{
    const struct task_stream *stream = &program->stream;
    int64_t constants = task_bytes(program);
    home->occupant = NULL;
    memcpy(home->code.memory, stream->bytes, stream->size);
    memset(home->code.memory + stream->size, 0, (size_t)constants - stream->size);
    int error = file_read_at(model->fd, home->code.memory + constants,
                             (size_t)program->constant_bytes, program->constants_offset);
    if (error)
        return diag_error(&model->diag, NULL, "cannot read the weights: %s", strerror(error));
    model->device->written(model->device, &home->code, 0, constants + program->constant_bytes);

    if (home->bootstrap.handle) {
        memcpy(home->bootstrap.memory, stream->bytes, stream->first_task_size);
        home->bootstrap.memory[BOOTSTRAP_ID_BYTE] = BOOTSTRAP_ID;
        model->device->written(model->device, &home->bootstrap, 0,
                               (int64_t)stream->first_task_size);
    }
    home->occupant = program;
    return true;
}

/* Inputs that the caller never sees, and caches, are the host's to fill and start as its zeros.
 * Outputs and scratch stay unwritten, so that the emulator catches a task that reads too soon. */
static bool allocate_surfaces(ane_model *model, int64_t scratch_bytes)
{
    const struct model *file = model->file;
    model->surfaces = NEW_ARRAY(model->arena, struct device_buffer, file->surface_count);
    for (size_t i = 0; i < file->surface_count; i++) {
        const struct surface *surface = &file->surfaces[i];
        if (!allocate(model, max64(surface->bytes, 1), &model->surfaces[i]))
            return false;
        if (surface->is_cache || (surface->role & ROLE_INPUT))
            model->device->written(model->device, &model->surfaces[i], 0, surface->bytes);
    }
    return allocate(model, scratch_bytes, &model->scratch);
}

static double in_mib(int64_t bytes)
{
    return (double)bytes / (double)MIB;
}

/* Every run passes through all programs, so evicting the oldest would keep none. Instead one
 * home is set aside for taking turns, and the programs that fit beside it stay for good. */
static bool place_programs(ane_model *model, int64_t free_bytes, struct room shared_room)
{
    const struct model *file = model->file;
    struct home *shared = NULL;
    model->homes = NEW_ARRAY(model->arena, struct home *, file->program_count);
    for (size_t i = 0; i < file->program_count; i++) {
        struct room room = room_for(model, &file->programs[i]);
        bool stays = room.code + room.bootstrap <= free_bytes;
        if (!stays && !shared)
            shared = create_home(model, shared_room);
        model->homes[i] = stays ? create_home(model, room) : shared;
        if (!model->homes[i] || (stays && !move_in(model, model->homes[i], &file->programs[i])))
            return blame(model, i);
        free_bytes -= stays ? room.code + room.bootstrap : 0;
    }
    return true;
}

bool programs_load(ane_model *model)
{
    const struct model *file = model->file;
    int64_t window = (int64_t)model->options.window_bytes;
    int64_t scratch = 0;
    int64_t programs = 0;
    struct room largest = {0};
    for (size_t i = 0; i < file->program_count; i++) {
        struct room room = room_for(model, &file->programs[i]);
        largest.code = max64(largest.code, room.code);
        largest.bootstrap = max64(largest.bootstrap, room.bootstrap);
        programs += room.code + room.bootstrap;
        scratch = max64(scratch, file->programs[i].scratch_bytes);
    }
    int64_t data = in_pages(scratch);
    for (size_t i = 0; i < file->surface_count; i++)
        data += in_pages(max64(file->surfaces[i].bytes, 1));

    int64_t free_bytes = window - data;
    if (programs > free_bytes) {
        free_bytes -= largest.code + largest.bootstrap;
        if (free_bytes < 0)
            return diag_error(&model->diag, IN_FILE(model->path),
                              "its tensors (%.2f MiB) and largest program (%.2f MiB) do not fit "
                              "the device's address window of %.2f MiB",
                              in_mib(data), in_mib(largest.code + largest.bootstrap),
                              in_mib(window));
        diag_warning(&model->diag, IN_FILE(model->path),
                     "the model needs %.1f MiB, more than the device's address window of %.1f MiB; "
                     "programs will be loaded in turn on every run, which is much slower",
                     in_mib(data + programs), in_mib(window));
    }
    return allocate_surfaces(model, scratch) && place_programs(model, free_bytes, largest);
}

static bool submit(ane_model *model, const struct program *program, const struct home *home)
{
    struct submission submission = {
        .task_bytes = (uint64_t)task_bytes(program),
        .task_count = (uint32_t)program->stream.task_count,
        .first_task_bytes = (uint32_t)program->stream.first_task_size,
        .bootstrap = home->bootstrap.handle,
    };
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        if (program->slots[slot] != NO_SURFACE)
            submission.handles[slot] = model->surfaces[program->slots[slot]].handle;
    submission.handles[SLOT_TASKS] = home->code.handle;
    if (program->scratch_bytes > 0)
        submission.handles[SLOT_SCRATCH] = model->scratch.handle;
    model->running = program;
    return model->device->submit(model->device, &submission, &model->diag) == 0;
}

bool programs_run(ane_model *model)
{
    model->has_results = false;
    model->first_overflow = NULL;
    for (size_t i = 0; i < model->file->program_count; i++) {
        const struct program *program = &model->file->programs[i];
        struct home *home = model->homes[i];
        bool loaded = home->occupant == program || move_in(model, home, program);
        if (!loaded || !submit(model, program, home))
            return blame(model, i);
    }
    model->has_results = true;
    return true;
}

void programs_note_overflow(void *context, size_t task)
{
    ane_model *model = context;
    const struct program *program = model->running;
    if (model->first_overflow || task >= program->stream.task_count)
        return;
    if (!program->origins) {
        (void)snprintf(model->overflow_task, sizeof model->overflow_task, "task %zu", task);
        model->first_overflow = model->overflow_task;
    } else if (!program->origins[task].may_overflow) {
        model->first_overflow = model->file->layer_names[program->origins[task].layer];
    }
}

static bool run_once(void *model)
{
    return tensors_check_inputs(model) && programs_run(model);
}

int ane_run(ane_model *model)
{
    if (!runtime_is_open(model))
        return -1;
    if (model->file->context > 0)
        return runtime_fail(model, "%s is a decoder: step it with ane_decode", model->path);
    return runtime_try(model, run_once);
}

const char *ane_first_overflow(const ane_model *model)
{
    return runtime_is_open(model) ? model->first_overflow : NULL;
}
