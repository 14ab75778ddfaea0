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
    for (size_t i = 0; i < all.count; i++)
        need.scratch_bytes = max64(need.scratch_bytes, all.programs[i].scratch_bytes);
    need.data = device->buffer_room(device, need.scratch_bytes);
    for (size_t i = 0; i < model->surface_count; i++)
        need.data += device->buffer_room(device, max64(model->surfaces[i].bytes, 1));
    need.largest = device->home_room(device, all.programs, all.count);
    need.least = need.data + min64(need.programs, need.largest);
    return need;
}
