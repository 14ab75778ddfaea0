/* Writes addresses into a program's tasks: slots, places in scratch and in the constants, and the
 * streams, which lie in L2 above whatever stays there. */
#include "codegen/schedule/bind.h"

#include "codegen/imitations.h"
#include "codegen/schedule/l2.h"

struct binder {
    const struct step_list *list;
    /* For each weight. Every program that reads one has a copy. */
    struct weight_place {
        const struct program *program;
        int64_t offset;
    } * places;
    struct program *program, *owner;
    struct program_plan *owner_plan;
};

/* Returns the weight's offset in the program's constants, where it takes `room` bytes. */
static int64_t place_weight(struct binder *b, const struct packed_weight *weight, int64_t room)
{
    struct weight_place *place = &b->places[weight->id];
    if (place->program != b->owner) {
        *place = (struct weight_place){b->owner, b->owner->constant_bytes};
        b->owner->constant_bytes += room;
        PUSH(b->list->arena, b->owner_plan->blobs, b->owner_plan->blob_count,
             (struct blob){.weight = weight, .offset = place->offset});
    }
    return place->offset;
}

/* Returns the buffer's offset in its slot. */
static int64_t find_in_memory(struct binder *b, const struct buffer *buffer, uint32_t *slot)
{
    if (buffer->kind == BUFFER_CONSTANT) {
        *slot = SLOT_CONSTANTS;
        return place_weight(b, buffer->weight, buffer->weight->bytes);
    }
    if (buffer->kind == BUFFER_TEMPORARY) {
        *slot = SLOT_SCRATCH;
        return buffer->scratch.offset;
    }
    for (*slot = 0; b->program->slots[*slot] != buffer->surface.index;)
        ++*slot;
    return buffer->surface.offset;
}

static void bind_memory(struct binder *b, const struct operand *operand, struct port *port)
{
    const struct buffer *buffer = operand->buffer;
    int64_t whole = buffer_bytes(buffer);
    uint32_t strides[AXIS_W];
    for (int axis = AXIS_N; axis < AXIS_W; axis++) {
        /* On an axis of size 1 it may be anything, but the register must hold whole lines. */
        int64_t stride = ELEMENT_BYTES * operand->stride[axis];
        strides[axis] = (uint32_t)(stride % DMA_ALIGNMENT || stride > whole ? whole : stride);
    }
    port->dma.enabled = port->dma.bound = 1;
    port->dma.offset =
        (uint32_t)(find_in_memory(b, buffer, &port->dma.slot) + ELEMENT_BYTES * operand->offset);
    /* A batch of one has the stride that the next item would. */
    uint32_t item = operand->dim[AXIS_N] > 1 ? strides[AXIS_N] : (uint32_t)whole;
    /* A surface's depth stride stays that of one item, whichever axis the groups are. */
    int64_t batch = operand->dim[AXIS_N] > 1 ? buffer->surface.batch : 0;
    port->dma.strides = (struct strides){.channel = strides[AXIS_C],
                                         .row = strides[AXIS_H],
                                         .depth = batch ? (uint32_t)(whole / batch) : item,
                                         .group = operand->stride[AXIS_N] ? item : 0};
    if (buffer->scratch.interleave) {
        port->dma.interleave = buffer->scratch.interleave;
        port->dma.strides.channel *= buffer->scratch.interleave;
        port->dma.strides.row = port->dma.strides.channel;
    }
}

/* Returns the end of the stream. */
static int64_t bind_stream(struct binder *b, struct task *task, enum port_index index,
                           const struct operand *operand, int64_t base)
{
    struct port *port = &task->ports[index];
    bind_memory(b, operand, port);
    port->l2.type = L2_STREAMED;
    port->l2.base = (uint32_t)base;
    port->l2.unbuffered = index == PORT_RESULT && !result_is_buffered(task);
    if (index != PORT_RESULT)
        port->l2.strides = streamed_strides(task, operand_extent(operand), port->transposed);
    else if (!port->l2.unbuffered)
        port->l2.strides = buffered_strides(task, operand_extent(operand));
    return base + streamed_rows(task, operand->dim[AXIS_H]) * port->l2.strides.row;
}

static void bind_kept(struct binder *b, const struct step *step, enum port_index index,
                      struct task *task)
{
    const struct kept_source *kept = step->kept[index];
    struct port *port = &task->ports[index];
    port->l2.base = (uint32_t)kept->base;
    port->l2.strides = kept->strides;
    if (index == PORT_RESULT) { /* a copy that parks, which takes one group of its source */
        struct strides *fetched = &task->ports[PORT_SOURCE1].dma.strides;
        fetched->group = fetched->depth;
    } else if (kept->fetcher == step) {
        port->l2.type = L2_KEPT;
        bind_memory(b, &step->operands[index], port);
    } else {
        port->l2.strides.group = 0;
    }
}

static void bind_ports(struct binder *b, const struct step *step, struct task *task)
{
    int64_t top = step->l2_top;
    for (enum port_index i = PORT_SOURCE1; i < PORT_COUNT; i++) {
        const struct operand *operand = &step->operands[i];
        if (step->kept[i])
            bind_kept(b, step, i, task);
        else if (operand->buffer && operand->buffer->l2.resident)
            l2_bind_resident(operand, &task->ports[i]);
        else if (operand->buffer)
            top = bind_stream(b, task, i, operand, top + imitate_stream_gap(task, i, top));
    }
}

static void bind_table(struct binder *b, const struct packed_weight *table, struct task *task)
{
    struct kernel_dma *kernel = &task->kernel;
    if (b->list->target->has_table_channel) {
        kernel->table_enabled = 1;
        kernel->table_slot = SLOT_CONSTANTS;
        kernel->table_offset = (uint32_t)place_weight(b, table, table->bytes);
        return;
    }
    /* The table is then the whole of each core's stream, and all read the one copy. */
    int64_t cores = min64(1 << task->ne.cores_log2, task->out_channels);
    uint32_t offset = (uint32_t)place_weight(b, table, imitate_table_room(cores));
    kernel->bound = 1;
    kernel->slot = SLOT_CONSTANTS;
    for (int core = 0; core < cores; core++)
        kernel->cores[core] =
            (struct core_stream){.enabled = 1, .offset = offset, .size = TABLE_BYTES};
}

static void bind_kernel(struct binder *b, const struct step *step, struct task *task)
{
    struct kernel_dma *kernel = &task->kernel;
    int64_t base = step->kernel          ? place_weight(b, step->kernel, step->kernel->bytes)
                   : step->kernel_buffer ? find_in_memory(b, step->kernel_buffer, &kernel->slot)
                                         : 0;
    for (int core = 0; core < CORE_COUNT; core++)
        kernel->cores[core].offset += kernel->cores[core].enabled ? (uint32_t)base : 0;
    if (step->table)
        bind_table(b, step->table, task);
}

struct binder *binder_create(const struct step_list *list)
{
    struct binder *b = NEW(list->arena, struct binder);
    b->list = list;
    b->places = NEW_ARRAY(list->arena, struct weight_place, list->weights->count);
    return b;
}

struct task *bind_program(struct binder *b, struct step *const *steps, size_t count,
                          struct program *program, struct program *owner,
                          struct program_plan *owner_plan)
{
    b->program = program;
    b->owner = owner;
    b->owner_plan = owner_plan;
    for (size_t i = 0; i < owner_plan->blob_count; i++)
        b->places[owner_plan->blobs[i].weight->id] =
            (struct weight_place){owner, owner_plan->blobs[i].offset};
    struct task *tasks = NEW_ARRAY(b->list->arena, struct task, count);
    program->stream.task_count = count;
    program->origins = NEW_ARRAY(b->list->arena, struct task_origin, count);
    for (size_t i = 0; i < count; i++) {
        program->origins[i] = steps[i]->origin;
        tasks[i] = steps[i]->task;
        bind_ports(b, steps[i], &tasks[i]);
        bind_kernel(b, steps[i], &tasks[i]);
    }
    program->constant_bytes = owner->constant_bytes;
    return tasks;
}
