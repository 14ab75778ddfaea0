/* Finds the races and the reads of nothing in a job, without running it.
 *
 * The NE and the PE work at the same time (Apple's patent US 11,599,780), and DMA runs ahead of
 * both, so list order alone orders nothing. We remember who last wrote and read each line of L2
 * and of memory, work out from the wait bits what each task knows to be over, and fault on any
 * access that they leave unordered. What the bits do is inferred from where Apple's compiler sets
 * them. Tasks are numbered from 1 here, so that 0 can mean none. */
#include <inttypes.h>
#include <string.h>

#include "runtime/emulator/job.h"

enum { FARTHEST_READER = 7 }; /* that Apple's compiler was seen to name */
enum { L2_BLOCK_BYTES = 64 * 1024, L2_BLOCKS = L2_BYTES / L2_BLOCK_BYTES };

/* The newest task of each engine known to have read its sources, and to have finished. */
struct progress {
    uint16_t read[ENGINE_COUNT], done[ENGINE_COUNT];
};

/* What an engine's newest task knows as its result starts to appear, once it has read all of
 * its sources, and once it is done. */
struct newest {
    uint16_t number;
    struct progress writing, read, done;
};

/* Each engine's newest writer stays on record when the other overwrites the line, since Apple's
 * compiler still waits for it. A source that DMA brings in counts as read, not as written. */
struct l2_line {
    uint16_t writers[ENGINE_COUNT], readers[ENGINE_COUNT];
    uint16_t filler; /* the task that put the values there, by any means */
    uint8_t bytes;   /* from the line's start, that hold a value */
    bool restored;   /* `filler` brought them back after a spill */
};

struct memory_line {
    uint16_t writer, tile_reader, kernel_reader;
    uint8_t bytes;
    bool spilled; /* holds what it did, or a spill, as the task manager pleases */
};

struct checker {
    const struct job *job;
    const struct placed_task *placed;
    const struct task *task;
    uint16_t number;

    struct newest engines[ENGINE_COUNT];
    struct progress *finished; /* by number: what a task knows when its result leaves */
    struct l2_line *l2;
    uint16_t lost_after[L2_BLOCKS];  /* the last switch point that did not keep the block */
    const struct placed_task *spill; /* the task whose result awaits its restoring */

    struct memory_line *memory[SLOT_COUNT]; /* NULL for a buffer that no task writes */
    uint16_t writes_over, tile_reads_over, kernel_reads_over; /* up to and including these */
};

static void merge(struct progress *into, const struct progress *from)
{
    for (int engine = 0; engine < ENGINE_COUNT; engine++) {
        into->read[engine] = (uint16_t)max64(into->read[engine], from->read[engine]);
        into->done[engine] = (uint16_t)max64(into->done[engine], from->done[engine]);
    }
}

static const uint32_t *wait_for_sources(const struct port *port, enum engine engine)
{
    return engine == ENGINE_NE ? &port->l2.wait_ne_sources : &port->l2.wait_pe_sources;
}

static const uint32_t *wait_for_result(const struct port *port, enum engine engine)
{
    return engine == ENGINE_NE ? &port->l2.wait_ne_result : &port->l2.wait_pe_result;
}

static void apply_waits(const struct checker *c, const struct port *port, struct progress *known)
{
    for (enum engine engine = 0; engine < ENGINE_COUNT; engine++) {
        if (*wait_for_sources(port, engine))
            merge(known, &c->engines[engine].read);
        if (*wait_for_result(port, engine))
            merge(known, &c->engines[engine].done);
    }
}

static enum engine engine_of(const struct checker *c, uint16_t number)
{
    return task_engine(&c->job->tasks[number - 1]);
}

/* The task whose result a source reads as it appears, or NULL. */
static const struct newest *followed_task(const struct checker *c, enum port_index index)
{
    const struct port *port = &c->task->ports[index];
    if (port->l2.type == L2_QUEUED)
        return &c->engines[engine_of(c, c->number - 1)];
    if (index != PORT_SOURCE1 || port->l2.type != L2_RESIDENT || !port->l2.dependent)
        return NULL;
    return &c->engines[port->l2.dependent == DEPENDENT_NE ? ENGINE_NE : ENGINE_PE];
}

/* L2 */

/* One port's visit to its lines. */
struct visit {
    enum port_index index;
    const struct port *port;
    struct progress known;
    uint16_t followed;
};

/* An engine finishes its results in order, so a result need not wait for its own engine's. */
static bool await_writers(const struct checker *c, const struct visit *v, int64_t address)
{
    for (enum engine engine = 0; engine < ENGINE_COUNT; engine++) {
        uint16_t writer = c->l2[address / L2_ALIGNMENT].writers[engine];
        if (writer > v->known.done[engine] && writer != v->followed &&
            (v->index != PORT_RESULT || engine != task_engine(c->task)))
            return job_fault(c->job, c->task, wait_for_result(v->port, engine),
                             "a wait is missing: task %d may not have finished its result at "
                             "0x%" PRIx64 " in L2",
                             writer - 1, address);
    }
    return true;
}

/* An engine reads for its tasks in order, so only the other engine's readers can be overtaken. */
static bool await_readers(const struct checker *c, const struct visit *v, int64_t address)
{
    enum engine other = task_engine(c->task) == ENGINE_NE ? ENGINE_PE : ENGINE_NE;
    uint16_t reader = c->l2[address / L2_ALIGNMENT].readers[other];
    if (reader <= v->known.read[other])
        return true;
    return job_fault(c->job, c->task, wait_for_sources(v->port, other),
                     "a wait is missing: task %d may not have read its source at 0x%" PRIx64
                     " in L2",
                     reader - 1, address);
}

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
    line->readers[task_engine(c->task)] = c->number;
    return await_writers(c, v, address);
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
    if (!await_writers(c, v, address) || !await_readers(c, v, address))
        return false;
    (result ? line->writers : line->readers)[task_engine(c->task)] = c->number;
    line->filler = c->number;
    line->restored = false;
    line->bytes = (uint8_t)bytes; /* the rest of the line is not known to survive */
    return true;
}

static bool note_queued_line(struct checker *c, const struct visit *v, int64_t address,
                             int64_t bytes)
{
    (void)v, (void)bytes;
    c->l2[address / L2_ALIGNMENT].readers[task_engine(c->task)] = c->number;
    return true;
}

static bool keep_off_result(struct checker *c, const struct visit *v, int64_t address,
                            int64_t bytes)
{
    (void)bytes;
    const struct l2_line *line = &c->l2[address / L2_ALIGNMENT];
    return line->writers[task_engine(c->task)] != c->number ||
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

/* Fills in `now->read`, and the sources' share of `now->writing`. */
static bool check_l2_sources(struct checker *c, struct newest *now)
{
    enum engine own = task_engine(c->task);
    struct visit visits[PORT_RESULT] = {0};
    int count = task_uses_port(c->task, PORT_SOURCE2) ? 2 : 1;
    for (int i = 0; i < count; i++) {
        struct visit *v = &visits[i];
        *v = (struct visit){(enum port_index)i, &c->task->ports[i], c->engines[own].read, 0};
        apply_waits(c, v->port, &v->known);
        const struct newest *followed = followed_task(c, v->index);
        if (followed) {
            v->followed = followed->number;
            merge(&v->known, &followed->writing);
            merge(&now->read, &followed->done);
        }
        merge(&now->writing, &v->known);
    }
    merge(&now->read, &now->writing);
    now->read.read[own] = c->number;

    /* DMA comes first, since it may ruin a resident source. */
    for (int i = 0; i < count; i++) {
        if (c->job->target->ordering.sources_share_waits)
            visits[i].known = now->writing;
        if (visits[i].port->dma.enabled && !visit_l2(c, &visits[i], write_l2_line))
            return false;
    }
    for (int i = 0; i < count; i++) {
        bool queued = visits[i].port->l2.type == L2_QUEUED;
        if (!visits[i].port->dma.enabled &&
            !visit_l2(c, &visits[i], queued ? note_queued_line : read_l2_line))
            return false;
    }
    return true;
}

static bool check_l2(struct checker *c)
{
    const struct task *task = c->task;
    struct newest *before = &c->engines[task_engine(task)];
    struct newest now = {.number = c->number};
    if (!check_l2_sources(c, &now))
        return false;

    struct visit result = {PORT_RESULT, &task->ports[PORT_RESULT], now.read, 0};
    apply_waits(c, result.port, &now.writing);
    merge(&now.writing, &before->done);
    merge(&result.known, &now.writing);
    if (!visit_l2(c, &result, write_l2_line))
        return false;
    for (enum port_index index = 0; index < PORT_RESULT; index++) {
        struct visit source = {.index = index, .port = &task->ports[index]};
        if (task_uses_port(task, index) && !is_in_place(c->placed, index) &&
            !visit_l2(c, &source, keep_off_result))
            return false;
    }
    now.done = result.known;
    now.done.done[task_engine(task)] = c->number;
    *before = now;
    c->finished[c->number] = now.done;
    return true;
}

/* Memory */

/* A read of one port or stream. */
struct fetch {
    uint32_t slot;
    const uint32_t *offset; /* the register to blame */
    const uint32_t *wait;
    uint16_t writes_over[ENGINE_COUNT];
    bool as_kernel;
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
        struct memory_line *line = &c->memory[fetch->slot][at / DMA_ALIGNMENT];
        int64_t needed = min64(start + bytes - at, DMA_ALIGNMENT);
        if (line->spilled)
            return fault_unwritten(c, fetch, at, needed, "a spill may have overwritten");
        if (line->bytes < needed &&
            !mapping_is_written(mapping, at + line->bytes, needed - line->bytes))
            return fault_unwritten(c, fetch, at, needed, "were never written");
        if (line->writer && line->writer > fetch->writes_over[engine_of(c, line->writer)])
            return job_fault(c->job, c->task, fetch->wait,
                             "a wait is missing: task %d may not have written 0x%" PRIx64
                             " in slot %u",
                             line->writer - 1, at, fetch->slot);
        *(fetch->as_kernel ? &line->kernel_reader : &line->tile_reader) = c->number;
    }
    return true;
}

static bool check_tile_reads(struct checker *c)
{
    const struct port *ports = c->task->ports;
    bool shared = c->job->target->ordering.sources_share_waits;
    uint16_t before = c->writes_over;
    for (enum port_index index = 0; index < PORT_RESULT; index++) {
        const struct port *port = &ports[index];
        const uint32_t *wait = &ports[shared ? PORT_SOURCE1 : index].dma.wait_writes;
        uint16_t over = *wait ? (uint16_t)(c->number - 1) : before;
        struct fetch fetch = {port->dma.slot, &port->dma.offset, wait, {over, over}, false};
        c->writes_over = (uint16_t)max64(c->writes_over, over);
        if (!task_uses_port(c->task, index) || !port->dma.enabled)
            continue;
        const struct region *rows = &c->placed->ports[index].memory_rows;
        for (int64_t run = 0; run < region_run_count(rows); run++)
            if (!read_memory(c, &fetch, region_run_start(rows, run), rows->run))
                return false;
    }
    return true;
}

/* Kernel DMA runs tasks ahead, so a wait of the tile DMA does nothing for it. */
static bool check_kernel_reads(struct checker *c)
{
    const struct kernel_dma *kernel = &c->task->kernel;
    struct fetch fetch = {.slot = kernel->slot, .wait = &kernel->wait_producer, .as_kernel = true};
    if (kernel->wait_producer) {
        fetch.wait = &kernel->producer;
        memcpy(fetch.writes_over, c->finished[kernel->producer + 1].done, sizeof fetch.writes_over);
    }
    for (int i = 0; i < CORE_COUNT; i++) {
        const struct core_stream *core = &kernel->cores[i];
        fetch.offset = &core->offset;
        if (core->enabled &&
            !read_memory(c, &fetch, c->job->slots[fetch.slot].offset + core->offset, core->size))
            return false;
    }
    fetch.slot = kernel->table_slot;
    fetch.offset = &kernel->table_offset;
    return !kernel->table_enabled ||
           read_memory(c, &fetch, c->job->slots[fetch.slot].offset + kernel->table_offset,
                       TABLE_BYTES);
}

/* Where a register can name a recent reader, Apple sets it even if the waits in L2 imply that the
 * reader is done, and so must a program here. Those waits count only for one that it cannot name.
 */
static bool has_read(const struct checker *c, uint16_t reader, bool as_kernel)
{
    if (reader <= (as_kernel ? c->kernel_reads_over : c->tile_reads_over))
        return true;
    if (c->job->target->ordering.names_reader && c->number - reader <= FARTHEST_READER &&
        !c->task->ports[PORT_RESULT].dma.wait_reader)
        return false;
    const struct progress *known = &c->finished[c->number];
    return reader <= (as_kernel ? known->done : known->read)[engine_of(c, reader)];
}

/* A task that was waited for as a reader has itself waited for what was written before it. */
static bool has_written(const struct checker *c, uint16_t writer)
{
    return writer <= max64(c->writes_over, max64(c->tile_reads_over, c->kernel_reads_over)) ||
           writer <= c->finished[c->number].done[engine_of(c, writer)];
}

static bool await_memory_line(const struct checker *c, const struct memory_line *line, int64_t at)
{
    const struct port *port = &c->task->ports[PORT_RESULT];
    if (line->tile_reader == c->number || line->kernel_reader == c->number)
        return job_fault(c->job, c->task, &port->dma.offset,
                         "overwrites its own source at 0x%" PRIx64 " in slot %u", at,
                         port->dma.slot);
    uint16_t reader = !has_read(c, line->tile_reader, false)    ? line->tile_reader
                      : !has_read(c, line->kernel_reader, true) ? line->kernel_reader
                                                                : 0;
    if (!reader && (line->spilled || has_written(c, line->writer)))
        return true;
    uint16_t late = reader ? reader : line->writer;
    const uint32_t *wait = reader && c->job->target->ordering.names_reader
                               ? &port->dma.wait_reader
                               : wait_for_result(port, engine_of(c, late));
    return job_fault(c->job, c->task, wait,
                     "a wait is missing: task %d may not have %s 0x%" PRIx64 " in slot %u",
                     late - 1, reader ? "read" : "written", at, port->dma.slot);
}

/* A spill happens only once the task manager has let every earlier task finish. */
static bool write_memory_line(struct checker *c, int64_t at, int64_t bytes)
{
    const struct port *port = &c->task->ports[PORT_RESULT];
    struct memory_line *line = &c->memory[port->dma.slot][at / DMA_ALIGNMENT];
    if (port->dma.enabled && !await_memory_line(c, line, at))
        return false;
    line->writer = c->number;
    line->bytes = (uint8_t)max64(line->bytes, bytes);
    line->spilled = !port->dma.enabled;
    return true;
}

static bool check_memory_writes(struct checker *c)
{
    const struct port *port = &c->task->ports[PORT_RESULT];
    if (port->dma.wait_reader) {
        int64_t awaited = (int64_t)c->number - port->dma.reader_distance - 1;
        uint16_t *over =
            port->dma.wait_reader == READER_TILE ? &c->tile_reads_over : &c->kernel_reads_over;
        *over = (uint16_t)max64(*over, awaited);
    }
    if (!port_names_memory(c->task, PORT_RESULT))
        return true;
    const struct region *rows = &c->placed->ports[PORT_RESULT].memory_rows;
    for (int64_t run = 0; run < region_run_count(rows); run++) {
        int64_t start = region_run_start(rows, run);
        int64_t end = start + port_written_bytes(port, rows);
        for (int64_t at = start; at < end; at += DMA_ALIGNMENT)
            if (!write_memory_line(c, at, min64(end - at, DMA_ALIGNMENT)))
                return false;
    }
    return true;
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

bool job_check_hazards(const struct job *job)
{
    struct arena *arena = arena_child(job->arena);
    struct checker c = {.job = job};
    c.l2 = NEW_ARRAY(arena, struct l2_line, L2_BYTES / L2_ALIGNMENT);
    c.finished = NEW_ARRAY(arena, struct progress, job->count + 1);
    track_written_buffers(&c, arena);

    bool ordered = true;
    for (size_t i = 0; ordered && i < job->count; i++) {
        c.placed = &job->placed[i];
        c.task = c.placed->task;
        c.number = (uint16_t)(i + 1);
        ordered = (!c.task->switches.restores_source || restore_spill(&c)) && check_l2(&c) &&
                  check_tile_reads(&c) && check_kernel_reads(&c) && check_memory_writes(&c);
        cross_switch_point(&c);
    }
    arena_destroy(arena);
    return ordered;
}
