/* The cost model. A program takes a dispatch and then its tasks, one after another. A task takes
 * a fixed time, and the longer of its transfers and its arithmetic. */
#include "hw/cost.h"

#include <math.h>

#include "hw/access.h"
#include "hw/stream.h"

const struct cost_constant *cost_constant(const struct chip *target, enum cost_constant_index index)
{
    return &target->costs[index];
}

const char *cost_constant_name(enum cost_constant_index index)
{
    static const char *const names[COST_CONSTANT_COUNT] = {
        [COST_DISPATCH_US] = "dispatch_us",     [COST_TASK_US] = "task_us",
        [COST_WEIGHT_GBPS] = "weight_gb_per_s", [COST_NOTCH_GBPS] = "notch_gb_per_s",
        [COST_TILE_GBPS] = "tile_gb_per_s",     [COST_TERA_OPS] = "tera_ops_per_s",
        [COST_ROOF_GBPS] = "roofline_gb_per_s",
    };
    return names[index];
}

static double transfer_us(const struct chip *target, enum cost_constant_index rate, double bytes)
{
    return bytes / (cost_constant(target, rate)->value * 1e3);
}

/* A stream takes as long with one core active as with sixteen. The published ramp into the notch
 * contradicts itself, so all of the window is charged the slow rate. */
double stream_us(const struct chip *target, int64_t bytes)
{
    return transfer_us(target, stream_in_notch(bytes) ? COST_NOTCH_GBPS : COST_WEIGHT_GBPS,
                       (double)bytes * CORE_COUNT);
}

double roofline_ridge(const struct chip *target)
{
    return cost_constant(target, COST_TERA_OPS)->value * 1e3 /
           cost_constant(target, COST_ROOF_GBPS)->value;
}

static void count_bytes(struct cost *cost, uint32_t slot, double bytes)
{
    if (slot == SLOT_CONSTANTS)
        cost->weight_bytes += bytes;
    else
        cost->activation_bytes += bytes;
}

static void add_kernel(const struct chip *target, const struct task *task, struct cost *cost)
{
    const struct kernel_dma *kernel = &task->kernel;
    for (int core = 0; core < CORE_COUNT; core++) {
        int64_t bytes =
            kernel->cores[core].enabled ? kernel->cores[core].size * task_stream_rounds(task) : 0;
        count_bytes(cost, kernel->slot, (double)bytes);
        cost->core_bytes = max64(cost->core_bytes, bytes);
        cost->kernel_us = fmax(cost->kernel_us, stream_us(target, bytes));
        cost->tasks_in_notch |= stream_in_notch(bytes);
    }
    if (kernel->table_enabled)
        count_bytes(cost, kernel->table_slot, TABLE_BYTES);
}

/* Tile DMA moves whole 64-byte lines, so a narrow row costs more than its values. */
static double port_bytes(const struct task *task, enum port_index index)
{
    struct port_shape shape = port_shape(task, index);
    int64_t interleave = max64(task->ports[index].dma.interleave, 1);
    return (double)align_up(2 * shape.width * interleave, DMA_ALIGNMENT) * (double)shape.height *
           (double)ceil_div(shape.channels, interleave) * (double)shape.groups;
}

/* No rate is published for the planar engine, so it counts one operation for each value. */
static double count_operations(const struct task *task)
{
    double outputs = (double)task->out_width * task->out_height * task->out_channels * task->groups;
    if (task->type != TASK_NE)
        return outputs;
    double taps = (double)task->kernel_width * task->kernel_height *
                  (task->ne.unicast ? task->ne.unicast_channels : task->in_channels);
    return outputs * taps * (task->ne.operation == NE_MAC ? 2 : 1);
}

struct cost task_cost(const struct chip *target, const struct task *task)
{
    struct cost cost = {.tasks = 1, .operations = count_operations(task)};
    add_kernel(target, task, &cost);
    for (int i = 0; i < PORT_COUNT; i++) {
        double bytes = task->ports[i].dma.enabled ? port_bytes(task, (enum port_index)i) : 0;
        count_bytes(&cost, task->ports[i].dma.slot, bytes);
        cost.tile_us += transfer_us(target, COST_TILE_GBPS, bytes);
    }
    double cores = task->type == TASK_NE ? fmin(exp2(task->ne.cores_log2), CORE_COUNT) : CORE_COUNT;
    cost.arithmetic_us = cost.operations * (CORE_COUNT / cores) /
                         (cost_constant(target, COST_TERA_OPS)->value * 1e6);

    /* The two kinds of transfer were measured to add, within 6% (eiln.github.io/posts/ane.html).
     * That arithmetic overlaps them is an assumption. */
    cost.total_us = cost_constant(target, COST_TASK_US)->value +
                    fmax(cost.kernel_us + cost.tile_us, cost.arithmetic_us);
    return cost;
}

void cost_add(struct cost *sum, const struct cost *part)
{
    sum->tasks += part->tasks;
    sum->tasks_in_notch += part->tasks_in_notch;
    sum->core_bytes = max64(sum->core_bytes, part->core_bytes);
    sum->weight_bytes += part->weight_bytes;
    sum->activation_bytes += part->activation_bytes;
    sum->operations += part->operations;
    sum->kernel_us += part->kernel_us;
    sum->tile_us += part->tile_us;
    sum->arithmetic_us += part->arithmetic_us;
    sum->total_us += part->total_us;
}

struct cost program_cost(const struct chip *target, const struct task *tasks, size_t count)
{
    struct cost sum = {.total_us = cost_constant(target, COST_DISPATCH_US)->value};
    for (size_t i = 0; i < count; i++) {
        struct cost cost = task_cost(target, &tasks[i]);
        cost_add(&sum, &cost);
    }
    return sum;
}
