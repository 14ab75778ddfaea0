/* The conventional members of a task: what Apple's compiler writes, given all the others.
 * What the chips have in common is here, and each chip's `complete` does the rest. */
#include "hw/access.h"
#include "support/fp16.h"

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

static void complete_header(const struct header_conventions *chip, struct task *task, size_t index,
                            size_t count)
{
    bool first = index == 0;
    bool last = index + 1 == count;
    task->header = (struct task_header){
        .index = (uint32_t)index,
        .last = last,
        .time_estimate = estimate_time(task, chip->bytes_per_tick),
        .log_events =
            chip->log_always | (first ? chip->log_first : 0) | (last ? chip->log_last : 0),
        .debug_events = chip->debug_always | work_events(task) | (first ? chip->debug_first : 0) |
                        (last ? chip->debug_last : 0),
        .cores_enabled = task->type == TASK_NE ? task->ne.cores_log2 + 1 : 0,
    };
}

static void complete_engines(struct task *task)
{
    struct ne_config *ne = &task->ne;
    if (task->type == TASK_NE) {
        bool is_fp16 = task->in_format == FORMAT_FP16;
        task->pe = (struct pe_config){0};
        if (ne->implicit_kernel) { /* no weights, so no format of theirs */
            ne->kernel_format = is_fp16 ? FORMAT_FP16 : FORMAT_UINT8;
            ne->palette_bits = IDLE_PALETTE_BITS;
        }
        ne->binary_point = ne->kernel_format == FORMAT_FP16 ? FP16_BINARY_POINT : 0;
        ne->aligned_kernel = has_streams(task) && task->kernel.slot != SLOT_CONSTANTS;
        ne->category = ne->operation == NE_MAC && ne->implicit_kernel;
        ne->multiplies = ne->operation == NE_MULTIPLY;
        if (ne->multiplies)
            ne->category = 2;
        ne->network = 1;
    } else {
        *ne = (struct ne_config){.unicast_channels = 1, .palette_bits = IDLE_PALETTE_BITS};
    }
    ne->mode_bit_20 = 1;
    task->padding_mode = task_takes_maximum(task) ? PADDING_LOWEST : PADDING_ZERO;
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

    bool moves_fp16 = port->dma.bound && !port_holds_bytes(task, index);
    port->l2.format = moves_fp16 || index == PORT_RESULT;
    port->dma.interleave = (uint32_t)max64(port->dma.interleave, 1);
    port->dma.format_mode = moves_fp16;
    port->dma.truncate = moves_fp16 ? 3 : 0;
    port->dma.memory_format = moves_fp16 ? FORMAT_FP16 : FORMAT_UINT8;
    port->dma.zero_pad_first = port->dma.zero_pad_last = moves_fp16 && index == PORT_RESULT;
}

void tasks_complete(const struct chip *target, struct task *tasks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct task *task = &tasks[i];
        complete_engines(task);
        complete_kernel(task);
        for (enum port_index p = 0; p < PORT_COUNT; p++)
            complete_port(task, p);
        complete_header(&target->conventions, task, i, count);
        target->complete(task);
    }
}
