/* Takes decoded tasks and the slots' bindings; gives every port its place. The hardware rules
 * have passed already, so that place is inside its buffer. */
#include "runtime/emulator/job.h"

#include <stdio.h>

/* The chip queues a patch at a time; we hold the whole tensor, so there has to be a limit. */
#define MOST_QUEUED_BYTES (64 * MIB)

/* The oldest chip does about 5.5e12 multiply-adds in the time that it moves 3e10 halves. */
enum { WORK_PER_ELEMENT = 128 };

bool job_fault(const struct job *job, const struct task *task, const uint32_t *member,
               const char *format, ...)
{
    char sentence[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    struct register_name name = task_register(job->target, task, member);
    return diag_error(job->diag, NULL, "task %td: %s: %s", task - job->tasks, name.text, sentence);
}

static int64_t element_count(const int64_t extent[GRID_AXES])
{
    return extent[GRID_GROUP] * extent[GRID_CHANNEL] * extent[GRID_ROW] * extent[GRID_COLUMN];
}

static int64_t stored_channels(const struct port *port, const int64_t extent[GRID_AXES])
{
    return extent[port->transposed ? GRID_COLUMN : GRID_CHANNEL];
}

static struct region rows_of(const struct task *task, const struct port *port,
                             const int64_t extent[GRID_AXES], int64_t base,
                             const struct strides *strides, int64_t interleave)
{
    int64_t width = extent[port->transposed ? GRID_CHANNEL : GRID_COLUMN];
    return (struct region){
        .base = base,
        .run = 2 * width * interleave,
        .counts = {extent[GRID_GROUP], extent[GRID_ROW],
                   ceil_div(stored_channels(port, extent), interleave)},
        .strides = {*outer_stride(task, strides), strides->row, strides->channel},
    };
}

static bool place_in_memory(const struct job *job, struct placed_task *placed,
                            enum port_index index)
{
    const struct task *task = placed->task;
    const struct port *port = &task->ports[index];
    struct placed_port *place = &placed->ports[index];
    const struct slot_base *slot = &job->slots[port->dma.slot];
    int64_t interleave = max64(port->dma.interleave, 1);
    if (index == PORT_RESULT && slot->mapping == job->slots[SLOT_TASKS].mapping)
        return job_fault(job, task, &port->dma.slot, "the result overwrites the program");
    if (stored_channels(port, place->extent) % interleave)
        return job_fault(job, task, &port->dma.interleave,
                         "what fills a last, partly interleaved plane is not known");

    place->memory_rows = rows_of(task, port, place->extent, slot->offset + port->dma.offset,
                                 &port->dma.strides, interleave);
    place->memory = grid_of_port(task, index, job_address(job, port->dma.slot, port->dma.offset),
                                 &port->dma.strides, interleave);
    place->grid = place->memory;
    return true;
}

static void place_in_l2(struct placed_task *placed, enum port_index index, uint8_t *l2)
{
    const struct port *port = &placed->task->ports[index];
    struct placed_port *place = &placed->ports[index];
    place->l2_rows =
        rows_of(placed->task, port, place->extent, port->l2.base, &port->l2.strides, 1);
    place->grid = grid_of_port(placed->task, index, l2 + port->l2.base, &port->l2.strides, 1);
}

static bool place_in_queue(const struct job *job, struct placed_task *placed, enum port_index index,
                           int64_t *queued_bytes)
{
    const struct task *task = placed->task;
    const struct port *port = &task->ports[index];
    struct placed_port *place = &placed->ports[index];
    if (index == PORT_RESULT) {
        int64_t bytes = 2;
        for (int axis = GRID_AXES - 1; axis >= 0; axis--) {
            place->grid.strides[axis] = bytes;
            bytes *= place->extent[axis];
        }
        if ((*queued_bytes += bytes) > MOST_QUEUED_BYTES)
            return job_fault(job, task, &port->l2.type, "the emulator queues at most 64 MiB");
        place->grid.base = arena_array(job->arena, (size_t)bytes + OVERREAD_BYTES, 1);
        return true;
    }

    const struct port *before = placed > job->placed ? &task[-1].ports[PORT_RESULT] : NULL;
    bool fits = before && before->l2.type == L2_QUEUED && before->l2.base == port->l2.base &&
                before->transposed == port->transposed && !port->broadcast &&
                task_engine(&task[-1]) != task_engine(task);
    for (int axis = 0; fits && axis < GRID_AXES; axis++)
        fits = placed[-1].ports[PORT_RESULT].extent[axis] == place->extent[axis];
    if (!fits)
        return job_fault(job, task, &port->l2.type,
                         "the task before does not queue this tensor from the other engine");
    place->grid = placed[-1].ports[PORT_RESULT].grid;
    return true;
}

/* The driver rounds the start of the constants up to 16 bytes only. */
static bool check_constants_aligned(const struct job *job, const struct task *task)
{
    const struct kernel_dma *kernel = &task->kernel;
    const uint32_t *user = kernel->table_enabled ? &kernel->table_slot : NULL;
    if (kernel->bound && kernel->slot == SLOT_CONSTANTS)
        user = &kernel->slot;
    for (const struct port *port = task->ports; port < task->ports + PORT_COUNT; port++)
        if (port->dma.bound && port->dma.slot == SLOT_CONSTANTS)
            user = &port->dma.slot;
    return !user || job->slots[SLOT_CONSTANTS].offset % DMA_ALIGNMENT == 0 ||
           job_fault(job, task, user, "the constants do not start at a multiple of 64 bytes");
}

bool job_place(struct job *job, uint8_t *l2)
{
    int64_t queued_bytes = 0;
    job->placed = NEW_ARRAY(job->arena, struct placed_task, job->count);
    for (size_t i = 0; i < job->count; i++) {
        struct placed_task *placed = &job->placed[i];
        struct port *result = &job->tasks[i].ports[PORT_RESULT];
        placed->task = &job->tasks[i];
        if (result->l2.type == L2_KEPT && port_passes_through(placed->task, PORT_RESULT))
            result->l2.type = L2_STREAMED;
        for (enum port_index index = 0; index < PORT_COUNT; index++) {
            const struct port *port = &placed->task->ports[index];
            if (!task_uses_port(placed->task, index))
                continue;
            grid_extent(placed->task, index, placed->ports[index].extent);
            if (port_names_memory(placed->task, index) && !place_in_memory(job, placed, index))
                return false;
            if (port_stays_in_l2(port))
                place_in_l2(placed, index, l2);
            if (port->l2.type == L2_QUEUED && !place_in_queue(job, placed, index, &queued_bytes))
                return false;
        }
        if (!check_constants_aligned(job, placed->task))
            return false;
    }
    return true;
}

static double task_work(const struct task *task)
{
    double elements = 0;
    int64_t extent[GRID_AXES];
    for (enum port_index index = 0; index < PORT_COUNT; index++) {
        if (!task_uses_port(task, index))
            continue;
        struct region footprint = port_l2_region(task, index);
        grid_extent(task, index, extent);
        elements += (double)element_count(extent);
        if (!port_stays_in_l2(&task->ports[index]))
            elements += (double)region_run_count(&footprint) * (double)footprint.run / L2_ALIGNMENT;
    }
    for (int core = 0; core < CORE_COUNT; core++)
        elements += task->kernel.cores[core].enabled ? task->kernel.cores[core].size / 2.0 : 0;

    double pixels =
        (double)task_outer_count(task) * task->out_height * task->out_width * task->outputs_x;
    double taps = (double)task->kernel_height * task->kernel_width;
    if (task->type != TASK_NE) /* broadcast operands make more elements than any port holds */
        return WORK_PER_ELEMENT * (elements + pixels * task->out_channels);
    if (task->ne.implicit_kernel)
        return WORK_PER_ELEMENT * elements;
    if (task->ne.unicast) { /* one lane in sixteen works, and starting a row costs 64 pixels */
        double rows = (double)task->groups * task->out_height;
        return WORK_PER_ELEMENT * elements +
               LANES * (pixels + 64 * rows) * task->in_channels * taps;
    }
    return WORK_PER_ELEMENT * elements + (pixels + LANES * task->groups) * task->in_channels *
                                             taps * (double)align_up(task->out_channels, LANES);
}

double job_work(const struct job *job)
{
    double work = 0;
    for (size_t i = 0; i < job->count; i++)
        work += task_work(&job->tasks[i]);
    return work;
}

void job_mark_written(const struct job *job)
{
    for (size_t i = 0; i < job->count; i++) {
        const struct port *port = &job->tasks[i].ports[PORT_RESULT];
        const struct region *rows = &job->placed[i].ports[PORT_RESULT].memory_rows;
        int64_t bytes = port_written_bytes(port, rows);
        for (int64_t run = 0; port->dma.enabled && run < region_run_count(rows); run++)
            mapping_mark_written(job->slots[port->dma.slot].mapping, region_run_start(rows, run),
                                 bytes);
    }
}
