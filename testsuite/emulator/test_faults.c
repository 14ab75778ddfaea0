/* Small programs with one field broken: each must fault, naming the task and the register.
 * test_apple_faults.c does the same to Apple's programs, where they are at hand. */
#include <errno.h>
#include <string.h>

#include "codegen/schedule/order.h"
#include "testsuite/common/breakage.h"
#include "testsuite/common/sample_tasks.h"

enum { INPUT = 4, OUTPUT = 5, MOST_TASKS = 8 };
/* Places in L2, clear of those that a streamed port passes through. */
enum { A = 0x4000, B = 0x5000, C = 0x6000, UNUSED = 0x100000 };

static struct task *append(struct subject *s, struct task task)
{
    s->tasks[s->count] = task;
    return &s->tasks[s->count++];
}

static void from_input_to_l2(struct task *task, uint32_t place)
{
    sample_move(task, PORT_SOURCE1, INPUT, 0);
    task->RESULT.l2.base = place;
}

/* Each way in which one task can depend on another. */
static void build_chain(struct subject *s)
{
    /* 0: A = input */
    from_input_to_l2(append(s, sample_task(TASK_NE)), A);
    /* 1: B = A, on the other engine */
    struct task *task = append(s, sample_task(TASK_PE_UNARY));
    task->SOURCE1.l2.base = A;
    task->RESULT.l2.base = B;
    /* 2: scratch = constants * B */
    task = append(s, sample_convolution(SLOT_CONSTANTS, 0));
    task->SOURCE1.l2.base = B;
    sample_move(task, PORT_RESULT, SLOT_SCRATCH, 0);
    /* 3: C = scratch * input */
    from_input_to_l2(append(s, sample_convolution(SLOT_SCRATCH, 0)), C);
    /* 4: output = input + C */
    task = append(s, sample_task(TASK_PE_BINARY));
    sample_move(task, PORT_SOURCE1, INPUT, 0);
    task->SOURCE2.l2.base = C;
    sample_move(task, PORT_RESULT, OUTPUT, 0);
}

/* Two tasks write to scratch, and the third takes its weights from the later one. */
static void build_producers(struct subject *s)
{
    for (uint32_t i = 0; i < 2; i++) {
        struct task *task = append(s, sample_task(TASK_NE));
        sample_move(task, PORT_SOURCE1, INPUT, 0);
        sample_move(task, PORT_RESULT, SLOT_SCRATCH, i * SAMPLE_BYTES);
    }
    from_input_to_l2(append(s, sample_convolution(SLOT_SCRATCH, SAMPLE_BYTES)), A);
}

/* The second task overwrites the memory that the first reads. */
static void build_overwrite(struct subject *s)
{
    from_input_to_l2(append(s, sample_task(TASK_NE)), A);
    struct task *task = append(s, sample_task(TASK_PE_UNARY));
    task->SOURCE1.l2.base = A;
    sample_move(task, PORT_RESULT, INPUT, 0);
}

/* A switch between the two tasks saves A to scratch, and restores it. */
static void build_spill(struct subject *s)
{
    struct task *first = append(s, sample_task(TASK_NE));
    from_input_to_l2(first, A);
    struct task *second = append(s, sample_convolution(SLOT_CONSTANTS, 0));
    second->SOURCE1.l2.base = A;
    sample_move(second, PORT_RESULT, OUTPUT, 0);
    first->RESULT.dma = second->RESULT.dma;
    first->RESULT.dma.slot = SLOT_SCRATCH;
    first->RESULT.dma.enabled = 0;
    second->SOURCE1.dma = first->RESULT.dma;
}

static const struct {
    const char *name;
    void (*build)(struct subject *s);
} programs[] = {{"chain", build_chain},
                {"producers", build_producers},
                {"overwrite", build_overwrite},
                {"spill", build_spill}};

/* Weights are zeros. */
static struct subject open_program(struct fixture *f, const struct chip *target, const char *name)
{
    struct subject s = {.rig = rig_open(f, (struct emulator_options){.target = target}),
                        .tasks = NEW_ARRAY(f->arena, struct task, MOST_TASKS),
                        .constant_bytes = 2 * SAMPLE_BYTES};
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        if (strcmp(programs[i].name, name) == 0)
            programs[i].build(&s);
    assert_true(tasks_order(f->arena, target, s.tasks, s.count, false, &f->diag));
    tasks_complete(target, s.tasks, s.count);
    rig_bind(s.rig, INPUT, SAMPLE_BYTES, true);
    rig_bind(s.rig, OUTPUT, SAMPLE_BYTES, false);
    rig_bind(s.rig, SLOT_SCRATCH, 2 * SAMPLE_BYTES, false);
    return s;
}

#define CHAIN NULL, "chain" /* on every chip */
#define CHAIN_M1 "m1", "chain"
#define CHAIN_M3 "m3", "chain"
#define PRODUCERS NULL, "producers"
#define OVERWRITE "m1", "overwrite"
#define SPILL "m1", "spill"

static const struct breakage breakages[] = {
    /* Out of bounds */
    {CHAIN, 0, AT(SOURCE1.dma.strides.channel), 0x100, 0, AT(SOURCE1.dma.strides.channel),
     "out of bounds"},
    {CHAIN, 4, AT(RESULT.dma.strides.channel), 0x100, 4, AT(RESULT.dma.strides.channel),
     "out of bounds"},
    {CHAIN, 1, AT(RESULT.l2.strides.channel), 0x40000, 1, AT(RESULT.l2.strides.channel),
     "out of bounds"},
    /* Unknown modes, and settings that hang */
    {CHAIN, 2, AT(ne.nonlinearity), 3, 2, AT(ne.nonlinearity), "unknown mode"},
    {CHAIN, 4, AT(pe.operation), 7, 4, AT(pe.operation), "unknown mode"},
    {CHAIN, 0, AT(padding_mode), PADDING_LOWEST, 0, AT(padding_mode), "lowest value"},
    {CHAIN, 2, AT(tile_height), 0, 2, AT(tile_height), "hangs"},
    {CHAIN, 2, AT(kernel.cores[3].size), 0x80, 2, AT(kernel.cores[3].size), "too long"},
    /* Missing waits */
    {CHAIN, 1, AT(SOURCE1.l2.wait_ne_result), 0, 1, AT(SOURCE1.l2.wait_ne_result),
     "task 0 may not have finished"},
    {CHAIN, 2, AT(SOURCE1.l2.wait_pe_result), 0, 2, AT(SOURCE1.l2.wait_pe_result),
     "task 1 may not have finished"},
    {CHAIN_M3, 4, AT(SOURCE2.l2.wait_ne_result), 0, 4, AT(SOURCE2.l2.wait_ne_result),
     "task 3 may not have finished"},
    {CHAIN_M3, 4, AT(SOURCE1.l2.wait_ne_sources), 0, 4, AT(SOURCE1.l2.wait_ne_sources),
     "task 3 may not have read"},
    {CHAIN, 3, AT(kernel.wait_producer), 0, 3, AT(kernel.wait_producer),
     "task 2 may not have written"},
    {PRODUCERS, 2, AT(kernel.producer), 0, 2, AT(kernel.producer), "task 1 may not have written"},
    {OVERWRITE, 1, AT(RESULT.dma.wait_reader), 0, 1, AT(RESULT.dma.wait_reader),
     "task 0 may not have read"},
    /* Reads of nothing */
    {CHAIN, 2, AT(SOURCE1.l2.base), UNUSED, 2, AT(SOURCE1.l2.base), "never written"},
    {CHAIN, 1, AT(SOURCE1.l2.base), 0, 1, AT(SOURCE1.l2.base), "holds no value"},
    {CHAIN, 2, AT(RESULT.dma.offset), SAMPLE_BYTES, 3, AT(kernel.cores[0].offset), "never written"},
    {CHAIN_M1, 0, AT(switches.ready), 1, 1, AT(SOURCE1.l2.base), "switch after task 0"},
    {CHAIN_M3, 0, AT(switches.live_l2), 0, 1, AT(SOURCE1.l2.base), "switch after task 0"},
    {SPILL, 0, AT(RESULT.l2.base), B, 1, AT(SOURCE1.l2.base), "spilled tensor"},
    /* Buffers that collide */
    {CHAIN, 1, AT(RESULT.l2.base), A + SAMPLE_ROW_BYTES, 1, AT(RESULT.l2.base),
     "overlaps source 1"},
    {SPILL, 1, AT(SOURCE1.dma.offset), SAMPLE_BYTES, 1, AT(SOURCE1.dma.offset),
     "what task 0 spilled"},
    {SPILL, 0, AT(RESULT.dma.offset), SAMPLE_BYTES, 1, AT(SOURCE1.dma.offset),
     "what task 0 spilled"},
};

static void each_breakage_names_its_task_and_register(void **state)
{
    for (size_t i = 0; i < COUNT_OF(breakages) * chip_count(); i++) {
        struct breakage b = breakages[i / chip_count()];
        const struct chip *target = chip_at(i % chip_count());
        if (b.chip && chip_find(b.chip) != target)
            continue;
        b.chip = target->name;
        struct subject s = open_program(*state, target, b.program);
        subject_check_breakage(&s, &b);
        arena_destroy(s.rig->arena);
    }
}

static void a_read_of_scratch_waits_for_its_writer(void **state)
{
    struct fixture *f = *state;
    for (size_t chip = 0; chip < chip_count(); chip++) {
        struct rig *rig = rig_open(f, (struct emulator_options){.target = chip_at(chip)});
        struct task tasks[2] = {task_of_size(TASK_NE, 4, 1, 8)};
        rig_connect(rig, &tasks[0]);
        rig_bind(rig, SLOT_SCRATCH, 4 * DMA_ALIGNMENT, false);
        tasks[1] = tasks[0];
        tasks[0].ports[PORT_RESULT].dma.slot = tasks[1].SOURCE1.dma.slot = SLOT_SCRATCH;
        for (uint32_t waits = 0; waits < 2; waits++) {
            tasks[1].SOURCE1.dma.wait_writes = waits;
            tasks_complete(rig->target, tasks, 2);
            rig_load_tasks(rig, tasks, 2, NULL, 0);
            assert_int_equal(rig_submit(rig), waits ? 0 : EIO);
            assert_contains(f->messages, waits ? "" : "task 0 may not have written");
        }
    }
}

/* Mostly for the sanitizers: whatever passes the checks must stay inside its buffers. */
static void mutants_run_or_name_a_task(void **state)
{
    enum { MUTANTS = 200 };
    struct fixture *f = *state;
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(programs) * chip_count(); i++) {
        const struct chip *target = chip_at(i % chip_count());
        struct subject s = open_program(f, target, programs[i / chip_count()].name);
        struct task_stream stream;
        assert_true(tasks_encode(f->arena, target, s.tasks, s.count, &stream, &f->diag));
        assert_in_range(subject_run_mutants(&s, &stream, MUTANTS, &seed), 1, MUTANTS - 1);
        arena_destroy(s.rig->arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_breakage_names_its_task_and_register),
        TEST(a_read_of_scratch_waits_for_its_writer),
        TEST(mutants_run_or_name_a_task),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
