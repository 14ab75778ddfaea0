/* Cuts the steps into programs that fit the chip and its driver, and finishes each. */
#include "codegen/plan.h"

#include "codegen/allocate.h"
#include "codegen/order.h"
#include "hw/evidence.h"
#include "hw/rules.h"

/* A program, its scratch and its caches must fit the address window together. */
#define PROGRAM_CONSTANT_BYTES (3 * GIB / 2)
#define PROGRAM_TEMPORARY_BYTES GIB
/* A step is at most three tasks. */
enum { PROGRAM_STEPS = MAX_TASKS / 3 };

/* The driver allows a second. A program gets half of it at rates well below any published one:
 * the notch runs at 17 GB/s, and a large product on an M1 at 2.4 trillion multiplies a second. */
static const double program_seconds = 0.5;
static const double slowest_bytes_per_second = 1e10;
static const double slowest_multiplies_per_second = 5e11;
static const double slowest_task_seconds = 5e-6;

struct load {
    size_t *counted_in; /* by a weight's id: the last program to read it, from 1 */
    int64_t constant_bytes, temporary_bytes;
    double seconds;
    size_t surfaces[SLOT_COUNT + PORT_COUNT + 1]; /* in rising order */
    size_t surface_count;
};

static void add_surface(struct load *load, size_t surface)
{
    size_t at = 0;
    while (at < load->surface_count && load->surfaces[at] < surface)
        at++;
    if (at < load->surface_count && load->surfaces[at] == surface)
        return;
    for (size_t i = load->surface_count++; i > at; i--)
        load->surfaces[i] = load->surfaces[i - 1];
    load->surfaces[at] = surface;
}

static void add_constant(struct load *load, const struct packed_weight *weight, size_t program)
{
    if (weight && load->counted_in[weight->id] != program + 1) {
        load->counted_in[weight->id] = program + 1;
        load->constant_bytes += weight->bytes;
    }
}

static void add_buffer(struct load *load, struct buffer *buffer, size_t step, size_t program)
{
    if (!buffer)
        return;
    if (buffer->kind == BUFFER_SURFACE)
        add_surface(load, buffer->surface);
    add_constant(load, buffer->constant, program);
    if (!buffer->used)
        buffer->first_step = step;
    if (buffer->kind == BUFFER_TEMPORARY && buffer->first_step == step)
        load->temporary_bytes += 2 * buffer->lines * buffer->pitch;
    buffer->used = true;
    buffer->last_step = step;
}

static void add_step(struct load *load, const struct lowering *l, size_t index, size_t program)
{
    const struct step *step = l->steps[index];
    const struct task *task = &step->task;
    double bytes = 0;
    for (const struct view *view = step->views; view < step->views + PORT_COUNT; view++) {
        add_buffer(load, view->buffer, index, program);
        if (!view->buffer)
            continue;
        int64_t rows = view_elements(view) / view->dim[AXIS_W];
        bytes += (double)(rows * align_up(2 * view->dim[AXIS_W], DMA_ALIGNMENT));
    }
    add_buffer(load, step->kernel_buffer, index, program);
    add_constant(load, step->kernel, program);
    add_constant(load, step->table, program);

    double weight_bytes = (double)CORE_COUNT * task->kernel.cores[0].size;
    load->seconds +=
        slowest_task_seconds + (bytes + weight_bytes) / slowest_bytes_per_second +
        weight_bytes / 2 * task->out_height * task->out_width / slowest_multiplies_per_second;
}

static void add_program(struct lowering *l, const struct load *load)
{
    struct model *model = &l->plan->model;
    struct program program = {0};
    for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
        size_t at = slot - l->target->first_surface_slot;
        program.slots[slot] = at < load->surface_count ? load->surfaces[at] : NO_SURFACE;
    }
    PUSH(l->arena, model->programs, model->program_count, program);
}

/* Also finds the life of every buffer. Returns a span for each program. */
static struct span *cut_programs(struct lowering *l)
{
    const struct model *model = &l->plan->model;
    size_t slots = SLOT_COUNT - l->target->first_surface_slot;
    size_t *counted_in = NEW_ARRAY(l->arena, size_t, l->plan->weights->count);
    struct span *spans = NULL;
    size_t count = 0;
    for (size_t end = 0; end < l->step_count;) {
        struct span span = {end, end};
        struct load load = {.counted_in = counted_in};
        /* If there are slots for all, an input that nothing reads is still a port. */
        for (size_t i = 0; count == 0 && model->surface_count <= slots && i < model->surface_count;
             i++)
            if (i < model->tensor_count && model->tensors[i].surface == i && !model->context)
                add_surface(&load, i);
        for (; end < l->step_count; end++) {
            struct load more = load;
            add_step(&more, l, end, count);
            if (end > span.first &&
                (end - span.first >= PROGRAM_STEPS || more.surface_count > slots ||
                 more.constant_bytes > PROGRAM_CONSTANT_BYTES ||
                 more.temporary_bytes > PROGRAM_TEMPORARY_BYTES || more.seconds > program_seconds))
                break;
            load = more;
        }
        span.end = end;
        add_program(l, &load);
        PUSH(l->arena, spans, count, span);
    }
    return spans;
}

/* Values that pass from one program to the next lie at the start of scratch. Returns their end. */
static int64_t place_carried_values(const struct lowering *l, const struct span *spans)
{
    int64_t end = 0;
    for (size_t i = 0; i < l->step_count; i++) {
        spans += i == spans->end;
        struct buffer *buffer = l->steps[i]->views[PORT_RESULT].buffer;
        if (buffer->kind == BUFFER_TEMPORARY && !buffer->in_scratch &&
            buffer->last_step >= spans->end) {
            buffer->in_scratch = true;
            buffer->address = end;
            end += 2 * buffer->lines * buffer->pitch;
        }
    }
    return end;
}

static bool finish_program(struct lowering *l, size_t index, bool serial)
{
    struct diag *diag = l->graph->diag;
    struct program *program = &l->plan->model.programs[index];
    struct task *tasks = l->plan->programs[index].tasks;
    size_t count = program->stream.task_count;
    int64_t slot_bytes[SLOT_COUNT];
    program_slot_bytes(&l->plan->model, program, slot_bytes);
    int64_t mapped_bytes = 0;
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        mapped_bytes += slot_bytes[slot];
    if (mapped_bytes > ADDRESS_WINDOW_BYTES)
        return diag_error(diag, l->plan->layers[program->origins[0].layer]->loc,
                          "the tensors that are alive from here on take %.1f GiB; the engine can "
                          "address 3.5 GiB",
                          (double)mapped_bytes / GIB);

    if (!tasks_order(l->arena, l->target, tasks, count, serial, diag))
        return false;
    tasks_complete(l->target, tasks, count);
    for (size_t i = 0; i < count; i++)
        program->origins[i].evidence = task_evidence(l->target, &tasks[i]);
    return tasks_check(l->target, tasks, count, slot_bytes, diag) &&
           tasks_encode(l->arena, l->target, tasks, count, &program->stream, diag);
}

struct plan *plan_create(struct graph *graph, const struct chip *target, bool serial)
{
    struct plan *plan = NEW(graph->arena, struct plan);
    struct model *model = &plan->model;
    plan->weights = weight_pool_create(graph->arena);
    *model = (struct model){.target = target,
                            .name = graph->name,
                            .context = graph->context,
                            .end_tokens = graph->end_tokens,
                            .end_token_count = graph->end_token_count};
    if (graph->context)
        model->vocabulary = shape_elements(graph->outputs[0].node->shape);

    struct lowering l = {.arena = graph->arena, .graph = graph, .target = target, .plan = plan};
    if (!lower_graph(&l))
        return NULL;
    const struct span *spans = cut_programs(&l);
    int64_t scratch_start = place_carried_values(&l, spans);
    plan->programs = NEW_ARRAY(l.arena, struct program_plan, model->program_count);
    for (size_t i = 0; i < model->program_count; i++) {
        bind_program(&l, spans[i], allocate_l2(&l, spans[i]), i, scratch_start);
        if (!finish_program(&l, i, serial))
            return NULL;
    }
    return plan;
}
