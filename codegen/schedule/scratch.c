/* No place is written twice in a program: not every chip has a known way to wait for the tasks
 * that still read it. */
#include "codegen/schedule/scratch.h"

#include "codegen/imitations.h"

static bool lies_in_scratch(const struct buffer *buffer)
{
    return buffer && buffer->kind == BUFFER_TEMPORARY && !buffer->l2.resident;
}

/* Returns where the next one may start. */
static int64_t place(struct buffer *buffer, int64_t offset)
{
    if (!lies_in_scratch(buffer) || buffer->scratch.placed)
        return offset;
    buffer->scratch.placed = true;
    buffer->scratch.offset = offset;
    return offset + buffer_bytes(buffer);
}

static int64_t end_of(const struct buffer *buffer)
{
    return lies_in_scratch(buffer) ? buffer->scratch.offset + buffer_bytes(buffer) : 0;
}

int64_t scratch_place_carried(const struct step_list *list, const struct step_range *programs)
{
    int64_t end = 0;
    for (size_t i = 0; i < list->step_count; i++) {
        programs += i == programs->end;
        struct buffer *result = list->steps[i]->operands[PORT_RESULT].buffer;
        if (result->life.last >= programs->end)
            end = place(result, end);
    }
    return end;
}

int64_t scratch_allocate(const struct step_list *list, struct step_range range, int64_t start)
{
    int64_t end = 0;
    for (size_t i = range.first; i < range.end; i++) {
        const struct step *step = list->steps[i];
        struct buffer *result = step->operands[PORT_RESULT].buffer;
        if (lies_in_scratch(result) && !result->scratch.placed) {
            start = place(result, start);
            result->scratch.interleave = imitate_staged_interleave(list, i);
        }
        for (int port = 0; port < PORT_COUNT; port++)
            end = max64(end, end_of(step->operands[port].buffer));
        end = max64(end, end_of(step->kernel_buffer));
    }
    return end;
}
