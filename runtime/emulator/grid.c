#include "runtime/emulator/grid.h"

#include <string.h>

/* A row this long is worth more than a longer line whose elements lie apart. */
enum { LONG_ROW_ELEMENTS = 32 };

static bool is_broadcast(const struct task *task, enum port_index port, enum grid_axis axis)
{
    static const uint32_t bits[GRID_AXES] = {0, BROADCAST_C, BROADCAST_H, BROADCAST_W};
    if (task->type == TASK_PE_GAIN_OFFSET && port == PORT_SOURCE2 && axis >= GRID_ROW)
        return axis == GRID_COLUMN;
    return task->ports[port].broadcast & bits[axis];
}

void grid_extent(const struct task *task, enum port_index port, int64_t extent[GRID_AXES])
{
    bool result = port == PORT_RESULT;
    extent[GRID_GROUP] = port_outer_count(task, port);
    extent[GRID_CHANNEL] = result ? task->out_channels : task->in_channels;
    extent[GRID_ROW] = result ? task->out_height : task->in_height;
    extent[GRID_COLUMN] = result ? (int64_t)task->out_width * task->outputs_x : task->in_width;
    if (result && task_reduces(task))
        extent[GRID_ROW] = extent[GRID_COLUMN] = 1;
    if (port == PORT_SOURCE2 && task->type == TASK_PE_GAIN_OFFSET)
        extent[GRID_ROW] = 2;
    for (enum grid_axis axis = 0; axis < GRID_AXES; axis++)
        if (is_broadcast(task, port, axis))
            extent[axis] = 1;
}

struct grid grid_of_port(const struct task *task, enum port_index port, uint8_t *base,
                         const struct strides *strides, int64_t interleave)
{
    enum grid_axis planes = task->ports[port].transposed ? GRID_COLUMN : GRID_CHANNEL;
    enum grid_axis inner = task->ports[port].transposed ? GRID_CHANNEL : GRID_COLUMN;
    struct grid grid = {.interleave = max64(interleave, 1), .interleaved_axis = planes};
    grid.base = base;
    grid.strides[GRID_GROUP] = *outer_stride(task, strides);
    grid.strides[GRID_ROW] = strides->row;
    grid.strides[planes] = strides->channel;
    grid.strides[inner] = 2 * grid.interleave;

    int64_t extent[GRID_AXES];
    grid_extent(task, port, extent);
    for (enum grid_axis axis = 0; axis < GRID_AXES; axis++)
        if (extent[axis] == 1)
            grid.strides[axis] = 0;
    if (extent[planes] == 1)
        grid.interleave = 1;
    return grid;
}

uint8_t *grid_address(const struct grid *grid, const int64_t at[GRID_AXES])
{
    int64_t offset = 0;
    for (enum grid_axis axis = 0; axis < GRID_AXES; axis++)
        offset += grid_offset(grid, axis, at[axis]);
    return grid->base + offset;
}

static bool is_interleaved(const struct grid *grid, enum grid_axis axis)
{
    return grid->interleave > 1 && axis == grid->interleaved_axis;
}

bool grid_is_contiguous(const struct grid *grid, enum grid_axis axis)
{
    return grid->strides[axis] == 2 && !is_interleaved(grid, axis);
}

/* Bytes from a line's first element to its element `i`. */
static int64_t distance(const struct grid *grid, const struct line *line, int64_t i)
{
    int64_t start = line->at[line->axis];
    return grid_offset(grid, line->axis, start + i) - grid_offset(grid, line->axis, start);
}

const uint8_t *grid_gather(const struct grid *grid, const struct line *line,
                           uint8_t spare[2 * MAX_LINE_LENGTH])
{
    const uint8_t *first = grid_address(grid, line->at);
    int64_t stride = grid->strides[line->axis];
    int64_t count = line->count;
    if (is_interleaved(grid, line->axis)) {
        for (int64_t i = 0; i < count; i++)
            memcpy(spare + 2 * i, first + distance(grid, line, i), 2);
    } else if (stride == 2) {
        return first;
    } else {
        for (int64_t i = 0; i < count; i++)
            memcpy(spare + 2 * i, first + i * stride, 2);
    }
    return spare;
}

void grid_scatter(const struct grid *grid, const struct line *line, const uint8_t *halves)
{
    uint8_t *first = grid_address(grid, line->at);
    int64_t stride = grid->strides[line->axis];
    int64_t count = line->count;
    if (is_interleaved(grid, line->axis)) {
        for (int64_t i = 0; i < count; i++)
            memcpy(first + distance(grid, line, i), halves + 2 * i, 2);
    } else if (stride == 2) {
        memcpy(first, halves, 2 * (size_t)count);
    } else {
        for (int64_t i = 0; i < count; i++)
            memcpy(first + i * stride, halves + 2 * i, 2);
    }
}

void grid_load(const struct loops *loops, const struct grid *grid, const struct line *line,
               float *values)
{
    uint8_t spare[2 * MAX_LINE_LENGTH];
    if (grid->strides[line->axis] != 0 || is_interleaved(grid, line->axis)) {
        loops->widen(values, grid_gather(grid, line, spare), line->count);
        return;
    }
    float value;
    loops->widen(&value, grid_address(grid, line->at), 1);
    for (int64_t i = 0; i < line->count; i++)
        values[i] = value;
}

void grid_store(const struct loops *loops, const struct grid *grid, const struct line *line,
                const float *values)
{
    uint8_t halves[2 * MAX_LINE_LENGTH];
    loops->narrow(halves, values, line->count);
    grid_scatter(grid, line, halves);
}

struct walk walk_of(const int64_t extent[GRID_AXES])
{
    struct walk walk = {.axis = GRID_COLUMN, .element_count = 1};
    for (enum grid_axis axis = 0; axis < GRID_AXES; axis++) {
        walk.extent[axis] = extent[axis];
        walk.element_count *= extent[axis];
        if (extent[GRID_COLUMN] < LONG_ROW_ELEMENTS && extent[axis] > extent[walk.axis])
            walk.axis = axis;
    }
    int64_t length = extent[walk.axis];
    walk.line_count = walk.element_count / length * ceil_div(length, MAX_LINE_LENGTH);
    return walk;
}

struct line walk_line(const struct walk *walk, int64_t index)
{
    struct line line = {.axis = walk->axis};
    for (int axis = GRID_AXES - 1; axis >= 0 && index > 0; axis--) {
        int64_t unit = axis == (int)walk->axis ? MAX_LINE_LENGTH : 1;
        int64_t count = axis == (int)walk->axis ? ceil_div(walk->extent[axis], MAX_LINE_LENGTH)
                                                : walk->extent[axis];
        if (count == 1) /* as most are; dividing is slow */
            continue;
        line.at[axis] = index % count * unit;
        index /= count;
    }
    line.count = min64(walk->extent[walk->axis] - line.at[walk->axis], MAX_LINE_LENGTH);
    return line;
}
