/* The planar engine: operations on elements, pools, and reductions over depth, height and width. It
 * keeps denormals and the whole range of fp16. */
#include "runtime/emulator/engines.h"
#include "support/fp16.h"

static void multiply(float *values, float factor, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = no_nan(values[i] * factor);
}

static void rectify(float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = values[i] > 0 ? values[i] : 0;
}

static void combine(enum pe_operation operation, float *restrict out, const float *a,
                    const float *b, int64_t count)
{
    switch (operation) {
    case PE_ADD:
    case PE_SQUARED_SUM:
        for (int64_t i = 0; i < count; i++)
            out[i] = no_nan(a[i] + b[i]);
        for (int64_t i = 0; operation == PE_SQUARED_SUM && i < count; i++)
            out[i] *= out[i];
        break;
    case PE_MULTIPLY:
        for (int64_t i = 0; i < count; i++)
            out[i] = no_nan(a[i] * b[i]);
        break;
    case PE_MAX:
        for (int64_t i = 0; i < count; i++)
            out[i] = a[i] > b[i] ? a[i] : b[i];
        break;
    case PE_MIN:
        for (int64_t i = 0; i < count; i++)
            out[i] = a[i] < b[i] ? a[i] : b[i];
        break;
    }
}

/* Row 0 of source 2 holds the offsets and row 1 the gains, whichever row of the image asks. */
static void load_gain_offset(const struct run *run, const struct line *line, int row, float *values)
{
    struct grid grid = run->placed->ports[PORT_SOURCE2].grid;
    grid.base += row * grid.strides[GRID_ROW];
    grid.strides[GRID_ROW] = 0;
    grid_load(run->loops, &grid, line, values);
}

static void compute_elements(struct run *run, const struct line *line, float *out)
{
    const struct task *task = run->task;
    const struct pe_config *pe = &task->pe;
    int64_t count = line->count;
    float a[MAX_LINE_LENGTH];
    float b[MAX_LINE_LENGTH];
    grid_load(run->loops, &run->placed->ports[PORT_SOURCE1].grid, line, a);
    if (task->type == TASK_PE_GAIN_OFFSET)
        load_gain_offset(run, line, 0, b);
    else if (task_uses_port(task, PORT_SOURCE2))
        grid_load(run->loops, &run->placed->ports[PORT_SOURCE2].grid, line, b);
    else
        memset(b, 0, sizeof(float) * (size_t)count);

    if (task->input_relu)
        rectify(a, count);
    if (task->second_relu)
        rectify(b, count);

    /* Old compilers subtract by swapping the operands and scaling the first by -1. */
    float first_factor = float_from_bits(pe->pre_scale) * (pe->negate_first ? -1.0F : 1.0F);
    if (first_factor != 1)
        multiply(a, first_factor, count);
    if (pe->second == PE_SECOND_NEGATED)
        multiply(b, -1, count);
    combine((enum pe_operation)pe->operation, out, a, b, count);
    if (task->type == TASK_PE_GAIN_OFFSET) {
        float gains[MAX_LINE_LENGTH];
        load_gain_offset(run, line, 1, gains);
        for (int64_t i = 0; i < count; i++)
            out[i] = no_nan(out[i] * gains[i]);
    }

    float scale = float_from_bits(pe->scale);
    float bias = float_from_bits(pe->bias);
    if (scale != 1)
        multiply(out, scale, count);
    for (int64_t i = 0; bias != 0 && i < count; i++)
        out[i] = no_nan(out[i] + bias);
    if (pe->relu)
        rectify(out, count);
    for (int64_t i = 0; pe->absolute && i < count; i++)
        out[i] = fabsf(out[i]);
    run_watch(run, out, a, b, count);
}

static void compute_line(struct run *run, const struct line *line, const void *context)
{
    (void)context;
    float values[MAX_LINE_LENGTH];
    compute_elements(run, line, values);
    grid_store(run->loops, &run->placed->ports[PORT_RESULT].grid, line, values);
}

/* Elements are rounded before they are reduced: the chip is not known to keep them wider. */
static void compute_rounded(struct run *run, const struct line *line, float *values)
{
    uint8_t halves[2 * MAX_LINE_LENGTH];
    compute_elements(run, line, values);
    run->loops->narrow(halves, values, line->count);
    run->loops->widen(values, halves, line->count);
}

/* Four running totals, since one would wait on itself. A sum of both infinities stays NaN until
 * it is finished. */
static double reduce(const struct pe_config *pe, double total, const float *values, int64_t count)
{
    if (pe->reduction == PE_REDUCE_MAX) {
        float most = (float)total;
        for (int64_t i = 0; i < count; i++)
            most = values[i] > most ? values[i] : most;
        return most;
    }
    double sums[4] = {total, 0, 0, 0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int j = 0; j < 4; j++)
            sums[j] += values[i + j];
    for (; i < count; i++)
        sums[0] += values[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* Below zero, roots give what Apple's tables for them give. */
static float finish(const struct pe_config *pe, double total)
{
    double value = total * float_from_bits(pe->final_scale);
    value = (isnan(value) ? 0 : value) + float_from_bits(pe->epsilon);
    if (pe->finish == PE_FINISH_RECIPROCAL)
        value = 1 / value;
    else if (pe->finish == PE_FINISH_RSQRT)
        value = value > 0 ? 1 / sqrt(value) : INFINITY;
    else if (pe->finish == PE_FINISH_SQRT)
        value = value > 0 ? sqrt(value) : 0;
    return no_nan((float)value);
}

/* `results` runs along channels or groups. */
static void reduce_line(struct run *run, const struct line *results, const void *context)
{
    const struct walk *plane = context;
    const struct pe_config *pe = &run->task->pe;
    float finished[MAX_LINE_LENGTH];
    for (int64_t i = 0; i < results->count; i++) {
        double total = pe->reduction == PE_REDUCE_MAX ? -INFINITY : 0;
        for (int64_t index = 0; index < plane->line_count; index++) {
            struct line line = walk_line(plane, index);
            line.at[GRID_GROUP] += results->at[GRID_GROUP];
            line.at[GRID_CHANNEL] = results->at[GRID_CHANNEL];
            line.at[results->axis] += i;
            float values[MAX_LINE_LENGTH];
            compute_rounded(run, &line, values);
            total = reduce(pe, total, values, line.count);
        }
        finished[i] = finish(pe, total);
    }
    run_watch(run, finished, NULL, NULL, results->count);
    grid_store(run->loops, &run->placed->ports[PORT_RESULT].grid, results, finished);
}

/* Takes one tap of the window into `most`, for each of the line's results whose window has it
 * inside the image. */
static void pool_tap(const struct run *run, const struct line *results, int64_t y, int64_t x,
                     float *most)
{
    const struct task *task = run->task;
    const struct placed_port *source = &run->placed->ports[PORT_SOURCE1];
    const int64_t steps[GRID_AXES] = {1, 1, task->stride_y, task->stride_x};
    const int64_t taps[GRID_AXES] = {0, 0, y - task->pad_top, x - task->pad_left};
    struct line line = *results;
    int64_t step = steps[line.axis];
    for (enum grid_axis axis = 0; axis < GRID_AXES; axis++) {
        line.at[axis] = line.at[axis] * steps[axis] + taps[axis];
        if (axis != line.axis && (line.at[axis] < 0 || line.at[axis] >= source->extent[axis]))
            return;
    }
    int64_t skipped = ceil_div(max64(-line.at[line.axis], 0), step);
    line.at[line.axis] += skipped * step;
    int64_t left = max64(source->extent[line.axis] - line.at[line.axis], 0);
    for (int64_t done = skipped, end = min64(results->count, skipped + ceil_div(left, step));
         done < end;) {
        int64_t count = min64(end - done, MAX_LINE_LENGTH / step);
        float values[MAX_LINE_LENGTH];
        line.count = (count - 1) * step + 1;
        grid_load(run->loops, &source->grid, &line, values);
        for (int64_t i = 0; i < count; i++, done++)
            most[done] = values[i * step] > most[done] ? values[i * step] : most[done];
        line.at[line.axis] += count * step;
    }
}

static void pool_line(struct run *run, const struct line *results, const void *context)
{
    (void)context;
    float most[MAX_LINE_LENGTH];
    for (int64_t i = 0; i < results->count; i++)
        most[i] = -INFINITY;
    for (int64_t y = 0; y < run->task->kernel_height; y++)
        for (int64_t x = 0; x < run->task->kernel_width; x++)
            pool_tap(run, results, y, x, most);
    grid_store(run->loops, &run->placed->ports[PORT_RESULT].grid, results, most);
}

void run_planar_engine(struct run *run)
{
    const struct task *task = run->task;
    const int64_t *extent = run->placed->ports[PORT_RESULT].extent;
    if (task_reduces(task)) {
        struct walk plane =
            walk_of((const int64_t[]){task->in_depth, 1, task->in_height, task->in_width});
        run_lines(run, extent, reduce_line, &plane);
    } else {
        run_lines(run, extent, task->type == TASK_PE_POOL ? pool_line : compute_line, NULL);
    }
}
