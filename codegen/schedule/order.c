/* Sets the waits between tasks. The NE and the PE run at once, and DMA runs ahead of and behind
 * both, so a task's place in the list orders nothing.
 *
 * The rules reproduce the bits in Apple's programs; what a bit does on a chip is inferred. A port
 * counts as touching everything from its first byte to its last, which can only add waits. Tasks
 * are known by a stamp, their index plus 1, so that 0 means none. */
#include "codegen/schedule/order.h"

#include "codegen/schedule/recency.h"
#include "codegen/schedule/switches.h"
#include "hw/access.h"

enum {
    ACCESS_KERNEL = PORT_COUNT, /* beside the ports */
    ACCESS_COUNT,
    SLOT_ADDRESS_BITS = 40,
    FARTHEST_READER = 7, /* the longest distance on record for a destination's wait */
};

/* The newest task of each engine that is known to have read its sources, and to have finished. */
struct progress {
    uint32_t read[ENGINE_COUNT], done[ENGINE_COUNT];
};

struct orderer {
    struct arena *arena;
    struct task *tasks;
    size_t count;
    const struct chip_ordering *chip;
    bool serial;

    struct interval (*l2)[PORT_COUNT], (*memory)[ACCESS_COUNT];
    size_t l2_cells, memory_cells;
    struct recency l2_sources[ENGINE_COUNT], l2_kept[ENGINE_COUNT], l2_results[ENGINE_COUNT];
    struct recency tile_reads[ENGINE_COUNT], kernel_reads, writes[ENGINE_COUNT];

    /* By stamp: what is known once a task has read its sources, and once it has finished. */
    struct progress *after_reading, *after_finishing;
    uint32_t newest[ENGINE_COUNT];
    uint32_t newest_write, newest_write_wait;
};

static enum engine other_engine(enum engine engine)
{
    return engine == ENGINE_NE ? ENGINE_PE : ENGINE_NE;
}

static uint32_t newer(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

static void merge(struct progress *into, const struct progress *from)
{
    for (enum engine e = 0; e < ENGINE_COUNT; e++) {
        into->read[e] = newer(into->read[e], from->read[e]);
        into->done[e] = newer(into->done[e], from->done[e]);
    }
}

static void wait_for_results(struct port *port, enum engine engine)
{
    *(engine == ENGINE_NE ? &port->l2.wait_ne_result : &port->l2.wait_pe_result) = 1;
}

static void wait_for_sources(struct port *port, enum engine engine)
{
    *(engine == ENGINE_NE ? &port->l2.wait_ne_sources : &port->l2.wait_pe_sources) = 1;
}

static void wait_for_engine(struct port *port, enum engine engine)
{
    wait_for_sources(port, engine);
    wait_for_results(port, engine);
}

/* The newest tasks of an engine whose buffers a port must keep clear of. */
struct conflict {
    uint32_t result, source;
};

static struct conflict find_conflict(const struct orderer *o, size_t index, enum port_index p,
                                     enum engine engine)
{
    const struct task *task = &o->tasks[index];
    bool is_own = engine == task_engine(task);
    struct conflict conflict = {0};
    /* An engine reads its sources in order, and writes its results in order. */
    if (!is_own || p != PORT_RESULT)
        conflict.result = recency_newest(&o->l2_results[engine], o->l2[index][p]);
    if (!is_own && (p == PORT_RESULT || task->ports[p].dma.enabled))
        conflict.source = recency_newest(&o->l2_sources[engine], o->l2[index][p]);
    else if (!is_own) /* a kept source is whole only once its task has read it */
        conflict.source = recency_newest(&o->l2_kept[engine], o->l2[index][p]);
    return conflict;
}

/* Sets a port's waits in L2, and returns what is known once they are over. */
static struct progress order_port(struct orderer *o, size_t index, enum port_index p,
                                  struct progress known)
{
    struct port *port = &o->tasks[index].ports[p];
    struct conflict ne = find_conflict(o, index, p, ENGINE_NE);
    struct conflict pe = find_conflict(o, index, p, ENGINE_PE);
    /* The more recent conflict first: waiting for it may settle the other. */
    enum engine engine =
        newer(ne.result, ne.source) > newer(pe.result, pe.source) ? ENGINE_NE : ENGINE_PE;
    for (int turn = 0; turn < ENGINE_COUNT; turn++, engine = other_engine(engine)) {
        struct conflict conflict = engine == ENGINE_NE ? ne : pe;
        if (conflict.source > newer(conflict.result, known.read[engine])) {
            wait_for_sources(port, engine);
            merge(&known, &o->after_reading[conflict.source]);
        }
        if (conflict.result > known.done[engine]) {
            wait_for_results(port, engine);
            merge(&known, &o->after_finishing[conflict.result]);
        }
    }
    return known;
}

static void order_l2(struct orderer *o, size_t index)
{
    const struct task *task = &o->tasks[index];
    enum engine engine = task_engine(task);
    uint32_t stamp = (uint32_t)index + 1;
    struct progress inherited = o->after_reading[o->newest[engine]];
    struct progress known = order_port(o, index, PORT_SOURCE1, inherited);
    struct progress second = order_port(o, index, PORT_SOURCE2, inherited);
    merge(&known, &second);
    known.read[engine] = stamp;
    o->after_reading[stamp] = known;

    known = order_port(o, index, PORT_RESULT, known);
    known.done[engine] = stamp;
    o->after_finishing[stamp] = known;

    o->newest[engine] = stamp;
    recency_mark(&o->l2_results[engine], o->l2[index][PORT_RESULT], stamp);
    for (enum port_index p = 0; p < PORT_RESULT; p++) {
        recency_mark(&o->l2_sources[engine], o->l2[index][p], stamp);
        if (task->ports[p].l2.type == L2_KEPT)
            recency_mark(&o->l2_kept[engine], o->l2[index][p], stamp);
    }
}

/* Waits that no overlap calls for. Nothing is concluded from them. */
static void force_waits(const struct orderer *o, size_t index)
{
    struct task *task = &o->tasks[index];
    bool after_switch = task->switches.resumes && !task->switches.restores_source;
    bool fetches = task->ports[PORT_SOURCE1].dma.enabled || task->ports[PORT_SOURCE2].dma.enabled;
    for (enum port_index p = 0; p < PORT_COUNT; p++) {
        struct port *port = &task->ports[p];
        if (index > 0 && !task_uses_port(task, p))
            continue;
        bool writes_l2 =
            p == PORT_RESULT || (o->chip->sources_share_waits ? fetches : port->dma.enabled);
        for (enum engine e = 0; e < ENGINE_COUNT; e++) {
            if (index == 0 || (after_switch && e == ENGINE_NE) || (o->serial && writes_l2))
                wait_for_engine(port, e);
            else if (o->serial)
                wait_for_results(port, e);
        }
    }
}

static uint32_t newest_writer(const struct orderer *o, struct interval interval)
{
    return newer(recency_newest(&o->writes[ENGINE_NE], interval),
                 recency_newest(&o->writes[ENGINE_PE], interval));
}

/* One wait covers every earlier write, so only writes since the last wait count. */
static void order_read_after_write(struct orderer *o, size_t index)
{
    struct task *task = &o->tasks[index];
    struct port *first = &task->ports[PORT_SOURCE1];
    struct port *second = &task->ports[PORT_SOURCE2];
    uint32_t writer = newer(newest_writer(o, o->memory[index][PORT_SOURCE1]),
                            newest_writer(o, o->memory[index][PORT_SOURCE2]));
    if (o->serial && (first->dma.enabled || second->dma.enabled))
        writer = o->newest_write;
    if (!task->switches.restores_source && (writer == 0 || writer < o->newest_write_wait))
        return;
    first->dma.wait_writes = o->chip->sources_share_waits || first->dma.enabled;
    second->dma.wait_writes = !o->chip->sources_share_waits && second->dma.enabled;
    o->newest_write_wait = (uint32_t)index + 1;
}

static void order_produced_weights(struct orderer *o, size_t index)
{
    struct interval weights = o->memory[index][ACCESS_KERNEL];
    uint32_t producer = newest_writer(o, weights);
    if (producer == 0)
        return;
    o->tasks[index].kernel.wait_producer = 1;
    o->tasks[index].kernel.producer = producer - 1;

    /* Only one producer can be named, so it must finish after any on the other engine. */
    enum engine other = other_engine(task_engine(&o->tasks[producer - 1]));
    if (recency_newest(&o->writes[other], weights) > o->after_finishing[producer].done[other])
        wait_for_results(&o->tasks[producer - 1].ports[PORT_RESULT], other);
}

static enum reader_kind reader_kind(const struct task *task, uint32_t slot,
                                    const struct region *bytes)
{
    struct region weights = kernel_region(task);
    if (task->kernel.slot == slot && regions_overlap(&weights, bytes))
        return READER_KERNEL;
    for (enum port_index p = 0; p < PORT_RESULT; p++) {
        if (!task->ports[p].dma.enabled || task->ports[p].dma.slot != slot)
            continue;
        struct region read = port_memory_region(task, p);
        if (regions_overlap(&read, bytes))
            return READER_TILE;
    }
    return READER_NONE;
}

/* Some chips can name one recent reader. Returns its stamp, or 0. */
static uint32_t name_reader(struct orderer *o, size_t index)
{
    struct port *result = &o->tasks[index].ports[PORT_RESULT];
    struct region written = port_memory_region(&o->tasks[index], PORT_RESULT);
    for (uint32_t back = 1; o->chip->names_reader && back <= FARTHEST_READER && back <= index;
         back++) {
        result->dma.wait_reader = reader_kind(&o->tasks[index - back], result->dma.slot, &written);
        if (result->dma.wait_reader) {
            result->dma.reader_distance = back - 1;
            return (uint32_t)index - back + 1;
        }
    }
    return 0;
}

/* No record shows how to wait for any other reader, or for an earlier writer. Then the result
 * waits in L2 for that task's whole engine, which holds back its DMA too. */
static void order_overwrite(struct orderer *o, size_t index)
{
    struct port *result = &o->tasks[index].ports[PORT_RESULT];
    if (!result->dma.enabled)
        return;
    struct interval interval = o->memory[index][PORT_RESULT];
    enum engine own = task_engine(&o->tasks[index]);
    uint32_t named = name_reader(o, index);
    uint32_t tiles_covered = result->dma.wait_reader == READER_TILE ? named : 0;
    uint32_t kernels_covered = result->dma.wait_reader == READER_KERNEL ? named : 0;

    const struct progress *known = &o->after_finishing[index + 1];
    enum engine other = other_engine(own);
    uint32_t pending = 0;
    uint32_t reader = recency_newest(&o->tile_reads[other], interval);
    if (reader > newer(tiles_covered, known->read[other]))
        pending = reader;
    reader = recency_newest(&o->kernel_reads, interval);
    if (other == ENGINE_NE && reader > kernels_covered)
        pending = newer(pending, reader);
    uint32_t writer = recency_newest(&o->writes[other], interval);
    if (writer > named)
        pending = newer(pending, writer);
    if (pending > known->done[other])
        wait_for_results(result, other);
}

static void order_memory(struct orderer *o, size_t index)
{
    order_read_after_write(o, index);
    order_produced_weights(o, index);
    order_overwrite(o, index);

    const struct interval *intervals = o->memory[index];
    enum engine engine = task_engine(&o->tasks[index]);
    uint32_t stamp = (uint32_t)index + 1;
    recency_mark(&o->tile_reads[engine], intervals[PORT_SOURCE1], stamp);
    recency_mark(&o->tile_reads[engine], intervals[PORT_SOURCE2], stamp);
    recency_mark(&o->kernel_reads, intervals[ACCESS_KERNEL], stamp);
    recency_mark(&o->writes[engine], intervals[PORT_RESULT], stamp);
    if (o->tasks[index].ports[PORT_RESULT].dma.enabled)
        o->newest_write = stamp;
}

static void set_source_hints(struct port *port, enum cache_hint hint)
{
    port->dma.cache_hint = hint;
    port->dma.reuse_hint = HINT_READ_AGAIN;
    port->dma.no_reuse_hint = hint == HINT_DEFAULT ? HINT_LAST_READ : hint;
}

/* As though no later task read the same data. Call it before the task's own reads are marked. */
static void hint_last_reads(struct orderer *o, size_t index)
{
    for (enum port_index p = 0; p < PORT_COUNT; p++) {
        struct port *port = &o->tasks[index].ports[p];
        struct interval interval = o->memory[index][p];
        bool is_scratch = port->dma.slot == SLOT_SCRATCH;
        if (!port->dma.enabled)
            continue;
        if (p == PORT_RESULT)
            port->dma.cache_hint = is_scratch ? HINT_SCRATCH_WRITE : HINT_OUTPUT;
        else if (is_scratch)
            set_source_hints(port, HINT_LAST_SCRATCH_READ);
        else if (recency_newest(&o->tile_reads[ENGINE_NE], interval) ||
                 recency_newest(&o->tile_reads[ENGINE_PE], interval))
            set_source_hints(port, HINT_LAST_READ);
        else
            set_source_hints(port, HINT_DEFAULT);
    }
}

/* Goes backwards, so that the largest stamp is that of the nearest later task. */
static void hint_repeated_reads(struct orderer *o)
{
    struct recency reads = recency_create(o->arena, o->memory_cells);
    struct recency writes = recency_create(o->arena, o->memory_cells);
    for (size_t i = o->count; i-- > 0;) {
        struct task *task = &o->tasks[i];
        const struct interval *intervals = o->memory[i];
        uint32_t stamp = (uint32_t)(o->count - i);
        recency_mark(&writes, intervals[PORT_RESULT], stamp);
        for (enum port_index p = 0; p < PORT_RESULT; p++) {
            struct port *port = &task->ports[p];
            uint32_t next_read = recency_newest(&reads, intervals[p]);
            bool for_each_group = task->groups > 1 && port->dma.strides.group == 0;
            bool again = next_read > 0 && next_read >= recency_newest(&writes, intervals[p]);
            if (port->dma.enabled && (again || for_each_group))
                set_source_hints(port, HINT_READ_AGAIN);
        }
        recency_mark(&reads, intervals[PORT_SOURCE1], stamp);
        recency_mark(&reads, intervals[PORT_SOURCE2], stamp);
    }
}

static struct interval memory_interval(uint32_t slot, struct region region)
{
    int64_t limit = (INT64_C(1) << SLOT_ADDRESS_BITS) - 1;
    int64_t start = (int64_t)(slot % SLOT_COUNT) << SLOT_ADDRESS_BITS;
    return (struct interval){start + region.base, start + min64(region_end(&region), limit)};
}

static void clear_waits(struct task *task)
{
    for (struct port *port = task->ports; port < task->ports + PORT_COUNT; port++) {
        port->l2.wait_ne_sources = port->l2.wait_ne_result = 0;
        port->l2.wait_pe_sources = port->l2.wait_pe_result = port->l2.dependent = 0;
        port->dma.wait_writes = port->dma.wait_reader = port->dma.reader_distance = 0;
        port->dma.cache_hint = port->dma.reuse_hint = port->dma.no_reuse_hint = 0;
    }
    task->kernel.wait_producer = task->kernel.producer = 0;
}

static bool find_intervals(struct orderer *o, struct diag *diag)
{
    o->l2 = arena_array(o->arena, o->count, sizeof *o->l2);
    o->memory = arena_array(o->arena, o->count, sizeof *o->memory);
    for (size_t i = 0; i < o->count; i++) {
        const struct task *task = &o->tasks[i];
        for (enum port_index p = 0; p < PORT_COUNT; p++) {
            if (!task_uses_port(task, p))
                continue;
            struct region region = port_l2_region(task, p);
            o->l2[i][p] = (struct interval){region.base, region_end(&region)};
            if (region.run == 0 || o->l2[i][p].end > L2_BYTES)
                return diag_error(diag, NULL, "task %zu: a buffer is empty or goes beyond L2", i);
            if (task->ports[p].dma.enabled)
                o->memory[i][p] =
                    memory_interval(task->ports[p].dma.slot, port_memory_region(task, p));
        }
        /* No task writes the constants. */
        if (task->kernel.slot != SLOT_CONSTANTS)
            o->memory[i][ACCESS_KERNEL] = memory_interval(task->kernel.slot, kernel_region(task));
    }
    o->l2_cells = intervals_renumber(o->arena, (struct interval *)o->l2, o->count * PORT_COUNT);
    o->memory_cells =
        intervals_renumber(o->arena, (struct interval *)o->memory, o->count * ACCESS_COUNT);
    return true;
}

static void order_all(struct orderer *o)
{
    for (enum engine e = 0; e < ENGINE_COUNT; e++) {
        o->l2_sources[e] = recency_create(o->arena, o->l2_cells);
        o->l2_kept[e] = recency_create(o->arena, o->l2_cells);
        o->l2_results[e] = recency_create(o->arena, o->l2_cells);
        o->tile_reads[e] = recency_create(o->arena, o->memory_cells);
        o->writes[e] = recency_create(o->arena, o->memory_cells);
    }
    o->kernel_reads = recency_create(o->arena, o->memory_cells);
    o->after_reading = NEW_ARRAY(o->arena, struct progress, o->count + 1);
    o->after_finishing = NEW_ARRAY(o->arena, struct progress, o->count + 1);
    for (size_t i = 0; i < o->count; i++) {
        clear_waits(&o->tasks[i]);
        order_l2(o, i);
        force_waits(o, i);
        hint_last_reads(o, i);
        order_memory(o, i);
    }
    hint_repeated_reads(o);
}

bool tasks_order(struct arena *arena, const struct chip *target, struct task *tasks, size_t count,
                 bool serial, struct diag *diag)
{
    if (count > MAX_TASKS)
        return diag_error(diag, NULL, "a program has at most %d tasks, not %zu", MAX_TASKS, count);
    struct orderer o = {
        .arena = arena_child(arena),
        .tasks = tasks,
        .count = count,
        .chip = &target->ordering,
        .serial = serial,
    };
    bool ok = find_intervals(&o, diag);
    if (ok) {
        mark_switches(o.arena, target, tasks, count, !serial);
        order_all(&o);
    }
    arena_destroy(o.arena);
    return ok;
}
