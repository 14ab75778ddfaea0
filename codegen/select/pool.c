/* A max_pool2d is one step of the planar engine. The passes have cut its window to fit. */
#include "codegen/select/pool.h"

#include "codegen/select/placement.h"
#include "ir/build.h"

void select_max_pool(struct selector *s, const struct node *node)
{
    const struct window_attrs *window = &node->attrs.window;
    const struct node *x = node->inputs[0];
    struct step step;
    step_init(&step, TASK_PE_POOL);
    struct task *task = &step.task;
    task->pe.reduction = PE_REDUCE_MAX;
    task->kernel_height = (uint32_t)window->kernel_size.at[0];
    task->kernel_width = (uint32_t)window->kernel_size.at[1];
    task->stride_y = (uint32_t)window->stride.at[0];
    task->stride_x = (uint32_t)window->stride.at[1];
    task->pad_top = (uint32_t)window->padding.at[0];
    task->pad_left = (uint32_t)window->padding.at[1];
    step.operands[PORT_SOURCE1] = value_as(s, x, operand_axis(x->shape, last_axis(x)));
    step.operands[PORT_RESULT] = value_place(s, node, operand_axis(node->shape, last_axis(node)));
    add_step(s, &step);
}
