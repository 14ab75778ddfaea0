/* Each rule refuses something, and the regions that the bounds rest on are right. */
#include <string.h>

#include "hw/fields.h"
#include "hw/rules.h"
#include "testsuite/common/sample_tasks.h"
#include "testsuite/common/testing.h"

enum { ADD, CONVOLUTION, TASKS };

static const int64_t slot_bytes[SLOT_COUNT] = {
    [SLOT_TASKS] = 4096, [SLOT_CONSTANTS] = SAMPLE_BYTES, [6] = SAMPLE_BYTES, [7] = SAMPLE_BYTES};

static void make_program(const struct chip *target, struct task tasks[TASKS])
{
    tasks[ADD] = sample_task(TASK_PE_BINARY);
    sample_move(&tasks[ADD], PORT_SOURCE1, 6, 0);
    tasks[CONVOLUTION] = sample_convolution(SLOT_CONSTANTS, 0);
    sample_move(&tasks[CONVOLUTION], PORT_RESULT, 7, 0);
    tasks_complete(target, tasks, TASKS);
}

#define SOURCE(path) MEMBER(ports[PORT_SOURCE1].path)
#define RESULT(path) MEMBER(ports[PORT_RESULT].path)

static const struct breach {
    const char *rule;
    int task;
    uint16_t member;
    uint32_t value;
    const char *field;
} breaches[] = {
    {"task-type", ADD, MEMBER(type), 7, "type"},
    {"extents", ADD, MEMBER(in_width), MAX_EXTENT + 1, "in_width"},
    {"extents", ADD, MEMBER(groups), 0, "groups"},
    {"depth", ADD, MEMBER(out_depth), 0, "out_depth"},
    {"depth", ADD, MEMBER(in_depth), 2, "out_depth"},
    {"depth", CONVOLUTION, MEMBER(in_depth), 2, "in_depth"},
    {"unknown-feature", CONVOLUTION, MEMBER(input_relu), 1, "input_relu"},
    {"tile-height", ADD, MEMBER(tile_height), 0, "tile_height"},
    {"formats", ADD, MEMBER(out_format), FORMAT_INT8, "out_format"},
    {"window", CONVOLUTION, MEMBER(kernel_width), 9, "kernel_width"},
    {"window", CONVOLUTION, MEMBER(stride_y), 0, "stride_y"},
    {"output-size", CONVOLUTION, MEMBER(out_width), 64, "out_width"},
    {"unknown-feature", CONVOLUTION, MEMBER(padding_mode), PADDING_EDGE, "padding_mode"},
    {"ne-mode", CONVOLUTION, MEMBER(ne.palette), 1, "ne.kernel_format"},
    {"window", CONVOLUTION, MEMBER(outputs_y), 2, "outputs_y"},
    {"pool", ADD, MEMBER(type), TASK_PE_POOL, "pe.reduction"},
    {"chip-feature", ADD, MEMBER(ports[PORT_SOURCE2].l2.type), L2_KEPT, "src2.l2.type"},
    {"pe-shape", ADD, MEMBER(out_channels), 8, "out_channels"},
    {"pe-mode", ADD, MEMBER(pe.operation), 7, "pe.operation"},
    {"patch", CONVOLUTION, MEMBER(pe.patch_width_log2), 4, "pe.patch_width_log2"},
    {"ne-mode", CONVOLUTION, MEMBER(ne.nonlinearity), 3, "ne.nonlinearity"},
    {"cores", CONVOLUTION, MEMBER(ne.cores_log2), 5, "ne.cores_log2"},
    {"unicast", CONVOLUTION, MEMBER(ne.implicit_kernel), 1, "ne.unicast"},
    {"kernel-dma", CONVOLUTION, MEMBER(kernel.cores[9].enabled), 0, "kernel.cores[9].enabled"},
    {"stream-size", CONVOLUTION, MEMBER(in_channels), 33, "kernel.cores[0].size"},
    {"kernel-bounds", CONVOLUTION, MEMBER(kernel.cores[15].size), 128, "kernel.cores[15].size"},
    {"kernel-bounds", CONVOLUTION, MEMBER(kernel.cores[3].offset), 0xffffffc0,
     "kernel.cores[3].offset"},
    {"route", ADD, SOURCE(l2.type), L2_RESIDENT, "src1.l2.type"},
    {"axes", CONVOLUTION, SOURCE(transposed), 1, "src1.transposed"},
    {"dma-format", ADD, SOURCE(dma.memory_format), FORMAT_UINT8, "src1.dma.memory_format"},
    {"alignment", ADD, SOURCE(dma.offset), 32, "src1.dma.offset"},
    {"slot", ADD, SOURCE(dma.slot), 9, "src1.dma.slot"},
    {"slot", CONVOLUTION, RESULT(dma.slot), SLOT_TASKS, "dst.dma.slot"},
    {"slot", CONVOLUTION, RESULT(dma.slot), SLOT_CONSTANTS, "dst.dma.slot"},
    {"memory-bounds", ADD, SOURCE(dma.strides.channel), 128, "src1.dma.channel_stride"},
    {"memory-bounds", CONVOLUTION, RESULT(dma.offset), 0xffffffc0, "dst.dma.offset"},
    {"l2-bounds", ADD, RESULT(l2.base), L2_BYTES - SAMPLE_BYTES + 16, "dst.l2.base"},
    {"l2-channel-stride", ADD, SOURCE(l2.strides.channel), 48, "src1.l2.channel_stride"},
    {"distinct-writes", CONVOLUTION, RESULT(dma.strides.channel), 0, "dst.dma.channel_stride"},
    {"stream-apart", ADD, RESULT(l2.base), SAMPLE_BYTES - 16, "src1.l2.base"},
    {"waits", ADD, MEMBER(kernel.wait_producer), 1, "kernel.producer"},
    {"header", ADD, MEMBER(header.cores_enabled), 5, "header.cores_enabled"},
    {"position", CONVOLUTION, MEMBER(header.log_events), 0, "header.log_events"},
};

static void try_breach(struct fixture *f, const struct chip *target, const struct breach *breach)
{
    struct task tasks[TASKS];
    make_program(target, tasks);
    assert_true(tasks_check(target, tasks, TASKS, slot_bytes, &f->diag));
    size_t before = f->messages ? strlen(f->messages) : 0;
    *task_member(&tasks[breach->task], breach->member) = breach->value;
    assert_false(tasks_check(target, tasks, TASKS, slot_bytes, &f->diag));
    assert_contains(f->messages + before, arena_printf(f->arena, "[%s]", breach->rule));
    assert_contains(f->messages + before,
                    arena_printf(f->arena, "task %d: %s (", breach->task, breach->field));
}

/* Each of these spoils the program in a way that only one of the lessons from chips minds. */
static void widen(struct task *task, uint32_t width, uint32_t height)
{
    task->in_width = task->out_width = width;
    task->in_height = task->out_height = height;
}

static void stride(struct task *task)
{
    task->stride_x = task->stride_y = 2;
    task->out_width = SAMPLE_WIDTH / 2;
}

static void use_four_slots(struct task *tasks)
{
    stride(&tasks[CONVOLUTION]);
    tasks[CONVOLUTION].ne.sparse = 1;
    /* 3 bytes of count, and for each of 32 inputs a weight and 16 slots, where 8 are due. */
    tasks[CONVOLUTION].kernel.cores[2].size = 192;
    tasks[CONVOLUTION].kernel.cores[0].size = tasks[CONVOLUTION].kernel.cores[1].size = 128;
}

static void overfill_kernel_memory(struct task *tasks)
{
    widen(&tasks[CONVOLUTION], 32, 5);
    tasks[CONVOLUTION].kernel.cores[7].size = KERNEL_MEMORY_BYTES + 64;
}

static void leave_a_row_unfinished(struct task *tasks)
{
    widen(&tasks[CONVOLUTION], 300, 2);
}

static void split_a_line(struct task *tasks)
{
    tasks[CONVOLUTION].ports[PORT_RESULT].l2.unbuffered = 1;
    tasks[CONVOLUTION].ne.unit_max = 3;
}

static void send_half_lines(struct task *tasks)
{
    tasks[ADD].ports[PORT_RESULT].l2.unbuffered = 1;
    tasks[ADD].pe.patch_width_log2 = 4;
}

static void stream_35_by_35(struct task *tasks)
{
    widen(&tasks[CONVOLUTION], 35, 35);
    tasks[CONVOLUTION].ne.unit_max = tasks[CONVOLUTION].ports[PORT_RESULT].l2.unbuffered = 1;
}

static void stream_56_in_lines(struct task *tasks)
{
    widen(&tasks[ADD], 56, 1);
    tasks[ADD].ports[PORT_RESULT].l2.unbuffered = 1;
}

static void transpose_narrow_rows(struct task *tasks)
{
    struct port *result = &tasks[CONVOLUTION].ports[PORT_RESULT];
    widen(&tasks[CONVOLUTION], 31, 1);
    tasks[CONVOLUTION].ne.implicit_kernel = result->transposed = result->l2.unbuffered = 1;
}

static void forget_the_overhang(struct task *tasks)
{
    widen(&tasks[CONVOLUTION], 64, 1);
    sample_move(&tasks[CONVOLUTION], PORT_SOURCE1, 6, 0);
    tasks[CONVOLUTION].ne.unit_preferred = 2;
    tasks[CONVOLUTION].kernel_width = 3;
}

static void fetch_half_lines(struct task *tasks)
{
    tasks[ADD].pe.patch_width_log2 = 4;
    tasks[ADD].ports[PORT_SOURCE1].l2.strides.channel = 32;
}

static void enlarge_the_patch(struct task *tasks)
{
    tasks[ADD].pe.patch_height_log2 = 5;
}

static void leave_a_column_unread(struct task *tasks)
{
    stride(&tasks[CONVOLUTION]);
    tasks[CONVOLUTION].in_width++;
}

static void fuse_through_the_channel(struct task *tasks)
{
    tasks[CONVOLUTION].kernel.table_enabled = 1;
}

static void omit_the_round_stride(struct task *tasks)
{
    tasks[CONVOLUTION].kernel.slot = 6;
}

static void cross_a_page(struct task *tasks)
{
    tasks[ADD].header.next_offset = 0x3f00;
    tasks[ADD].header.next_words = 126;
}

static void never_switch(struct task *tasks)
{
    tasks[MAX_UNBROKEN_TASKS].switches.ready = 0;
}

static const struct lapse {
    const char *rule, *only_on;
    void (*spoil)(struct task *tasks);
} lapses[] = {
    {"sparse-size", NULL, use_four_slots},
    {"kernel-memory", NULL, overfill_kernel_memory},
    {"last-unit", NULL, leave_a_row_unfinished},
    {"direct-result", NULL, split_a_line},
    {"direct-result", NULL, send_half_lines},
    {"ragged-result", NULL, stream_35_by_35},
    {"ragged-result", "m3", stream_56_in_lines},
    {"ragged-result", NULL, transpose_narrow_rows},
    {"overhang", NULL, forget_the_overhang},
    {"fetched-line", NULL, fetch_half_lines},
    {"patch-area", "m3", enlarge_the_patch},
    {"strided-input", NULL, leave_a_column_unread},
    {"fused-table", NULL, fuse_through_the_channel},
    {"run-time-weights", "m3", omit_the_round_stride},
    {"page", NULL, cross_a_page},
    {"switch-interval", NULL, never_switch},
};

static void try_lapse(struct fixture *f, const struct chip *target, const struct lapse *lapse)
{
    enum { COUNT = MAX_UNBROKEN_TASKS + 1 };
    struct task *tasks = NEW_ARRAY(f->arena, struct task, COUNT);
    make_program(target, tasks);
    for (size_t i = TASKS; i < COUNT; i++)
        tasks[i] = tasks[ADD];
    tasks[COUNT - 1].switches.ready = 1;
    assert_true(tasks_check_lessons(target, tasks, COUNT, &f->diag));
    size_t before = f->messages ? strlen(f->messages) : 0;
    lapse->spoil(tasks);
    assert_false(tasks_check_lessons(target, tasks, COUNT, &f->diag));
    assert_contains(f->messages + before, arena_printf(f->arena, "[%s]", lapse->rule));
}

static void every_rule_refuses_and_names_the_register(void **state)
{
    struct rule_text rule;
    for (size_t r = 0; rule_describe(r, &rule); r++) {
        int tried = 0;
        for (const struct breach *b = breaches; b < breaches + COUNT_OF(breaches); b++) {
            if (strcmp(b->rule, rule.name) != 0)
                continue;
            try_breach(*state, chip_find("m1"), b);
            if (strcmp(b->rule, "chip-feature") != 0)
                try_breach(*state, chip_find("m3"), b);
            tried++;
        }
        for (const struct lapse *l = lapses; l < lapses + COUNT_OF(lapses); l++) {
            for (size_t i = 0; i < chip_count() && strcmp(l->rule, rule.name) == 0; i++) {
                if (l->only_on && chip_at(i) != chip_find(l->only_on))
                    continue;
                try_lapse(*state, chip_at(i), l);
                tried++;
            }
        }
        if (tried == 0)
            fail_msg("nothing tests the rule %s", rule.name);
    }
}

static void the_manual_has_every_rule(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(fixture_run(f, "cat '%s/docs/internals/descriptors.md'", SOURCE_DIR), 0);
    struct rule_text rule;
    for (size_t r = 0; rule_describe(r, &rule); r++)
        assert_contains(f->messages,
                        arena_printf(f->arena, "| `%s` | %s |", rule.name, rule.sentence));
}

/* Whatever passes stays inside its buffers, by plain arithmetic on the last element. */
static void no_value_gets_an_access_past_the_rules(void **state)
{
    (void)state;
    static const uint32_t values[] = {0, 1, 2, 16, 64, 16384, 65536, 1U << 31, 0xffffffc0, ~0U};
    struct diag quiet = {0};
    const struct chip *target = chip_find("m1");
    struct task good[TASKS];
    make_program(target, good);
    for (size_t member = 0; member < TASKS * sizeof(struct task) / sizeof(uint32_t); member++) {
        for (size_t v = 0; v < COUNT_OF(values); v++) {
            struct task tasks[TASKS];
            memcpy(tasks, good, sizeof tasks);
            memcpy((char *)tasks + member * sizeof(uint32_t), &values[v], sizeof(uint32_t));
            if (!tasks_check(target, tasks, TASKS, slot_bytes, &quiet))
                continue;
            const struct task *t = &tasks[CONVOLUTION];
            const struct port *out = &t->ports[PORT_RESULT];
            double channels = out->transposed ? t->out_width : t->out_channels;
            double width = out->transposed ? t->out_channels : t->out_width;
            double interleave = out->dma.interleave ? out->dma.interleave : 1;
            double end = out->dma.offset + (t->groups - 1.0) * out->dma.strides.group +
                         (channels / interleave - 1) * out->dma.strides.channel +
                         (t->out_height - 1.0) * out->dma.strides.row + 2 * width * interleave;
            assert_true(end <= (double)slot_bytes[out->dma.slot]);
        }
    }
    assert_true(quiet.errors > 0);
}

enum { ARENA_BYTES = 2048 };

static struct region random_region(uint64_t *seed, uint8_t *bytes, uint8_t mark)
{
    static const int64_t outer[] = {96, 128, 200};
    struct region r = region_of_range((int64_t)(random_next(seed) % 200), 1);
    r.run += (int64_t)(random_next(seed) % 3);
    for (int i = 0, axes = (int)(random_next(seed) % 4); i < axes; i++) {
        r.counts[i] = 2 + (int64_t)(random_next(seed) % 4);
        r.strides[i] = outer[random_next(seed) % 3] >> 2 * i;
    }
    for (int64_t i = 0; i < r.counts[0]; i++)
        for (int64_t j = 0; j < r.counts[1]; j++)
            for (int64_t k = 0; k < r.counts[2] * r.run; k++)
                bytes[r.base + i * r.strides[0] + j * r.strides[1] + k / r.run * r.strides[2] +
                      k % r.run] |= mark;
    return r;
}

static void overlap_of_strided_regions_is_exact(void **state)
{
    (void)state;
    uint64_t seed = 2;
    int overlaps = 0;
    for (int round = 0; round < 20000; round++) {
        uint8_t bytes[ARENA_BYTES] = {0};
        struct region a = random_region(&seed, bytes, 1);
        struct region b = random_region(&seed, bytes, 2);
        bool expected = memchr(bytes, 3, sizeof bytes) != NULL;
        assert_int_equal(regions_overlap(&a, &b), expected);
        overlaps += expected;
    }
    assert_in_range(overlaps, 1000, 19000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_rule_refuses_and_names_the_register),
        TEST(the_manual_has_every_rule),
        TEST(no_value_gets_an_access_past_the_rules),
        TEST(overlap_of_strided_regions_is_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
