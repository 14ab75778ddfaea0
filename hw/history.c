/* A search goes back through the tasks. It passes over a block of them, and then over an access,
 * whose span from first to last byte misses, and compares only the rest exactly. */
#include "hw/history.h"

enum {
    KIND_COUNT = 8,
    BLOCK_TASKS = 64,
    MOST_COMPARISONS = 1024,
    SLOT_ADDRESS_BITS = 40,
};

/* Empty where `end` is 0. In memory, the slot is the top of an address. */
struct span {
    int64_t first, end;
};

struct history {
    const struct chip *target;
    const struct task *tasks;
    struct {
        struct span spans[TASK_ACCESSES];
        uint8_t kinds[TASK_ACCESSES];
        uint8_t engine;
    } * numbered;
    struct span (*blocks)[ENGINE_COUNT][KIND_COUNT];
};

static struct region region_of(const struct history *h, uint32_t number, int access)
{
    const struct task *task = &h->tasks[number - 1];
    return access == OF_KERNEL   ? kernel_region(task)
           : access >= IN_MEMORY ? port_memory_region(task, (enum port_index)(access - IN_MEMORY))
                                 : port_l2_room(h->target, task, (enum port_index)access);
}

/* 0 if the task makes no such access. */
static unsigned kind_of(const struct task *task, int access)
{
    if (access == OF_KERNEL)
        return ACCESS_KERNEL_READ;
    enum port_index index = (enum port_index)(access % PORT_COUNT);
    const struct port *port = &task->ports[index];
    if (!task_uses_port(task, index))
        return 0;
    if (access >= IN_MEMORY)
        return !port->dma.enabled ? 0 : index == PORT_RESULT ? ACCESS_WRITE : ACCESS_TILE_READ;
    if (index == PORT_RESULT)
        return port->dma.enabled ? ACCESS_L2_DRAIN : ACCESS_L2_RESULT;
    return port->l2.type == L2_KEPT ? ACCESS_L2_KEEP
           : port->dma.enabled      ? ACCESS_L2_FETCH
                                    : ACCESS_L2_READ;
}

/* Reads of a slot that no task writes are left out. */
static void add_access(struct history *h, uint32_t number, int access, const bool *written)
{
    const struct task *task = &h->tasks[number - 1];
    unsigned kind = kind_of(task, access);
    uint32_t slot = access == OF_KERNEL   ? task->kernel.slot % SLOT_COUNT
                    : access >= IN_MEMORY ? task->ports[access - IN_MEMORY].dma.slot % SLOT_COUNT
                                          : 0;
    if (!kind || (access >= IN_MEMORY && !written[slot]))
        return;
    struct region region = region_of(h, number, access);
    if (region.run == 0)
        return;
    int64_t start = (int64_t)slot << SLOT_ADDRESS_BITS;
    struct span span = {start + region.base, start + region_end(&region)};
    h->numbered[number].spans[access] = span;
    h->numbered[number].kinds[access] = (uint8_t)kind;
    struct span *all = &h->blocks[number / BLOCK_TASKS][task_engine(task)][floor_log2(kind)];
    *all =
        all->end ? (struct span){min64(all->first, span.first), max64(all->end, span.end)} : span;
}

struct history *history_create(struct arena *arena, const struct chip *target,
                               const struct task *tasks, size_t count)
{
    struct history *h = NEW(arena, struct history);
    *h = (struct history){target, tasks, arena_array(arena, count + 1, sizeof *h->numbered),
                          arena_array(arena, count / BLOCK_TASKS + 1, sizeof *h->blocks)};
    bool written[SLOT_COUNT] = {false};
    for (const struct task *task = tasks; task < tasks + count; task++)
        if (task->ports[PORT_RESULT].dma.enabled)
            written[task->ports[PORT_RESULT].dma.slot % SLOT_COUNT] = true;
    for (uint32_t number = 1; number <= count; number++) {
        h->numbered[number].engine = (uint8_t)task_engine(&tasks[number - 1]);
        for (int access = 0; access < TASK_ACCESSES; access++)
            add_access(h, number, access, written);
    }
    return h;
}

static bool spans_meet(struct span a, struct span b)
{
    return a.first < b.end && b.first < a.end;
}

static bool block_meets(const struct span *block, unsigned kinds, struct span span)
{
    for (int kind = 0; kind < KIND_COUNT; kind++)
        if ((kinds >> kind & 1) && spans_meet(block[kind], span))
            return true;
    return false;
}

uint32_t history_find(const struct history *h, struct history_query q)
{
    struct span span = h->numbered[q.number].spans[q.access];
    int comparisons = 0;
    for (uint32_t number = q.before; span.end && number-- > q.after + 1;) {
        if (!block_meets(h->blocks[number / BLOCK_TASKS][q.engine], q.kinds, span)) {
            number -= number % BLOCK_TASKS;
            continue;
        }
        for (int access = 0; h->numbered[number].engine == q.engine && access < TASK_ACCESSES;
             access++) {
            if (!(h->numbered[number].kinds[access] & q.kinds) ||
                !spans_meet(h->numbered[number].spans[access], span))
                continue;
            struct region ours = region_of(h, q.number, q.access);
            struct region theirs = region_of(h, number, access);
            if (++comparisons > MOST_COMPARISONS || regions_overlap(&ours, &theirs))
                return number;
        }
    }
    return 0;
}
