/* Adds up the room that a model's buffers and programs take on a device. */
#include "runtime/window.h"

struct window_need window_need(const struct device *device, const struct model *model)
{
    const struct entry *entry = model_main(model);
    struct window_need need = {0};
    for (size_t i = 0; i < entry->program_count; i++) {
        need.programs += device->home_room(device, &entry->programs[i], 1);
        need.scratch_bytes = max64(need.scratch_bytes, entry->programs[i].scratch_bytes);
    }
    need.data = device->buffer_room(device, need.scratch_bytes);
    for (size_t i = 0; i < model->surface_count; i++)
        need.data += device->buffer_room(device, max64(model->surfaces[i].bytes, 1));
    need.largest = device->home_room(device, entry->programs, entry->program_count);
    need.least = need.data + min64(need.programs, need.largest);
    return need;
}
