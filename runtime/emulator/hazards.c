/* Finds the reads of nothing in a job, without running it: of bytes that no task wrote, that
 * another buffer has passed through, or that a switch to another program would lose.
 *
 * Tasks take effect in list order here; hw/order_rules.c then checks the waits for that. We
 * remember what each line of L2 and of memory holds. Tasks are numbered from 1 here, so that 0 can
 * mean none. */
#include <inttypes.h>
#include <string.h>

#include "hw/order_rules.h"
#include "runtime/emulator/job.h"

enum { L2_BLOCK_BYTES = 64 * 1024, L2_BLOCKS = L2_BYTES / L2_BLOCK_BYTES };

struct l2_line {
    uint16_t writer; /* the last task whose result lay there */
    uint16_t filler; /* the task that put the values there, by any means */
    uint8_t bytes;   /* from the line's start, that hold a value */
    bool restored;   /* `filler` brought them back after a spill */
};

struct memory_line {
    uint16_t writer;
    uint8_t bytes;
    bool spilled; /* holds what it did, or a spill, as the task manager pleases */
};

struct checker {
    const struct job *job;
    const struct placed_task *placed;
    const struct task *task;
    uint16_t number;

    struct l2_line *l2;
    uint16_t lost_after[L2_BLOCKS];  /* the last switch point that did not keep the block */
    const struct placed_task *spill; /* the task whose result awaits its restoring */

    struct memory_line *memory[SLOT_COUNT]; /* NULL for a buffer that no task writes */
};

/* L2 */

/* One port's visit to its lines. */
struct visit {
    enum port_index index;
    const struct port *port;
};

static bool read_l2_line(struct checker *c, const struct visit *v, int64_t address, int64_t bytes)
{
    struct l2_line *line = &c->l2[address / L2_ALIGNMENT];
    uint16_t lost_after = c->lost_after[address / L2_BLOCK_BYTES];
    bool ruined = line->filler == c->number && !line->restored;
    if (line->bytes < bytes || ruined)
        return job_fault(c->job, c->task, &v->port->l2.base, "reads L2 at 0x%" PRIx64 ", which %s",
                         address,
                         !line->filler ? "was never written"
                         : ruined      ? "its other source overwrites"
                                       : "holds no value since a task used it last");
    if (line->filler <= lost_after)
        return job_fault(c->job, c->task, &v->port->l2.base,
                         "reads L2 at 0x%" PRIx64 ", which a switch after task %d would lose",
                         address, lost_after - 1);
    return true;
}

/* Element by element, a result may take the place of a source that lies just as it will. */
static bool is_in_place(const struct placed_task *placed, enum port_index source)
{
    const struct task *task = placed->task;
    const struct placed_port *from = &placed->ports[source];
    const struct placed_port *to = &placed->ports[PORT_RESULT];
    bool by_element = task->type == TASK_NE ? task->ne.implicit_kernel
                                            : !task_reduces(task) && task->type != TASK_PE_POOL;
    return by_element && task_uses_port(task, source) && port_stays_in_l2(&task->ports[source]) &&
           from->grid.base == to->grid.base &&
           memcmp(from->extent, to->extent, sizeof to->extent) == 0 &&
           memcmp(from->grid.strides, to->grid.strides, sizeof to->grid.strides) == 0;
}

static bool write_l2_line(struct checker *c, const struct visit *v, int64_t address, int64_t bytes)
{
    struct l2_line *line = &c->l2[address / L2_ALIGNMENT];
    bool result = v->index == PORT_RESULT;
    if (!result && line->filler == c->number)
        return job_fault(c->job, c->task, &v->port->l2.base,
                         "the two sources overlap at 0x%" PRIx64 " in L2", address);
    if (result)
        line->writer = c->number;
    line->filler = c->number;
    line->restored = false;
    line->bytes = (uint8_t)bytes; /* the rest of the line is not known to survive */
    return true;
}

static bool keep_off_result(struct checker *c, const struct visit *v, int64_t address,
                            int64_t bytes)
{
    (void)bytes;
    const struct l2_line *line = &c->l2[address / L2_ALIGNMENT];
    return line->writer != c->number ||
           job_fault(c->job, c->task, &c->task->ports[PORT_RESULT].l2.base,
                     "the result overlaps source %d at 0x%" PRIx64 " in L2", (int)v->index + 1,
                     address);
}

static bool restore_line(struct checker *c, const struct visit *v, int64_t address, int64_t bytes)
{
    (void)bytes;
    struct l2_line *line = &c->l2[address / L2_ALIGNMENT];
    uint16_t producer = (uint16_t)(c->spill - c->job->placed + 1);
    if (line->filler != producer)
        return job_fault(c->job, c->task, &v->port->l2.base,
                         "the spilled tensor is not at 0x%" PRIx64 " in L2", address);
    line->restored = true;
    line->filler = c->number;
    return true;
}

/* Calls `action` for each line of a port's buffer, with the bytes of the tensor that stay there. */
static bool visit_l2(struct checker *c, const struct visit *v,
                     bool (*action)(struct checker *, const struct visit *, int64_t, int64_t))
{
    bool stays = port_stays_in_l2(v->port);
    struct region rows =
        stays ? c->placed->ports[v->index].l2_rows : port_l2_region(c->task, v->index);
    for (int64_t run = 0; run < region_run_count(&rows); run++) {
        int64_t start = region_run_start(&rows, run);
        int64_t end = start + rows.run;
        for (int64_t address = start; address < end; address += L2_ALIGNMENT)
            if (!action(c, v, address, stays ? min64(end - address, L2_ALIGNMENT) : 0))
                return false;
    }
    return true;
}

/* DMA comes first, since it may ruin a resident source. */
static bool check_l2(struct checker *c)
{
    const struct task *task = c->task;
    struct visit visits[PORT_COUNT];
    for (enum port_index p = 0; p < PORT_COUNT; p++)
        visits[p] = (struct visit){p, &task->ports[p]};
    const struct visit *end = visits + (task_uses_port(task, PORT_SOURCE2) ? 2 : 1);

    for (const struct visit *v = visits; v < end; v++)
        if (v->port->dma.enabled && !visit_l2(c, v, write_l2_line))
            return false;
    for (const struct visit *v = visits; v < end; v++)
        if (v->port->l2.type == L2_RESIDENT && !visit_l2(c, v, read_l2_line))
            return false;
    if (!visit_l2(c, &visits[PORT_RESULT], write_l2_line))
        return false;
    for (const struct visit *v = visits; v < end; v++)
        if (!is_in_place(c->placed, v->index) && !visit_l2(c, v, keep_off_result))
            return false;
    return true;
}

/* Memory */

/* A read of one port or stream. */
struct fetch {
    uint32_t slot;
    const uint32_t *offset; /* the register to blame */
};

static bool fault_unwritten(const struct checker *c, const struct fetch *fetch, int64_t start,
                            int64_t bytes, const char *why)
{
    return job_fault(c->job, c->task, fetch->offset,
                     "reads %" PRId64 " bytes at 0x%" PRIx64 " in slot %u, which %s", bytes,
                     start - c->job->slots[fetch->slot].offset, fetch->slot, why);
}

static bool read_memory(struct checker *c, const struct fetch *fetch, int64_t start, int64_t bytes)
{
    const struct mapping *mapping = c->job->slots[fetch->slot].mapping;
    if (!c->memory[fetch->slot])
        return mapping_is_written(mapping, start, bytes) ||
               fault_unwritten(c, fetch, start, bytes, "were never written");

    for (int64_t at = start; at < start + bytes; at += DMA_ALIGNMENT) {
        const struct memory_line *line = &c->memory[fetch->slot][at / DMA_ALIGNMENT];
        int64_t needed = min64(start + bytes - at, DMA_ALIGNMENT);
        if (line->spilled)
            return fault_unwritten(c, fetch, at, needed, "a spill may have overwritten");
        if (line->bytes < needed &&
            !mapping_is_written(mapping, at + line->bytes, needed - line->bytes))
            return fault_unwritten(c, fetch, at, needed, "were never written");
    }
    return true;
}

static bool check_tile_reads(struct checker *c)
{
    for (enum port_index index = 0; index < PORT_RESULT; index++) {
        const struct port *port = &c->task->ports[index];
        struct fetch fetch = {port->dma.slot, &port->dma.offset};
        if (!task_uses_port(c->task, index) || !port->dma.enabled)
            continue;
        const struct region *rows = &c->placed->ports[index].memory_rows;
        for (int64_t run = 0; run < region_run_count(rows); run++)
            if (!read_memory(c, &fetch, region_run_start(rows, run), rows->run))
                return false;
    }
    return true;
}

static bool check_kernel_reads(struct checker *c)
{
    const struct kernel_dma *kernel = &c->task->kernel;
    struct fetch fetch = {.slot = kernel->slot};
    for (int64_t i = 0; i < CORE_COUNT * task_stream_rounds(c->task); i++) {
        const struct core_stream *core = &kernel->cores[i % CORE_COUNT];
        int64_t offset = core->offset + i / CORE_COUNT * kernel->round_stride;
        fetch.offset = &core->offset;
        if (core->enabled &&
            !read_memory(c, &fetch, c->job->slots[fetch.slot].offset + offset, core->size))
            return false;
    }
    fetch.slot = kernel->table_slot;
    fetch.offset = &kernel->table_offset;
    return !kernel->table_enabled ||
           read_memory(c, &fetch, c->job->slots[fetch.slot].offset + kernel->table_offset,
                       TABLE_BYTES);
}

static void note_memory_writes(struct checker *c)
{
    const struct port *port = &c->task->ports[PORT_RESULT];
    const struct region *rows = &c->placed->ports[PORT_RESULT].memory_rows;
    int64_t runs = port_names_memory(c->task, PORT_RESULT) ? region_run_count(rows) : 0;
    for (int64_t run = 0; run < runs; run++) {
        int64_t start = region_run_start(rows, run);
        int64_t end = start + port_written_bytes(port, rows);
        for (int64_t at = start; at < end; at += DMA_ALIGNMENT) {
            struct memory_line *line = &c->memory[port->dma.slot][at / DMA_ALIGNMENT];
            line->writer = c->number;
            line->bytes = (uint8_t)max64(line->bytes, min64(end - at, DMA_ALIGNMENT));
            line->spilled = !port->dma.enabled;
        }
    }
}

/* Switch points */

/* After a switch the source comes back from where its producer spilled it. */
static bool check_restore(struct checker *c)
{
    const struct port *port = &c->task->ports[PORT_SOURCE1];
    if (!c->spill)
        return job_fault(c->job, c->task, &c->task->switches.restores_source,
                         "no task has spilled its result");
    uint16_t producer = (uint16_t)(c->spill - c->job->placed + 1);
    const struct region *rows = &c->placed->ports[PORT_SOURCE1].memory_rows;
    const struct memory_line *lines = c->memory[port->dma.slot];
    bool intact = memcmp(rows, &c->spill->ports[PORT_RESULT].memory_rows, sizeof *rows) == 0;
    for (int64_t run = 0; intact && run < region_run_count(rows); run++) {
        int64_t start = region_run_start(rows, run);
        for (int64_t at = start; intact && at < start + rows->run; at += DMA_ALIGNMENT)
            intact = lines && lines[at / DMA_ALIGNMENT].writer == producer;
    }
    if (!intact)
        return job_fault(c->job, c->task, &port->dma.offset,
                         "this is not what task %d spilled to scratch", producer - 1);
    return true;
}

static bool restore_spill(struct checker *c)
{
    struct visit source = {.index = PORT_SOURCE1, .port = &c->task->ports[PORT_SOURCE1]};
    if (!check_restore(c) || !visit_l2(c, &source, restore_line))
        return false;
    c->spill = NULL;
    return true;
}

/* Another program may run after a switch point. Of L2, only the blocks that are marked live
 * are kept, and some chips have no such marks. */
static void cross_switch_point(struct checker *c)
{
    const struct switch_points *switches = &c->task->switches;
    if (switches->saves_result)
        c->spill = c->placed;
    for (int block = 0; switches->ready && block < L2_BLOCKS; block++)
        if (!(switches->live_l2 >> block & 1))
            c->lost_after[block] = c->number;
}

static void track_written_buffers(struct checker *c, struct arena *arena)
{
    const struct job *job = c->job;
    for (size_t i = 0; i < job->count; i++) {
        uint32_t written = job->tasks[i].ports[PORT_RESULT].dma.slot;
        if (!port_names_memory(&job->tasks[i], PORT_RESULT) || c->memory[written])
            continue;
        const struct mapping *mapping = job->slots[written].mapping;
        struct memory_line *lines =
            NEW_ARRAY(arena, struct memory_line, mapping->bytes / DMA_ALIGNMENT);
        for (int slot = 0; slot < SLOT_COUNT; slot++)
            if (job->slots[slot].mapping == mapping)
                c->memory[slot] = lines;
    }
}

/* The rules know memory by its slot, so a buffer that is bound twice goes by the first. */
static void use_first_slot(const struct job *job, uint32_t *slot)
{
    const struct slot_base *base = &job->slots[*slot % SLOT_COUNT];
    for (uint32_t first = 0; base->mapping && first < *slot % SLOT_COUNT; first++)
        if (job->slots[first].mapping == base->mapping && job->slots[first].offset == base->offset)
            *slot = first;
}

static bool check_waits(const struct job *job, struct arena *arena)
{
    struct task *tasks = arena_copy(arena, job->tasks, job->count * sizeof *tasks);
    for (struct task *task = tasks; task < tasks + job->count; task++) {
        use_first_slot(job, &task->kernel.slot);
        for (enum port_index p = 0; p < PORT_COUNT; p++)
            use_first_slot(job, &task->ports[p].dma.slot);
    }
    return tasks_check_foreign_order(arena, job->target, tasks, job->count, job->diag);
}

bool job_check_hazards(const struct job *job)
{
    struct arena *arena = arena_child(job->arena);
    struct checker c = {.job = job};
    c.l2 = NEW_ARRAY(arena, struct l2_line, L2_BYTES / L2_ALIGNMENT);
    track_written_buffers(&c, arena);

    bool sound = true;
    for (size_t i = 0; sound && i < job->count; i++) {
        c.placed = &job->placed[i];
        c.task = c.placed->task;
        c.number = (uint16_t)(i + 1);
        sound = (!c.task->switches.restores_source || restore_spill(&c)) && check_l2(&c) &&
                check_tile_reads(&c) && check_kernel_reads(&c);
        note_memory_writes(&c);
        cross_switch_point(&c);
    }
    sound = sound && check_waits(job, arena);
    arena_destroy(arena);
    return sound;
}
