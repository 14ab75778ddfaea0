/* Choices of Apple's compiler that only the wider public set of records shows
 * (github.com/joshuaswarren/mil-hwx-compiler, research/oracles). Each graph must take that form,
 * and still compute the right result. */
#include "testsuite/common/trial.h"

struct compiled {
    const struct task *tasks;
    size_t count;
};

static struct compiled finish(struct trial *t, const char *target, struct node *y, bool run)
{
    struct pass_options options = {
        .target = target_find(target), .alias = ALIAS_OFF, .table_activations = true};
    trial_output(t, y);
    if (run) {
        trial_run(t, &options);
        trial_compare(t, false, 0.005, 0);
    }
    const struct plan *plan = trial_plan(t, &options);
    return (struct compiled){plan->programs[0].tasks, plan->model.programs[0].stream.task_count};
}

static struct compiled linear(struct fixture *f, int64_t rows, int64_t inputs, int64_t outputs)
{
    struct trial *t = trial_begin(f, 1);
    struct node *in[] = {trial_input(t, SHAPE(rows, inputs), -1, 1),
                         trial_weights(t, SHAPE(outputs, inputs))};
    return finish(t, "m1", graph_add(t->graph, OP_LINEAR, in, 2, NULL), true);
}

static void a_convolution_is_cut_to_fill_kernel_memory(void **state)
{
    static const struct {
        int64_t inputs, outputs, piece, group_log2;
    } cases[] = {
        {64, 1024, 768, 4}, {128, 512, 256, 4}, {256, 256, 224, 4},
        {512, 128, 96, 3},  {1024, 128, 32, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trial *t = trial_begin(*state, i);
        struct node *in[] = {trial_input(t, SHAPE(1, cases[i].inputs, 14, 14), -1, 1),
                             trial_weights(t, SHAPE(cases[i].outputs, cases[i].inputs, 3, 3))};
        struct compiled c =
            finish(t, "m1", graph_add(t->graph, OP_CONV2D, in, 2, NULL), cases[i].piece == 96);
        assert_int_equal(c.count, ceil_div(cases[i].outputs, cases[i].piece));
        const struct task *last = &c.tasks[c.count - 1];
        assert_int_equal(last->out_channels, cases[i].piece);
        assert_int_equal(last->ne.group_log2, cases[i].group_log2);
        assert_int_equal(last->ports[PORT_RESULT].dma.offset, 0);
        arena_destroy(t->arena);
    }
}

static void a_layer_on_16_or_32_rows_runs_as_an_image(void **state)
{
    for (int64_t rows = 16; rows <= 32; rows *= 2) {
        struct compiled c = linear(*state, rows, 256, 512);
        assert_int_equal(c.count, 3);
        assert_int_equal(c.tasks[0].ports[PORT_SOURCE1].l2.strides.channel, 2048 / rows);
        assert_int_equal(c.tasks[1].in_width, 8);
        assert_int_equal(c.tasks[1].in_height, rows / 8);
    }
}

static void a_matrix_beyond_l2_is_interleaved_in_scratch(void **state)
{
    struct compiled c = linear(*state, 160, 8192, 96);
    assert_int_equal(c.count, 3);
    assert_int_equal(c.tasks[0].ports[PORT_RESULT].dma.interleave, 8);
    assert_int_equal(c.tasks[2].ports[PORT_SOURCE1].dma.interleave, 8);
    assert_int_equal(c.tasks[1].ports[PORT_RESULT].dma.offset, 0); /* first channels first */
}

static void rows_are_padded_only_where_banks_would_clash(void **state)
{
    const struct {
        struct shape shape;
        uint32_t row_stride;
    } cases[] = {
        {SHAPE(1, 64, 1, 1), 0x450},
        {SHAPE(1, 128, 16, 16), 0x1030},
        {SHAPE(1, 3, 224, 224), 0x300},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trial *t = trial_begin(*state, i);
        struct node *in[] = {trial_input(t, cases[i].shape, -1, 1),
                             trial_input(t, cases[i].shape, 1, 2)};
        struct compiled c = finish(t, "m3", graph_add(t->graph, OP_DIV, in, 2, NULL), true);
        assert_int_equal(c.tasks[0].ports[PORT_SOURCE1].l2.strides.row, cases[i].row_stride);
    }
}

static void an_image_is_divided_by_a_number_with_gains(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct node *in[] = {trial_input(t, SHAPE(1, 64, 1, 1), -1, 1),
                         graph_fill(t->graph, SHAPE(1), 3)};
    struct compiled c = finish(t, "m3", graph_add(t->graph, OP_DIV, in, 2, NULL), true);
    assert_int_equal(c.count, 1);
    assert_int_equal(c.tasks[0].type, TASK_PE_GAIN_OFFSET);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_convolution_is_cut_to_fill_kernel_memory),
        TEST(a_layer_on_16_or_32_rows_runs_as_an_image),
        TEST(a_matrix_beyond_l2_is_interleaved_in_scratch),
        TEST(rows_are_padded_only_where_banks_would_clash),
        TEST(an_image_is_divided_by_a_number_with_gains),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
