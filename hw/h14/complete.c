/* The conventional members that are particular to H14: which sources are fetched, and idle DMA. */
#include "hw/h14/h14.h"
#include "hw/masked/tasks.h"

enum { DATA_SET = 0x0e, SPARES = 3 };

void h14_complete(struct task *task)
{
    struct port *first = &task->ports[PORT_SOURCE1];
    struct port *result = &task->ports[PORT_RESULT];
    masked_complete(task, DATA_SET);
    result->l2.format &= result->dma.enabled || task->type == TASK_NE;

    task->first_source = first->dma.enabled || !task->ports[PORT_SOURCE2].dma.enabled;
    if (!task->first_source) {
        first->dma.cache_hint = HINT_DEFAULT;
        first->l2.format = 1;
    }
    for (size_t i = 0; i < SPARES; i++)
        task->kernel.spares[i] =
            (struct core_stream){.cache_hint = HINT_DEFAULT, .tag = task->kernel.table_tag};
}
