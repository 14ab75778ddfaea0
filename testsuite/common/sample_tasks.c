#include "testsuite/common/sample_tasks.h"

static const struct strides strides = {SAMPLE_ROW_BYTES, SAMPLE_BYTES, SAMPLE_BYTES, SAMPLE_BYTES};

struct task sample_task(enum task_type type)
{
    struct task task;
    task_init(&task, type);
    task.in_width = task.out_width = SAMPLE_WIDTH;
    task.in_channels = task.out_channels = SAMPLE_CHANNELS;
    task.in_height = task.out_height = task.tile_height = 1;
    for (enum port_index p = 0; p < PORT_COUNT; p++) {
        if (task_uses_port(&task, p)) {
            task.ports[p].l2.base = 4096 * p;
            task.ports[p].l2.strides = strides;
        }
    }
    task.ne.operation = NE_BYPASS;
    task.ne.implicit_kernel = task.ne.unicast = 1;
    task.ne.cores_log2 = 4;
    task.pe.patch_width_log2 = 5;
    task.pe.second = task_uses_port(&task, PORT_SOURCE2) ? PE_SECOND_PLAIN : PE_SECOND_NONE;
    return task;
}

struct task sample_convolution(uint32_t slot, uint32_t offset)
{
    struct task task = sample_task(TASK_NE);
    task.ne.operation = NE_MAC;
    task.ne.implicit_kernel = task.ne.unicast = 0;
    task.kernel.slot = slot;
    for (uint32_t i = 0; i < CORE_COUNT; i++)
        task.kernel.cores[i] =
            (struct core_stream){.enabled = 1, .offset = offset + 64 * i, .size = 64};
    return task;
}

void sample_move(struct task *task, enum port_index port, uint32_t slot, uint32_t offset)
{
    struct port *p = &task->ports[port];
    p->l2.type = L2_STREAMED;
    p->dma.enabled = p->dma.bound = 1;
    p->dma.slot = slot;
    p->dma.offset = offset;
    p->dma.strides = strides;
}
