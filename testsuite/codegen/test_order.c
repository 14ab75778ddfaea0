/* Waits and switch points: on random programs against a check of every pair of tasks, and on the
 * cases that Apple's programs do not show. */
#include <string.h>

#include "codegen/schedule/order.h"
#include "hw/codec.h"
#include "hw/order_rules.h"
#include "testsuite/common/sample_tasks.h"
#include "testsuite/common/testing.h"

enum { TASKS = 48, BUFFERS = 7, INPUT = 6, OUTPUT = 7 };

static void order(struct fixture *f, const struct chip *chip, struct task *tasks, size_t count)
{
    assert_true(tasks_order(f->arena, chip, tasks, count, false, &f->diag));
}

/* Buffers lie on a grid of half their size, so that they also overlap in part. */
static void random_program(uint64_t *seed, struct task *tasks, size_t count)
{
    static const enum task_type types[] = {TASK_NE, TASK_NE, TASK_PE_UNARY, TASK_PE_BINARY};
    uint32_t scratch = 0;
    for (struct task *t = tasks; t < tasks + count; t++) {
        *t = sample_task(types[random_next(seed) % COUNT_OF(types)]);
        uint64_t place = random_next(seed) % BUFFERS;
        for (enum port_index p = 0; p < PORT_COUNT; p++) {
            if (!task_uses_port(t, p))
                continue;
            t->ports[p].l2.base = (uint32_t)((place + 2 * p) % BUFFERS) * SAMPLE_BYTES / 2;
            uint32_t earlier = scratch ? (uint32_t)(random_next(seed) % scratch) : 0;
            if (random_next(seed) % 3 > 0)
                continue;
            uint32_t piece = p == PORT_RESULT ? scratch++ : earlier;
            sample_move(t, p, p == PORT_RESULT || scratch ? SLOT_SCRATCH : INPUT,
                        piece * SAMPLE_BYTES);
            if (p == PORT_SOURCE1 && random_next(seed) % 2)
                t->ports[p].l2.type = L2_KEPT;
        }
    }
}

/* Bit 2i: task i has read its sources. Bit 2i + 1: it has finished. */
typedef __uint128_t events;

static events event(size_t task, bool finished)
{
    return (events)1 << (2 * task + finished);
}

static events awaited(const struct task *tasks, size_t i, const struct port *port,
                      events before[][2])
{
    events known = 0;
    for (size_t j = 0; j < i; j++) {
        bool is_ne = tasks[j].type == TASK_NE;
        if (is_ne ? port->l2.wait_ne_sources : port->l2.wait_pe_sources)
            known |= before[j][0];
        if (is_ne ? port->l2.wait_ne_result : port->l2.wait_pe_result)
            known |= before[j][1];
    }
    return known;
}

static bool share_l2(const struct task *a, enum port_index p, const struct task *b,
                     enum port_index q)
{
    int64_t distance = (int64_t)a->ports[p].l2.base - b->ports[q].l2.base;
    return task_uses_port(a, p) && task_uses_port(b, q) && distance > -SAMPLE_BYTES &&
           distance < SAMPLE_BYTES;
}

static void check_port(const struct task *tasks, size_t i, enum port_index p, events known)
{
    bool writes = p == PORT_RESULT || tasks[i].ports[p].dma.enabled;
    for (size_t j = 0; j < i; j++) {
        bool same_engine = task_engine(&tasks[j]) == task_engine(&tasks[i]);
        for (enum port_index q = 0; q < PORT_COUNT; q++) {
            bool in_order = same_engine && (q != PORT_RESULT || p == PORT_RESULT);
            bool wrote = q == PORT_RESULT || tasks[j].ports[q].l2.type == L2_KEPT;
            if (share_l2(&tasks[i], p, &tasks[j], q) && (writes || wrote) && !in_order &&
                !(known & event(j, q == PORT_RESULT)))
                fail_msg("port %d of task %zu races with port %d of task %zu", p, i, q, j);
        }
    }
}

static void check_l2(const struct task *tasks)
{
    events before[TASKS][2];
    events inherited[ENGINE_COUNT][2] = {{0}};
    for (size_t i = 0; i < TASKS; i++) {
        events *own = inherited[task_engine(&tasks[i])];
        events known = own[0];
        for (enum port_index p = 0; p < PORT_RESULT; p++) {
            events waits = awaited(tasks, i, &tasks[i].ports[p], before);
            check_port(tasks, i, p, own[0] | waits);
            known |= waits;
        }
        before[i][0] = own[0] = known | event(i, false);
        known = own[0] | awaited(tasks, i, &tasks[i].ports[PORT_RESULT], before);
        check_port(tasks, i, PORT_RESULT, known);
        before[i][1] = own[1] |= known | event(i, true);
    }
}

static void check_memory(const struct task *tasks)
{
    size_t last_wait = 0;
    for (size_t i = 0; i < TASKS; i++) {
        const struct port *ports = tasks[i].ports;
        if (ports[PORT_SOURCE1].dma.wait_writes || ports[PORT_SOURCE2].dma.wait_writes)
            last_wait = i;
        for (size_t j = last_wait; j < i; j++) {
            const struct port *written = &tasks[j].ports[PORT_RESULT];
            for (enum port_index p = 0; p < PORT_RESULT && written->dma.enabled; p++)
                assert_false(ports[p].dma.enabled && ports[p].dma.slot == written->dma.slot &&
                             ports[p].dma.offset == written->dma.offset);
        }
    }
}

/* Follows each half of each resident source back to the task that left it there. */
static void check_switches(const struct task *tasks, const struct chip *chip)
{
    for (size_t i = 0; i < TASKS; i++) {
        for (int half = 0; half < 4; half++) {
            const struct port *source = &tasks[i].ports[half / 2];
            if (source->dma.enabled || !task_uses_port(&tasks[i], (enum port_index)(half / 2)))
                continue;
            uint32_t at = source->l2.base + (uint32_t)half % 2 * SAMPLE_BYTES / 2;
            bool lost = false;
            for (size_t j = i; j-- > 0;) {
                const struct port *result = &tasks[j].ports[PORT_RESULT];
                lost |= chip->ordering.switches == SWITCH_AT_POINTS ? tasks[j].switches.ready
                                                                    : !tasks[j].switches.live_l2;
                const struct port *kept = &tasks[j].ports[PORT_SOURCE1];
                if ((!result->dma.enabled && at - result->l2.base < SAMPLE_BYTES) ||
                    (kept->l2.type == L2_KEPT && at - kept->l2.base < SAMPLE_BYTES)) {
                    assert_false(lost);
                    break;
                }
            }
        }
    }
}

static void random_programs_have_no_race(void **state)
{
    struct fixture *f = *state;
    const int64_t slot_bytes[SLOT_COUNT] = {[SLOT_SCRATCH] = MIB, [INPUT] = MIB};
    uint64_t seed = 3;
    for (int round = 0; round < 600; round++) {
        const struct chip *chip = chip_at((size_t)round % chip_count());
        struct task tasks[TASKS];
        random_program(&seed, tasks, TASKS);
        assert_true(tasks_order(f->arena, chip, tasks, TASKS, round % 5 == 0, &f->diag));
        check_l2(tasks);
        check_memory(tasks);
        check_switches(tasks, chip);
        tasks_complete(chip, tasks, TASKS);
        if (!tasks_check(chip, tasks, TASKS, slot_bytes, &f->diag))
            fail_msg("%s", f->messages);
    }
}

static struct task through_memory(enum task_type type, uint32_t place, uint32_t from, uint32_t to,
                                  uint32_t to_offset)
{
    struct task task = sample_task(type);
    sample_move(&task, PORT_SOURCE1, from, 0);
    sample_move(&task, PORT_RESULT, to, to_offset);
    task.ports[PORT_SOURCE1].l2.base = 2 * place * SAMPLE_BYTES;
    task.ports[PORT_RESULT].l2.base = (2 * place + 1) * SAMPLE_BYTES;
    return task;
}

/* Few pieces of scratch serve all tasks, as sources, weights and results. */
static void reuse_scratch(uint64_t *seed, struct task *tasks, size_t count)
{
    enum { PIECES = 9 };
    for (struct task *t = tasks; t < tasks + count; t++) {
        uint64_t piece = random_next(seed);
        for (enum port_index p = 0; p < PORT_COUNT; p++)
            if (t->ports[p].dma.enabled)
                t->ports[p].dma.offset = (uint32_t)((piece + p) % PIECES) * SAMPLE_BYTES;
        if (t->type != TASK_NE || random_next(seed) % 3 == 0)
            continue;
        struct task layer = sample_convolution(random_next(seed) % 2 ? SLOT_SCRATCH : INPUT,
                                               (uint32_t)((piece + 3) % PIECES) * SAMPLE_BYTES);
        t->ne = layer.ne;
        t->kernel = layer.kernel;
    }
}

static void programs_that_reuse_scratch_keep_the_rules(void **state)
{
    struct fixture *f = *state;
    uint64_t seed = 5;
    for (int round = 0; round < 400; round++) {
        const struct chip *chip = chip_at((size_t)round % chip_count());
        struct task tasks[4 * TASKS];
        random_program(&seed, tasks, COUNT_OF(tasks));
        reuse_scratch(&seed, tasks, COUNT_OF(tasks));
        assert_true(tasks_order(f->arena, chip, tasks, COUNT_OF(tasks), round % 7 == 0, &f->diag));
        if (!tasks_check_order(f->arena, chip, tasks, COUNT_OF(tasks), &f->diag))
            fail_msg("round %d: %s", round, f->messages);
    }
}

static void a_copy_does_not_finish_in_its_turn(void **state)
{
    for (size_t i = 0; i < 2 * chip_count(); i++) {
        struct task tasks[10];
        bool has_copy = i % 2;
        for (uint32_t j = 0; j < COUNT_OF(tasks); j++) {
            tasks[j] =
                through_memory(TASK_NE, j, j ? INPUT : OUTPUT, SLOT_SCRATCH, j * SAMPLE_BYTES);
            if (!has_copy || j != 5)
                tasks[j].kernel = sample_convolution(SLOT_CONSTANTS, 0).kernel;
        }
        tasks[9].ports[PORT_RESULT].dma.slot = OUTPUT;
        tasks[9].ports[PORT_RESULT].dma.offset = 0;
        order(*state, chip_at(i / 2), tasks, COUNT_OF(tasks));
        /* On some chips a switch point has set the wait in any case. */
        assert_int_equal(tasks[9].ports[PORT_SOURCE1].l2.wait_ne_result,
                         has_copy || tasks[9].switches.resumes);
    }
}

static void weights_from_both_engines_wait_for_both(void **state)
{
    for (size_t c = 0; c < chip_count(); c++) {
        const struct chip *chip = chip_at(c);
        struct task tasks[] = {
            through_memory(TASK_PE_UNARY, 8, INPUT, SLOT_SCRATCH, 0),
            through_memory(TASK_NE, 9, INPUT, SLOT_SCRATCH, SAMPLE_BYTES),
            sample_convolution(SLOT_SCRATCH, SAMPLE_BYTES / 2),
        };
        order(*state, chip, tasks, COUNT_OF(tasks));
        assert_true(tasks[2].kernel.wait_producer);
        assert_int_equal(tasks[2].kernel.producer, 1);
        assert_true(tasks[1].ports[PORT_SOURCE1].l2.wait_pe_result);
    }
}

static void an_overwrite_waits_for_its_reader_at_any_distance(void **state)
{
    for (size_t c = 0; c < chip_count(); c++) {
        const struct chip *chip = chip_at(c);
        for (uint32_t distance = 1; distance < 20; distance++) {
            struct task tasks[20];
            tasks[0] = through_memory(TASK_PE_UNARY, 0, OUTPUT, SLOT_SCRATCH, 0);
            for (uint32_t i = 1; i < distance; i++)
                tasks[i] = through_memory(TASK_NE, i, INPUT, SLOT_SCRATCH, i * SAMPLE_BYTES);
            tasks[distance] = through_memory(TASK_NE, distance, INPUT, OUTPUT, 0);
            order(*state, chip, tasks, distance + 1);
            const struct port *result = &tasks[distance].ports[PORT_RESULT];
            bool named = chip->ordering.names_reader && distance <= 7;
            assert_int_equal(result->dma.wait_reader, named ? READER_TILE : READER_NONE);
            assert_int_equal(result->dma.reader_distance, named ? distance - 1 : 0);
            assert_int_equal(tasks[distance].ports[PORT_SOURCE1].l2.wait_pe_result, !named);
        }
    }
}

static void other_columns_of_the_same_rows_are_no_overwrite(void **state)
{
    struct task tasks[] = {
        through_memory(TASK_NE, 0, OUTPUT, SLOT_SCRATCH, 0),
        through_memory(TASK_NE, 1, INPUT, OUTPUT, SAMPLE_ROW_BYTES),
    };
    tasks[0].ports[PORT_SOURCE1].dma.strides.channel = 2 * SAMPLE_ROW_BYTES;
    tasks[1].ports[PORT_RESULT].dma.strides.channel = 2 * SAMPLE_ROW_BYTES;
    order(*state, chip_find("m1"), tasks, 2);
    assert_int_equal(tasks[1].ports[PORT_RESULT].dma.wait_reader, READER_NONE);
}

static void a_spill_is_dropped_when_it_would_lose_other_data(void **state)
{
    for (int keeps_input = 0; keeps_input < 2; keeps_input++) {
        struct task tasks[] = {sample_task(TASK_NE), sample_task(TASK_NE), sample_task(TASK_NE)};
        struct port *saved = &tasks[0].ports[PORT_RESULT];
        struct port *restored = &tasks[1].ports[PORT_SOURCE1];
        sample_move(&tasks[0], PORT_SOURCE1, INPUT, 0);
        tasks[0].ports[PORT_SOURCE1].l2.type = keeps_input ? L2_KEPT : L2_STREAMED;
        saved->dma.bound = 1;
        saved->dma.slot = SLOT_SCRATCH;
        *restored = *saved;
        order(*state, chip_find("m1"), tasks, COUNT_OF(tasks));
        assert_int_equal(tasks[0].switches.ready, !keeps_input);
        assert_int_equal(tasks[1].switches.restores_source, !keeps_input);
        assert_int_equal(saved->dma.bound, !keeps_input);
        assert_int_equal(restored->dma.bound, !keeps_input);
    }
}

static void a_buffer_beyond_l2_is_an_error(void **state)
{
    struct fixture *f = *state;
    struct task task = sample_task(TASK_NE);
    task.ports[PORT_RESULT].l2.base = L2_BYTES - 16;
    assert_false(tasks_order(f->arena, chip_find("m1"), &task, 1, false, &f->diag));
    assert_contains(f->messages, "task 0: a buffer is empty or goes beyond L2");
}

static void the_longest_program_is_ordered_encoded_and_decoded(void **state)
{
    struct fixture *f = *state;
    const struct chip *target = chip_find("m3");
    struct task *tasks = NEW_ARRAY(f->arena, struct task, MAX_TASKS);
    uint64_t seed = 4;
    random_program(&seed, tasks, MAX_TASKS);
    order(f, chip_find("m3"), tasks, MAX_TASKS);
    tasks_complete(target, tasks, MAX_TASKS);
    struct task_stream stream;
    assert_true(tasks_encode(f->arena, target, tasks, MAX_TASKS, &stream, &f->diag));
    tasks = tasks_decode(f->arena, target, &stream, &f->diag);
    assert_non_null(tasks);
    assert_true(tasks_check_order(f->arena, target, tasks, MAX_TASKS, &f->diag));
    assert_int_equal(tasks[MAX_TASKS - 1].header.index, MAX_TASKS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(random_programs_have_no_race),
        TEST(programs_that_reuse_scratch_keep_the_rules),
        TEST(a_copy_does_not_finish_in_its_turn),
        TEST(weights_from_both_engines_wait_for_both),
        TEST(an_overwrite_waits_for_its_reader_at_any_distance),
        TEST(other_columns_of_the_same_rows_are_no_overwrite),
        TEST(a_spill_is_dropped_when_it_would_lose_other_data),
        TEST(a_buffer_beyond_l2_is_an_error),
        TEST(the_longest_program_is_ordered_encoded_and_decoded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
