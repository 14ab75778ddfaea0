/* The neural engine: its tasks without weights, and the stage that follows every operation. */
#include "runtime/emulator/neural.h"

#include "support/fp16.h"

/* Scale, then nonlinearity, on values that are rounded only afterwards. */
static void activate(const struct neural *ne, float *values, int64_t count)
{
    float scale = ne->scale;
    for (int64_t i = 0; scale != 1 && i < count; i++)
        values[i] = no_nan(values[i] * scale);
    if (ne->task->ne.nonlinearity == NONLINEAR_TABLE)
        lookup_table_apply(&ne->table, values, count);
    else if (ne->task->ne.nonlinearity == NONLINEAR_RELU)
        for (int64_t i = 0; i < count; i++)
            values[i] = values[i] > 0 ? values[i] : 0;
}

void neural_finish_sums(const struct neural *ne, float *values, int64_t count)
{
    float bias = ne->bias;
    for (int64_t i = 0; bias != 0 && i < count; i++) {
        float sum = no_nan(values[i] + bias);
        values[i] = fabsf(sum) >= SUM_LIMIT ? copysignf(INFINITY, sum) : sum;
    }
    run_watch(ne->run, values, NULL, NULL, count);
    activate(ne, values, count);
    if (ne->scale != 1 || ne->task->ne.nonlinearity == NONLINEAR_TABLE)
        run_watch(ne->run, values, NULL, NULL, count);
}

static bool sums_channels(const struct task *task)
{
    return task->ne.operation == NE_MAC && task->in_channels > task->out_channels;
}

/* An output channel takes the largest or the sum of its own inputs; in a copy it has just one. */
static void combine_channels(const struct neural *ne, const struct line *line, float *values)
{
    const struct task *task = ne->task;
    int64_t inputs = task->in_channels / task->out_channels;
    struct grid grid = *ne->source;
    int64_t channel_bytes = grid.strides[GRID_CHANNEL];
    grid.strides[GRID_CHANNEL] *= inputs;
    float next[MAX_LINE_LENGTH];
    if (sums_channels(task)) {
        struct sums sums[MAX_LINE_LENGTH / LANES] = {0};
        for (int64_t input = 0; input < inputs; input++, grid.base += channel_bytes) {
            grid_load(ne->run->loops, &grid, line, next);
            for (int64_t i = 0; i < line->count; i++)
                sums_add(&sums[i / LANES], i % LANES, next[i], 1);
        }
        for (int64_t i = 0; i < line->count; i += LANES)
            ne->run->loops->read_sums(values + i, &sums[i / LANES]);
        return;
    }
    grid_load(ne->run->loops, &grid, line, values);
    for (int64_t input = 1; input < inputs; input++) {
        grid.base += channel_bytes;
        grid_load(ne->run->loops, &grid, line, next);
        for (int64_t i = 0; i < line->count; i++)
            values[i] = next[i] > values[i] ? next[i] : values[i];
    }
}

/* Without weights nothing is multiplied, so denormals and the whole range survive, except in a
 * sum, which goes through the accumulator. */
static void copy_line(struct run *run, const struct line *line, const void *context)
{
    const struct neural *ne = context;
    float inputs[MAX_LINE_LENGTH];
    float values[MAX_LINE_LENGTH];
    float bias = ne->bias;
    combine_channels(ne, line, inputs);
    if (sums_channels(ne->task)) {
        neural_finish_sums(ne, inputs, line->count);
        grid_store(run->loops, ne->result, line, inputs);
        return;
    }
    for (int64_t i = 0; i < line->count; i++)
        values[i] = bias != 0 ? no_nan(inputs[i] + bias) : inputs[i];
    activate(ne, values, line->count);
    run_watch(run, values, inputs, NULL, line->count);
    grid_store(run->loops, ne->result, line, values);
}

static float register_half(const struct run *run, uint32_t bits)
{
    uint16_t half = (uint16_t)bits;
    float value;
    run->loops->widen(&value, (const uint8_t *)&half, 1);
    return value;
}

bool run_neural_engine(struct run *run)
{
    const struct task *task = run->task;
    struct neural ne;
    ne.run = run;
    ne.task = task;
    ne.source = &run->placed->ports[PORT_SOURCE1].grid;
    ne.result = &run->placed->ports[PORT_RESULT].grid;
    ne.bias = register_half(run, task->ne.bias);
    ne.scale = register_half(run, task->ne.scale);
    if (!neural_open_streams(&ne))
        return false;

    if (task->ne.implicit_kernel) {
        run_lines(run, run->placed->ports[PORT_RESULT].extent, copy_line, &ne);
        return true;
    }
    for (ne.group = 0; ne.group < task->groups; ne.group++) {
        if (!neural_read_filters(&ne))
            return false;
        neural_convolve(&ne);
    }
    return true;
}
