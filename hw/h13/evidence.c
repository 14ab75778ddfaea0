/* The forms of task that Apple's compiler was seen to emit for H13. */
#include "hw/footprint.h"
#include "hw/h13/h13.h"

static bool convolution_is_recorded(const struct task *task)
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

bool h13_is_recorded(const struct task *task)
{
    const struct pe_config *pe = &task->pe;
    if (task->type == TASK_NE && task->ne.implicit_kernel)
        return !task->ports[PORT_RESULT].transposed || task->ne.nonlinearity == NONLINEAR_NONE ||
               (task->ne.nonlinearity == NONLINEAR_TABLE && task->in_width * task->in_height == 1);
    if (task->type == TASK_NE)
        return convolution_is_recorded(task);
    if (task->ports[PORT_SOURCE1].broadcast & ~(uint32_t)BROADCAST_W)
        return false;
    if (!task_reduces(task))
        return true;
    return !pe->absolute && !(pe->finish == PE_FINISH_RECIPROCAL && pe->epsilon) &&
           (pe->reduction == PE_REDUCE_SUM || pe->finish == PE_FINISH_NONE);
}
