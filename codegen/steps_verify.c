/* Checks what scheduling takes for granted of tiled steps. Each check gives a fault, or NULL.
 * The chip's own limits are checked later, on the finished tasks. */
#include "codegen/steps.h"

static bool is_listed(const struct step_list *list, const struct buffer *buffer)
{
    return buffer->id < list->buffer_count && list->buffers[buffer->id] == buffer;
}

static const char *operand_fault(const struct operand *operand, const struct port *port)
{
    /* Channels that are interleaved share lines, which are that many times as wide. */
    int64_t interleave = max64(port->dma.interleave, 1);
    int64_t end = operand->offset + operand->dim[AXIS_W] * interleave;
    bool on_lines = operand->offset % LINE_VALUES == 0;
    for (int axis = AXIS_N; axis < AXIS_W; axis++) {
        int64_t count = ceil_div(operand->dim[axis], axis == AXIS_C ? interleave : 1);
        end += (count - 1) * operand->stride[axis];
        on_lines &= count == 1 || operand->stride[axis] % LINE_VALUES == 0;
    }
    if (operand->dim[AXIS_LOOP] != 1)
        return "has an axis that tiling should have looped over";
    if (operand->dim[AXIS_W] > 1 && operand->stride[AXIS_W] != 1)
        return "has an operand whose width is not contiguous";
    if (!on_lines)
        return "has an operand whose rows do not start on 64 bytes";
    if (operand_elements(operand) < 1 || operand->offset < 0 ||
        end > operand->buffer->lines * operand->buffer->pitch)
        return "has an operand that is empty or goes beyond its buffer";
    return NULL;
}

static const char *ports_fault(const struct step_list *list, const struct step *step)
{
    for (enum port_index port = 0; port < PORT_COUNT; port++) {
        const struct operand *operand = &step->operands[port];
        if (task_uses_port(&step->task, port) != (operand->buffer != NULL))
            return "has the wrong number of operands";
        if (!operand->buffer)
            continue;
        if (!is_listed(list, operand->buffer))
            return "uses a buffer that is not in the list";
        const char *fault = operand_fault(operand, &step->task.ports[port]);
        if (fault)
            return fault;
    }
    return NULL;
}

static const char *weights_fault(const struct step_list *list, const struct step *step)
{
    const struct ne_config *ne = &step->task.ne;
    bool on_cores = task_engine(&step->task) == ENGINE_NE;
    if (step->kernel_buffer && !is_listed(list, step->kernel_buffer))
        return "uses a buffer that is not in the list";
    if ((step->kernel != NULL) + (step->kernel_buffer != NULL) !=
        (on_cores && !ne->implicit_kernel))
        return "has the wrong number of kernels";
    bool table_in_kernel = step->kernel && step->kernel->key.layout.table;
    if ((step->table != NULL) + table_in_kernel !=
        (on_cores && ne->nonlinearity == NONLINEAR_TABLE))
        return "has the wrong number of tables";
    return NULL;
}

/* `written` has an entry for each buffer. */
static const char *flow_fault(const struct step *step, const bool *written)
{
    const struct buffer *read[] = {step->operands[PORT_SOURCE1].buffer,
                                   step->operands[PORT_SOURCE2].buffer, step->kernel_buffer};
    for (size_t i = 0; i < COUNT_OF(read); i++)
        if (read[i] && (read[i]->kind == BUFFER_TEMPORARY || read[i]->kind == BUFFER_OUTPUT) &&
            !written[read[i]->id])
            return "reads a buffer that nothing has written";
    enum buffer_kind result = step->operands[PORT_RESULT].buffer->kind;
    return result == BUFFER_INPUT || result == BUFFER_CONSTANT ? "writes an input or a constant"
                                                               : NULL;
}

bool steps_verify(const struct step_list *list)
{
    bool *written = NEW_ARRAY(list->arena, bool, list->buffer_count);
    for (size_t i = 0; i < list->step_count; i++) {
        const struct step *step = list->steps[i];
        if (step->origin.layer >= list->layer_count)
            return diag_error(list->diag, NULL, "internal error: step %zu has no layer", i);
        const struct step_layer *layer = &list->layers[step->origin.layer];
        const char *fault = ports_fault(list, step);
        fault = fault ? fault : weights_fault(list, step);
        fault = fault ? fault : flow_fault(step, written);
        if (fault)
            return diag_error(list->diag, layer->loc, "internal error: step %zu, of '%s', %s", i,
                              layer->name, fault);
        written[step->operands[PORT_RESULT].buffer->id] = true;
    }
    for (size_t i = 0; i < list->buffer_count; i++)
        if (list->buffers[i]->kind == BUFFER_OUTPUT && !written[i])
            return diag_error(list->diag, NULL, "internal error: no step writes the output '%s'",
                              list->buffers[i]->name);
    return true;
}
