/* A tensor of halves where it lies, in L2 or in memory, addressed by the axes of its task. */
#ifndef EMULATOR_GRID_H
#define EMULATOR_GRID_H

#include "hw/task.h"
#include "runtime/emulator/loops.h"

/* In a task with depth, GRID_GROUP runs along that. */
enum grid_axis { GRID_GROUP, GRID_CHANNEL, GRID_ROW, GRID_COLUMN, GRID_AXES };

enum { MAX_LINE_LENGTH = 512 };

struct grid {
    uint8_t *base;
    int64_t strides[GRID_AXES]; /* bytes; 0 along a broadcast axis */
    /* If above 1: this many neighbours along that axis lie side by side, and share a stride. */
    int64_t interleave;
    enum grid_axis interleaved_axis;
};

/* Up to MAX_LINE_LENGTH neighbours along one axis. */
struct line {
    int64_t at[GRID_AXES];
    enum grid_axis axis;
    int64_t count;
};

/* A port's size in the task's axes, after broadcasting and reduction. */
void grid_extent(const struct task *task, enum port_index port, int64_t extent[GRID_AXES]);
struct grid grid_of_port(const struct task *task, enum port_index port, uint8_t *base,
                         const struct strides *strides, int64_t interleave);

static inline int64_t grid_offset(const struct grid *grid, enum grid_axis axis, int64_t index)
{
    if (grid->interleave > 1 && axis == grid->interleaved_axis)
        return index / grid->interleave * grid->strides[axis] + index % grid->interleave * 2;
    return index * grid->strides[axis];
}

uint8_t *grid_address(const struct grid *grid, const int64_t at[GRID_AXES]);
bool grid_is_contiguous(const struct grid *grid, enum grid_axis axis);

/* A line's halves side by side: where they lie if they are so already, else in `spare`. */
const uint8_t *grid_gather(const struct grid *grid, const struct line *line,
                           uint8_t spare[2 * MAX_LINE_LENGTH]);
void grid_scatter(const struct grid *grid, const struct line *line, const uint8_t *halves);
void grid_load(const struct loops *loops, const struct grid *grid, const struct line *line,
               float *values);
void grid_store(const struct loops *loops, const struct grid *grid, const struct line *line,
                const float *values);

/* A box of elements cut into lines, along whichever axis makes them long. */
struct walk {
    int64_t extent[GRID_AXES];
    enum grid_axis axis;
    int64_t line_count, element_count;
};

struct walk walk_of(const int64_t extent[GRID_AXES]);
struct line walk_line(const struct walk *walk, int64_t index);

#endif
