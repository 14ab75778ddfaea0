/* What the chips with masked packets do alike to a task: its conventional members, the form that
 * its registers hold, and their part of the rules. */
#include "hw/masked/tasks.h"

#include "hw/access.h"
#include "hw/rule.h"
#include "support/fp16.h"

enum {
    CONFIG_SLOT = 4, /* never bound to a buffer */
    TAG_COUNT = 256,
};

/* Weights that are not constants, as aurora-silicon/vane runs them on later chips. Those in
 * scratch are marked as still needed, but in the last task. */
static void complete_run_time_weights(struct task *task, uint32_t config)
{
    struct kernel_dma *kernel = &task->kernel;
    kernel->round_stride = task_round_stride(task);
    task->ne.fill_low_cores_first |= kernel->round_stride != 0;
    for (struct core_stream *core = kernel->cores; core < kernel->cores + CORE_COUNT; core++) {
        if (core->enabled && kernel->slot == SLOT_SCRATCH)
            core->cache_hint = task->header.last ? HINT_LAST_SCRATCH_READ : HINT_LAST_READ;
        core->config_slot = core->enabled && kernel->slot != SLOT_CONSTANTS ? config : 0;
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

void masked_complete(struct task *task, uint32_t config)
{
    uint32_t tag = task->header.index % TAG_COUNT;
    complete_kernel(task, tag);
    complete_run_time_weights(task, config);
    for (enum port_index p = 0; p < PORT_COUNT; p++) {
        struct port *port = &task->ports[p];
        bool enabled = port->dma.enabled;
        port->dma.tag = enabled ? tag : 0;
        port->dma.config_slot = enabled ? config : 0;
    }

    /* The idle engine keeps the initial values, so that none of its registers is written. */
    task->second_format = FORMAT_FP16;
    if (task->type == TASK_NE)
        task->pe.scale = task->pe.pre_scale = task->pe.final_scale = float_bits(1.0F);
    else
        task->ne.kernel_format = FORMAT_FP16;
}

void wide_complete(struct task *task)
{
    masked_complete(task, CONFIG_SLOT);
    task->pe.absolute_bits = task->pe.absolute ? 3 : 0;
    for (struct port *port = task->ports; port < task->ports + PORT_COUNT; port++)
        port->dma.config_bound = port->dma.enabled;
    for (size_t i = 0; i < CORE_COUNT; i++)
        task->kernel.cores[i].config_bound = task->kernel.cores[i].config_slot != 0;

    /* What these words mean is unknown. They are the same in every record. */
    task->closing = (struct closing_words){0};
    if (task->header.last)
        task->closing = (struct closing_words){
            .control = 0x12,
            .word_04 = 0x00a000a0,
            .tag = task->header.index % TAG_COUNT,
            .word_28 = 0x007f0000,
            .word_2c = 0x20010701,
        };
    task->closing.hint = HINT_READ_AGAIN;
}

static void drop_needless_strides(const struct task *task, struct strides *strides,
                                  struct port_shape shape)
{
    if (shape.groups == 1 || !task_has_depth(task))
        strides->depth = 0;
    if (task->groups == 1)
        strides->group = 0;
    if (shape.channels == 1)
        strides->channel = 0;
    if (shape.height == 1)
        strides->row = 0;
}

const uint32_t *masked_to_registers(struct task *task)
{
    for (enum port_index p = 0; p < PORT_COUNT; p++) {
        struct port *port = &task->ports[p];
        struct port_shape shape = port_shape(task, p);
        drop_needless_strides(task, &port->dma.strides, shape);
        if (port->l2.type == L2_RESIDENT)
            drop_needless_strides(task, &port->l2.strides, shape);
    }

    struct kernel_dma *kernel = &task->kernel;
    int64_t base = kernel_region(task).base;
    kernel->base = (uint32_t)base;
    for (size_t i = 0; i < CORE_COUNT; i++)
        if (kernel->cores[i].enabled)
            kernel->cores[i].offset -= kernel->base;
    return NULL;
}

const uint32_t *masked_from_registers(struct task *task)
{
    struct kernel_dma *kernel = &task->kernel;
    for (size_t i = 0; i < CORE_COUNT; i++) {
        uint32_t *offset = &kernel->cores[i].offset;
        if (kernel->cores[i].enabled && __builtin_add_overflow(*offset, kernel->base, offset))
            return offset;
    }
    kernel->base = 0;
    return NULL;
}

const uint32_t *masked_check_features(const struct task *t)
{
    for (const struct port *port = t->ports; port < t->ports + PORT_COUNT; port++)
        REQUIRE(port->dma.bound == port->dma.enabled, port->dma.bound);
    return OUTSIDE({&t->ports[PORT_RESULT].dma.wait_reader, 0, 0});
}

const uint32_t *masked_nothing_more(const struct task *t)
{
    (void)t;
    return NULL;
}
