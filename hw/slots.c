/* The slots that a task names, for the codec: some chips' constants have no fixed one. */
#include "hw/fields.h"

void task_move_slot(struct task *task, uint32_t from, uint32_t to)
{
    struct kernel_dma *kernel = &task->kernel;
    for (struct port *port = task->ports; port < task->ports + PORT_COUNT; port++)
        if (port->dma.bound && port->dma.slot == from)
            port->dma.slot = to;
    if (kernel->bound && kernel->slot == from)
        kernel->slot = to;
    if (kernel->table_bound && kernel->table_slot == from)
        kernel->table_slot = to;
}

uint32_t task_last_slot(const struct task *task)
{
    int64_t last = max64(task->kernel.slot, task->kernel.table_slot);
    for (const struct port *port = task->ports; port < task->ports + PORT_COUNT; port++)
        last = max64(last, port->dma.slot);
    return (uint32_t)last;
}
