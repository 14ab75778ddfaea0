/* L2 allocation: first fit, in order of worth, as Apple's programs suggest. A buffer is refused
 * if some step in its life would then have no room for its streams. If any is, the buffers are also
 * placed with the busiest first, and the way that saves more traffic stands. */
#include "codegen/schedule/l2.h"

#include <stdlib.h>

#include "codegen/schedule/first_fit.h"

/* Apple's longest run without a switch point is 61 tasks, in ResNet-50. */
enum { STRETCH_STEPS = 61 };
/* When L2 is short, small buffers go first and lowest, where they split no large gap. Then come
 * the fleeting ones, which a chain of steps hands on, and then the lasting ones. */
enum { SMALL_BYTES = 32 * 1024, FLEETING_STEPS = 12 };
enum { RANK_SMALL, RANK_FLEETING, RANK_LASTING };

struct allocator {
    const struct step_list *list;
    struct step_range range;
    struct arena *arena;
    size_t *stretches;       /* for each step of the range, the first of its stretch */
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

/* How the bytes that could be carried from one step to the next change at each step. */
static int64_t *find_carried_changes(const struct allocator *a)
{
    int64_t *changes = NEW_ARRAY(a->arena, int64_t, a->range.end - a->range.first + 1);
    for (size_t i = a->range.first; i < a->range.end; i++) {
        const struct buffer *buffer = a->list->steps[i]->operands[PORT_RESULT].buffer;
        if (buffer->kind != BUFFER_TEMPORARY || buffer->memory_only || buffer->life.first != i ||
            buffer->life.last >= a->range.end || buffer->life.last - i > STRETCH_STEPS / 2 ||
            buffer_bytes(buffer) > L2_BYTES)
            continue;
        changes[i + 1 - a->range.first] += buffer_bytes(buffer);
        changes[buffer->life.last + 1 - a->range.first] -= buffer_bytes(buffer);
    }
    return changes;
}

/* Where a switch loses L2, nothing is carried from one stretch of steps to the next, so that each
 * ends in a switch point. A stretch ends in its second half, where the least would be carried. */
static void find_stretches(struct allocator *a)
{
    size_t count = a->range.end - a->range.first;
    a->stretches = NEW_ARRAY(a->arena, size_t, count);
    if (a->list->target->ordering.switches != SWITCH_AT_POINTS)
        return;
    int64_t *carried = find_carried_changes(a);
    for (size_t i = 1; i < count; i++)
        carried[i] += carried[i - 1];
    for (size_t first = 0, end; first < count; first = end) {
        end = first + STRETCH_STEPS;
        for (size_t i = end - 1; end < count && i > first + STRETCH_STEPS / 2; i--)
            end = carried[i] < carried[end] ? i : end;
        for (size_t i = first; i < end && i < count; i++)
            a->stretches[i] = first;
    }
}

/* Whether L2 can carry data from one step to another. */
static bool can_carry(const struct allocator *a, size_t first, size_t last)
{
    return first >= a->range.first && last < a->range.end &&
           a->stretches[first - a->range.first] == a->stretches[last - a->range.first];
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
                PUSH(a->arena, a->buffers, a->buffer_count, operand->buffer);
            operand->buffer->l2.moved_bytes += ELEMENT_BYTES * operand_elements(operand);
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

/* Lasting buffers rank by the steps for which they lie idle between moves. */
static int64_t idleness(const struct buffer *buffer)
{
    if (l2_bytes(buffer) <= SMALL_BYTES)
        return RANK_SMALL;
    return buffer->life.last - buffer->life.first < FLEETING_STEPS
               ? RANK_FLEETING
               : RANK_LASTING + ceil_log2(ceil_div(worth(buffer), buffer->l2.moved_bytes));
}

/* Among equals in the order of their steps, in which a chain needs the fewest places. */
static int by_idleness(const void *left, const void *right)
{
    const struct buffer *a = *(struct buffer *const *)left;
    const struct buffer *b = *(struct buffer *const *)right;
    return idleness(a) != idleness(b) ? compare(idleness(a), idleness(b))
                                      : compare((int64_t)a->life.first, (int64_t)b->life.first);
}

/* A fleeting buffer that cannot lie low goes as high as the streams allow, above all that is there.
 * That leaves the next one of its chain the widest gap. */
static int64_t raised(const struct allocator *a, const struct buffer *buffer, int64_t address)
{
    if (idleness(buffer) != RANK_FLEETING || address <= 2 * SMALL_BYTES)
        return address;
    int64_t top = 0;
    int64_t highest = L2_BYTES;
    for (size_t i = buffer->life.first; i <= buffer->life.last; i++) {
        const struct step *step = a->list->steps[i];
        top = max64(top, step->l2_top);
        highest = min64(highest, L2_BYTES - stream_bytes_of(a->list->target, step));
    }
    highest -= l2_bytes(buffer);
    highest -= highest % DMA_ALIGNMENT;
    return highest >= top ? highest : address;
}

static bool place(struct allocator *a, struct first_fit *fit, struct buffer *buffer, bool raises)
{
    int64_t bytes = l2_bytes(buffer);
    buffer->l2.resident = true; /* so that its own streams are not counted */
    buffer->l2.address = first_fit_find(fit, buffer, bytes);
    if (raises)
        buffer->l2.address = raised(a, buffer, buffer->l2.address);
    buffer->l2.resident =
        claim(a, buffer->life.first, buffer->life.last, buffer->l2.address + bytes);
    if (buffer->l2.resident)
        first_fit_take(fit, buffer, buffer->l2.address, bytes);
    return buffer->l2.resident;
}

/* Starts afresh, and returns the traffic of the buffers that are left in memory. */
static int64_t place_all(struct allocator *a, bool busiest_first)
{
    for (size_t i = a->range.first; i < a->range.end; i++)
        a->list->steps[i]->l2_top = 0;
    for (size_t i = 0; i < a->buffer_count; i++)
        a->buffers[i]->l2.resident = false;
    if (a->buffer_count)
        qsort(a->buffers, a->buffer_count, sizeof(struct buffer *),
              busiest_first ? by_idleness : by_worth);
    struct first_fit *fit = first_fit_create(a->arena, a->range);
    for (size_t i = 0; i < a->buffer_count; i++) {
        /* The one before may have lacked room only for this one's stream. */
        if (place(a, fit, a->buffers[i], busiest_first) && i > 0 && !a->buffers[i - 1]->l2.resident)
            place(a, fit, a->buffers[i - 1], busiest_first);
    }
    int64_t traffic = 0;
    for (size_t i = 0; i < a->buffer_count; i++)
        traffic += a->buffers[i]->l2.resident ? 0 : a->buffers[i]->l2.moved_bytes;
    return traffic;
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
    struct allocator a = {.list = list, .range = range, .arena = arena_child(list->arena)};
    find_stretches(&a);
    find_candidates(&a);
    int64_t traffic = place_all(&a, false);
    if (traffic > 0 && place_all(&a, true) >= traffic)
        place_all(&a, false);
    for (size_t i = range.first; i < range.end; i++)
        i = keep_source(&a, i);
    arena_destroy(a.arena);
}
