/* The conventional members of a task: what Apple's compiler writes, given all the others. */
#include "hw/access.h"
#include "support/fp16.h"

enum {
    IDLE_PALETTE_BITS = 8,
    H15_CONFIG_SLOT = 4,
    H15_TAG_COUNT = 256,
};

static const struct conventions {
    uint32_t log_always, log_last, debug_first, debug_last;
    /* Apple's time estimates are close to the bytes moved over this. */
    int64_t bytes_per_tick;
} conventions[GENERATION_COUNT] = {
    [GENERATION_H13] = {0x400, EVENTS_LAST, 0x68, 0x6a, 34000},
    [GENERATION_H15] = {0, 0x03000000 | EVENTS_LAST, 0x68, 0x68, 51200},
};

static bool has_streams(const struct task *task)
{
    for (size_t i = 0; i < CORE_COUNT; i++)
        if (task->kernel.cores[i].enabled)
            return true;
    return false;
}

static uint32_t work_events(const struct task *task)
{
    const struct ne_config *ne = &task->ne;
    if (task->type != TASK_NE)
        return EVENTS_WORK;
    if (ne->nonlinearity == NONLINEAR_TABLE && ne->exponent_table)
        return EVENTS_EXPONENT_TABLE;
    bool is_copy = ne->operation == NE_BYPASS && ne->nonlinearity == NONLINEAR_NONE &&
                   ne->bias == 0 && ne->scale == FP16_ONE;
    return is_copy ? 0 : EVENTS_WORK;
}

static uint32_t estimate_time(const struct task *task, int64_t bytes_per_tick)
{
    double bytes = (double)kernel_region(task).run;
    for (enum port_index p = 0; p < PORT_COUNT; p++) {
        if (!task->ports[p].dma.enabled)
            continue;
        struct region region = port_memory_region(task, p);
        bytes += (double)region.run * (double)region.counts[0] * (double)region.counts[1] *
                 (double)region.counts[2];
    }
    double ticks = bytes / (double)bytes_per_tick;
    return ticks < UINT16_MAX ? (uint32_t)ticks : UINT16_MAX;
}

static void complete_header(const struct conventions *chip, struct task *task, size_t index,
                            size_t count)
{
    bool first = index == 0;
    bool last = index + 1 == count;
    task->header = (struct task_header){
        .index = (uint32_t)index,
        .last = last,
        .time_estimate = estimate_time(task, chip->bytes_per_tick),
        .log_events = chip->log_always | (first ? EVENTS_FIRST : 0) | (last ? chip->log_last : 0),
        .debug_events =
            work_events(task) | (first ? chip->debug_first : 0) | (last ? chip->debug_last : 0),
        .cores_enabled = task->type == TASK_NE ? task->ne.cores_log2 + 1 : 0,
    };
}

static void complete_engines(struct task *task)
{
    struct ne_config *ne = &task->ne;
    bool takes_maximum;
    if (task->type == TASK_NE) {
        bool is_fp16 = task->in_format == FORMAT_FP16;
        task->pe = (struct pe_config){0};
        if (ne->implicit_kernel) { /* no weights, so no format of theirs */
            ne->kernel_format = is_fp16 ? FORMAT_FP16 : FORMAT_UINT8;
            ne->palette_bits = IDLE_PALETTE_BITS;
        }
        ne->binary_point = is_fp16 ? FP16_BINARY_POINT : 0;
        ne->aligned_kernel = has_streams(task) && task->kernel.slot != SLOT_CONSTANTS;
        ne->category = ne->operation == NE_MAC && ne->implicit_kernel;
        ne->multiplies = ne->operation == NE_MULTIPLY;
        if (ne->multiplies)
            ne->category = 2;
        ne->network = 1;
        takes_maximum = ne->operation == NE_MAX;
    } else {
        *ne = (struct ne_config){.unicast_channels = 1, .palette_bits = IDLE_PALETTE_BITS};
        takes_maximum = task_reduces(task) && task->pe.reduction == PE_REDUCE_MAX;
    }
    ne->mode_bit_20 = 1;
    task->padding_mode = takes_maximum ? PADDING_LOWEST : PADDING_ZERO;
}

static void complete_kernel(struct task *task)
{
    struct kernel_dma *kernel = &task->kernel;
    kernel->bound = has_streams(task);
    if (!kernel->bound)
        kernel->slot = 0;
    kernel->enabled = kernel->bound || kernel->table_enabled;
    kernel->sparse = task->ne.sparse;
    for (size_t i = 0; i < CORE_COUNT; i++) {
        if (!kernel->cores[i].enabled)
            kernel->cores[i] = (struct core_stream){0};
        kernel->cores[i].cache_hint = HINT_DEFAULT;
    }
}

static void complete_port(struct task *task, enum port_index index)
{
    struct port *port = &task->ports[index];
    port->dma.bound |= port->dma.enabled;
    if (!port->dma.bound) {
        port->dma.slot = port->dma.offset = port->dma.interleave = 0;
        port->dma.strides = (struct strides){0};
    }
    if (port->l2.unbuffered)
        port->l2.strides = (struct strides){0};
    if (port->l2.type == L2_RESIDENT && task->groups == 1)
        port->l2.strides.group = 0;

    bool moves_fp16 = port->dma.bound && (index != PORT_SOURCE1 || task->in_format == FORMAT_FP16);
    port->l2.format = moves_fp16 || index == PORT_RESULT;
    port->dma.interleave = (uint32_t)max64(port->dma.interleave, 1);
    port->dma.format_mode = moves_fp16;
    port->dma.truncate = moves_fp16 ? 3 : 0;
    port->dma.memory_format = moves_fp16 ? FORMAT_FP16 : FORMAT_UINT8;
    port->dma.zero_pad_first = port->dma.zero_pad_last = moves_fp16 && index == PORT_RESULT;
}

static void complete_h13(struct task *task)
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

static void complete_h15_kernel(struct task *task, uint32_t tag)
{
    struct kernel_dma *kernel = &task->kernel;
    bool table = kernel->table_enabled;
    kernel->control_bit_9 = kernel->enabled;
    kernel->tag = kernel->enabled ? (tag + 1) % H15_TAG_COUNT : 0;
    for (size_t i = 0; i < CORE_COUNT; i++)
        kernel->cores[i].tag = kernel->enabled ? tag : 0;
    kernel->table_bound = table;
    kernel->table_size = table ? TABLE_BYTES : 0;
    kernel->table_hint = table ? HINT_DEFAULT : 0;
    kernel->table_tag = table ? tag : 0;
    if (table && !kernel->bound)
        task->ne.aligned_kernel = 1;
}

static void complete_h15(struct task *task)
{
    uint32_t tag = task->header.index % H15_TAG_COUNT;
    complete_h15_kernel(task, tag);
    for (enum port_index p = 0; p < PORT_COUNT; p++) {
        struct port *port = &task->ports[p];
        bool enabled = port->dma.enabled;
        port->dma.tag = enabled ? tag : 0;
        port->dma.config_bound = enabled;
        port->dma.config_slot = enabled ? H15_CONFIG_SLOT : 0;
    }

    /* The idle engine keeps the initial values, so that none of its registers is written. */
    task->second_format = FORMAT_FP16;
    task->pe.absolute_bits = task->pe.absolute ? 3 : 0;
    if (task->type == TASK_NE)
        task->pe.scale = task->pe.pre_scale = task->pe.final_scale = float_bits(1.0F);
    else
        task->ne.kernel_format = FORMAT_FP16;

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

void tasks_complete(const struct chip *target, struct task *tasks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct task *task = &tasks[i];
        complete_engines(task);
        complete_kernel(task);
        for (enum port_index p = 0; p < PORT_COUNT; p++)
            complete_port(task, p);
        complete_header(&conventions[target->generation], task, i, count);
        if (target->generation == GENERATION_H13)
            complete_h13(task);
        else
            complete_h15(task);
    }
}
