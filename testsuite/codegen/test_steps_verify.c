/* Breaks sound steps in one way at a time, and expects the verifier to name that fault. */
#include "testsuite/common/testing.h"

#include "codegen/plan.h"

/* The steps, in order. */
enum { TRANSPOSE, LINEAR, TANH, ADD, STEP_COUNT };

static const char source[] = "graph \"g\"\n"
                             "%0 = input() -> [40, 64] in \"x\"\n"
                             "%1 = constant() random=1 -> [16, 64] in \"w\"\n"
                             "%2 = linear(%0, %1) -> [40, 16] in \"fc\"\n"
                             "%3 = tanh(%2) -> [40, 16] in \"t\"\n"
                             "%4 = add(%2, %3) -> [40, 16] in \"sum\"\n"
                             "%5 = permute(%4) dims=[1, 0] -> [16, 40] in \"y\"\n"
                             "output \"y\" %5\n";

static struct step_list sound_steps(struct fixture *f)
{
    const struct graph *graph = graph_parse(f->arena, source, "g", &f->diag);
    if (!graph)
        fail_msg("%s", f->messages);
    const struct step_list *list = plan_steps(graph, chip_default());
    assert_non_null(list);
    assert_int_equal(list->step_count, STEP_COUNT);
    f->messages[0] = '\0';
    return *list;
}

#define STEP(index) (list.steps[index])
#define SOURCE(index) (STEP(index)->operands[PORT_SOURCE1])
#define RESULT(index) (STEP(index)->operands[PORT_RESULT])

#define assert_refused(damage, fault)                                                              \
    do {                                                                                           \
        struct fixture *f = *state;                                                                \
        struct step_list list = sound_steps(f);                                                    \
        (damage);                                                                                  \
        assert_false(steps_verify(&list));                                                         \
        assert_contains(f->messages, fault);                                                       \
    } while (0)

static void a_fault_names_its_step_and_layer(void **state)
{
    assert_refused(SOURCE(TANH).offset = 1, "internal error: step 2, of 't', has");
    assert_refused(STEP(TANH)->origin.layer = list.layer_count, "step 2 has no layer");
}

static void ports_must_suit_the_task(void **state)
{
    assert_refused(STEP(ADD)->operands[PORT_SOURCE2].buffer = NULL, "wrong number of operands");
    assert_refused(STEP(TANH)->operands[PORT_SOURCE2] = SOURCE(TANH), "wrong number of operands");
    assert_refused(SOURCE(TANH).buffer = &(struct buffer){0}, "not in the list");
    assert_refused(STEP(TANH)->kernel_buffer = &(struct buffer){.id = 99}, "not in the list");
}

static void operands_must_be_addressable(void **state)
{
    assert_refused(SOURCE(TANH).dim[AXIS_LOOP] = 2, "should have looped over");
    assert_refused(SOURCE(TANH).stride[AXIS_W] = 2, "width is not contiguous");
    assert_refused(SOURCE(TANH).offset = 8, "do not start on 64 bytes");
    assert_refused(SOURCE(TANH).stride[AXIS_C] = 40, "do not start on 64 bytes");
}

static void operands_must_lie_in_their_buffers(void **state)
{
    assert_refused(SOURCE(TANH).dim[AXIS_C]++, "beyond its buffer");
    assert_refused(SOURCE(TANH).offset = -LINE_VALUES, "beyond its buffer");
    assert_refused(RESULT(ADD).offset = LINE_VALUES, "beyond its buffer");
    assert_refused(SOURCE(TANH).dim[AXIS_H] = 0, "is empty");
}

static void weights_must_suit_the_task(void **state)
{
    assert_refused(STEP(LINEAR)->kernel = NULL, "wrong number of kernels");
    assert_refused(STEP(LINEAR)->kernel_buffer = SOURCE(LINEAR).buffer, "wrong number of kernels");
    assert_refused(STEP(ADD)->kernel = STEP(LINEAR)->kernel, "wrong number of kernels");
    assert_refused(STEP(TANH)->table = NULL, "wrong number of tables");
    assert_refused(STEP(LINEAR)->table = STEP(TANH)->table, "wrong number of tables");
}

static void values_must_flow_forwards(void **state)
{
    assert_refused(SOURCE(TANH) = RESULT(TANH), "nothing has written");
    assert_refused(SOURCE(TANH) = RESULT(ADD), "nothing has written");
    assert_refused(RESULT(TANH) = SOURCE(TRANSPOSE), "writes an input or a constant");
    assert_refused(RESULT(TANH).buffer->kind = BUFFER_CONSTANT, "writes an input or a constant");
    assert_refused(list.step_count--, "no step writes the output 'y'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_fault_names_its_step_and_layer), TEST(ports_must_suit_the_task),
        TEST(operands_must_be_addressable),     TEST(operands_must_lie_in_their_buffers),
        TEST(weights_must_suit_the_task),       TEST(values_must_flow_forwards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
