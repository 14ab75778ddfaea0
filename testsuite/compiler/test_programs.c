/* Where values are kept, and how a graph is cut into programs. */
#include "passes/rewrite.h"
#include "testsuite/common/trial.h"

static struct plan *plan_for(struct trial *t, const struct chip *chip)
{
    return trial_plan(t, &(struct pass_options){.target = chip});
}

/* Without the passes that cut tensors, so that a chain's values stay whole. */
static struct plan *whole_plan_for(struct trial *t, const struct chip *chip)
{
    return trial_plan(t, &(struct pass_options){.target = chip, .backend_work = WORK_TILE});
}

static void check_whole(struct trial *t)
{
    for (size_t c = 0; c < chip_count(); c++) {
        trial_run(t, &(struct pass_options){.target = chip_at(c), .backend_work = WORK_TILE});
        trial_compare(t, false, 0.001, 0);
    }
}

static struct trial *chain(struct fixture *f, struct shape shape, int length)
{
    struct trial *t = trial_begin(f, 1);
    struct node *x = trial_input(t, shape, -1, 1);
    for (int i = 0; i < length; i++)
        x = make_multiple(t->graph, x, i % 2 ? -2 : 0.5);
    trial_output(t, x);
    return t;
}

static void values_stay_in_l2_only_if_they_fit(void **state)
{
    struct trial *small = chain(*state, SHAPE(8, 100, 100), 3);
    struct trial *large = chain(*state, SHAPE(8, 400, 400), 3);
    for (size_t c = 0; c < chip_count(); c++) {
        const struct chip *chip = chip_at(c);
        assert_int_equal(model_main(&plan_for(small, chip)->model)->programs->scratch_bytes, 0);
        assert_true(model_main(&whole_plan_for(large, chip)->model)->programs->scratch_bytes >
                    L2_BYTES);
    }
    check_whole(large);
}

static int64_t scratch_bytes(const struct plan *plan)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < model_main(&plan->model)->program_count; i++)
        bytes = max64(bytes, model_main(&plan->model)->programs[i].scratch_bytes);
    return bytes;
}

/* Each step needs its source and its result, and no more. */
static void a_chain_takes_two_places_in_scratch(void **state)
{
    struct trial *run = chain(*state, SHAPE(8, 400, 384), 6);
    struct trial *deep = chain(*state, SHAPE(64, 512, 1024), 120);
    for (size_t c = 0; c < chip_count(); c++) {
        assert_int_equal(scratch_bytes(whole_plan_for(run, chip_at(c))), 2 * 8 * 400 * 384 * 2);
        const struct plan *plan = whole_plan_for(deep, chip_at(c));
        assert_true(model_main(&plan->model)->program_count > 1);
        assert_int_equal(scratch_bytes(plan), 2 * 64 * MIB);
    }
    check_whole(run);
}

static void many_values_do_not_cut_a_program(void **state)
{
    struct trial *t = chain(*state, SHAPE(64, 512, 1024), 24); /* 1.5 GiB in all */
    assert_int_equal(model_main(&plan_for(t, chip_default())->model)->program_count, 1);
}

static const struct plan *plan_causal_layers(struct fixture *f, const struct chip *chip, int depth)
{
    struct trial *t = trial_begin(f, 1);
    struct node *x = graph_input(t->graph, SHAPE(1, 4, 640, 64));
    struct attrs attrs = attrs_default(OP_ATTENTION);
    attrs.attention.is_causal = true;
    for (int i = 0; i < depth; i++)
        x = graph_add(t->graph, OP_ATTENTION, (struct node *[]){x, x, x}, 3, &attrs);
    trial_output(t, x);
    return plan_for(t, chip);
}

static void depth_adds_neither_scratch_nor_masks(void **state)
{
    for (size_t c = 0; c < chip_count(); c++) {
        const struct plan *shallow = plan_causal_layers(*state, chip_at(c), 4);
        const struct plan *deep = plan_causal_layers(*state, chip_at(c), 16);
        /* Which small values stay in L2 can differ. */
        assert_in_range(scratch_bytes(deep), 1, scratch_bytes(shallow) + L2_BYTES);
        assert_int_equal(model_main(&deep->model)->programs->constant_bytes,
                         model_main(&shallow->model)->programs->constant_bytes);
    }
}

static void a_chain_of_layers_is_staged_once(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct node *x = trial_input(t, SHAPE(20, 96), -1, 1);
    for (int i = 0; i < 5; i++) {
        struct node *in[] = {x, trial_weights(t, SHAPE(96, 96)), trial_weights(t, SHAPE(96))};
        x = make_unary(t->graph, OP_RELU, graph_add(t->graph, OP_LINEAR, in, 3, NULL));
    }
    trial_output(t, x);
    for (size_t chip = 0; chip < chip_count(); chip++)
        assert_int_equal(
            model_main(&plan_for(t, chip_at(chip))->model)->programs->stream.task_count, 1 + 5);
}

static void batch_norm_folds_into_the_layer_before(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct graph *g = t->graph;
    struct node *x = make_binary(g, OP_CONV2D, trial_input(t, SHAPE(1, 5, 9, 9), -1, 1),
                                 trial_weights(t, SHAPE(16, 5, 3, 3)));
    struct node *in[] = {x, trial_weights(t, SHAPE(16)),
                         make_unary(g, OP_EXP, trial_weights(t, SHAPE(16))),
                         trial_weights(t, SHAPE(16)), trial_weights(t, SHAPE(16))};
    trial_output(t, make_unary(g, OP_RELU, graph_add(g, OP_BATCH_NORM, in, 5, NULL)));
    assert_int_equal(model_main(&plan_for(t, chip_find("m1"))->model)->programs->stream.task_count,
                     1);
    trial_check(t, 0.003);
}

static void more_tensors_than_slots_take_more_programs(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct node *sum = trial_input(t, SHAPE(3, 40), -1, 1);
    trial_input(t, SHAPE(2), 0, 1); /* never read */
    for (int i = 0; i < 70; i++) {
        sum = make_binary(t->graph, OP_MAXIMUM, sum, trial_input(t, SHAPE(3, 40), -1, 1));
        if (i % 10 == 9)
            trial_output(t, sum);
    }
    assert_int_equal(model_main(&plan_for(t, chip_find("m1"))->model)->program_count, 3);
    trial_check(t, 0);
}

static void more_tasks_than_one_submission_takes(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct node *x = trial_input(t, SHAPE(MAX_TASKS / 3 + 9, 2, 1, 2), -1, 1);
    trial_output(t, make_binary(t->graph, OP_CONV2D, x, trial_weights(t, SHAPE(2, 2, 1, 2))));
    assert_int_equal(model_main(&plan_for(t, chip_find("m3"))->model)->program_count, 2);
    trial_run(t, &(struct pass_options){.target = chip_find("m3")});
    trial_compare(t, false, 0.002, 0);
}

static void large_weights_and_long_runs_are_cut(void **state)
{
    static const struct {
        int64_t rows, width, layers;
    } cases[] = {{1, 16384, 12}, {8192, 2048, 24}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trial *t = trial_begin(*state, 1);
        struct node *x = graph_input(t->graph, SHAPE(cases[i].rows, cases[i].width));
        for (int64_t j = 0; j < cases[i].layers; j++)
            x = make_binary(t->graph, OP_LINEAR, x,
                            trial_weights(t, SHAPE(cases[i].width, cases[i].width)));
        trial_output(t, x);
        const struct model *model = &plan_for(t, chip_find("m1"))->model;
        assert_true(model_main(model)->program_count > 1);
        for (size_t j = 0; j < model_main(model)->program_count; j++)
            assert_true(model_main(model)->programs[j].constant_bytes +
                            model_main(model)->programs[j].scratch_bytes <
                        ADDRESS_WINDOW_BYTES);
    }
}

static void an_input_or_a_constant_can_be_an_output(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct node *x = trial_input(t, SHAPE(3, 5), -1, 1);
    trial_output(t, x);
    trial_output(t, x);
    trial_output(t, graph_fill(t->graph, SHAPE(2, 3), 1.5));
    trial_check(t, 0);
}

static void a_tensor_too_large_to_address_is_refused(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "m.ang", "input x: [50000, 50000]\noutput y = relu(x)\n");
    assert_int_equal(fixture_run(f, "anecc m.ang --dry-run"), 1);
    assert_contains(f->messages, "m.ang:2:");
    assert_contains(f->messages, "more than 2 GiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(values_stay_in_l2_only_if_they_fit),
        TEST(a_chain_takes_two_places_in_scratch),
        TEST(many_values_do_not_cut_a_program),
        TEST(depth_adds_neither_scratch_nor_masks),
        TEST(a_chain_of_layers_is_staged_once),
        TEST(batch_norm_folds_into_the_layer_before),
        TEST(more_tensors_than_slots_take_more_programs),
        TEST(more_tasks_than_one_submission_takes),
        TEST(large_weights_and_long_runs_are_cut),
        TEST(an_input_or_a_constant_can_be_an_output),
        TEST(a_tensor_too_large_to_address_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
