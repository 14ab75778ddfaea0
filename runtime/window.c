/* Adds up the room that a model's buffers and programs take on a device. */
#include "runtime/window.h"

struct tenants tenants_of(struct arena *arena, const struct model *model, size_t index)
{
    struct tenants tenants = {0};
    for (size_t i = 0; i < model_program_count(model); i++) {
        const struct program *program = model_program(model, i);
        if (index == ALL_PROGRAMS || index == (program->borrows ? program->lender : i))
            PUSH(arena, tenants.programs, tenants.count, *program);
    }
    return tenants;
}

struct window_need window_need(struct arena *arena, const struct device *device,
                               const struct model *model)
{
    struct window_need need = {0};
    for (size_t i = 0; i < model_main(model)->program_count; i++) {
        struct tenants tenants = tenants_of(arena, model, i);
        need.programs += device->home_room(device, tenants.programs, tenants.count);
    }
    struct tenants all = tenants_of(arena, model, ALL_PROGRAMS);
    for (size_t i = 0; i < all.count; i++) {
        need.scratch_bytes = max64(need.scratch_bytes, all.programs[i].scratch_bytes);
        need.buffer_bytes = max64(need.buffer_bytes, all.programs[i].constant_bytes);
    }
    need.buffer_bytes = max64(need.buffer_bytes, need.scratch_bytes);
    need.data = device->buffer_room(device, need.scratch_bytes);
    for (size_t i = 0; i < model->surface_count; i++) {
        need.data += device->buffer_room(device, max64(model->surfaces[i].bytes, 1));
        need.buffer_bytes = max64(need.buffer_bytes, model->surfaces[i].bytes);
    }
    need.largest = device->limits.keeps_programs
                       ? need.programs
                       : device->home_room(device, all.programs, all.count);
    need.least = need.data + min64(need.programs, need.largest);
    return need;
}

bool window_admits(const struct device *device, const struct model *model,
                   const struct window_need *need, const char *path, struct diag *diag)
{
    const char *chip = model->target->title;
    size_t count = model_program_count(model);
    if (need->buffer_bytes > device->limits.buffer_bytes)
        return diag_error(diag, IN_FILE(path),
                          "a tensor, the scratch or one program's weights take %.2f MiB, and the "
                          "%s's driver allows a buffer %.2f MiB",
                          (double)need->buffer_bytes / (double)MIB, chip,
                          (double)device->limits.buffer_bytes / (double)MIB);
    if (count > device->limits.programs)
        return diag_error(diag, IN_FILE(path),
                          "the model has %zu programs, and the %s's driver holds %zu", count, chip,
                          device->limits.programs);
    for (size_t i = 0; device->refusal && i < count; i++) {
        const char *reason = device->refusal(model_program(model, i));
        if (reason)
            return diag_error(diag, IN_FILE(path),
                              "program %zu could block the %s's engine until a reboot: %s", i, chip,
                              reason);
    }
    return true;
}
