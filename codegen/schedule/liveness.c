#include "codegen/schedule/liveness.h"

static void touch(struct buffer *buffer, size_t step, bool *seen)
{
    if (!buffer)
        return;
    if (!seen[buffer->id])
        buffer->life.first = step;
    seen[buffer->id] = true;
    buffer->life.last = step;
}

void find_lives(const struct step_list *list)
{
    bool *seen = NEW_ARRAY(list->arena, bool, list->buffer_count);
    for (size_t i = 0; i < list->step_count; i++) {
        for (int port = 0; port < PORT_COUNT; port++)
            touch(list->steps[i]->operands[port].buffer, i, seen);
        touch(list->steps[i]->kernel_buffer, i, seen);
    }
}
