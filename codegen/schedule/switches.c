/* Switch points or marks of live L2, whichever the chip has, placed as in Apple's programs.
 *
 * Another program may overwrite L2 at a switch point, so liveness is followed for each 16-byte
 * line. Bytes read that the reader's own producers left unwritten can only make data seem to live
 * longer, which is safe. */
#include "codegen/schedule/switches.h"

#include "hw/access.h"

enum {
    L2_LINES = L2_BYTES / L2_ALIGNMENT,
    LIVE_BLOCK_BYTES = 64 * 1024,
    LIVE_BLOCKS = L2_BYTES / LIVE_BLOCK_BYTES,
    NO_WRITER = UINT16_MAX,
};

_Static_assert((int)MAX_TASKS <= (int)NO_WRITER, "a task's index must fit a line's writer");

struct liveness {
    /* The oldest task whose data each source reads in place, and the last block that it reaches. */
    uint16_t writers[PORT_RESULT];
    uint8_t blocks[PORT_RESULT];
    /* The oldest task whose data is read after this one; live if not above this task's index. */
    uint16_t oldest_needed;
    uint32_t live_blocks;
};

/* A region is runs of lines, counted along three axes. */
static int64_t run_count(const struct region *region)
{
    return region->counts[0] * region->counts[1] * region->counts[2];
}

/* Steps `at`, which starts as zeros, through the runs. Returns the first line of the one it left.
 */
static int64_t next_run(const struct region *region, int64_t at[3])
{
    int64_t start = region->base + at[0] * region->strides[0] + at[1] * region->strides[1] +
                    at[2] * region->strides[2];
    for (int axis = 2; axis >= 0 && ++at[axis] == region->counts[axis]; axis--)
        at[axis] = 0;
    return start / L2_ALIGNMENT;
}

static void set_writer(uint16_t *lines, const struct region *region, uint16_t writer)
{
    int64_t length = ceil_div(region->run, L2_ALIGNMENT);
    int64_t at[3] = {0};
    for (int64_t left = run_count(region); left > 0; left--) {
        uint16_t *run = lines + next_run(region, at);
        for (int64_t n = 0; n < length; n++)
            run[n] = writer;
    }
}

static uint16_t oldest_writer(const uint16_t *lines, const struct region *region)
{
    uint16_t oldest = NO_WRITER;
    int64_t length = ceil_div(region->run, L2_ALIGNMENT);
    int64_t at[3] = {0};
    for (int64_t left = run_count(region); left > 0; left--) {
        const uint16_t *run = lines + next_run(region, at);
        for (int64_t n = 0; n < length; n++)
            oldest = run[n] < oldest ? run[n] : oldest;
    }
    return oldest;
}

static bool leaves_data(const struct task *task, enum port_index port)
{
    uint32_t type = task->ports[port].l2.type;
    return type == L2_KEPT || (port == PORT_RESULT && !task->ports[port].dma.enabled);
}

static void find_writers(struct arena *arena, const struct task *tasks, size_t count,
                         struct liveness *live)
{
    uint16_t *lines = NEW_ARRAY(arena, uint16_t, L2_LINES);
    for (size_t i = 0; i < L2_LINES; i++)
        lines[i] = NO_WRITER;
    for (size_t i = 0; i < count; i++) {
        const struct task *task = &tasks[i];
        live[i].writers[PORT_SOURCE1] = live[i].writers[PORT_SOURCE2] = NO_WRITER;
        for (enum port_index p = 0; p < PORT_COUNT; p++) {
            if (!task_uses_port(task, p))
                continue;
            struct region region = port_l2_region(task, p);
            if (leaves_data(task, p)) {
                set_writer(lines, &region, (uint16_t)i);
            } else if (p != PORT_RESULT && !task->ports[p].dma.enabled) {
                live[i].writers[p] = oldest_writer(lines, &region);
                live[i].blocks[p] = (uint8_t)((region_end(&region) - 1) / LIVE_BLOCK_BYTES);
            }
        }
    }
}

/* Apple's programs mark every block up to the highest that is live. */
static void find_live_data(struct liveness *live, size_t count)
{
    uint16_t oldest[LIVE_BLOCKS];
    for (size_t block = 0; block < LIVE_BLOCKS; block++)
        oldest[block] = NO_WRITER;
    for (size_t i = count; i-- > 0;) {
        live[i].oldest_needed = oldest[0];
        for (size_t block = 0; block < LIVE_BLOCKS && oldest[block] <= i; block++)
            live[i].live_blocks |= 1U << block;
        for (enum port_index p = 0; p < PORT_RESULT; p++)
            for (size_t block = 0; block <= live[i].blocks[p]; block++)
                oldest[block] = (uint16_t)min64(oldest[block], live[i].writers[p]);
    }
}

static bool is_spill(const struct port *port)
{
    return port->dma.bound && !port->dma.enabled;
}

/* Whether a switch just before `reader` loses nothing but the result that its producer saves. */
static bool spill_saves_all(const struct task *tasks, const struct liveness *live, size_t reader)
{
    size_t producer = live[reader].writers[PORT_SOURCE1];
    if (producer >= reader || live[reader - 1].oldest_needed != producer)
        return false;
    const struct port *saved = &tasks[producer].ports[PORT_RESULT];
    const struct port *restored = &tasks[reader].ports[PORT_SOURCE1];
    if (!is_spill(saved) || saved->dma.slot != restored->dma.slot ||
        saved->dma.offset != restored->dma.offset || tasks[producer].switches.saves_result ||
        tasks[reader].ports[PORT_SOURCE2].dma.enabled)
        return false;
    for (size_t i = reader; i-- > producer;)
        for (enum port_index p = 0; p < PORT_COUNT; p++)
            if (leaves_data(&tasks[i], p) && !(i == producer && p == PORT_RESULT))
                return false;
    return true;
}

static void mark_switch_points(struct task *tasks, const struct liveness *live, size_t count,
                               bool allow_spills)
{
    for (size_t i = 0; i < count; i++) {
        struct switch_points *marks = &tasks[i].switches;
        marks->resumes = i == 0 || tasks[i - 1].switches.ready;
        /* Apple never has two switch points in a row, unless the second ends the program. */
        bool may_switch = i == 0 || !marks->resumes;
        if (i + 1 == count || (may_switch && live[i].oldest_needed > i)) {
            marks->enable = marks->ready = 1;
        } else if (may_switch && allow_spills && is_spill(&tasks[i + 1].ports[PORT_SOURCE1]) &&
                   spill_saves_all(tasks, live, i + 1)) {
            struct switch_points *producer = &tasks[live[i + 1].writers[PORT_SOURCE1]].switches;
            producer->enable = producer->saves_result = 1;
            marks->ready = 1;
            tasks[i + 1].switches.restores_source = 1;
        }
    }
}

static void mark_pe_runs(struct task *tasks, size_t count)
{
    size_t start = count; /* the newest PE task, unless a switch or kernel DMA has come since */
    for (size_t i = 0; i < count; i++) {
        if (task_engine(&tasks[i]) == ENGINE_PE) {
            for (size_t j = start; j < i; j++)
                tasks[j].switches.before_pe = tasks[j].switches.no_abort = 1;
            tasks[i].switches.after_pe = start < i;
            start = i;
        }
        if (tasks[i].switches.ready || kernel_region(&tasks[i]).run > 0)
            start = count;
    }
}

static void drop_unused_spills(struct task *task)
{
    bool used[PORT_COUNT] = {task->switches.restores_source, false, task->switches.saves_result};
    for (enum port_index p = 0; p < PORT_COUNT; p++)
        if (is_spill(&task->ports[p]) && !used[p])
            task->ports[p].dma.bound = 0;
}

void mark_switches(struct arena *arena, const struct chip *target, struct task *tasks, size_t count,
                   bool allow_spills)
{
    struct liveness *live = NEW_ARRAY(arena, struct liveness, count);
    find_writers(arena, tasks, count, live);
    find_live_data(live, count);
    for (size_t i = 0; i < count; i++)
        tasks[i].switches = (struct switch_points){0};

    if (target->ordering.switches == SWITCH_AT_POINTS) {
        mark_switch_points(tasks, live, count, allow_spills);
        mark_pe_runs(tasks, count);
    } else {
        for (size_t i = 0; i < count; i++)
            tasks[i].switches = (struct switch_points){.ready = 1, .live_l2 = live[i].live_blocks};
    }
    for (size_t i = 0; i < count; i++)
        drop_unused_spills(&tasks[i]);
}
