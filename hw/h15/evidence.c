/* The forms of task that Apple's compiler was seen to emit for H15. */
#include "hw/h15/h15.h"
#include "support/fp16.h"

/* The H15 records are single operations: elementwise ones, activations and linear layers. */
bool h15_is_recorded(const struct task *task)
{
    const struct ne_config *ne = &task->ne;
    for (int i = 0; i < PORT_COUNT; i++) {
        const struct port *port = &task->ports[i];
        if (port->dma.enabled && (port->dma.slot == SLOT_SCRATCH || port->dma.wait_writes))
            return false;
    }
    if (task->ports[PORT_RESULT].dma.enabled && !task->ports[PORT_RESULT].l2.unbuffered)
        return false;
    if (task->type != TASK_NE)
        return !task_reduces(task) && !task->ports[PORT_SOURCE1].broadcast &&
               !task->ports[PORT_SOURCE1].transposed &&
               (task->type == TASK_PE_UNARY || task->pe.scale == float_bits(1));
    if (ne->implicit_kernel)
        return ne->operation != NE_MAX;
    return task->kernel.slot == SLOT_CONSTANTS && task->kernel_width == 1 &&
           task->kernel_height == 1 && task->out_height == 1 && !ne->unicast && !ne->sparse &&
           !ne->has_bias_rows && ne->nonlinearity == NONLINEAR_NONE && ne->group_log2 == 4 &&
           task->ports[PORT_RESULT].transposed && task->out_channels % (16 * CORE_COUNT) == 0;
}
