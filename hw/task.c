/* The starting values of a task. */
#include "hw/task.h"

#include "support/fp16.h"

void task_init(struct task *task, enum task_type type)
{
    uint32_t one = float_bits(1.0F);
    *task = (struct task){
        .type = type,
        .groups = 1,
        .kernel_width = 1,
        .kernel_height = 1,
        .stride_x = 1,
        .stride_y = 1,
        .ne = {.scale = FP16_ONE,
               .unicast_channels = 1,
               .kernel_format = FORMAT_FP16,
               .palette_bits = IDLE_PALETTE_BITS},
        .pe = {.scale = one, .pre_scale = one, .final_scale = one},
        .in_format = FORMAT_FP16,
        .out_format = FORMAT_FP16,
        .in_depth = 1,
        .out_depth = 1,
        .depth_kernel = DEPTH_KERNEL_PLAIN,
        .outputs_x = 1,
        .outputs_y = 1,
    };
}

uint32_t task_round_stride(const struct task *task)
{
    const struct kernel_dma *kernel = &task->kernel;
    if (!kernel->bound || kernel->slot == SLOT_CONSTANTS || task->out_channels == 1)
        return 0;
    uint32_t cores = 0;
    for (size_t i = 0; i < CORE_COUNT; i++)
        cores += kernel->cores[i].enabled;
    return cores > 1 ? cores * (kernel->cores[1].offset - kernel->cores[0].offset)
                     : kernel->cores[0].size;
}

int64_t task_stream_rounds(const struct task *task)
{
    int64_t round_log2 = min64((int64_t)task->ne.cores_log2 + task->ne.group_log2, 32);
    return task->kernel.round_stride
               ? max64(ceil_div(task->out_channels, INT64_C(1) << round_log2), 1)
               : 1;
}
