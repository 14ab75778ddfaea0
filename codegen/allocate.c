/* L2 allocation: first fit, in order of worth, as Apple's programs suggest. A buffer is refused
 * if some step in its life would then have no room for its streams. */
#include "codegen/allocate.h"

#include <stdlib.h>

#include "codegen/emit.h"

/* A value that waits longer goes through memory. This also keeps allocation linear. */
enum { LONGEST_STAY_STEPS = 512 };

struct allocator {
    struct lowering *l;
    struct span span;
    int64_t *tops;
    struct buffer **buffers; /* the candidates, by their first step */
    size_t buffer_count;
    struct buffer **neighbours;
};

static int64_t l2_bytes(const struct buffer *buffer)
{
    return buffer->lines * buffer->l2_line_bytes +
           buffer->lines / buffer->l2_row_lines * buffer->l2_row_padding;
}

static int64_t l2_distance(const struct buffer *buffer, int64_t elements)
{
    int64_t lines = elements / buffer->pitch;
    return lines * buffer->l2_line_bytes + 2 * (elements % buffer->pitch) +
           lines / buffer->l2_row_lines * buffer->l2_row_padding;
}

void resident_port(const struct view *view, struct port *port)
{
    const struct buffer *buffer = view->buffer;
    int64_t depth = buffer->l2_row_lines * buffer->l2_line_bytes;
    int64_t strides[] = {0, 0, buffer->l2_line_bytes, depth + buffer->l2_row_padding};
    for (int axis = AXIS_N; axis <= AXIS_H; axis++)
        if (view->dim[axis] > 1)
            strides[axis] = l2_distance(buffer, view->stride[axis]);
    port->l2.type = L2_RESIDENT;
    port->l2.base = (uint32_t)(buffer->address + l2_distance(buffer, view->offset));
    port->l2.strides = (struct strides){(uint32_t)strides[AXIS_C], (uint32_t)strides[AXIS_H],
                                        (uint32_t)depth, (uint32_t)strides[AXIS_N]};
}

/* A line can have another length in L2 than in memory only if no view runs on into the next. */
static bool stays_within_lines(const struct view *view)
{
    int64_t pitch = view->buffer->pitch;
    int64_t end = view->offset % pitch + view->dim[AXIS_W];
    for (int axis = 0; axis < AXIS_W; axis++)
        end += (view->dim[axis] - 1) * (view->stride[axis] % pitch);
    return end <= view->buffer->width;
}

/* Likewise for padding between rows. */
static bool stays_within_rows(const struct view *view)
{
    int64_t row = view->buffer->l2_row_lines * view->buffer->pitch;
    int64_t end = view->offset % row + view->dim[AXIS_W];
    for (int axis = 0; axis < AXIS_W; axis++)
        end += (view->dim[axis] - 1) * (view->stride[axis] % row);
    return end <= row;
}

/* A buffer is laid out for its last reader: a row holds that reader's channels. */
static void shape_for(const struct step *step, const struct view *view)
{
    struct buffer *buffer = view->buffer;
    bool is_matrix = buffer->staged && view->dim[AXIS_H] == 1 && buffer->lines > 1;
    buffer->l2_line_bytes = is_matrix && step->task.type == TASK_NE
                                ? staged_stride(buffer->width)
                                : align_up(2 * buffer->width, L2_ALIGNMENT);
    int64_t row_lines =
        view->dim[AXIS_C] == 1 ? 1 : view->dim[AXIS_C] * view->stride[AXIS_C] / buffer->pitch;
    buffer->l2_row_lines = row_lines > 0 && buffer->lines % row_lines == 0 ? row_lines : 1;
    int64_t row_bytes = buffer->l2_row_lines * buffer->l2_line_bytes;
    bool is_narrow_image = view->dim[AXIS_H] > 1 && buffer->width <= LINE_ELEMENTS &&
                           view->stride[AXIS_H] == buffer->l2_row_lines * buffer->pitch;
    buffer->l2_row_padding =
        is_narrow_image ? padded_row_stride(&step->task, row_bytes) - row_bytes : 0;
}

static bool is_candidate(const struct allocator *a, const struct buffer *buffer)
{
    return buffer && buffer->kind == BUFFER_TEMPORARY && !buffer->memory_only &&
           buffer->first_step >= a->span.first && buffer->last_step < a->span.end &&
           buffer->last_step - buffer->first_step <= LONGEST_STAY_STEPS;
}

static void find_candidates(struct allocator *a)
{
    for (size_t i = a->span.first; i < a->span.end; i++) {
        const struct step *step = a->l->steps[i];
        for (const struct view *view = step->views; view < step->views + PORT_COUNT; view++) {
            if (!is_candidate(a, view->buffer))
                continue;
            if (!view->buffer->l2_line_bytes)
                PUSH(a->l->arena, a->buffers, a->buffer_count, view->buffer);
            shape_for(step, view);
        }
    }
    for (size_t i = a->span.first; i < a->span.end; i++) {
        const struct step *step = a->l->steps[i];
        for (const struct view *view = step->views; view < step->views + PORT_COUNT; view++) {
            if (!is_candidate(a, view->buffer))
                continue;
            if (!stays_within_lines(view))
                view->buffer->l2_line_bytes = 2 * view->buffer->pitch;
            if (!stays_within_rows(view))
                view->buffer->l2_row_padding = 0;
        }
    }
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_address(const void *a, const void *b)
{
    return compare((*(struct buffer *const *)a)->address, (*(struct buffer *const *)b)->address);
}

static int64_t lowest_free_address(struct allocator *a, const struct buffer *buffer)
{
    size_t low = 0; /* the first candidate that can still be alive */
    for (size_t high = a->buffer_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (a->buffers[middle]->first_step + LONGEST_STAY_STEPS < buffer->first_step)
            low = middle + 1;
        else
            high = middle;
    }
    size_t count = 0;
    for (size_t i = low; i < a->buffer_count && a->buffers[i]->first_step <= buffer->last_step; i++)
        if (a->buffers[i]->resident && a->buffers[i]->last_step >= buffer->first_step)
            a->neighbours[count++] = a->buffers[i];
    qsort(a->neighbours, count, sizeof(struct buffer *), by_address);

    int64_t address = 0;
    for (size_t i = 0; i < count && a->neighbours[i]->address < address + l2_bytes(buffer); i++)
        address = max64(address, a->neighbours[i]->address + l2_bytes(a->neighbours[i]));
    return address;
}

static int64_t stream_bytes_of(const struct chip *target, const struct step *step)
{
    int64_t bytes = 0;
    for (int port = 0; port < PORT_COUNT; port++)
        if (step->views[port].buffer && !step->views[port].buffer->resident && !step->kept[port])
            bytes += step_port_bytes(target, step, (enum port_index)port);
    return bytes;
}

/* Raises the tops of steps `first` to `last` to `end`, if they all still fit. */
static bool claim(struct allocator *a, size_t first, size_t last, int64_t end)
{
    int64_t *tops = a->tops + (first - a->span.first);
    for (size_t i = 0; i <= last - first; i++)
        if (max64(tops[i], end) + stream_bytes_of(a->l->target, a->l->steps[first + i]) > L2_BYTES)
            return false;
    for (size_t i = 0; i <= last - first; i++)
        tops[i] = max64(tops[i], end);
    return true;
}

static int64_t worth(const struct buffer *buffer)
{
    return l2_bytes(buffer) * (int64_t)(buffer->last_step - buffer->first_step + 1);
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
    return compare((int64_t)a->first_step, (int64_t)b->first_step); /* a step writes one buffer */
}

static int port_reading(const struct chip *target, const struct step *step, const struct view *view)
{
    for (int port = PORT_SOURCE1; port < PORT_RESULT; port++)
        if (view_equal(&step->views[port], view) && !step->task.ports[port].transposed &&
            !step_port_is_parked(target, step, (enum port_index)port))
            return port;
    return -1;
}

/* A source that several steps in a row read from memory is fetched once, and kept.
 * Returns the last of those steps. */
static size_t keep_source(struct allocator *a, size_t first)
{
    const struct chip *target = a->l->target;
    struct step **steps = a->l->steps;
    const struct view *view = &steps[first]->views[PORT_SOURCE1];
    const struct buffer *second = steps[first]->views[PORT_SOURCE2].buffer;
    if (view->buffer->resident || (second && !second->resident) || view->dim[AXIS_N] > 1 ||
        port_reading(target, steps[first], view) != PORT_SOURCE1)
        return first;

    size_t last = first;
    int64_t base = a->tops[first - a->span.first];
    while (last + 1 < a->span.end && port_reading(target, steps[last + 1], view) >= 0)
        base = max64(base, a->tops[++last - a->span.first]);
    if (last == first)
        return first;
    struct kept_source *kept = NEW(a->l->arena, struct kept_source);
    *kept = (struct kept_source){steps[first], base,
                                 streamed_strides(&steps[first]->task, view_extent(view), true)};

    for (size_t i = first; i <= last; i++)
        steps[i]->kept[port_reading(target, steps[i], view)] = kept;
    bool fits = claim(a, first, last, base + view->dim[AXIS_H] * kept->strides.row);
    for (size_t i = first; i <= last && !fits; i++)
        steps[i]->kept[port_reading(target, steps[i], view)] = NULL;
    return last;
}

/* On H13, a staged matrix that is too large for L2 goes through scratch with its lines
 * interleaved, as Apple's does. Only the products that follow its copy can read that form. */
static void interleave_staged(struct allocator *a, size_t first)
{
    struct step **steps = a->l->steps;
    const struct view *whole = &steps[first]->views[PORT_RESULT];
    struct buffer *buffer = whole->buffer;
    if (!a->l->target->spills_staging || !is_candidate(a, buffer) || !buffer->staged ||
        buffer->resident || buffer->first_step != first || whole->dim[AXIS_C] != buffer->lines ||
        whole->dim[AXIS_W] != buffer->pitch || buffer->lines % STAGED_INTERLEAVE ||
        !steps[first]->task.ports[PORT_RESULT].transposed)
        return;
    for (size_t i = first + 1; i <= buffer->last_step; i++)
        if (!(steps[i]->kernel || steps[i]->kernel_buffer) || steps[i]->kept[PORT_SOURCE1] ||
            !view_equal(&steps[i]->views[PORT_SOURCE1], whole))
            return;
    buffer->interleaved = true;
}

int64_t *allocate_l2(struct lowering *l, struct span span)
{
    struct allocator a = {l,    span, NEW_ARRAY(l->arena, int64_t, span.end - span.first),
                          NULL, 0,    NULL};
    find_candidates(&a);
    a.neighbours = NEW_ARRAY(l->arena, struct buffer *, a.buffer_count);
    struct buffer **ranked =
        arena_copy(l->arena, a.buffers, a.buffer_count * sizeof(struct buffer *));
    qsort(ranked, a.buffer_count, sizeof(struct buffer *), by_worth);
    for (size_t i = 0; i < a.buffer_count; i++) {
        struct buffer *buffer = ranked[i];
        buffer->address = lowest_free_address(&a, buffer);
        buffer->resident = true; /* so that its own streams are not counted */
        if (!claim(&a, buffer->first_step, buffer->last_step, buffer->address + l2_bytes(buffer)))
            buffer->resident = false;
    }
    for (size_t i = span.first; i < span.end; i++)
        i = keep_source(&a, i);
    for (size_t i = span.first; i < span.end; i++)
        interleave_staged(&a, i);
    return a.tops;
}
