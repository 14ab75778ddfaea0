/* Writes addresses into a program's tasks: slots, scratch, constants, and the streams, which
 * lie in L2 above whatever is resident. */
#include "codegen/allocate.h"
#include "codegen/emit.h"

struct binder {
    struct lowering *l;
    size_t index;
    struct program *program;
    struct program_plan *plan;
    int64_t scratch_end;
    size_t *blob_numbers; /* by a weight's id: its blob in this program, from 1 */
};

/* Each program that reads a weight has a copy, which takes up `room` bytes. */
static int64_t place_weight(struct binder *b, const struct packed_weight *weight, int64_t room)
{
    size_t *number = &b->blob_numbers[weight->id];
    if (!*number) {
        PUSH(b->l->arena, b->plan->blobs, b->plan->blob_count,
             (struct blob){weight, b->program->constant_bytes});
        b->program->constant_bytes += room;
        *number = b->plan->blob_count;
    }
    return b->plan->blobs[*number - 1].offset;
}

static int64_t place_constant(struct binder *b, const struct packed_weight *weight)
{
    return place_weight(b, weight, weight->bytes);
}

/* Scratch is never written twice in a program: how to wait for its readers is not known on H15. */
static int64_t take_scratch(struct binder *b, int64_t bytes)
{
    b->scratch_end += bytes;
    b->program->scratch_bytes = b->scratch_end;
    return b->scratch_end - bytes;
}

/* Returns the buffer's offset in its slot. */
static int64_t place_in_memory(struct binder *b, struct buffer *buffer, uint32_t *slot)
{
    int64_t bytes = 2 * buffer->lines * buffer->pitch;
    if (buffer->kind == BUFFER_CONSTANT) {
        *slot = SLOT_CONSTANTS;
        return place_constant(b, buffer->constant);
    }
    if (buffer->kind == BUFFER_SURFACE) {
        for (*slot = 0; b->program->slots[*slot] != buffer->surface;)
            ++*slot;
        return buffer->address;
    }
    *slot = SLOT_SCRATCH;
    if (!buffer->in_scratch)
        buffer->address = take_scratch(b, bytes);
    buffer->in_scratch = true;
    b->program->scratch_bytes = max64(b->program->scratch_bytes, buffer->address + bytes);
    return buffer->address;
}

static void bind_memory(struct binder *b, const struct view *view, struct port *port)
{
    int64_t whole = view->buffer->lines * view->buffer->pitch;
    uint32_t strides[AXIS_W];
    for (int axis = AXIS_N; axis < AXIS_W; axis++) {
        int64_t stride = view->stride[axis]; /* means nothing on an axis of size 1 */
        strides[axis] = (uint32_t)(2 * (stride % LINE_ELEMENTS || stride > whole ? whole : stride));
    }
    port->dma.enabled = port->dma.bound = 1;
    port->dma.offset =
        (uint32_t)(place_in_memory(b, view->buffer, &port->dma.slot) + 2 * view->offset);
    /* A batch of one has the stride that the next item would. */
    uint32_t item = view->dim[AXIS_N] > 1 ? strides[AXIS_N] : (uint32_t)(2 * whole);
    /* A surface's depth stride stays that of one item, whichever axis the groups are. */
    int64_t batch = view->dim[AXIS_N] > 1 ? view->buffer->batch : 0;
    port->dma.strides = (struct strides){strides[AXIS_C], strides[AXIS_H],
                                         batch ? (uint32_t)(2 * whole / batch) : item,
                                         view->stride[AXIS_N] ? item : 0};
    if (view->buffer->interleaved) {
        port->dma.interleave = STAGED_INTERLEAVE;
        port->dma.strides.channel *= STAGED_INTERLEAVE;
        port->dma.strides.row = port->dma.strides.channel;
    }
}

static void add_task(struct binder *b, const struct task *task, struct task_origin origin)
{
    size_t count = b->program->stream.task_count++;
    b->program->origins[count] = origin;
    b->plan->tasks[count] = *task;
}

/* Returns the end of the stream. */
static int64_t bind_stream(struct binder *b, struct task *task, enum port_index index,
                           const struct view *view, int64_t base)
{
    struct port *port = &task->ports[index];
    bind_memory(b, view, port);
    port->l2.type = L2_STREAMED;
    port->l2.base = (uint32_t)base;
    port->l2.unbuffered = index == PORT_RESULT && !result_is_buffered(task);
    if (!port->l2.unbuffered)
        port->l2.strides = streamed_strides(task, view_extent(view), port->transposed);
    return base + streamed_rows(task, view->dim[AXIS_H]) * port->l2.strides.row;
}

/* Copies an operand to `base` by a task of its own, and returns its end. */
static int64_t park(struct binder *b, const struct step *step, enum port_index index,
                    struct port *port, int64_t base)
{
    const struct view *view = &step->views[index];
    struct strides strides = streamed_strides(&step->task, view_extent(view), true);
    strides.row = view->dim[AXIS_H] > 1 ? strides.row : strides.depth;
    strides.group = 0;
    int64_t end = base + view->dim[AXIS_H] * strides.row;

    struct task copy;
    task_init(&copy, TASK_NE);
    copy.ne.operation = NE_BYPASS;
    copy.ne.implicit_kernel = copy.ne.unicast = 1;
    copy.in_channels = copy.out_channels = (uint32_t)view->dim[AXIS_C];
    copy.in_height = copy.out_height = (uint32_t)view->dim[AXIS_H];
    copy.in_width = copy.out_width = (uint32_t)view->dim[AXIS_W];
    task_divide_work(b->l->target, &copy);
    bind_stream(b, &copy, PORT_SOURCE1, view, end);
    copy.ports[PORT_SOURCE1].dma.strides.group = copy.ports[PORT_SOURCE1].dma.strides.depth;
    copy.ports[PORT_RESULT].l2.base = port->l2.base = (uint32_t)base;
    copy.ports[PORT_RESULT].l2.strides = port->l2.strides = strides;
    add_task(b, &copy, step->origin);
    return end;
}

static void bind_kept(struct binder *b, const struct step *step, enum port_index index,
                      struct port *port)
{
    const struct kept_source *kept = step->kept[index];
    port->l2.base = (uint32_t)kept->base;
    port->l2.strides = kept->strides;
    if (kept->fetcher == step) {
        port->l2.type = L2_KEPT;
        bind_memory(b, &step->views[index], port);
    } else {
        port->l2.strides.group = 0;
    }
}

static void bind_ports(struct binder *b, const struct step *step, struct task *task, int64_t top)
{
    bool streams[PORT_COUNT] = {false};
    for (enum port_index i = PORT_SOURCE1; i < PORT_COUNT; i++) {
        const struct view *view = &step->views[i];
        if (!view->buffer)
            continue;
        if (view->buffer->resident)
            resident_port(view, &task->ports[i]);
        else if (step->kept[i])
            bind_kept(b, step, i, &task->ports[i]);
        else if (step_port_is_parked(b->l->target, step, i))
            top = park(b, step, i, &task->ports[i], top);
        else
            streams[i] = true;
    }
    for (enum port_index i = PORT_SOURCE1; i < PORT_COUNT; i++) {
        const struct port *port = &task->ports[i];
        /* Two sources that are read in step start in different banks. */
        if (i == PORT_SOURCE2 && streams[PORT_SOURCE1] && streams[i] && !port->broadcast &&
            !port->transposed && task->type == TASK_PE_BINARY && top % KIB < DMA_ALIGNMENT)
            top += DMA_ALIGNMENT - top % KIB;
        if (streams[i])
            top = bind_stream(b, task, i, &step->views[i], top);
    }
}

static void bind_table(struct binder *b, const struct packed_weight *table, struct task *task)
{
    struct kernel_dma *kernel = &task->kernel;
    if (b->l->target->has_table_channel) {
        kernel->table_enabled = 1;
        kernel->table_slot = SLOT_CONSTANTS;
        kernel->table_offset = (uint32_t)place_constant(b, table);
        return;
    }
    /* Every core reads the one copy, though Apple leaves room for a copy each. */
    uint32_t cores = (uint32_t)min64(1 << task->ne.cores_log2, task->out_channels);
    uint32_t offset = (uint32_t)place_weight(b, table, (int64_t)cores * TABLE_BYTES);
    kernel->bound = 1;
    kernel->slot = SLOT_CONSTANTS;
    for (uint32_t core = 0; core < cores; core++)
        kernel->cores[core] =
            (struct core_stream){.enabled = 1, .offset = offset, .size = TABLE_BYTES};
}

static void bind_kernel(struct binder *b, const struct step *step, struct task *task)
{
    struct kernel_dma *kernel = &task->kernel;
    int64_t base = step->kernel          ? place_constant(b, step->kernel)
                   : step->kernel_buffer ? place_in_memory(b, step->kernel_buffer, &kernel->slot)
                                         : 0;
    for (int core = 0; core < CORE_COUNT; core++)
        kernel->cores[core].offset += kernel->cores[core].enabled ? (uint32_t)base : 0;
    if (step->table)
        bind_table(b, step->table, task);
}

/* Where a program opens by staging a matrix for a layer, Apple lets the task manager switch away
 * between the two, and names a place in scratch to keep the matrix meanwhile. */
static void allow_spill(struct binder *b, struct step *const *steps)
{
    const struct view *written = &steps[0]->views[PORT_RESULT];
    const struct buffer *buffer = written->buffer;
    if (!buffer->staged || !buffer->resident || !steps[1]->kernel || steps[0]->kept[PORT_SOURCE1] ||
        !view_equal(written, &steps[1]->views[PORT_SOURCE1]) ||
        view_elements(written) != buffer->lines * buffer->width)
        return;
    uint32_t row = (uint32_t)(2 * buffer->pitch);
    uint32_t bytes = row * (uint32_t)buffer->lines;
    uint32_t offset = (uint32_t)take_scratch(b, bytes);
    struct port *ends[] = {&b->plan->tasks[0].ports[PORT_RESULT],
                           &b->plan->tasks[1].ports[PORT_SOURCE1]};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        ends[i]->dma.bound = 1;
        ends[i]->dma.slot = SLOT_SCRATCH;
        ends[i]->dma.offset = offset;
        ends[i]->dma.strides =
            (struct strides){row * (uint32_t)written->dim[AXIS_H], row, bytes, bytes};
    }
}

static size_t count_tasks(const struct lowering *l, struct span span)
{
    size_t count = 0;
    for (size_t i = span.first; i < span.end; i++)
        count += 1U + step_port_is_parked(l->target, l->steps[i], PORT_SOURCE1) +
                 step_port_is_parked(l->target, l->steps[i], PORT_SOURCE2);
    return count;
}

void bind_program(struct lowering *l, struct span span, const int64_t *tops, size_t index,
                  int64_t scratch_start)
{
    struct binder b = {l,
                       index,
                       &l->plan->model.programs[index],
                       &l->plan->programs[index],
                       scratch_start,
                       NEW_ARRAY(l->arena, size_t, l->plan->weights->count)};
    size_t most_tasks = count_tasks(l, span);
    b.plan->tasks = NEW_ARRAY(l->arena, struct task, most_tasks);
    b.program->origins = NEW_ARRAY(l->arena, struct task_origin, most_tasks);
    for (size_t i = span.first; i < span.end; i++) {
        const struct step *step = l->steps[i];
        struct task task = step->task;
        bind_ports(&b, step, &task, tops[i - span.first]);
        bind_kernel(&b, step, &task);
        add_task(&b, &task, step->origin);
    }
    if (l->target->spills_staging && span.end - span.first > 1)
        allow_spill(&b, l->steps + span.first);
}
