/* Maximum pools of any window, against the plain reference, and the tasks that they take. */
#include "testsuite/common/trial.h"

/* The inputs are negative, so that a zero from the padding would show. */
static struct trial *pool_trial(struct fixture *f, struct shape shape, struct int_list kernel,
                                struct int_list stride, struct int_list padding)
{
    struct trial *t = trial_begin(f, 1);
    struct node *x = trial_input(t, shape, -60000, -1);
    struct attrs attrs = attrs_default(OP_MAX_POOL2D);
    attrs.window.kernel_size = kernel;
    attrs.window.stride = stride;
    attrs.window.padding = padding;
    graph_begin_layer(t->graph, "pool", NULL);
    trial_output(t, graph_add(t->graph, OP_MAX_POOL2D, &x, 1, &attrs));
    return t;
}

static void check_exactly(struct trial *t)
{
    trial_check(t, 0);
    arena_destroy(t->arena);
}

static void any_window_is_exact(void **state)
{
    struct trial *dice = trial_begin(*state, 7);
    for (int i = 0; i < 120; i++) {
        struct shape shape = SHAPE(1 + trial_below(dice, 2), 1 + trial_below(dice, 3), 1, 1);
        struct int_list kernel = {.count = 2};
        struct int_list stride = {.count = 2};
        struct int_list padding = {.count = 4};
        for (int side = 0; side < 2; side++) {
            int64_t taps = kernel.at[side] = 1 + trial_below(dice, i % 2 ? 5 : 14);
            stride.at[side] = 1 + trial_below(dice, i % 3 ? 2 : 8);
            int64_t before = padding.at[side] = trial_below(dice, taps);
            int64_t after = padding.at[2 + side] = trial_below(dice, taps);
            shape.dim[2 + side] = max64(taps - before - after, 1) + trial_below(dice, 40);
        }
        check_exactly(pool_trial(*state, shape, kernel, stride, padding));
    }
}

static void images_beyond_one_task_are_exact(void **state)
{
    const struct shape shapes[] = {SHAPE(1, 5, 450, 451), SHAPE(1, 1, 700, 1400),
                                   SHAPE(1, 1, 3, 33001), SHAPE(1, 1, 17000, 3),
                                   SHAPE(1, 70000, 2, 2)};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        check_exactly(pool_trial(*state, shapes[i], LIST(3, 2), LIST(2), LIST(1)));
}

static void a_window_takes_few_tasks(void **state)
{
    const struct {
        struct shape shape;
        int64_t kernel, stride;
        size_t tasks;
    } cases[] = {
        {SHAPE(1, 64, 112, 112), 3, 2, 1}, /* ResNet's */
        {SHAPE(1, 256, 20, 20), 5, 1, 1},
        {SHAPE(1, 256, 20, 20), 13, 1, 3}, /* the largest of YOLO's pyramid */
        {SHAPE(1, 16, 64, 64), 8, 8, 3},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t c = 0; c < chip_count(); c++) {
            struct trial *t = pool_trial(*state, cases[i].shape, LIST(cases[i].kernel),
                                         LIST(cases[i].stride), LIST((cases[i].kernel - 1) / 2));
            struct plan *plan = trial_plan(t, &(struct pass_options){.target = chip_at(c)});
            assert_int_equal(model_main(&plan->model)->programs->stream.task_count, cases[i].tasks);
            arena_destroy(t->arena);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(any_window_is_exact),
        TEST(images_beyond_one_task_are_exact),
        TEST(a_window_takes_few_tasks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
