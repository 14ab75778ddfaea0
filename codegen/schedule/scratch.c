/* First fit over the lives of the whole model's values, the largest first. Programs run one after
 * another, so a place is reused between them as it is within one; order.c adds the waits. */
#include "codegen/schedule/scratch.h"

#include <stdlib.h>

#include "codegen/imitations.h"
#include "codegen/schedule/first_fit.h"

static bool lies_in_scratch(const struct buffer *buffer)
{
    return buffer && buffer->kind == BUFFER_TEMPORARY && !buffer->l2.resident;
}

static int64_t end_of(const struct buffer *buffer)
{
    return lies_in_scratch(buffer) ? buffer->scratch.offset + buffer_bytes(buffer) : 0;
}

static int by_size(const void *left, const void *right)
{
    const struct buffer *a = *(struct buffer *const *)left;
    const struct buffer *b = *(struct buffer *const *)right;
    if (buffer_bytes(a) != buffer_bytes(b))
        return buffer_bytes(a) > buffer_bytes(b) ? -1 : 1;
    return (a->life.first > b->life.first) - (a->life.first < b->life.first);
}

void scratch_allocate(const struct step_list *list)
{
    struct arena *arena = arena_child(list->arena);
    struct buffer **buffers = NEW_ARRAY(arena, struct buffer *, list->step_count);
    size_t count = 0;
    for (size_t i = 0; i < list->step_count; i++) {
        struct buffer *result = list->steps[i]->operands[PORT_RESULT].buffer;
        if (lies_in_scratch(result) && result->life.first == i) {
            buffers[count++] = result;
            result->scratch.interleave = imitate_staged_interleave(list, i);
        }
    }
    qsort(buffers, count, sizeof(struct buffer *), by_size);

    struct first_fit *fit = first_fit_create(arena, (struct step_range){0, list->step_count});
    for (size_t i = 0; i < count; i++) {
        buffers[i]->scratch.offset = first_fit_find(fit, buffers[i], buffer_bytes(buffers[i]));
        first_fit_take(fit, buffers[i], buffers[i]->scratch.offset, buffer_bytes(buffers[i]));
    }
    arena_destroy(arena);
}

int64_t scratch_end(const struct step_list *list, struct step_range range)
{
    int64_t end = 0;
    for (size_t i = range.first; i < range.end; i++) {
        for (int port = 0; port < PORT_COUNT; port++)
            end = max64(end, end_of(list->steps[i]->operands[port].buffer));
        end = max64(end, end_of(list->steps[i]->kernel_buffer));
    }
    return end;
}

int64_t scratch_carried_end(const struct step_list *list, const struct step_range *programs)
{
    int64_t end = 0;
    for (size_t i = 0; i < list->step_count; i++) {
        programs += i == programs->end;
        const struct buffer *result = list->steps[i]->operands[PORT_RESULT].buffer;
        if (result->life.last >= programs->end)
            end = max64(end, end_of(result));
    }
    return end;
}
