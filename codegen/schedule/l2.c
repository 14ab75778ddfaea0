/* L2 allocation: first fit, in order of worth, as Apple's programs suggest. A buffer is refused
 * if some step in its life would then have no room for its streams. */
#include "codegen/schedule/l2.h"

#include <stdlib.h>

#include "codegen/schedule/first_fit.h"

/* Apple's longest run without a switch point is 61 tasks, in ResNet-50. */
enum { STRETCH_STEPS = 61 };

struct allocator {
    const struct step_list *list;
    struct step_range range;
    struct buffer **buffers; /* the candidates */
    size_t buffer_count;
};

static int64_t l2_bytes(const struct buffer *buffer)
{
    return buffer->lines * buffer->l2.line_bytes +
           buffer->lines / buffer->l2.row_lines * buffer->l2.row_padding;
}

static int64_t l2_distance(const struct buffer *buffer, int64_t elements)
{
    int64_t lines = elements / buffer->pitch;
    return lines * buffer->l2.line_bytes + ELEMENT_BYTES * (elements % buffer->pitch) +
           lines / buffer->l2.row_lines * buffer->l2.row_padding;
}

void l2_bind_resident(const struct operand *operand, struct port *port)
{
    const struct buffer *buffer = operand->buffer;
    int64_t depth = buffer->l2.row_lines * buffer->l2.line_bytes;
    int64_t strides[] = {0, 0, buffer->l2.line_bytes, depth + buffer->l2.row_padding};
    for (int axis = AXIS_N; axis <= AXIS_H; axis++)
        if (operand->dim[axis] > 1)
            strides[axis] = l2_distance(buffer, operand->stride[axis]);
    port->l2.type = L2_RESIDENT;
    port->l2.base = (uint32_t)(buffer->l2.address + l2_distance(buffer, operand->offset));
    port->l2.strides = (struct strides){(uint32_t)strides[AXIS_C], (uint32_t)strides[AXIS_H],
                                        (uint32_t)depth, (uint32_t)strides[AXIS_N]};
}

/* A line can have another length in L2 than in memory only if no operand runs on into the next. */
static bool stays_within_lines(const struct operand *operand)
{
    int64_t pitch = operand->buffer->pitch;
    int64_t end = operand->offset % pitch + operand->dim[AXIS_W];
    for (int axis = 0; axis < AXIS_W; axis++)
        end += (operand->dim[axis] - 1) * (operand->stride[axis] % pitch);
    return end <= operand->buffer->width;
}

/* Likewise for padding between rows. */
static bool stays_within_rows(const struct operand *operand)
{
    int64_t row = operand->buffer->l2.row_lines * operand->buffer->pitch;
    int64_t end = operand->offset % row + operand->dim[AXIS_W];
    for (int axis = 0; axis < AXIS_W; axis++)
        end += (operand->dim[axis] - 1) * (operand->stride[axis] % row);
    return end <= row;
}

/* A buffer is laid out for its last reader: a row holds that reader's channels. */
static void shape_for(const struct step *step, const struct operand *operand)
{
    struct buffer *buffer = operand->buffer;
    bool is_matrix = buffer->staged && operand->dim[AXIS_H] == 1 && buffer->lines > 1;
    buffer->l2.line_bytes = is_matrix && step->task.type == TASK_NE
                                ? staged_stride(buffer->width)
                                : align_up(ELEMENT_BYTES * buffer->width, L2_ALIGNMENT);
    int64_t row_lines = operand->dim[AXIS_C] == 1
                            ? 1
                            : operand->dim[AXIS_C] * operand->stride[AXIS_C] / buffer->pitch;
    buffer->l2.row_lines = row_lines > 0 && buffer->lines % row_lines == 0 ? row_lines : 1;
    int64_t row_bytes = buffer->l2.row_lines * buffer->l2.line_bytes;
    bool is_narrow_image = operand->dim[AXIS_H] > 1 && buffer->width <= LINE_VALUES &&
                           operand->stride[AXIS_H] == buffer->l2.row_lines * buffer->pitch;
    buffer->l2.row_padding =
        is_narrow_image ? padded_row_stride(&step->task, row_bytes) - row_bytes : 0;
}

/* Whether L2 can carry data from one step to another. Where a switch loses it, nothing is carried
 * from one stretch of steps to the next, so that each ends in a switch point. */
static bool can_carry(const struct allocator *a, size_t first, size_t last)
{
    if (first < a->range.first || last >= a->range.end)
        return false;
    return a->list->target->ordering.switches != SWITCH_AT_POINTS ||
           (first - a->range.first) / STRETCH_STEPS == (last - a->range.first) / STRETCH_STEPS;
}

static bool is_candidate(const struct allocator *a, const struct buffer *buffer)
{
    return buffer && buffer->kind == BUFFER_TEMPORARY && !buffer->memory_only &&
           can_carry(a, buffer->life.first, buffer->life.last) &&
           buffer->life.last - buffer->life.first <= LONGEST_STAY_STEPS;
}

static void find_candidates(struct allocator *a)
{
    for (size_t i = a->range.first; i < a->range.end; i++) {
        const struct step *step = a->list->steps[i];
        for (const struct operand *operand = step->operands; operand < step->operands + PORT_COUNT;
             operand++) {
            if (!is_candidate(a, operand->buffer))
                continue;
            if (!operand->buffer->l2.line_bytes)
                PUSH(a->list->arena, a->buffers, a->buffer_count, operand->buffer);
            shape_for(step, operand);
        }
    }
    for (size_t i = a->range.first; i < a->range.end; i++) {
        const struct step *step = a->list->steps[i];
        for (const struct operand *operand = step->operands; operand < step->operands + PORT_COUNT;
             operand++) {
            if (!is_candidate(a, operand->buffer))
                continue;
            if (!stays_within_lines(operand))
                operand->buffer->l2.line_bytes = ELEMENT_BYTES * operand->buffer->pitch;
            if (!stays_within_rows(operand))
                operand->buffer->l2.row_padding = 0;
        }
    }
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int64_t stream_bytes_of(const struct chip *target, const struct step *step)
{
    int64_t bytes = 0;
    for (int port = 0; port < PORT_COUNT; port++)
        if (step->operands[port].buffer && !step->operands[port].buffer->l2.resident &&
            !step->kept[port])
            bytes += step_port_bytes(target, step, (enum port_index)port);
    return bytes;
}

/* Raises the tops of steps `first` to `last` to `end`, if they all still fit. */
static bool claim(struct allocator *a, size_t first, size_t last, int64_t end)
{
    struct step *const *steps = a->list->steps;
    for (size_t i = first; i <= last; i++)
        if (max64(steps[i]->l2_top, end) + stream_bytes_of(a->list->target, steps[i]) > L2_BYTES)
            return false;
    for (size_t i = first; i <= last; i++)
        steps[i]->l2_top = max64(steps[i]->l2_top, end);
    return true;
}

static int64_t worth(const struct buffer *buffer)
{
    return l2_bytes(buffer) * (int64_t)(buffer->life.last - buffer->life.first + 1);
}

/* Reductions' results first, then by size times length of life. */
static int by_worth(const void *left, const void *right)
{
    const struct buffer *a = *(struct buffer *const *)left;
    const struct buffer *b = *(struct buffer *const *)right;
    if (a->statistic != b->statistic)
        return compare(b->statistic, a->statistic);
    if (worth(a) != worth(b))
        return compare(worth(b), worth(a));
    return compare((int64_t)a->life.first, (int64_t)b->life.first); /* a step writes one buffer */
}

static int port_reading(const struct chip *target, const struct step *step,
                        const struct operand *operand)
{
    for (int port = PORT_SOURCE1; port < PORT_RESULT; port++)
        if (operand_equal(&step->operands[port], operand) && !step->task.ports[port].transposed &&
            !step_port_is_parked(target, step, (enum port_index)port))
            return port;
    return -1;
}

/* A source that several steps in a row read from memory is fetched once, and kept.
 * Returns the last of those steps. */
static size_t keep_source(struct allocator *a, size_t first)
{
    const struct chip *target = a->list->target;
    struct step **steps = a->list->steps;
    const struct operand *operand = &steps[first]->operands[PORT_SOURCE1];
    const struct buffer *second = steps[first]->operands[PORT_SOURCE2].buffer;
    if (operand->buffer->l2.resident || (second && !second->l2.resident) ||
        operand->dim[AXIS_N] > 1 || port_reading(target, steps[first], operand) != PORT_SOURCE1)
        return first;

    size_t last = first;
    int64_t base = steps[first]->l2_top;
    while (can_carry(a, first, last + 1) && port_reading(target, steps[last + 1], operand) >= 0)
        base = max64(base, steps[++last]->l2_top);
    if (last == first)
        return first;
    struct kept_source *kept = NEW(a->list->arena, struct kept_source);
    *kept = (struct kept_source){
        steps[first], base, streamed_strides(&steps[first]->task, operand_extent(operand), true)};

    for (size_t i = first; i <= last; i++)
        steps[i]->kept[port_reading(target, steps[i], operand)] = kept;
    bool fits = claim(a, first, last, base + operand->dim[AXIS_H] * kept->strides.row);
    for (size_t i = first; i <= last && !fits; i++)
        steps[i]->kept[port_reading(target, steps[i], operand)] = NULL;
    return last;
}

void l2_allocate(const struct step_list *list, struct step_range range)
{
    struct allocator a = {.list = list, .range = range};
    find_candidates(&a);
    if (a.buffer_count)
        qsort(a.buffers, a.buffer_count, sizeof(struct buffer *), by_worth);
    struct arena *arena = arena_child(list->arena);
    struct first_fit *fit = first_fit_create(arena, range);
    for (size_t i = 0; i < a.buffer_count; i++) {
        struct buffer *buffer = a.buffers[i];
        buffer->l2.address = first_fit_find(fit, buffer, l2_bytes(buffer));
        buffer->l2.resident = true; /* so that its own streams are not counted */
        if (claim(&a, buffer->life.first, buffer->life.last, buffer->l2.address + l2_bytes(buffer)))
            first_fit_take(fit, buffer, buffer->l2.address, l2_bytes(buffer));
        else
            buffer->l2.resident = false;
    }
    arena_destroy(arena);
    for (size_t i = range.first; i < range.end; i++)
        i = keep_source(&a, i);
}
