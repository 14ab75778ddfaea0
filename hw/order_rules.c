/* Finds the races in a program, without running it.
 *
 * The NE and the PE work at the same time (Apple's patent US 11,599,780), and DMA runs ahead of
 * both, so list order alone orders nothing. From the wait bits as they are written we work out what
 * each task knows to be over, and refuse two accesses to the same bytes that this leaves unordered.
 *
 * The bits are read in two ways. `struct progress` is inferred from where Apple's compiler sets
 * them. `struct chain` is what github.com/aurora-silicon/vane relies on, which is tested on later
 * chips: it trusts less, and holds where a chip has `needs_finished_tasks`. Tasks are numbered from
 * 1 here, so that 0 can mean none. */
#include "hw/order_rules.h"

#include <stdio.h>

#include "hw/codec.h"
#include "hw/history.h"

enum { FARTHEST_READER = 7 }; /* that Apple's compiler was seen to name */

/* The newest task of each engine known to have read its sources, and to have finished. */
struct progress {
    uint32_t read[ENGINE_COUNT], done[ENGINE_COUNT];
};

/* Up to which task each engine has finished with L2, and with memory too. */
struct chain {
    uint32_t in_l2[ENGINE_COUNT], in_memory[ENGINE_COUNT];
};

/* What one task knows. */
struct knowledge {
    uint32_t previous[ENGINE_COUNT]; /* each engine's newest task before it */
    /* As each port starts, as its result starts to appear, once it has read, and once it is done.
     */
    struct progress at_port[PORT_COUNT], writing, read, done;
    struct chain awaited, finished; /* by the task's own waits, and by any */
    uint32_t run;                   /* the NE tasks from this one on finish in order, up to it */
    /* Up to which task all have written memory, read it by tile DMA, and read it as weights. */
    uint32_t writes_over[PORT_COUNT], tile_reads_over, kernel_reads_over;
};

struct checker {
    const struct chip *target;
    const struct task *tasks;
    const struct history *history;
    struct knowledge *known; /* by number */
    uint32_t number;         /* of the task that is being checked */
};

/* No fault where `member` is NULL. Otherwise it is in task `number`; if it is a wait, `late` is the
 * task that may not have done `what`. */
struct fault {
    const uint32_t *member;
    uint32_t number, late;
    const char *what;
};

static uint32_t newer(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

static const struct task *task_at(const struct checker *c, uint32_t number)
{
    return &c->tasks[number - 1];
}

static const uint32_t *wait_for_sources(const struct port *port, enum engine engine)
{
    return engine == ENGINE_NE ? &port->l2.wait_ne_sources : &port->l2.wait_pe_sources;
}

static const uint32_t *wait_for_result(const struct port *port, enum engine engine)
{
    return engine == ENGINE_NE ? &port->l2.wait_ne_result : &port->l2.wait_pe_result;
}

static uint32_t find(const struct checker *c, int access, unsigned kinds, enum engine engine,
                     uint32_t after, uint32_t before)
{
    return history_find(c->history,
                        (struct history_query){c->number, access, kinds, engine, after, before});
}

/* What the waits say */

static void merge(struct progress *into, const struct progress *from)
{
    for (enum engine e = 0; e < ENGINE_COUNT; e++) {
        into->read[e] = newer(into->read[e], from->read[e]);
        into->done[e] = newer(into->done[e], from->done[e]);
    }
}

static void apply_waits(const struct checker *c, const struct knowledge *k, const struct port *port,
                        struct progress *into)
{
    for (enum engine e = 0; e < ENGINE_COUNT; e++) {
        if (*wait_for_sources(port, e))
            merge(into, &c->known[k->previous[e]].read);
        if (*wait_for_result(port, e))
            merge(into, &c->known[k->previous[e]].done);
    }
}

/* The task whose result a source reads as it appears, or 0. */
static uint32_t followed_task(const struct checker *c, uint32_t number, enum port_index index)
{
    const struct port *port = &task_at(c, number)->ports[index];
    bool follows =
        port->l2.type == L2_QUEUED || (port->l2.type == L2_RESIDENT && port->l2.dependent);
    return index != PORT_RESULT && follows ? number - 1 : 0;
}

static void learn_progress(const struct checker *c, uint32_t number)
{
    const struct task *task = task_at(c, number);
    struct knowledge *k = &c->known[number];
    enum engine own = task_engine(task);
    const struct knowledge *before = &c->known[k->previous[own]];
    for (enum port_index p = 0; p < PORT_RESULT && task_uses_port(task, p); p++) {
        k->at_port[p] = before->read;
        apply_waits(c, k, &task->ports[p], &k->at_port[p]);
        const struct knowledge *followed = &c->known[followed_task(c, number, p)];
        merge(&k->at_port[p], &followed->writing);
        merge(&k->read, &followed->done);
        merge(&k->writing, &k->at_port[p]);
    }
    for (enum port_index p = 0; p < PORT_RESULT && c->target->ordering.sources_share_waits; p++)
        k->at_port[p] = k->writing;
    merge(&k->read, &k->writing);
    k->read.read[own] = number;

    k->at_port[PORT_RESULT] = k->read;
    apply_waits(c, k, &task->ports[PORT_RESULT], &k->at_port[PORT_RESULT]);
    apply_waits(c, k, &task->ports[PORT_RESULT], &k->writing);
    merge(&k->writing, &before->done);
    k->done = k->at_port[PORT_RESULT];
    merge(&k->done, &k->writing);
    k->done.done[own] = number;
}

enum link {
    LINK_IN_L2,   /* the task has finished with L2 */
    LINK_ALONE,   /* it has finished, though earlier ones of its engine may still be writing */
    LINK_WITH_ALL /* those have finished too */
};

static void extend(const struct checker *c, struct chain *chain, uint32_t number, enum link link)
{
    if (number == 0)
        return;
    const struct knowledge *from = &c->known[number];
    for (enum engine e = 0; e < ENGINE_COUNT; e++) {
        chain->in_l2[e] = newer(chain->in_l2[e], from->finished.in_l2[e]);
        if (link != LINK_IN_L2)
            chain->in_memory[e] = newer(chain->in_memory[e], from->finished.in_memory[e]);
    }
    enum engine engine = task_engine(task_at(c, number));
    chain->in_l2[engine] = newer(chain->in_l2[engine], number);
    if (link == LINK_WITH_ALL ||
        (link == LINK_ALONE && c->known[from->run].previous[engine] <= chain->in_memory[engine]))
        chain->in_memory[engine] = newer(chain->in_memory[engine], number);
}

static bool waits_for_writes(const struct port *port)
{
    return port->dma.enabled && port->dma.wait_writes;
}

static void learn_chain(const struct checker *c, uint32_t number)
{
    const struct task *task = task_at(c, number);
    struct knowledge *k = &c->known[number];
    for (enum port_index p = 0; p < PORT_RESULT && task_uses_port(task, p); p++)
        for (enum engine e = 0; e < ENGINE_COUNT; e++)
            if (*wait_for_result(&task->ports[p], e))
                extend(c, &k->awaited, k->previous[e], LINK_WITH_ALL);
    k->finished = k->awaited;

    uint32_t before = k->previous[task_engine(task)];
    bool in_run = before && task_reads_kernel(task) && task_reads_kernel(task_at(c, before));
    k->run = in_run ? c->known[before].run : number;
    extend(c, &k->finished, before,
           task_engine(task) == ENGINE_PE ? LINK_WITH_ALL
           : in_run                       ? LINK_ALONE
                                          : LINK_IN_L2);

    /* A fetch that reads what the previous task writes may follow it closely. */
    if (number > 1 && waits_for_writes(&task->ports[PORT_SOURCE1]) &&
        !history_find(c->history,
                      (struct history_query){number, IN_MEMORY + PORT_SOURCE1, ACCESS_WRITE,
                                             task_engine(task - 1), number - 2, number}))
        extend(c, &k->finished, number - 1, LINK_ALONE);
}

static void learn_memory(const struct checker *c, uint32_t number)
{
    const struct port *ports = task_at(c, number)->ports;
    struct knowledge *k = &c->known[number];
    k->writes_over[PORT_RESULT] = k[-1].writes_over[PORT_RESULT];
    for (enum port_index p = 0; p < PORT_RESULT; p++) {
        bool waits =
            ports[c->target->ordering.sources_share_waits ? PORT_SOURCE1 : p].dma.wait_writes;
        k->writes_over[p] = waits ? number - 1 : k[-1].writes_over[PORT_RESULT];
        k->writes_over[PORT_RESULT] = newer(k->writes_over[PORT_RESULT], k->writes_over[p]);
    }
    uint32_t kind = ports[PORT_RESULT].dma.wait_reader;
    uint32_t named = number - ports[PORT_RESULT].dma.reader_distance - 1;
    k->tile_reads_over = newer(k[-1].tile_reads_over, kind == READER_TILE ? named : 0);
    k->kernel_reads_over = newer(k[-1].kernel_reads_over, kind == READER_KERNEL ? named : 0);
}

/* Needs the knowledge of the tasks before. */
static void learn(const struct checker *c, uint32_t number)
{
    struct knowledge *k = &c->known[number];
    *k = (struct knowledge){.previous = {k[-1].previous[ENGINE_NE], k[-1].previous[ENGINE_PE]}};
    if (number > 1)
        k->previous[task_engine(task_at(c, number - 1))] = number - 1;
    learn_progress(c, number);
    learn_chain(c, number);
    learn_memory(c, number);
}

/* The rules. Each is asked about one port, and the earlier tasks of one engine. */

struct subject {
    const struct checker *c;
    const struct task *task;
    const struct knowledge *k;
    enum port_index index;
    const struct port *port;
    enum engine engine;
};

static struct fault race(const struct subject *s, uint32_t late, const char *what,
                         const uint32_t *wait)
{
    return (struct fault){late ? wait : NULL, s->c->number, late, what};
}

/* The fault is that task `number`, which may be an earlier one, lacks a wait for the engine. */
static struct fault race_before(const struct subject *s, uint32_t late, const char *what,
                                uint32_t number, enum port_index source)
{
    const uint32_t *wait = wait_for_result(&task_at(s->c, number)->ports[source], s->engine);
    return (struct fault){late ? wait : NULL, number, late, what};
}

static uint32_t find_in_l2(const struct subject *s, unsigned kinds, uint32_t after)
{
    return find(s->c, IN_L2 + (int)s->index, kinds, s->engine, after, s->c->number);
}

/* The earlier sources that the port must keep clear of. */
static unsigned rival_sources(const struct subject *s)
{
    return s->index == PORT_RESULT || s->port->dma.enabled ? ACCESS_L2_SOURCES : ACCESS_L2_KEEP;
}

/* An engine reads its sources in order, and writes its results in order. */
static struct fault check_l2_order(const struct subject *s)
{
    bool is_own = s->engine == task_engine(s->task);
    const struct progress *known = s->index == PORT_RESULT ? &s->k->done : &s->k->at_port[s->index];
    uint32_t done = known->done[s->engine];
    if (followed_task(s->c, s->c->number, s->index) == s->k->previous[s->engine])
        done = s->k->previous[s->engine];
    uint32_t writer = find_in_l2(s, ACCESS_L2_RESULTS, done);
    if (writer || is_own)
        return race(s, writer, "finished", wait_for_result(s->port, s->engine));
    return race(s, find_in_l2(s, rival_sources(s), known->read[s->engine]), "read its source",
                wait_for_sources(s->port, s->engine));
}

static struct fault check_l2_against(const struct subject *s, struct chain chain, unsigned kinds)
{
    enum port_index word = s->index == PORT_SOURCE2 ? PORT_SOURCE2 : PORT_SOURCE1;
    return race_before(s, find_in_l2(s, kinds, chain.in_l2[s->engine]), "finished", s->c->number,
                       word);
}

static struct fault check_second_source(const struct subject *s)
{
    if (s->index != PORT_SOURCE2)
        return (struct fault){0};
    struct chain chain = s->k->awaited;
    bool after_pe = s->k->previous[ENGINE_PE] == s->c->number - 1;
    if (after_pe ? waits_for_writes(s->port) : followed_task(s->c, s->c->number, PORT_SOURCE2))
        extend(s->c, &chain, s->c->number - 1, LINK_IN_L2);
    return check_l2_against(s, chain, ACCESS_L2_RESULTS | rival_sources(s));
}

static struct fault check_draining_result(const struct subject *s)
{
    if (s->index != PORT_SOURCE1 || !s->port->dma.enabled)
        return (struct fault){0};
    return check_l2_against(s, s->k->awaited, ACCESS_L2_DRAIN);
}

static struct fault check_l2_finished(const struct subject *s)
{
    if (s->index == PORT_SOURCE2)
        return (struct fault){0};
    struct chain chain = s->k->finished;
    extend(s->c, &chain, followed_task(s->c, s->c->number, PORT_SOURCE1), LINK_IN_L2);
    return check_l2_against(s, chain, ACCESS_L2_RESULTS | rival_sources(s));
}

static struct fault check_resident_broadcast(const struct subject *s)
{
    const uint32_t *member = s->port->l2.type != L2_RESIDENT || !s->port->broadcast ? NULL
                             : s->port->l2.dependent                      ? &s->port->l2.dependent
                             : s->task->tile_height < s->task->out_height ? &s->task->tile_height
                                                                          : NULL;
    return (struct fault){member, s->c->number, 0, NULL};
}

static bool direct_result_fits(const struct chip *target, const struct task *task)
{
    if (!task->ports[PORT_RESULT].l2.unbuffered)
        return true;
    struct region room = port_l2_room(target, task, PORT_RESULT);
    for (enum port_index p = 0; p < PORT_RESULT && task_uses_port(task, p); p++) {
        struct region source = port_l2_region(task, p);
        if (regions_overlap(&room, &source))
            return false;
    }
    return region_end(&room) <= L2_BYTES;
}

static struct fault check_direct_room(const struct subject *s)
{
    bool fits = s->index != PORT_RESULT || direct_result_fits(s->c->target, s->task);
    return (struct fault){fits ? NULL : &s->port->l2.base, s->c->number, 0, NULL};
}

static struct fault check_own_source(const struct subject *s)
{
    uint32_t number = s->c->number;
    bool overlaps = s->index == PORT_RESULT &&
                    find(s->c, IN_MEMORY + PORT_RESULT, ACCESS_TILE_READ | ACCESS_KERNEL_READ,
                         s->engine, number - 1, number + 1);
    return (struct fault){overlaps ? &s->port->dma.offset : NULL, number, 0, NULL};
}

static struct fault check_read_after_write(const struct subject *s)
{
    if (s->index == PORT_RESULT)
        return (struct fault){0};
    const struct chip_ordering *chip = &s->c->target->ordering;
    const uint32_t *wait =
        &s->task->ports[chip->sources_share_waits ? PORT_SOURCE1 : s->index].dma.wait_writes;
    uint32_t over = chip->needs_finished_tasks && !*wait ? 0 : s->k->writes_over[s->index];
    return race(s,
                find(s->c, IN_MEMORY + (int)s->index, ACCESS_WRITE, s->engine, over, s->c->number),
                "written", wait);
}

/* The newest task with such an access that is before task `number`, but may finish after it. */
static uint32_t find_unfinished(const struct subject *s, int access, unsigned kinds,
                                uint32_t number, uint32_t finished)
{
    const struct knowledge *k = &s->c->known[number];
    return find(s->c, access, kinds, s->engine, newer(finished, k->finished.in_memory[s->engine]),
                s->engine == ENGINE_NE ? k->run : number);
}

/* The wait for writes reaches only the previous task, and what has finished before that. */
static struct fault check_earlier_writer(const struct subject *s)
{
    uint32_t number = s->c->number;
    int access = IN_MEMORY + (int)s->index;
    if (s->index == PORT_RESULT || number == 1)
        return (struct fault){0};
    if (task_engine(s->task) == ENGINE_NE)
        return race_before(s, find_unfinished(s, access, ACCESS_WRITE, number - 1, 0), "written",
                           number - 1, PORT_SOURCE1);
    bool is_first = s->index == PORT_SOURCE1;
    uint32_t finished = (is_first ? &s->k->finished : &s->k->awaited)->in_memory[s->engine];
    bool reaches =
        waits_for_writes(&s->task->ports[PORT_SOURCE1]) || s->k->previous[ENGINE_PE] == number - 1;
    uint32_t writer = reaches ? find_unfinished(s, access, ACCESS_WRITE, number - 1, finished)
                              : find(s->c, access, ACCESS_WRITE, s->engine, finished, number);
    return race_before(s, writer, "written", number, s->index);
}

/* Kernel DMA runs tasks ahead, so no other wait does anything for it. */
static struct fault check_produced_weights(const struct subject *s)
{
    const struct kernel_dma *kernel = &s->task->kernel;
    if (s->index != PORT_SOURCE1)
        return (struct fault){0};
    uint32_t producer = kernel->wait_producer ? kernel->producer + 1 : 0;
    uint32_t writer = find(s->c, OF_KERNEL, ACCESS_WRITE, s->engine, producer, s->c->number);
    if (writer || !producer)
        return race(s, writer, "written", producer ? &kernel->producer : &kernel->wait_producer);
    uint32_t done = s->c->target->ordering.needs_finished_tasks
                        ? 0
                        : s->c->known[producer].done.done[s->engine];
    return race_before(s, find_unfinished(s, OF_KERNEL, ACCESS_WRITE, producer, done), "written",
                       producer, PORT_SOURCE1);
}

/* Up to which task Apple's compiler is content that accesses of a kind are over. */
static uint32_t over_for_apple(const struct subject *s, unsigned kind)
{
    const struct knowledge *k = s->k;
    const struct progress *known =
        s->engine == task_engine(s->task) ? &k->at_port[PORT_RESULT] : &k->done;
    uint32_t done = known->done[s->engine];
    if (kind == ACCESS_KERNEL_READ)
        return newer(done, k->kernel_reads_over);
    if (kind == ACCESS_TILE_READ)
        return newer(s->engine == task_engine(s->task) ? done : known->read[s->engine],
                     k->tile_reads_over);
    /* A task that was waited for as a reader has itself waited for what was written before it. */
    return newer(newer(done, k->writes_over[PORT_RESULT]),
                 newer(k->tile_reads_over, k->kernel_reads_over));
}

/* Where a register can name a recent reader, Apple sets it even if other waits imply that the
 * reader is done, and so must a program here. */
static struct fault check_overwrite(const struct subject *s)
{
    static const unsigned kinds[] = {ACCESS_TILE_READ, ACCESS_KERNEL_READ, ACCESS_WRITE};
    const struct chip_ordering *chip = &s->c->target->ordering;
    uint32_t number = s->c->number;
    struct fault fault = {0};
    for (size_t i = 0; s->index == PORT_RESULT && !fault.member && i < COUNT_OF(kinds); i++) {
        bool reads = kinds[i] != ACCESS_WRITE;
        if (reads && chip->names_reader && !s->port->dma.wait_reader) {
            uint32_t over = newer(i ? s->k->kernel_reads_over : s->k->tile_reads_over,
                                  (uint32_t)max64((int64_t)number - FARTHEST_READER - 1, 0));
            uint32_t reader =
                find(s->c, IN_MEMORY + PORT_RESULT, kinds[i], s->engine, over, number);
            if (reader)
                return race(s, reader, "read", &s->port->dma.wait_reader);
        }
        uint32_t over = chip->needs_finished_tasks ? 0 : over_for_apple(s, kinds[i]);
        fault = race_before(s, find_unfinished(s, IN_MEMORY + PORT_RESULT, kinds[i], number, over),
                            reads ? "read" : "written", number, PORT_SOURCE1);
    }
    return fault;
}

static const struct {
    const char *name;
    struct fault (*check)(const struct subject *);
    bool on_every_chip; /* else only with `needs_finished_tasks` */
    const char *sentence;
} rules[] = {
    {"l2-order", check_l2_order, true,
     "a port must wait for results that it overlaps in L2, and for sources that it overwrites"},
    {"second-source", check_second_source, false,
     "the PE takes source 2 ahead of its turn, so the task itself must wait for that part of L2"},
    {"draining-result", check_draining_result, false,
     "a task must itself wait for a result that drains to memory from where it fetches to"},
    {"l2-finished", check_l2_finished, false,
     "a task that shares L2 with an earlier one needs it finished, by waits in sources' words"},
    {"resident-broadcast", check_resident_broadcast, false,
     "a resident source that is broadcast needs a full wait, and a task of one tile"},
    {"direct-room", check_direct_room, false,
     "a direct result needs its room in L2, clear of the task's sources"},
    {"own-source", check_own_source, true, "a task must not overwrite memory that it reads"},
    {"read-after-write", check_read_after_write, true,
     "a fetch of memory that a task wrote must wait for writes"},
    {"earlier-writer", check_earlier_writer, false,
     "the writer of what is fetched must be the previous task, or finish before it"},
    {"produced-weights", check_produced_weights, true,
     "the last writer of weights must be named, and the others must finish before it"},
    {"overwrite", check_overwrite, true,
     "memory may be overwritten only once its readers and its writer have finished"},
};

bool order_rule_describe(size_t index, struct rule_text *text)
{
    if (index < COUNT_OF(rules))
        *text = (struct rule_text){rules[index].name, rules[index].sentence};
    return index < COUNT_OF(rules);
}

static struct fault first_fault(const struct checker *c, size_t *rule)
{
    struct subject s = {c, task_at(c, c->number), &c->known[c->number], 0, NULL, 0};
    for (*rule = 0; *rule < COUNT_OF(rules); ++*rule) {
        if (!rules[*rule].on_every_chip && !c->target->ordering.needs_finished_tasks)
            continue;
        for (s.index = 0; s.index < PORT_COUNT; s.index++) {
            s.port = &s.task->ports[s.index];
            for (s.engine = 0; task_uses_port(s.task, s.index) && s.engine < ENGINE_COUNT;
                 s.engine++) {
                struct fault fault = rules[*rule].check(&s);
                if (fault.member)
                    return fault;
            }
        }
    }
    return (struct fault){0};
}

static bool report(const struct checker *c, struct fault fault, size_t rule, struct diag *diag)
{
    char missing[96] = "";
    if (fault.late)
        snprintf(missing, sizeof missing, "a wait is missing: task %u may not have %s; ",
                 fault.late - 1, fault.what);
    return diag_error(diag, NULL, "task %u: %s: %s%s [%s]", fault.number - 1,
                      task_register(c->target, task_at(c, fault.number), fault.member).text,
                      missing, rules[rule].sentence, rules[rule].name);
}

/* Sets the wait at fault, unless it is one that names a task. */
static bool mend(const struct checker *c, struct task *tasks, struct fault fault)
{
    struct task *task = &tasks[fault.number - 1];
    if (!fault.late || *fault.member || fault.member == &task->kernel.producer ||
        fault.member == &task->kernel.wait_producer ||
        fault.member == &task->ports[PORT_RESULT].dma.wait_reader)
        return false;
    *((uint32_t *)task + (fault.member - (const uint32_t *)task)) = 1;
    learn(c, fault.number);
    learn(c, c->number);
    return true;
}

/* `to_mend` is the tasks again, or NULL. */
static bool check_all(struct arena *parent, const struct chip *target, const struct task *tasks,
                      struct task *to_mend, size_t count, struct diag *diag)
{
    struct arena *arena = arena_child(parent);
    struct checker c = {target, tasks, history_create(arena, target, tasks, count),
                        NEW_ARRAY(arena, struct knowledge, count + 1), 0};
    bool ordered = true;
    for (c.number = 1; ordered && c.number <= count; c.number++) {
        learn(&c, c.number);
        size_t rule = 0;
        struct fault fault = first_fault(&c, &rule);
        while (fault.member && to_mend && mend(&c, to_mend, fault))
            fault = first_fault(&c, &rule);
        ordered = !fault.member || report(&c, fault, rule, diag);
    }
    arena_destroy(arena);
    return ordered;
}

bool tasks_check_order(struct arena *arena, const struct chip *target, const struct task *tasks,
                       size_t count, struct diag *diag)
{
    return check_all(arena, target, tasks, NULL, count, diag);
}

bool tasks_check_foreign_order(struct arena *arena, const struct chip *target,
                               const struct task *tasks, size_t count, struct diag *diag)
{
    struct chip lenient = *target;
    lenient.ordering.needs_finished_tasks &= !target->ordering.runs_with_fewer_waits;
    return check_all(arena, &lenient, tasks, NULL, count, diag);
}

bool tasks_add_missing_waits(struct arena *arena, const struct chip *target, struct task *tasks,
                             size_t count, struct diag *diag)
{
    /* A direct result that lacks room takes less in lower tiles. */
    for (struct task *task = tasks; task < tasks + count; task++)
        while (target->ordering.needs_finished_tasks && task->type != TASK_NE &&
               task->tile_height > 1 && !direct_result_fits(target, task))
            task->tile_height = (task->tile_height + 1) / 2;
    return check_all(arena, target, tasks, tasks, count, diag);
}
