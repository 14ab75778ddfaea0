/* The conventional members that are particular to H15: tags, and the words that close a program. */
#include "hw/h15/h15.h"
#include "support/fp16.h"

enum {
    CONFIG_SLOT = 4, /* never bound to a buffer */
    TAG_COUNT = 256,
};

/* Weights that are not constants, as aurora-silicon/vane runs them on the next generation. Those in
 * scratch are marked as still needed, but in the last task. */
static void complete_run_time_weights(struct task *task)
{
    struct kernel_dma *kernel = &task->kernel;
    kernel->round_stride = task_round_stride(task);
    task->ne.fill_low_cores_first |= kernel->round_stride != 0;
    for (struct core_stream *core = kernel->cores; core < kernel->cores + CORE_COUNT; core++) {
        if (core->enabled && kernel->slot == SLOT_SCRATCH)
            core->cache_hint = task->header.last ? HINT_LAST_SCRATCH_READ : HINT_LAST_READ;
        core->config_bound = core->enabled && kernel->slot > SLOT_SCRATCH;
        core->config_slot = core->config_bound ? CONFIG_SLOT : 0;
    }
}

static void complete_kernel(struct task *task, uint32_t tag)
{
    struct kernel_dma *kernel = &task->kernel;
    bool table = kernel->table_enabled;
    kernel->control_bit_9 = kernel->enabled;
    kernel->tag = kernel->enabled ? (tag + 1) % TAG_COUNT : 0;
    for (size_t i = 0; i < CORE_COUNT; i++)
        kernel->cores[i].tag = kernel->enabled ? tag : 0;
    kernel->table_bound = table;
    kernel->table_size = table ? TABLE_BYTES : 0;
    kernel->table_hint = table ? HINT_DEFAULT : 0;
    kernel->table_tag = table ? tag : 0;
    if (table && !kernel->bound)
        task->ne.aligned_kernel = 1;
}

void h15_complete(struct task *task)
{
    uint32_t tag = task->header.index % TAG_COUNT;
    complete_kernel(task, tag);
    complete_run_time_weights(task);
    for (enum port_index p = 0; p < PORT_COUNT; p++) {
        struct port *port = &task->ports[p];
        bool enabled = port->dma.enabled;
        port->dma.tag = enabled ? tag : 0;
        port->dma.config_bound = enabled;
        port->dma.config_slot = enabled ? CONFIG_SLOT : 0;
    }

    /* The idle engine keeps the initial values, so that none of its registers is written. */
    task->second_format = FORMAT_FP16;
    task->pe.absolute_bits = task->pe.absolute ? 3 : 0;
    if (task->type == TASK_NE)
        task->pe.scale = task->pe.pre_scale = task->pe.final_scale = float_bits(1.0F);
    else
        task->ne.kernel_format = FORMAT_FP16;

    /* What these words mean is unknown. They are the same in every record. */
    task->closing = (struct closing_words){0};
    if (task->header.last)
        task->closing = (struct closing_words){
            .control = 0x12,
            .word_04 = 0x00a000a0,
            .tag = tag,
            .word_28 = 0x007f0000,
            .word_2c = 0x20010701,
        };
    task->closing.hint = HINT_READ_AGAIN;
}
