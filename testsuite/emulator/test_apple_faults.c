/* Apple's programs with one field broken: each must fault, naming the task and the register. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "hw/table.h"
#include "testsuite/common/breakage.h"

/* Weights are zeros, and every table is 2^x. */
static struct subject open_record(struct fixture *f, const struct record *record)
{
    struct subject s = {
        .rig = rig_open(f, (struct emulator_options){.target = record->target}),
        .tasks = tasks_decode(f->arena, record->target, &record->stream, &f->diag),
        .count = record->stream.task_count,
        .constant_bytes = record->constant_bytes,
    };
    assert_non_null(s.tasks);
    s.constants = NEW_ARRAY(s.rig->arena, uint8_t, record->constant_bytes);
    uint16_t table[TABLE_HALVES];
    table_of_octaves(table, TABLE_EXP2);
    for (const struct task *t = s.tasks; t < s.tasks + record->stream.task_count; t++) {
        const struct kernel_dma *kernel = &t->kernel;
        for (int core = 0; t->ne.nonlinearity == NONLINEAR_TABLE && core < CORE_COUNT; core++)
            if (kernel->table_enabled || kernel->cores[core].enabled)
                memcpy(s.constants + (kernel->table_enabled ? kernel->table_offset
                                                            : kernel->cores[core].offset),
                       table, TABLE_BYTES);
    }
    rig_bind_record(s.rig, record);
    return s;
}

#define BLOCK "m1", "chain_block_d256_s64_proj1"
#define ATTENTION "m1", "chain_attn_s64_dh64"
#define DIVISION "m3", "binary_real_div_1x64x8x8"

static const struct breakage breakages[] = {
    /* Out of bounds */
    {ATTENTION, 1, AT(SOURCE1.dma.strides.channel), 0x100, 1, AT(SOURCE1.dma.strides.channel),
     "out of bounds"},
    {DIVISION, 1, AT(RESULT.dma.strides.row), 0x10000, 1, AT(RESULT.dma.strides.row),
     "out of bounds"},
    {BLOCK, 5, AT(RESULT.l2.strides.channel), 0x4000, 5, AT(RESULT.l2.strides.channel),
     "out of bounds"},
    /* Unknown modes, and settings that hang */
    {BLOCK, 4, AT(ne.nonlinearity), 3, 4, AT(ne.nonlinearity), "unknown mode"},
    {DIVISION, 1, AT(pe.operation), 7, 1, AT(pe.operation), "unknown mode"},
    {BLOCK, 7, AT(padding_mode), PADDING_ZERO, 7, AT(padding_mode), "lowest value"},
    {BLOCK, 3, AT(tile_height), 0, 3, AT(tile_height), "hangs"},
    {BLOCK, 4, AT(kernel.cores[3].size), 0x2040, 4, AT(kernel.cores[3].size), "too long"},
    /* Missing waits */
    {BLOCK, 4, AT(SOURCE1.l2.wait_ne_result), 0, 4, AT(SOURCE1.l2.wait_ne_result),
     "task 3 may not have finished"},
    {BLOCK, 3, AT(SOURCE1.l2.dependent), 0, 3, AT(SOURCE1.l2.wait_pe_result),
     "task 2 may not have finished"},
    {DIVISION, 1, AT(SOURCE2.l2.wait_ne_result), 0, 1, AT(SOURCE2.l2.wait_ne_result),
     "task 0 may not have finished"},
    {DIVISION, 1, AT(SOURCE1.l2.wait_ne_sources), 0, 1, AT(SOURCE1.l2.wait_ne_sources),
     "task 0 may not have read"},
    {BLOCK, 6, AT(kernel.wait_producer), 0, 6, AT(kernel.wait_producer),
     "task 4 may not have written"},
    {ATTENTION, 8, AT(kernel.producer), 0, 8, AT(kernel.producer), "task 7 may not have written"},
    {ATTENTION, 7, AT(RESULT.dma.wait_reader), 0, 7, AT(RESULT.dma.wait_reader),
     "task 2 may not have read"},
    /* Reads of nothing */
    {BLOCK, 6, AT(SOURCE1.l2.base), 0x100000, 6, AT(SOURCE1.l2.base), "never written"},
    {BLOCK, 0, AT(SOURCE1.l2.type), L2_STREAMED, 1, AT(SOURCE2.l2.base), "holds no value"},
    {BLOCK, 13, AT(RESULT.l2.base), 0x13100, 14, AT(SOURCE1.l2.base), "spilled tensor"},
    {BLOCK, 2, AT(switches.ready), 1, 3, AT(SOURCE1.l2.base), "switch after task 2"},
    {DIVISION, 0, AT(switches.live_l2), 0, 1, AT(SOURCE2.l2.base), "switch after task 0"},
    {ATTENTION, 0, AT(RESULT.dma.slot), 5, 2, AT(kernel.cores[0].offset), "never written"},
    /* Buffers that collide */
    {BLOCK, 5, AT(RESULT.l2.base), 0x1000, 5, AT(RESULT.l2.base), "overlaps source 1"},
    {BLOCK, 14, AT(SOURCE1.dma.offset), 0, 14, AT(SOURCE1.dma.offset), "what task 12 spilled"},
    {BLOCK, 12, AT(RESULT.dma.offset), 0, 14, AT(SOURCE1.dma.offset), "what task 12 spilled"},
};

static void each_breakage_names_its_task_and_register(void **state)
{
    struct fixture *f = *state;
    for (const struct breakage *b = breakages; b < breakages + COUNT_OF(breakages); b++) {
        const struct chip *target = chip_find(b->chip);
        struct subject s = open_record(f, record_named(f->arena, target, b->program));
        subject_check_breakage(&s, b);
        arena_destroy(s.rig->arena);
    }
}

/* Apple's compiler sets few waits that nothing needs, apart from those that it always sets after a
 * switch point. So if the check were lax, clearing the others would show it. */
static void no_wait_of_apples_can_be_dropped(void **state)
{
    static const size_t waits[] = {
        AT(SOURCE1.l2.wait_ne_result), AT(SOURCE1.l2.wait_pe_result), AT(SOURCE1.l2.dependent),
        AT(kernel.wait_producer),      AT(RESULT.dma.wait_reader),
    };
    struct fixture *f = *state;
    size_t count;
    struct record **records = record_list(f->arena, chip_find("m1"), &count);
    int dropped = 0;
    for (size_t r = 0; r < count; r++) {
        if (strncmp(records[r]->name, "chain_", 6) != 0 &&
            strncmp(records[r]->name, "norm_", 5) != 0)
            continue;
        struct subject s = open_record(f, records[r]);
        for (size_t i = COUNT_OF(waits); i < COUNT_OF(waits) * records[r]->stream.task_count; i++) {
            struct task *task = &s.tasks[i / COUNT_OF(waits)];
            size_t wait = waits[i % COUNT_OF(waits)];
            uint32_t value = *member_at(task, wait);
            if (!value || (task->switches.resumes && wait == AT(SOURCE1.l2.wait_ne_result)))
                continue;
            set_member(s.rig->target, task, wait, 0);
            if (subject_submit(&s) != EIO || !strstr(f->messages, "a wait is missing"))
                fail_msg("%s: task %zu runs without %s", records[r]->name, i / COUNT_OF(waits),
                         task_register(s.rig->target, task, member_at(task, wait)).text);
            set_member(s.rig->target, task, wait, value);
            dropped++;
        }
        arena_destroy(s.rig->arena);
    }
    printf("%d waits dropped, each found\n", dropped);
    assert_true(dropped > 0);
}

/* Mostly for the sanitizers: whatever passes the checks must stay inside its buffers. */
static void mutants_run_or_name_a_task(void **state)
{
    enum { MUTANTS = 40, SMALL_BYTES = 300 * 1024 };
    struct fixture *f = *state;
    uint64_t seed = 1;
    int ran = 0;
    for (size_t chip = 0; chip < chip_count(); chip++) {
        size_t count;
        struct record **records = record_list(f->arena, chip_at(chip), &count);
        for (size_t r = 0; r < count; r++) {
            if (records[r]->constant_bytes + records[r]->tensors[0].bytes > SMALL_BYTES)
                continue;
            struct subject s = open_record(f, records[r]);
            ran += subject_run_mutants(&s, &records[r]->stream, MUTANTS, &seed);
            arena_destroy(s.rig->arena);
        }
    }
    assert_true(ran > 0);
}

int main(void)
{
    require_shared();
    const struct CMUnitTest tests[] = {
        TEST(each_breakage_names_its_task_and_register),
        TEST(no_wait_of_apples_can_be_dropped),
        TEST(mutants_run_or_name_a_task),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
