/* A model's programs: checked, placed in the device's address window, and run in order. */
#include <stdio.h>

#include "runtime/runtime.h"
#include "runtime/window.h"

/* Puts the file, and the program if there are several, before the error. Returns false. */
static bool blame(ane_model *model, size_t program)
{
    if (model_program_count(model->file) > 1)
        runtime_fail(model, "%s: program %zu: %s", model->path, program, model->error);
    else
        runtime_fail(model, "%s: %s", model->path, model->error);
    return false;
}

/* The driver checks no bounds: a wrong offset would reach whatever buffer is mapped there. */
bool programs_validate(ane_model *model)
{
    const struct model *file = model->file;
    for (size_t i = 0; i < model_program_count(file); i++) {
        const struct task_stream *stream = &model_program(file, i)->stream;
        struct arena *arena = arena_child(model->arena);
        const struct task *tasks = tasks_decode(arena, file->target, stream, &model->diag);
        bool valid = tasks && program_check(file, model_program(file, i), tasks, &model->diag);
        arena_destroy(arena);
        if (!valid)
            return blame(model, i);
    }
    return true;
}

static bool allocate(ane_model *model, int64_t bytes, struct device_buffer *buffer)
{
    return bytes == 0 || model->device->allocate(model->device, bytes, buffer, &model->diag) == 0;
}

static struct program_home *reserve(ane_model *model, struct tenants tenants)
{
    struct program_home *home = NULL;
    int error =
        model->device->reserve(model->device, tenants.programs, tenants.count, &home, &model->diag);
    return error ? NULL : home;
}

static bool move_in(ane_model *model, struct program_home *home, const struct program *program)
{
    struct device *device = model->device;
    return home->occupant == program ||
           device->load(device, home, model->file, model->fd, program, &model->diag) == 0;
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
static bool place_programs(ane_model *model, int64_t free_bytes)
{
    const struct model *file = model->file;
    const struct entry *entry = model_main(file);
    struct program_home *shared = NULL;
    model->homes = NEW_ARRAY(model->arena, struct program_home *, entry->program_count);
    for (size_t i = 0; i < entry->program_count; i++) {
        const struct program *program = &entry->programs[i];
        struct tenants tenants = tenants_of(model->arena, file, i);
        int64_t room = model->device->home_room(model->device, tenants.programs, tenants.count);
        bool stays = room <= free_bytes;
        if (!stays && !shared)
            shared = reserve(model, tenants_of(model->arena, file, ALL_PROGRAMS));
        model->homes[i] = stays ? reserve(model, tenants) : shared;
        if (!model->homes[i] || (stays && !move_in(model, model->homes[i], program)))
            return blame(model, i);
        free_bytes -= stays ? room : 0;
    }
    return true;
}

bool programs_load(ane_model *model)
{
    int64_t window = (int64_t)model->options.window_bytes;
    struct window_need need = window_need(model->arena, model->device, model->file);
    if (need.least > window)
        return diag_error(&model->diag, IN_FILE(model->path),
                          "its tensors (%.2f MiB) and %s (%.2f MiB) do not fit "
                          "the device's address window of %.2f MiB",
                          in_mib(need.data),
                          model->device->limits.keeps_programs
                              ? "programs, which cannot take turns on this driver"
                              : "largest program",
                          in_mib(need.largest), in_mib(window));
    if (!window_admits(model->device, model->file, &need, model->path, &model->diag))
        return false;
    int64_t free_bytes = window - need.data;
    if (need.programs > free_bytes) {
        free_bytes -= need.largest;
        diag_warning(&model->diag, IN_FILE(model->path),
                     "the model needs %.1f MiB, more than the device's address window of %.1f MiB; "
                     "programs will be loaded in turn on every run, which is much slower",
                     in_mib(need.data + need.programs), in_mib(window));
    }
    return allocate_surfaces(model, need.scratch_bytes) && place_programs(model, free_bytes);
}

static bool run_program(ane_model *model, const struct program *program, struct program_home *home)
{
    struct device_bindings bindings = {0};
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        if (program->slots[slot] != NO_SURFACE)
            bindings.slots[slot] = &model->surfaces[program->slots[slot]];
    if (program->scratch_bytes > 0)
        bindings.slots[SLOT_SCRATCH] = &model->scratch;
    model->running = program;
    return move_in(model, home, program) &&
           model->device->run(model->device, home, &bindings, &model->diag) == 0;
}

/* Once for a model: a decoder would say it at every step. */
static void warn_of_overflow(ane_model *model)
{
    if (!model->first_overflow || model->warned_of_overflow || model->options.find_overflow)
        return;
    model->warned_of_overflow = true;
    diag_warning(&model->diag, NULL,
                 "'%s' is the first layer that overflows, so results may be wrong even where they "
                 "are finite",
                 model->first_overflow);
}

bool programs_run(ane_model *model, const struct entry *entry)
{
    const struct entry *first = model_main(model->file);
    model->has_results = false;
    for (size_t i = 0; i < entry->program_count; i++) {
        const struct program *program = &entry->programs[i];
        if (!run_program(model, program, model->homes[program->borrows ? program->lender : i]))
            return blame(model, entry == first ? i : first->program_count + i);
    }
    model->has_results = entry == first;
    warn_of_overflow(model);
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

static bool run_once(void *context)
{
    ane_model *model = context;
    model->first_overflow = NULL;
    return tensors_check_inputs(model) && look_up_inputs(model) &&
           programs_run(model, model_main(model->file));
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
