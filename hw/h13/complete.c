/* The conventional members that are particular to H13: header flags, and idle DMA channels. */
#include "hw/h13/h13.h"

void h13_complete(struct task *task)
{
    struct port *first = &task->ports[PORT_SOURCE1];
    struct port *second = &task->ports[PORT_SOURCE2];
    struct port *result = &task->ports[PORT_RESULT];
    task->header.not_first = task->header.index > 0;
    task->header.next_bound = !task->header.last;
    task->header.reads_memory = first->dma.enabled || second->dma.enabled;
    task->header.writes_memory = result->dma.enabled;
    task->second_format = task_uses_port(task, PORT_SOURCE2) ? FORMAT_FP16 : 0;
    task->source_bit_8 = 1;
    if (task->ne.exponent_table && result->transposed) { /* then it has the usual events */
        task->ne.exponent_table = 0;
        task->header.debug_events |= EVENTS_WORK;
    }

    /* Source 2 alone: as the compiler of macOS 12 does it. Newer ones were not seen to. */
    task->first_source = first->dma.enabled || !second->dma.enabled;
    if (!task->first_source)
        first->dma.format_mode = first->l2.format = 1;

    for (struct port *source = first; source <= second; source++)
        if (!source->dma.enabled)
            source->dma.cache_hint = source->dma.reuse_hint = source->dma.no_reuse_hint =
                HINT_DEFAULT;
    if (!result->dma.enabled)
        result->dma.cache_hint = HINT_OUTPUT;

    for (size_t i = 0; i < CORE_COUNT; i++)
        if (task->kernel.bound && !task->kernel.cores[i].enabled)
            task->kernel.cores[i].size = DMA_ALIGNMENT;
    for (size_t i = 0; i < SPARE_STREAM_COUNT; i++)
        task->kernel.spares[i] =
            (struct core_stream){.size = DMA_ALIGNMENT, .cache_hint = HINT_DEFAULT};
}
