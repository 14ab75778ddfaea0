/* Between a task and its registers, on the chips whose two sources share some of theirs. */
#include "hw/fields.h"

const uint32_t *sources_merge(struct task *task)
{
    struct port *first = &task->ports[PORT_SOURCE1];
    struct port *second = &task->ports[PORT_SOURCE2];
    first->l2.wait_ne_sources |= second->l2.wait_ne_sources;
    first->l2.wait_ne_result |= second->l2.wait_ne_result;
    first->l2.wait_pe_sources |= second->l2.wait_pe_sources;
    first->l2.wait_pe_result |= second->l2.wait_pe_result;
    first->dma.wait_writes |= second->dma.wait_writes;
    if (second->dma.enabled) {
        if (!first->dma.bound)
            first->dma.interleave = second->dma.interleave;
        if (max64(first->dma.interleave, 1) != max64(second->dma.interleave, 1))
            return &first->dma.interleave;
        first->dma.enabled = 1;
    }
    return NULL;
}

const uint32_t *sources_separate(struct task *task)
{
    struct port *first = &task->ports[PORT_SOURCE1];
    struct port *second = &task->ports[PORT_SOURCE2];
    second->dma.interleave = 1;
    if (task_uses_port(task, PORT_SOURCE2)) {
        second->l2.wait_ne_sources = first->l2.wait_ne_sources;
        second->l2.wait_ne_result = first->l2.wait_ne_result;
        second->l2.wait_pe_sources = first->l2.wait_pe_sources;
        second->l2.wait_pe_result = first->l2.wait_pe_result;
    }
    if (!second->dma.enabled)
        return task->first_source ? NULL : &task->first_source;
    if (!first->dma.enabled)
        return &first->dma.enabled;
    second->dma.interleave = first->dma.interleave;
    first->dma.enabled = task->first_source;
    return NULL;
}
