/* Each rule about waits, on a program whose bits are set by hand: it passes, fails by that rule
 * with one member changed, and passes again once the missing wait is added. */
#include <string.h>

#include "hw/codec.h"
#include "hw/order_rules.h"
#include "testsuite/common/sample_tasks.h"
#include "testsuite/common/testing.h"

enum { INPUT = 6, MOST_TASKS = 300, A = 0x100000 };

#define FIRST ports[PORT_SOURCE1]
#define SECOND ports[PORT_SOURCE2]
#define RESULT ports[PORT_RESULT]

struct sample {
    struct task tasks[MOST_TASKS];
    size_t count;
    uint32_t *member; /* to break, by giving it `value` */
    uint32_t value;
    const uint32_t *blamed; /* if not `member` */
};

/* Shares no byte of L2 with the tasks before. */
static struct task *add(struct sample *s, struct task task)
{
    for (enum port_index p = 0; p < PORT_COUNT; p++)
        task.ports[p].l2.base = (uint32_t)(PORT_COUNT * s->count + p) * SAMPLE_BYTES;
    s->tasks[s->count] = task;
    return &s->tasks[s->count++];
}

static struct task *add_copy(struct sample *s)
{
    return add(s, sample_task(TASK_NE));
}

static struct task *add_unary(struct sample *s)
{
    return add(s, sample_task(TASK_PE_UNARY));
}

static struct task *add_binary(struct sample *s)
{
    return add(s, sample_task(TASK_PE_BINARY));
}

static void fetch_to_a(struct task *task, enum port_index port)
{
    sample_move(task, port, INPUT, 0);
    task->ports[port].l2.base = A;
}

static void needs(struct sample *s, uint32_t *wait)
{
    *wait = 1;
    s->member = wait;
}

static void read_of_a_result(struct sample *s)
{
    add_copy(s)->RESULT.l2.base = A;
    struct task *reader = add_unary(s);
    reader->FIRST.l2.base = A;
    needs(s, &reader->FIRST.l2.wait_ne_result);
}

/* Rope: successive products fetch different factors to one place. */
static void two_factors_in_one_place(struct sample *s)
{
    fetch_to_a(add_binary(s), PORT_SOURCE2);
    fetch_to_a(add_binary(s), PORT_SOURCE2);
    needs(s, &s->tasks[1].SECOND.l2.wait_pe_result);
}

static void second_source_awaited_by_the_task_before(struct sample *s)
{
    add_copy(s)->RESULT.l2.base = A;
    add_unary(s)->FIRST.l2.wait_ne_result = 1;
    add_binary(s)->SECOND.l2.base = A;
    needs(s, &s->tasks[2].SECOND.l2.wait_ne_result);
}

static void fetch_over_a_draining_result(struct sample *s)
{
    struct task *writer = add_copy(s);
    sample_move(writer, PORT_RESULT, SLOT_SCRATCH, 0);
    writer->RESULT.l2.base = A;
    add_unary(s)->FIRST.l2.wait_ne_result = 1;
    fetch_to_a(add_unary(s), PORT_SOURCE1);
    needs(s, &s->tasks[2].FIRST.l2.wait_ne_result);
}

static void wait_for_sources_only(struct sample *s)
{
    add_copy(s)->FIRST.l2.base = A;
    fetch_to_a(add_unary(s), PORT_SOURCE1);
    s->tasks[1].FIRST.l2.wait_ne_sources = 1;
    needs(s, &s->tasks[1].FIRST.l2.wait_ne_result);
}

static void wait_in_the_result_only(struct sample *s)
{
    add_unary(s)->RESULT.l2.base = A;
    add_copy(s)->RESULT.l2.base = A;
    s->tasks[1].RESULT.l2.wait_pe_result = 1;
    needs(s, &s->tasks[1].FIRST.l2.wait_pe_result);
}

/* Four channels of 16 rows of 32 halves take 4 KiB, where one would take 1. */
static struct task *add_direct_result(struct sample *s)
{
    struct task *task = add_unary(s);
    task->in_height = task->out_height = task->tile_height = 16;
    sample_move(task, PORT_RESULT, SLOT_SCRATCH, 0);
    task->RESULT.l2.unbuffered = 1;
    task->RESULT.l2.base = A;
    return task;
}

static void read_at_the_end_of_a_direct_result(struct sample *s)
{
    add_direct_result(s);
    add_copy(s)->RESULT.l2.base = A + 4096;
    s->member = &s->tasks[1].RESULT.l2.base;
    s->value = A + 4096 - L2_ALIGNMENT;
    s->blamed = &s->tasks[1].RESULT.l2.wait_pe_result;
}

static void direct_result_at_the_top(struct sample *s)
{
    s->member = &add_direct_result(s)->RESULT.l2.base;
    *s->member = L2_BYTES - 4096;
    s->value = *s->member + L2_ALIGNMENT;
}

static void broadcast_read_as_it_appears(struct sample *s)
{
    read_of_a_result(s);
    s->tasks[1].FIRST.broadcast = BROADCAST_W;
    s->member = &s->tasks[1].FIRST.l2.dependent;
    s->value = DEPENDENT_NE;
}

static void result_over_its_source(struct sample *s)
{
    struct task *task = add_copy(s);
    sample_move(task, PORT_SOURCE1, SLOT_SCRATCH, 0);
    sample_move(task, PORT_RESULT, SLOT_SCRATCH, SAMPLE_BYTES);
    s->member = &task->RESULT.dma.offset;
}

static void fetch_scratch(struct task *task, enum port_index port)
{
    sample_move(task, port, SLOT_SCRATCH, 0);
    task->ports[port].dma.wait_writes = 1;
}

static void fetch_of_a_write(struct sample *s)
{
    sample_move(add_copy(s), PORT_RESULT, SLOT_SCRATCH, 0);
    fetch_scratch(add_copy(s), PORT_SOURCE1);
    s->member = &s->tasks[1].FIRST.dma.wait_writes;
}

/* The value cache: another task has waited for writes in between. */
static void second_fetch_of_a_write(struct sample *s)
{
    fetch_of_a_write(s);
    s->tasks[1].FIRST.l2.wait_ne_result = 1;
    fetch_scratch(add_copy(s), PORT_SOURCE1);
    s->member = &s->tasks[2].FIRST.dma.wait_writes;
}

static void writer_before_the_previous_task(struct sample *s)
{
    sample_move(add_unary(s), PORT_RESULT, SLOT_SCRATCH, 0);
    needs(s, &add_copy(s)->FIRST.l2.wait_pe_result);
    fetch_scratch(add_copy(s), PORT_SOURCE1);
}

static void second_source_written_by_the_cores(struct sample *s)
{
    sample_move(add_copy(s), PORT_RESULT, SLOT_SCRATCH, 0);
    fetch_scratch(add_binary(s), PORT_SOURCE2);
    s->tasks[1].FIRST.dma.wait_writes = 1; /* where the sources share it */
    needs(s, &s->tasks[1].SECOND.l2.wait_ne_result);
}

static void add_weights_in_two_parts(struct sample *s, enum task_type first)
{
    sample_move(add(s, sample_task(first)), PORT_RESULT, SLOT_SCRATCH, 0);
    sample_move(add_copy(s), PORT_RESULT, SLOT_SCRATCH, SAMPLE_BYTES);
    struct task *reader = add(s, sample_convolution(SLOT_SCRATCH, SAMPLE_BYTES / 2));
    reader->kernel.wait_producer = reader->kernel.producer = 1;
}

static void weights_from_both_engines(struct sample *s)
{
    add_weights_in_two_parts(s, TASK_PE_UNARY);
    needs(s, &s->tasks[1].FIRST.l2.wait_pe_result);
}

static void weights_from_two_copies(struct sample *s)
{
    add_weights_in_two_parts(s, TASK_NE);
    needs(s, &s->tasks[1].FIRST.l2.wait_ne_result);
}

static void overwrite(struct sample *s, enum task_type type, enum port_index port)
{
    sample_move(add(s, sample_task(type)), port, SLOT_SCRATCH, 0);
    while (s->count < MOST_TASKS - 1)
        add_copy(s);
    struct task *writer = add_copy(s);
    sample_move(writer, PORT_RESULT, SLOT_SCRATCH, 0);
    needs(s, type == TASK_NE ? &writer->FIRST.l2.wait_ne_result : &writer->FIRST.l2.wait_pe_result);
}

static void overwrite_of_a_distant_read(struct sample *s)
{
    overwrite(s, TASK_PE_UNARY, PORT_SOURCE1);
}

static void overwrite_of_a_copy(struct sample *s)
{
    overwrite(s, TASK_NE, PORT_RESULT);
}

static const struct breach {
    const char *rule;
    void (*build)(struct sample *s);
    bool on_every_chip; /* else the others take the broken program too */
} breaches[] = {
    {"l2-order", read_of_a_result, true},
    {"l2-order", read_at_the_end_of_a_direct_result, false},
    {"second-source", two_factors_in_one_place, false},
    {"second-source", second_source_awaited_by_the_task_before, false},
    {"draining-result", fetch_over_a_draining_result, false},
    {"l2-finished", wait_for_sources_only, false},
    {"l2-finished", wait_in_the_result_only, false},
    {"resident-broadcast", broadcast_read_as_it_appears, false},
    {"direct-room", direct_result_at_the_top, false},
    {"own-source", result_over_its_source, true},
    {"read-after-write", fetch_of_a_write, true},
    {"read-after-write", second_fetch_of_a_write, false},
    {"earlier-writer", writer_before_the_previous_task, false},
    {"earlier-writer", second_source_written_by_the_cores, false},
    {"produced-weights", weights_from_both_engines, true},
    {"produced-weights", weights_from_two_copies, false},
    {"overwrite", overwrite_of_a_distant_read, true},
    {"overwrite", overwrite_of_a_copy, true},
};

static bool passes(struct fixture *f, const struct chip *target, const struct sample *s)
{
    return tasks_check_order(f->arena, target, s->tasks, s->count, &f->diag);
}

static void try_breach(struct fixture *f, const struct chip *target, const struct breach *breach)
{
    struct sample *s = NEW(f->arena, struct sample);
    breach->build(s);
    if (!passes(f, target, s))
        fail_msg("%s on %s: %s", breach->rule, target->name, f->messages);
    bool is_wait = *s->member == 1;
    *s->member = s->value;
    if (!breach->on_every_chip && !target->ordering.needs_finished_tasks) {
        assert_true(passes(f, target, s));
        return;
    }

    size_t before = f->messages ? strlen(f->messages) : 0;
    assert_false(passes(f, target, s));
    const uint32_t *blamed = s->blamed ? s->blamed : s->member;
    size_t index = (size_t)((const char *)blamed - (const char *)s->tasks) / sizeof(struct task);
    assert_contains(f->messages + before, arena_printf(f->arena, "[%s]", breach->rule));
    assert_contains(f->messages + before,
                    arena_printf(f->arena, "task %zu: %s", index,
                                 task_register(target, &s->tasks[index], blamed).text));

    bool mended = tasks_add_missing_waits(f->arena, target, s->tasks, s->count, &f->diag);
    assert_int_equal(mended, passes(f, target, s));
    assert_true(!is_wait || (mended && *s->member == 1));
}

static void every_rule_refuses_and_names_the_wait(void **state)
{
    struct rule_text rule;
    for (size_t r = 0; order_rule_describe(r, &rule); r++) {
        int tried = 0;
        for (const struct breach *b = breaches; b < breaches + COUNT_OF(breaches); b++)
            for (size_t c = 0; strcmp(b->rule, rule.name) == 0 && c < chip_count(); c++, tried++)
                try_breach(*state, chip_at(c), b);
        if (tried == 0)
            fail_msg("nothing tests the rule %s", rule.name);
    }
}

static void a_direct_result_that_lacks_room_gets_lower_tiles(void **state)
{
    struct fixture *f = *state;
    struct sample *s = NEW(f->arena, struct sample);
    add_direct_result(s)->RESULT.l2.base = L2_BYTES - 2048;
    assert_true(tasks_add_missing_waits(f->arena, chip_find("m3"), s->tasks, 1, &f->diag));
    assert_int_equal(s->tasks[0].tile_height, 8);
}

static void the_manual_has_every_rule(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(fixture_run(f, "cat '%s/docs/internals/ordering.md'", SOURCE_DIR), 0);
    struct rule_text rule;
    for (size_t r = 0; order_rule_describe(r, &rule); r++)
        assert_contains(f->messages,
                        arena_printf(f->arena, "| `%s` | %s |", rule.name, rule.sentence));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_rule_refuses_and_names_the_wait),
        TEST(a_direct_result_that_lacks_room_gets_lower_tiles),
        TEST(the_manual_has_every_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
