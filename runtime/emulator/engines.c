/* What the engines share: tile DMA around a task, threads, and the watch for overflow. */
#include "runtime/emulator/engines.h"

#include <stdlib.h>
#include <string.h>

/* Handing work to a waiting thread and collecting it takes a microsecond or two. */
enum { SHARED_NANOSECONDS = 8000, ITEM_ELEMENTS = 2048 };

#define FP16_OVERFLOW 65520.0F /* the least that rounds to infinity */

static void free_workspaces(void *resource)
{
    struct machine *machine = resource;
    for (int use = 0; use < WORK_COUNT; use++)
        free(machine->workspaces[use].memory);
}

struct machine *machine_create(struct arena *arena, int threads, const struct loops *loops)
{
    struct machine *machine = NEW(arena, struct machine);
    *machine = (struct machine){.arena = arena, .loops = loops};
    arena_defer(arena, free_workspaces, machine);
    machine->pool = pool_create(arena, threads);
    return machine;
}

void *machine_workspace(struct machine *machine, enum workspace use, int64_t bytes)
{
    bytes = align_up(bytes + OVERREAD_BYTES, DMA_ALIGNMENT);
    if (machine->workspaces[use].bytes < bytes) {
        void *larger = aligned_alloc(DMA_ALIGNMENT, (size_t)bytes);
        if (!larger)
            arena_exhausted(machine->arena);
        free(machine->workspaces[use].memory);
        machine->workspaces[use].memory = larger;
        machine->workspaces[use].bytes = bytes;
    }
    return machine->workspaces[use].memory;
}

void machine_share(struct machine *machine, int64_t items, int64_t nanoseconds,
                   void (*work)(void *context, int64_t item, int thread), void *context)
{
    if (items > 1 && nanoseconds >= SHARED_NANOSECONDS)
        pool_run(machine->pool, items, work, context);
    else
        for (int64_t item = 0; item < items; item++)
            work(context, item, 0);
}

struct shared_walk {
    struct run *run;
    struct walk walk;
    int64_t item_lines;
    void (*work)(struct run *run, const struct line *line, const void *context);
    const void *context;
};

static void walk_item(void *context, int64_t item, int thread)
{
    (void)thread;
    const struct shared_walk *shared = context;
    int64_t end = min64((item + 1) * shared->item_lines, shared->walk.line_count);
    for (int64_t index = item * shared->item_lines; index < end; index++) {
        struct line line = walk_line(&shared->walk, index);
        shared->work(shared->run, &line, shared->context);
    }
}

void run_lines(struct run *run, const int64_t extent[GRID_AXES],
               void (*work)(struct run *run, const struct line *line, const void *context),
               const void *context)
{
    struct shared_walk shared = {run, walk_of(extent), 0, work, context};
    int64_t inputs = (int64_t)task_outer_count(run->task) * run->task->in_channels *
                     run->task->in_height * run->task->in_width;
    int64_t elements = max64(shared.walk.element_count, inputs);
    shared.item_lines = ceil_div(ITEM_ELEMENTS * shared.walk.line_count, elements);
    machine_share(run->machine, ceil_div(shared.walk.line_count, shared.item_lines), elements,
                  walk_item, &shared);
}

void run_watch(struct run *run, const float *values, const float *a, const float *b, int64_t count)
{
    /* Nearly every line ends at this first loop, which the compiler makes vector code of. */
    int large = 0;
    for (int64_t i = 0; i < count; i++)
        large |= fabsf(values[i]) >= FP16_OVERFLOW;
    for (int64_t i = 0; large && !run->overflowed && i < count; i++)
        if (fabsf(values[i]) >= FP16_OVERFLOW && !(a && isinf(a[i])) && !(b && isinf(b[i])))
            run->overflowed = true;
}

static bool source_is_finite(const struct run *run, enum port_index index)
{
    const struct placed_port *place = &run->placed->ports[index];
    if (!task_uses_port(run->task, index))
        return true;
    struct walk walk = walk_of(place->extent);
    for (int64_t i = 0; i < walk.line_count; i++) {
        struct line line = walk_line(&walk, i);
        float values[MAX_LINE_LENGTH];
        grid_load(run->loops, &place->grid, &line, values);
        for (int64_t j = 0; j < line.count; j++)
            if (isinf(values[j]))
                return false;
    }
    return true;
}

/* Whether a result depends on many elements, so that run_watch was not shown them. */
static bool combines_elements(const struct task *task)
{
    if (task->type != TASK_NE)
        return task_reduces(task);
    return !task->ne.implicit_kernel || task->in_channels > task->out_channels;
}

static void fetch_line(struct run *run, const struct line *line, const void *context)
{
    (void)run;
    const struct placed_port *place = context;
    uint8_t spare[2 * MAX_LINE_LENGTH];
    grid_scatter(&place->grid, line, grid_gather(&place->memory, line, spare));
}

static void send_line(struct run *run, const struct line *line, const void *context)
{
    (void)run;
    const struct placed_port *place = context;
    uint8_t spare[2 * MAX_LINE_LENGTH];
    grid_scatter(&place->memory, line, grid_gather(&place->grid, line, spare));
}

static void complete_rows(const struct run *run)
{
    const struct port *port = &run->task->ports[PORT_RESULT];
    const struct region *rows = &run->placed->ports[PORT_RESULT].memory_rows;
    size_t zeros = (size_t)(port_written_bytes(port, rows) - rows->run);
    uint8_t *first = run->job->slots[port->dma.slot].mapping->memory + rows->base + rows->run;
    for (int64_t group = 0; zeros && group < rows->counts[0]; group++) {
        for (int64_t y = 0; y < rows->counts[1]; y++) {
            uint8_t *row = first + group * rows->strides[0] + y * rows->strides[1];
            for (int64_t plane = 0; plane < rows->counts[2]; plane++)
                memset(row + plane * rows->strides[2], 0, zeros);
        }
    }
}

bool run_task(struct run *run)
{
    const struct task *task = run->task;
    const struct placed_port *ports = run->placed->ports;
    for (enum port_index index = 0; index < PORT_RESULT; index++)
        if (task_uses_port(task, index) && task->ports[index].l2.type == L2_KEPT)
            run_lines(run, ports[index].extent, fetch_line, &ports[index]);

    if (task->type != TASK_NE)
        run_planar_engine(run);
    else if (!run_neural_engine(run))
        return false;
    if (run->overflowed && combines_elements(task))
        run->overflowed =
            source_is_finite(run, PORT_SOURCE1) && source_is_finite(run, PORT_SOURCE2);

    /* A spill is always made, so that whatever it may destroy is destroyed. */
    if (port_names_memory(task, PORT_RESULT)) {
        if (port_stays_in_l2(&task->ports[PORT_RESULT]))
            run_lines(run, ports[PORT_RESULT].extent, send_line, &ports[PORT_RESULT]);
        complete_rows(run);
    }
    return true;
}
