#include "codegen/schedule/park.h"

/* The parked source goes on top of what `step` has in L2, and the copy's stream above that. */
static struct step *park(const struct step_list *list, struct step *step, enum port_index port)
{
    const struct operand *source = &step->operands[port];
    struct step *copy = NEW(list->arena, struct step);
    step_init_copy(copy, *source, (struct operand){0});
    copy->origin = step->origin;
    struct task *task = &copy->task;
    task->in_channels = task->out_channels = (uint32_t)source->dim[AXIS_C];
    task->in_height = task->out_height = (uint32_t)source->dim[AXIS_H];
    task->in_width = task->out_width = (uint32_t)source->dim[AXIS_W];
    task_divide_work(list->target, task);

    struct strides strides = streamed_strides(&step->task, operand_extent(source), true);
    strides.row = source->dim[AXIS_H] > 1 ? strides.row : strides.depth;
    strides.group = 0; /* every group reads the same */
    struct kept_source *parked = NEW(list->arena, struct kept_source);
    *parked = (struct kept_source){copy, step->l2_top, strides};
    copy->kept[PORT_RESULT] = step->kept[port] = parked;
    step->l2_top += source->dim[AXIS_H] * strides.row;
    copy->l2_top = step->l2_top;
    return copy;
}

struct step **park_sources(const struct step_list *list, struct step_range range, size_t *count)
{
    struct step **steps = NULL;
    *count = 0;
    for (size_t i = range.first; i < range.end; i++) {
        struct step *step = list->steps[i];
        for (enum port_index port = 0; port < PORT_RESULT; port++) {
            const struct buffer *buffer = step->operands[port].buffer;
            if (buffer && !buffer->l2.resident && step_port_is_parked(list->target, step, port))
                PUSH(list->arena, steps, *count, park(list, step, port));
        }
        PUSH(list->arena, steps, *count, step);
    }
    return steps;
}
