#include "codegen/steps.h"

#include "hw/access.h"

void step_init_copy(struct step *step, struct operand from, struct operand to)
{
    *step = (struct step){.operands = {[PORT_SOURCE1] = from, [PORT_RESULT] = to}};
    task_init(&step->task, TASK_NE);
    step->task.ne.operation = NE_BYPASS;
    step->task.ne.implicit_kernel = step->task.ne.unicast = 1;
}

int64_t step_dim(const struct step *step, int axis)
{
    int64_t dim = 1;
    for (int port = 0; port < PORT_COUNT; port++)
        if (step->operands[port].buffer)
            dim = max64(dim, step->operands[port].dim[axis]);
    return dim;
}

bool step_port_is_parked(const struct chip *target, const struct step *step, enum port_index port)
{
    const struct port *source = &step->task.ports[port];
    return target->choices.parks_broadcasts && port != PORT_RESULT &&
           (source->broadcast || source->transposed || step_port_holds_gains(step, port));
}

int64_t step_port_bytes(const struct chip *target, const struct step *step, enum port_index port)
{
    const struct task *task = &step->task;
    if (!step->operands[port].buffer)
        return 0;
    struct extent extent = operand_extent(&step->operands[port]);
    if (port == PORT_RESULT)
        return result_is_buffered(task)
                   ? min64(task->tile_height, extent.height) * buffered_strides(task, extent).row
                   : max64(unbuffered_result_bytes(task), direct_result_room(target, task));
    bool parked = step_port_is_parked(target, step, port);
    struct strides strides = streamed_strides(task, extent, parked || task->ports[port].transposed);
    if (!parked) /* the second source may start a line later */
        return streamed_rows(task, extent.height) * strides.row +
               (port == PORT_SOURCE2 ? DMA_ALIGNMENT : 0);
    /* The parked copy and the stream that fills it, each with the most padding a row can get. */
    return 2 * extent.height * (strides.depth + MOST_ROW_PADDING_BYTES);
}

bool steps_have_room(const struct step_list *list, size_t layer)
{
    return list->step_count < MAX_STEPS ||
           diag_error(list->diag, list->layers[layer].loc,
                      "'%s' takes the model past its limit of %d tasks", list->layers[layer].name,
                      MAX_STEPS);
}

bool steps_append(struct step_list *list, const struct step *step)
{
    if (!steps_have_room(list, step->origin.layer))
        return false;
    PUSH(list->arena, list->steps, list->step_count, arena_copy(list->arena, step, sizeof *step));
    return true;
}
