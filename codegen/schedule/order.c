/* Sets the waits between tasks. The NE and the PE run at once, and DMA runs ahead of and behind
 * both, so a task's place in the list orders nothing.
 *
 * A task first gets the bits that Apple's compiler would set; what those do on a chip is inferred.
 * Barriers, waits for a whole engine in a source's word, then cover what Apple's programs do not
 * show. They are placed as by github.com/aurora-silicon/vane, which is tested on later chips.
 * hw/order_rules.c checks the outcome, and shares none of this reasoning.
 *
 * A port counts as touching everything from its first byte to its last, which can only add waits.
 * Tasks are known by a stamp, their index plus 1, so that 0 means none. */
#include "codegen/schedule/order.h"

#include "codegen/schedule/recency.h"
#include "codegen/schedule/switches.h"
#include "hw/access.h"

enum {
    ACCESS_KERNEL = PORT_COUNT, /* beside the ports */
    ACCESS_COUNT,
    SLOT_ADDRESS_BITS = 40,
    FARTHEST_READER = 7,      /* the longest distance on record for a destination's wait */
    MOST_TASKS_COMPARED = 32, /* byte for byte; past that a barrier is cheaper than the search */
};

/* The newest task of each engine that is known to have read its sources, and to have finished. */
struct progress {
    uint32_t read[ENGINE_COUNT], done[ENGINE_COUNT];
};

/* Up to which task each engine is sure to have finished with L2, and with memory too. */
struct finished {
    uint32_t in_l2[ENGINE_COUNT], in_memory[ENGINE_COUNT];
};

/* What is sure to have finished before one task. */
struct barriers {
    uint32_t previous[ENGINE_COUNT]; /* each engine's newest task before it */
    struct finished own, all;        /* by its own barriers, and by those before it too */
    uint32_t run;                    /* the NE tasks from this one on finish in order, up to it */
    uint32_t named;                  /* the reader that its result waits for, or 0 */
};

struct orderer {
    struct arena *arena;
    const struct chip *target;
    struct task *tasks;
    size_t count;
    const struct chip_ordering *chip;
    bool serial;

    struct interval (*l2)[PORT_COUNT], (*memory)[ACCESS_COUNT];
    size_t l2_cells, memory_cells;
    struct recency l2_sources[ENGINE_COUNT], l2_kept[ENGINE_COUNT], l2_results[ENGINE_COUNT];
    struct recency l2_drains[ENGINE_COUNT]; /* results that go on to memory */
    struct recency tile_reads[ENGINE_COUNT], kernel_reads, writes[ENGINE_COUNT];

    /* By stamp: what is known once a task has read its sources, and once it has finished. */
    struct progress *after_reading, *after_finishing;
    struct barriers *barriers; /* by stamp */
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

/* Barriers */

static void inherit(struct finished *into, const struct finished *from, bool in_memory)
{
    for (enum engine e = 0; e < ENGINE_COUNT; e++) {
        into->in_l2[e] = newer(into->in_l2[e], from->in_l2[e]);
        if (in_memory)
            into->in_memory[e] = newer(into->in_memory[e], from->in_memory[e]);
    }
}

/* The task of that stamp may be an earlier one than that which is being ordered. */
static void add_barrier(struct orderer *o, uint32_t stamp, enum port_index source,
                        enum engine engine)
{
    struct barriers *b = &o->barriers[stamp];
    wait_for_results(&o->tasks[stamp - 1].ports[source], engine);
    inherit(&b->own, &o->barriers[b->previous[engine]].all, true);
    b->own.in_l2[engine] = b->own.in_memory[engine] = b->previous[engine];
    inherit(&b->all, &b->own, true);
}

/* PE tasks finish in order. So do successive NE tasks with weights or a table, but a copy keeps
 * its place only in L2. */
static void begin_barriers(struct orderer *o, size_t index)
{
    const struct task *task = &o->tasks[index];
    enum engine engine = task_engine(task);
    uint32_t stamp = (uint32_t)index + 1;
    uint32_t before = o->newest[engine];
    bool in_run = before && task_reads_kernel(task) && task_reads_kernel(&o->tasks[before - 1]);
    struct barriers *b = &o->barriers[stamp];
    *b = (struct barriers){.previous = {o->newest[ENGINE_NE], o->newest[ENGINE_PE]},
                           .run = in_run ? o->barriers[before].run : stamp};
    inherit(&b->all, &o->barriers[before].all, in_run || engine == ENGINE_PE);
    b->all.in_l2[engine] = before;
    if (engine == ENGINE_PE)
        b->all.in_memory[engine] = before;

    for (enum port_index p = 0; p < PORT_RESULT && task_uses_port(task, p); p++) {
        if (task->ports[p].l2.wait_ne_result)
            add_barrier(o, stamp, p, ENGINE_NE);
        if (task->ports[p].l2.wait_pe_result)
            add_barrier(o, stamp, p, ENGINE_PE);
    }
}

/* Sees that each engine's task `late` is among those that `known` has finished. The more recent
 * goes first: waiting for it may settle the other. */
static void await(struct orderer *o, uint32_t stamp, enum port_index source,
                  const uint32_t late[ENGINE_COUNT], const uint32_t known[ENGINE_COUNT])
{
    enum engine engine = late[ENGINE_NE] > late[ENGINE_PE] ? ENGINE_NE : ENGINE_PE;
    for (int turn = 0; turn < ENGINE_COUNT; turn++, engine = other_engine(engine))
        if (late[engine] > known[engine])
            add_barrier(o, stamp, source, engine);
}

/* The PE takes source 2 ahead of its turn, and a fetch can overtake a result that drains to
 * memory. Only the task's own barriers hold those two back. */
static void bar_l2(struct orderer *o, size_t index)
{
    static const enum port_index ports[] = {PORT_SOURCE2, PORT_SOURCE1, PORT_RESULT};
    const struct task *task = &o->tasks[index];
    uint32_t stamp = (uint32_t)index + 1;
    const struct barriers *b = &o->barriers[stamp];
    for (const enum port_index *p = ports; p < ports + PORT_COUNT; p++) {
        struct interval interval = o->l2[index][*p];
        bool writes = *p == PORT_RESULT || task->ports[*p].dma.enabled;
        uint32_t drains[ENGINE_COUNT], rivals[ENGINE_COUNT];
        for (enum engine e = 0; e < ENGINE_COUNT; e++) {
            drains[e] =
                *p == PORT_SOURCE1 && writes ? recency_newest(&o->l2_drains[e], interval) : 0;
            rivals[e] =
                newer(recency_newest(&o->l2_results[e], interval),
                      recency_newest(writes ? &o->l2_sources[e] : &o->l2_kept[e], interval));
        }
        await(o, stamp, PORT_SOURCE1, drains, b->own.in_l2);
        if (*p == PORT_SOURCE2)
            await(o, stamp, PORT_SOURCE2, rivals, b->own.in_l2);
        else
            await(o, stamp, PORT_SOURCE1, rivals, b->all.in_l2);
    }
}

/* Memory */

static uint32_t newest_writer(const struct orderer *o, struct interval interval)
{
    return newer(recency_newest(&o->writes[ENGINE_NE], interval),
                 recency_newest(&o->writes[ENGINE_PE], interval));
}

/* Whether an access of one task, a port or ACCESS_KERNEL, shares bytes with one of another. */
static bool share_memory(const struct orderer *o, size_t i, int first, size_t j, int second)
{
    struct interval a = o->memory[i][first];
    struct interval b = o->memory[j][second];
    if (a.first >= b.end || b.first >= a.end || a.first == a.end || b.first == b.end)
        return false;
    struct region regions[] = {
        first == ACCESS_KERNEL ? kernel_region(&o->tasks[i])
                               : port_memory_region(&o->tasks[i], (enum port_index)first),
        second == ACCESS_KERNEL ? kernel_region(&o->tasks[j])
                                : port_memory_region(&o->tasks[j], (enum port_index)second),
    };
    return regions_overlap(&regions[0], &regions[1]);
}

/* How a task uses the bytes of an access of task `index`: by tile DMA, as weights, or writing. */
enum use { USE_TILE = READER_TILE, USE_KERNEL = READER_KERNEL, USE_WRITE };

static bool uses(const struct orderer *o, size_t user, enum use use, size_t index, int access)
{
    if (use == USE_TILE)
        return share_memory(o, user, PORT_SOURCE1, index, access) ||
               share_memory(o, user, PORT_SOURCE2, index, access);
    return share_memory(o, user, use == USE_KERNEL ? ACCESS_KERNEL : PORT_RESULT, index, access);
}

/* Sets in `late` each engine's newest such user that comes before the task `stamp` but may finish
 * after it, if that is newer than what `late` holds. Users up to `covered` do not count. */
static void find_unfinished(const struct orderer *o, size_t index, int access, enum use use,
                            uint32_t stamp, uint32_t covered, uint32_t late[ENGINE_COUNT])
{
    const struct barriers *b = &o->barriers[stamp];
    for (enum engine e = 0; e < (use == USE_KERNEL ? ENGINE_NE + 1 : ENGINE_COUNT); e++) {
        const struct recency *users = use == USE_TILE     ? &o->tile_reads[e]
                                      : use == USE_KERNEL ? &o->kernel_reads
                                                          : &o->writes[e];
        uint32_t over = newer(newer(covered, late[e]), b->all.in_memory[e]);
        uint32_t user = recency_newest(users, o->memory[index][access]);
        if (user >= (e == ENGINE_NE ? b->run : stamp))
            user = o->barriers[e == ENGINE_NE ? b->run : stamp].previous[e];
        /* Parts of one tensor lie between each other's rows, and need no order. */
        for (int left = MOST_TASKS_COMPARED;
             user > over && left > 0 && !uses(o, user - 1, use, index, access); left--)
            user = o->barriers[user].previous[e];
        if (user > over)
            late[e] = user;
    }
}

/* Sees that whatever wrote the bytes of an access, before the task `stamp`, finishes before it. */
static void bar_writers(struct orderer *o, size_t index, int access, uint32_t stamp)
{
    uint32_t late[ENGINE_COUNT] = {0};
    find_unfinished(o, index, access, USE_WRITE, stamp, o->barriers[stamp].named, late);
    await(o, stamp, PORT_SOURCE1, late, o->barriers[stamp].all.in_memory);
}

/* A wait for writes serves only its own port, and reaches only the previous task and what has
 * finished before that. Source 2 is fetched ahead of even that wait. */
static void order_fetches(struct orderer *o, size_t index)
{
    struct task *task = &o->tasks[index];
    uint32_t stamp = (uint32_t)index + 1;
    for (enum port_index p = 0; p < PORT_RESULT; p++) {
        uint32_t writers[] = {recency_newest(&o->writes[ENGINE_NE], o->memory[index][p]),
                              recency_newest(&o->writes[ENGINE_PE], o->memory[index][p])};
        if (!writers[ENGINE_NE] && !writers[ENGINE_PE])
            continue;
        task->ports[o->chip->sources_share_waits ? PORT_SOURCE1 : p].dma.wait_writes = 1;
        if (task_engine(task) == ENGINE_NE)
            bar_writers(o, index, (int)p, stamp - 1);
        else if (p == PORT_SOURCE1)
            bar_writers(o, index, (int)p, stamp);
        else
            await(o, stamp, p, writers, o->barriers[stamp].own.in_memory);
    }
}

/* For Apple's compiler one wait covers every earlier write, so only writes since the last count. */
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

/* Only one producer can be named, so it must finish after any other. */
static void order_produced_weights(struct orderer *o, size_t index)
{
    uint32_t producer = newest_writer(o, o->memory[index][ACCESS_KERNEL]);
    if (producer == 0)
        return;
    o->tasks[index].kernel.wait_producer = 1;
    o->tasks[index].kernel.producer = producer - 1;
    bar_writers(o, index, ACCESS_KERNEL, producer);
}

/* Some chips can name one recent reader. Returns its stamp, or 0. */
static uint32_t name_reader(struct orderer *o, size_t index)
{
    struct port *result = &o->tasks[index].ports[PORT_RESULT];
    for (uint32_t back = 1; o->chip->names_reader && back <= FARTHEST_READER && back <= index;
         back++) {
        result->dma.wait_reader =
            uses(o, index - back, USE_KERNEL, index, PORT_RESULT) ? READER_KERNEL
            : uses(o, index - back, USE_TILE, index, PORT_RESULT) ? READER_TILE
                                                                  : READER_NONE;
        if (result->dma.wait_reader) {
            result->dma.reader_distance = back - 1;
            return (uint32_t)index - back + 1;
        }
    }
    return 0;
}

/* A named reader stands for earlier ones of its kind, and has waited for what was written before
 * it. Any other reader or writer must have finished. */
static void order_overwrite(struct orderer *o, size_t index)
{
    const struct port *result = &o->tasks[index].ports[PORT_RESULT];
    if (!result->dma.enabled)
        return;
    uint32_t stamp = (uint32_t)index + 1;
    uint32_t named = o->barriers[stamp].named = name_reader(o, index);
    uint32_t late[ENGINE_COUNT] = {0};
    for (enum use use = USE_TILE; use <= USE_WRITE; use++) {
        bool is_covered = use == USE_WRITE || use == result->dma.wait_reader;
        find_unfinished(o, index, PORT_RESULT, use, stamp, is_covered ? named : 0, late);
    }
    await(o, stamp, PORT_SOURCE1, late, o->barriers[stamp].all.in_memory);
}

static void mark_accesses(struct orderer *o, size_t index)
{
    const struct task *task = &o->tasks[index];
    enum engine engine = task_engine(task);
    uint32_t stamp = (uint32_t)index + 1;
    o->newest[engine] = stamp;
    for (enum port_index p = 0; p < PORT_RESULT; p++) {
        recency_mark(&o->l2_sources[engine], o->l2[index][p], stamp);
        recency_mark(&o->tile_reads[engine], o->memory[index][p], stamp);
        if (task->ports[p].l2.type == L2_KEPT)
            recency_mark(&o->l2_kept[engine], o->l2[index][p], stamp);
    }
    recency_mark(&o->kernel_reads, o->memory[index][ACCESS_KERNEL], stamp);
    recency_mark(&o->l2_results[engine], o->l2[index][PORT_RESULT], stamp);
    if (task->ports[PORT_RESULT].dma.enabled) {
        recency_mark(&o->l2_drains[engine], o->l2[index][PORT_RESULT], stamp);
        recency_mark(&o->writes[engine], o->memory[index][PORT_RESULT], stamp);
        o->newest_write = stamp;
    }
}

/* Cache hints */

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
            struct region region = port_l2_room(o->target, task, p);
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
        o->l2_drains[e] = recency_create(o->arena, o->l2_cells);
        o->tile_reads[e] = recency_create(o->arena, o->memory_cells);
        o->writes[e] = recency_create(o->arena, o->memory_cells);
    }
    o->kernel_reads = recency_create(o->arena, o->memory_cells);
    o->after_reading = NEW_ARRAY(o->arena, struct progress, o->count + 1);
    o->after_finishing = NEW_ARRAY(o->arena, struct progress, o->count + 1);
    o->barriers = NEW_ARRAY(o->arena, struct barriers, o->count + 1);
    for (size_t i = 0; i < o->count; i++) {
        clear_waits(&o->tasks[i]);
        order_l2(o, i);
        force_waits(o, i);
        order_read_after_write(o, i);
        begin_barriers(o, i);
        if (o->chip->needs_finished_tasks) {
            bar_l2(o, i);
            order_fetches(o, i);
        }
        order_produced_weights(o, i);
        order_overwrite(o, i);
        hint_last_reads(o, i);
        mark_accesses(o, i);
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
        .target = target,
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
