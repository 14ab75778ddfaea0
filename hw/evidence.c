#include "hw/evidence.h"

#include "hw/footprint.h"
#include "support/fp16.h"

static bool h13_convolution_is_recorded(const struct task *task)
{
    const struct ne_config *ne = &task->ne;
    if (task->out_channels > CORE_COUNT && task->out_channels % CORE_COUNT)
        return false; /* an uneven last round */
    if (task->groups > 1 && ne->nonlinearity == NONLINEAR_TABLE)
        return false; /* one table for all of the groups */
    if (task->kernel_width > 3 || task->kernel_height != task->kernel_width)
        return false;
    if (!task_is_pointwise_in_width(task) && task->in_width > BATCH_PIXELS)
        return false; /* the L2 stride of a row of several patches */
    if (task->ports[PORT_RESULT].transposed && (task->kernel_width > 1 || ne->sparse))
        return false;
    if (!ne->sparse)
        return true;
    /* Stride 2 with a leading pad is on record for an image of one pixel only. */
    return ne->group_log2 != 1 && (task->in_width == 1 || !(task->pad_left || task->pad_top));
}

static bool h13_is_recorded(const struct task *task)
{
    const struct pe_config *pe = &task->pe;
    if (task->type == TASK_NE && task->ne.implicit_kernel)
        return !task->ports[PORT_RESULT].transposed || task->ne.nonlinearity == NONLINEAR_NONE ||
               (task->ne.nonlinearity == NONLINEAR_TABLE && task->in_width * task->in_height == 1);
    if (task->type == TASK_NE)
        return h13_convolution_is_recorded(task);
    if (task->ports[PORT_SOURCE1].broadcast & ~(uint32_t)BROADCAST_W)
        return false;
    if (!task_reduces(task))
        return true;
    return !pe->absolute && !(pe->finish == PE_FINISH_RECIPROCAL && pe->epsilon) &&
           (pe->reduction == PE_REDUCE_SUM || pe->finish == PE_FINISH_NONE);
}

/* The H15 records are single operations: elementwise ones, activations and linear layers. */
static bool h15_is_recorded(const struct task *task)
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

enum evidence task_evidence(const struct chip *target, const struct task *task)
{
    bool recorded =
        target->generation == GENERATION_H13 ? h13_is_recorded(task) : h15_is_recorded(task);
    return recorded ? EVIDENCE_RECORDED : EVIDENCE_INFERRED;
}
