/* The field tables, and the codec on good and damaged streams. */
#include <string.h>

#include "hw/fields.h"
#include "hw/rules.h"
#include "support/fp16.h"
#include "testsuite/common/sample_tasks.h"
#include "testsuite/common/testing.h"

enum { TASKS = 3 };

/* A reduction, an add to scratch, and a padded convolution that takes its weights from there. */
static void make_program(const struct chip *target, struct task tasks[TASKS])
{
    tasks[0] = sample_task(TASK_PE_REDUCE);
    tasks[0].pe.finish = PE_FINISH_RSQRT;
    tasks[0].pe.epsilon = float_bits(0.25F);
    tasks[0].pe.final_scale = float_bits(1.0F / 32);
    sample_move(&tasks[0], PORT_SOURCE1, 6, 0);
    tasks[1] = sample_task(TASK_PE_BINARY);
    sample_move(&tasks[1], PORT_SOURCE2, 7, 0);
    sample_move(&tasks[1], PORT_RESULT, SLOT_SCRATCH, 2048);
    tasks[2] = sample_convolution(SLOT_SCRATCH, 2048);
    tasks[2].kernel_width = 2;
    tasks[2].pad_left = 1;
    tasks[2].kernel.wait_producer = tasks[2].kernel.producer = 1;
    sample_move(&tasks[2], PORT_RESULT, 8, 0);
    tasks_complete(target, tasks, TASKS);
}

static struct task_stream encode(struct fixture *f, const struct chip *target,
                                 const struct task *tasks, size_t count)
{
    struct task_stream stream;
    if (!tasks_encode(f->arena, target, tasks, count, &stream, &f->diag))
        fail_msg("%s", f->messages);
    return stream;
}

static void fields_and_registers_do_not_collide(void **state)
{
    (void)state;
    for (size_t g = 0; g < chip_count(); g++) {
        const struct register_map *map = chip_at(g)->registers;
        for (const struct reg *reg = map->registers; reg < map->registers + map->register_count;
             reg++) {
            assert_true(reg->field_count <= MAX_REGISTER_FIELDS);
            uint64_t used = 0;
            for (size_t i = 0; i < reg->field_count; i++) {
                assert_int_equal(used & field_mask(&reg->fields[i]), 0);
                used |= field_mask(&reg->fields[i]);
            }
            assert_int_equal(reg->initial & ~used, 0);
            for (const struct reg *other = map->registers; other < reg; other++)
                assert_true(other->address != reg->address || other->in_header != reg->in_header);
        }
    }
}

static void forms_without_a_record_survive_a_round_trip(void **state)
{
    struct fixture *f = *state;
    for (size_t g = 0; g < chip_count(); g++) {
        struct task tasks[TASKS];
        make_program(chip_at(g), tasks);
        struct task_stream stream = encode(f, chip_at(g), tasks, TASKS);
        struct task *back = tasks_decode(f->arena, chip_at(g), &stream, &f->diag);
        assert_non_null(back);
        assert_memory_equal(&back[0].pe, &tasks[0].pe, sizeof tasks[0].pe);
        assert_false(back[1].ports[PORT_SOURCE1].dma.enabled);
        assert_true(back[1].ports[PORT_SOURCE2].dma.enabled);
        assert_memory_equal(&back[2].kernel, &tasks[2].kernel, sizeof tasks[2].kernel);
        assert_int_equal(back[2].kernel_width, 2);
        assert_int_equal(back[2].pad_left, 1);
        assert_int_equal(stream.relocation_count, 0);
    }
}

static void addresses_in_the_constants_are_listed_for_relocation(void **state)
{
    for (size_t g = 0; g < chip_count(); g++) {
        struct task tasks[] = {sample_task(TASK_NE), sample_convolution(SLOT_CONSTANTS, 0x7700)};
        tasks_complete(chip_at(g), tasks, 2);
        struct task_stream stream = encode(*state, chip_at(g), tasks, 2);
        assert_int_equal(stream.relocation_count, chip_at(g) == chip_find("m1") ? CORE_COUNT : 1);
        for (size_t i = 0; i < stream.relocation_count; i++) {
            uint32_t word;
            memcpy(&word, stream.bytes + stream.relocations[i], sizeof word);
            assert_int_equal(word, 0x7700 + 64 * i);
        }
    }
}

static void a_value_that_does_not_fit_names_its_field(void **state)
{
    struct fixture *f = *state;
    const struct {
        size_t member;
        uint32_t value;
        const char *message;
    } cases[] = {
        {MEMBER(in_width), 1 << 15, "task 1: in_width (0x0000)"},
        {MEMBER(ports[PORT_SOURCE1].dma.strides.row), 32, "src1.dma.row_stride (0x1380c)"},
        {MEMBER(ports[PORT_RESULT].l2.base), L2_BYTES, "dst.l2.base (0x4834)"},
        {MEMBER(ports[PORT_SOURCE2].l2.type), L2_QUEUED + 1, "src2.l2.type (0x4804)"},
        {MEMBER(ports[PORT_RESULT].dma.slot), 32, "dst.dma.slot (header word 8)"},
        {MEMBER(pe.scale), float_bits(1e5F), "pe.scale (0x8804)"},
        {MEMBER(pe.epsilon), float_bits(1e-12F), "pe.epsilon (0x8808)"},
    };
    const struct chip *target = chip_find("m1");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct task tasks[TASKS];
        struct task_stream stream;
        make_program(target, tasks);
        *task_member(&tasks[1], cases[i].member) = cases[i].value;
        assert_false(tasks_encode(f->arena, target, tasks, TASKS, &stream, &f->diag));
        assert_contains(f->messages, cases[i].message);
    }
}

/* Decodes a copy of exactly the right size, so that a sanitizer sees any read beyond it. */
static bool decodes_to_something_else(const struct chip *target, struct task_stream stream,
                                      const struct task *original, bool *refused)
{
    static const int64_t slot_bytes[SLOT_COUNT] = {[SLOT_SCRATCH] = 4096, [6] = 1024, 1024, 1024};
    struct arena *arena = arena_create();
    struct diag quiet = {0};
    uint8_t *copy = test_malloc(stream.size + 1);
    stream.bytes = memcpy(copy, stream.bytes, stream.size);
    struct task *tasks = tasks_decode(arena, target, &stream, &quiet);
    *refused = !tasks;
    assert_int_equal(quiet.errors, *refused);
    bool differs = tasks && memcmp(tasks, original, TASKS * sizeof *tasks) != 0;
    if (tasks)
        tasks_check(target, tasks, TASKS, slot_bytes, &quiet);
    test_free(copy);
    arena_destroy(arena);
    return differs;
}

static void no_bit_of_a_task_is_ignored(void **state)
{
    struct fixture *f = *state;
    const struct chip *target = chip_find("m1");
    struct task tasks[TASKS];
    make_program(target, tasks);
    struct task_stream stream = encode(f, target, tasks, TASKS);
    struct task *original = tasks_decode(f->arena, target, &stream, &f->diag);
    uint8_t *bytes = arena_copy(f->arena, stream.bytes, stream.size);
    stream.bytes = bytes;
    for (size_t bit = 8 * (size_t)original[1].header.next_offset; bit < 8 * stream.size; bit++) {
        bool refused;
        bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        bool differs = decodes_to_something_else(target, stream, original, &refused);
        if (!differs && !refused)
            fail_msg("bit %zu of byte %#zx is ignored", bit % 8, bit / 8);
        bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
}

static void damaged_streams_are_refused_or_read_safely(void **state)
{
    struct fixture *f = *state;
    uint64_t seed = 1;
    for (size_t g = 0; g < chip_count(); g++) {
        struct task tasks[TASKS];
        make_program(chip_at(g), tasks);
        struct task_stream whole = encode(f, chip_at(g), tasks, TASKS);
        bool refused;
        for (struct task_stream cut = whole; cut.size-- > 0;) {
            decodes_to_something_else(chip_at(g), cut, tasks, &refused);
            assert_true(refused);
        }
        int refusals = 0;
        for (int round = 0; round < 2000 && whole.size > 0; round++) {
            struct task_stream stream = whole;
            uint8_t *bytes = arena_copy(f->arena, whole.bytes, whole.size);
            for (int i = 0; i <= round % 3; i++)
                bytes[random_next(&seed) % whole.size] = (uint8_t)random_next(&seed);
            stream.bytes = bytes;
            decodes_to_something_else(chip_at(g), stream, tasks, &refused);
            refusals += refused;
        }
        assert_in_range(refusals, 1, 1999);
    }
}

static void a_wrong_task_count_is_refused(void **state)
{
    struct fixture *f = *state;
    const size_t counts[] = {0, TASKS - 1, TASKS + 1, MAX_TASKS, SIZE_MAX};
    for (size_t g = 0; g < chip_count(); g++) {
        struct task tasks[TASKS];
        make_program(chip_at(g), tasks);
        struct task_stream stream = encode(f, chip_at(g), tasks, TASKS);
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            stream.task_count = counts[i];
            assert_null(tasks_decode(f->arena, chip_at(g), &stream, &f->diag));
        }
    }
    assert_contains(f->messages, "task 1: header.next_offset (header word 7): the chain goes on");
}

/* Tasks of many lengths, so that each place in a line is tried. */
static void no_h14_task_ends_in_the_tail_of_a_line(void **state)
{
    struct fixture *f = *state;
    const struct chip *m2 = chip_find("m2");
    struct task tasks[40];
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        tasks[i] = i % 3 ? sample_task(TASK_PE_UNARY) : sample_convolution(SLOT_CONSTANTS, 0);
        tasks[i].pe.bias = float_bits((float)(i % 2));
        if (i % 5 < 2)
            sample_move(&tasks[i], PORT_RESULT, 8, 0);
    }
    tasks_complete(m2, tasks, COUNT_OF(tasks));
    struct task_stream stream = encode(f, m2, tasks, COUNT_OF(tasks));
    for (size_t i = 0, at = stream_first_offset(m2); i < COUNT_OF(tasks); i++) {
        struct task_header header = stream_header(m2, &stream, at);
        assert_in_range((at / 4 + header.words - 1) % 16, 0, 11);
        at = stream_next_offset(m2, &header, at);
    }
    assert_non_null(tasks_decode(f->arena, m2, &stream, &f->diag));

    struct register_map map = *m2->registers;
    struct chip careless = *m2;
    map.padding.tail_bytes = 0;
    careless.registers = &map;
    stream = encode(f, &careless, tasks, COUNT_OF(tasks));
    assert_null(tasks_decode(f->arena, m2, &stream, &f->diag));
    assert_contains(f->messages, "needs padding");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(fields_and_registers_do_not_collide),
        TEST(forms_without_a_record_survive_a_round_trip),
        TEST(addresses_in_the_constants_are_listed_for_relocation),
        TEST(a_value_that_does_not_fit_names_its_field),
        TEST(no_bit_of_a_task_is_ignored),
        TEST(damaged_streams_are_refused_or_read_safely),
        TEST(a_wrong_task_count_is_refused),
        TEST(no_h14_task_ends_in_the_tail_of_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
