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
        .target = chip_find(target), .alias = ALIAS_OFF, .table_activations = true};
    trial_output(t, y);
    if (run) {
        trial_run(t, &options);
        trial_compare(t, false, 0.005, 0);
    }
    const struct plan *plan = trial_plan(t, &options);
    return (struct compiled){plan->programs[0].tasks,
                             model_main(&plan->model)->programs[0].stream.task_count};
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

static struct node *convolve(struct trial *t, struct node *x, struct shape kernel, int64_t stride)
{
    struct attrs attrs = attrs_default(OP_CONV2D);
    attrs.window.groups = x->shape.dim[1] / kernel.dim[1];
    attrs.window.stride = LIST(stride, stride);
    struct node *in[] = {x, trial_weights(t, kernel), trial_weights(t, SHAPE(kernel.dim[0]))};
    return graph_add(t->graph, OP_CONV2D, in, 3, &attrs);
}

static void groups_share_a_task_while_their_weights_fit(void **state)
{
    static const struct {
        int64_t groups, inputs, outputs, tasks, together;
    } cases[] = {
        {3, 5, 16, 1, 3},    {2, 7, 304, 1, 2}, {5, 144, 112, 2, 3},
        {2, 160, 192, 2, 1}, {3, 5, 8, 3, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trial *t = trial_begin(*state, i);
        int64_t groups = cases[i].groups;
        struct node *x = trial_input(t, SHAPE(1, groups * cases[i].inputs, 5, 11), -1, 1);
        struct node *y = convolve(t, x, SHAPE(groups * cases[i].outputs, cases[i].inputs, 3, 3), 1);
        struct compiled c = finish(t, "m1", y, true);
        assert_int_equal(c.count, cases[i].tasks);
        assert_int_equal(c.tasks[c.count - 1].groups, cases[i].together);
        assert_int_equal(c.tasks[c.count - 1].out_channels, cases[i].outputs);
        arena_destroy(t->arena);
    }
}

/* With a table, a batch, and an image that stays in L2 between the layers or is too large to. */
static void grouped_layers_chain(void **state)
{
    const struct shape images[] = {SHAPE(2, 12, 9, 7), SHAPE(1, 12, 3, 3), SHAPE(1, 12, 300, 210)};
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        struct trial *t = trial_begin(*state, i);
        struct node *y = convolve(t, trial_input(t, images[i], -1, 1), SHAPE(48, 4, 2, 3), 1);
        y = graph_add(t->graph, OP_TANH, &y, 1, NULL);
        trial_output(t, convolve(t, y, SHAPE(32, 24, 1, 1), 1));
        trial_check(t, 0.01);
        arena_destroy(t->arena);
    }
}

static void grouped_layers_of_any_shape_are_right(void **state)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct trial *t = trial_begin(*state, seed);
        struct attrs attrs = attrs_default(OP_CONV2D);
        attrs.window.groups = 2 + trial_below(t, 4);
        attrs.window.padding.count = 4;
        struct shape kernel = {4, {attrs.window.groups * CORE_COUNT}}, image = {4, {1}};
        kernel.dim[0] *= 1 + trial_below(t, 3);
        kernel.dim[1] = 2 + trial_below(t, 9);
        image.dim[0] += trial_below(t, 2);
        image.dim[1] = attrs.window.groups * kernel.dim[1];
        for (int side = 0; side < 2; side++) {
            kernel.dim[2 + side] = 1 + trial_below(t, 4);
            image.dim[2 + side] = kernel.dim[2 + side] + trial_below(t, seed % 2 ? 2 : 40);
            attrs.window.padding.at[side] = attrs.window.padding.at[2 + side] = trial_below(t, 3);
        }
        struct node *in[] = {trial_input(t, image, -1, 1), trial_weights(t, kernel)};
        trial_output(t, graph_add(t->graph, OP_CONV2D, in, 2, &attrs));
        trial_check(t, 0.005);
        arena_destroy(t->arena);
    }
}

static void a_large_image_passes_through_l2_a_unit_at_a_time(void **state)
{
    for (int64_t stride = 1; stride <= 2; stride++) {
        struct trial *t = trial_begin(*state, 1);
        struct node *x = trial_input(t, SHAPE(1, 96, 171, 60), -1, 1);
        struct compiled c = finish(t, "m1", convolve(t, x, SHAPE(16, 96, 1, 1), stride), true);
        const struct port *ports = c.tasks[0].ports;
        assert_int_equal(c.count, 1);
        assert_int_equal(c.tasks[0].tile_height, 2 * stride);
        assert_int_equal(ports[PORT_RESULT].l2.base,
                         2 * stride * stride * ports[PORT_SOURCE1].l2.strides.row);
        arena_destroy(t->arena);
    }
}

static void a_large_result_passes_through_l2_in_tiles(void **state)
{
    static const struct {
        int64_t inputs, side, outputs, kernel, stride, tile_height;
    } cases[] = {{2, 56, 320, 1, 1, 16}, {1, 224, 96, 3, 2, 56}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t side = cases[i].side, kernel = cases[i].kernel;
        struct trial *t = trial_begin(*state, 1);
        struct node *x = trial_input(t, SHAPE(1, cases[i].inputs, side, side), -1, 1);
        struct shape weight = SHAPE(cases[i].outputs, cases[i].inputs, kernel, kernel);
        struct compiled c = finish(t, "m1", convolve(t, x, weight, cases[i].stride), true);
        assert_int_equal(c.count, 1);
        assert_int_equal(c.tasks[0].tile_height, cases[i].tile_height);
        arena_destroy(t->arena);
    }
}

static void a_large_sum_passes_through_l2_a_patch_at_a_time(void **state)
{
    static const char *const targets[] = {"m1", "m3"};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        struct trial *t = trial_begin(*state, 1);
        struct node *x = trial_input(t, SHAPE(1, 512, 30, 28), -1, 1);
        struct node *in[] = {x, trial_input(t, x->shape, -1, 1)};
        struct compiled c = finish(t, targets[i], graph_add(t->graph, OP_ADD, in, 2, NULL), true);
        assert_int_equal(c.count, 1);
        assert_int_equal(c.tasks[0].tile_height, 8);
        arena_destroy(t->arena);
    }
}

static struct compiled residual(struct fixture *f, const char *target, enum op op, bool is_output)
{
    struct trial *t = trial_begin(f, 1);
    struct node *x = trial_input(t, SHAPE(1, 200, 1, 1), -2, 2);
    struct node *in[] = {x, graph_add(t->graph, op, &x, 1, NULL)};
    if (is_output)
        trial_output(t, in[1]);
    return finish(t, target, graph_add(t->graph, OP_ADD, in, 2, NULL), true);
}

static void a_sum_rectifies_its_second_operand(void **state)
{
    struct compiled c = residual(*state, "m1", OP_RELU, false);
    assert_int_equal(c.count, 1);
    assert_true(c.tasks[0].second_relu);
    assert_int_equal(residual(*state, "m1", OP_RELU, true).count, 2);
    assert_int_equal(residual(*state, "m3", OP_RELU, false).count, 1);
}

static struct node *rectified_sum(struct trial *t, struct node *a, struct node *b)
{
    struct node *sum = graph_add(t->graph, OP_ADD, (struct node *[]){a, b}, 2, NULL);
    return graph_add(t->graph, OP_RELU, &sum, 1, NULL);
}

static void a_sum_rectifies_its_result(void **state)
{
    enum { ALONE, SUM_IS_OUTPUT, FEEDS_A_SUM, ON_M3, CASES };
    for (int i = ALONE; i < CASES; i++) {
        struct trial *t = trial_begin(*state, 1);
        struct node *x = trial_input(t, SHAPE(1, 24, 7, 9), -2, 2);
        struct node *y = rectified_sum(t, x, trial_input(t, x->shape, -2, 2));
        if (i == SUM_IS_OUTPUT)
            trial_output(t, y->inputs[0]);
        if (i == FEEDS_A_SUM)
            y = rectified_sum(t, x, y);
        struct compiled c = finish(t, i == ON_M3 ? "m3" : "m1", y, true);
        assert_int_equal(c.count, i == ALONE || i == ON_M3 ? 1 : 2);
        assert_int_equal(c.tasks[c.count - 1].pe.relu, i != SUM_IS_OUTPUT);
    }
}

static void an_activation_leaves_transposing_to_a_copy(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct node *x = trial_input(t, SHAPE(40, 96), -2, 2);
    struct node *in[] = {graph_add(t->graph, OP_TANH, &x, 1, NULL),
                         trial_weights(t, SHAPE(48, 96))};
    struct compiled c = finish(t, "m1", graph_add(t->graph, OP_LINEAR, in, 2, NULL), true);
    assert_int_equal(c.count, 3);
    assert_false(c.tasks[0].ports[PORT_RESULT].transposed);
    assert_int_equal(c.tasks[1].ne.nonlinearity, NONLINEAR_NONE);
}

static void a_table_packs_a_vector_into_a_row_on_half_the_cores(void **state)
{
    struct compiled c = residual(*state, "m1", OP_TANH, false);
    assert_int_equal(c.count, 2);
    assert_true(c.tasks[0].ports[PORT_RESULT].transposed);
    assert_int_equal(c.tasks[0].ne.cores_log2, 3);

    for (int on_m3 = 0; on_m3 < 2; on_m3++) {
        struct trial *t = trial_begin(*state, 1);
        struct node *in[] = {trial_input(t, SHAPE(1, 96, 1, 1), -1, 1),
                             trial_input(t, SHAPE(1, 96, 1, 1), 1, 2)};
        c = finish(t, on_m3 ? "m3" : "m1", graph_add(t->graph, OP_DIV, in, 2, NULL), true);
        assert_int_equal(c.tasks[0].ne.cores_log2, 3 + on_m3);
        assert_int_equal(c.tasks[0].header.debug_events & EVENTS_WORK,
                         on_m3 ? EVENTS_EXPONENT_TABLE : EVENTS_WORK);
    }
}

static void a_transposed_operand_beyond_l2_is_interleaved_too(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct node *in[] = {trial_input(t, SHAPE(4, 1024), -1, 1),
                         trial_input(t, SHAPE(1088, 1024), -1, 1)};
    struct attrs attrs = attrs_default(OP_PERMUTE);
    attrs.order = LIST(1, 0);
    in[1] = graph_add(t->graph, OP_PERMUTE, &in[1], 1, &attrs);
    struct compiled c = finish(t, "m1", graph_add(t->graph, OP_MATMUL, in, 2, NULL), true);
    assert_int_equal(c.count, 2);
    assert_int_equal(c.tasks[1].ports[PORT_SOURCE1].dma.interleave, 8);
}

static void a_patch_of_several_rows_holds_256_elements(void **state)
{
    for (int width_log2 = 5; width_log2 <= 8; width_log2++) {
        struct trial *t = trial_begin(*state, 1);
        struct node *x = trial_input(t, SHAPE(1, 3, 40, 1 << width_log2), -1, 1);
        struct node *in[] = {x, trial_input(t, x->shape, -1, 1)};
        struct compiled c = finish(t, "m1", graph_add(t->graph, OP_MUL, in, 2, NULL), true);
        assert_int_equal(c.tasks[0].pe.patch_width_log2, width_log2);
        assert_int_equal(c.tasks[0].pe.patch_height_log2, 8 - width_log2);
    }
}

static void long_ragged_rows_are_summed_a_line_at_a_time(void **state)
{
    for (int64_t width = 192; width <= 193; width++) {
        bool ragged = width % 32;
        struct trial *t = trial_begin(*state, 1);
        struct node *x = trial_input(t, SHAPE(1, 3, 21, width), -1, 1);
        struct node *in[] = {x, trial_input(t, x->shape, -1, 1)};
        struct compiled c = finish(t, "m1", graph_add(t->graph, OP_ADD, in, 2, NULL), true);
        assert_int_equal(c.tasks[0].pe.patch_width_log2, ragged ? 5 : 8);
        assert_int_equal(c.tasks[0].pe.patch_height_log2, ragged ? 3 : 0);
        assert_int_equal(c.tasks[0].ports[PORT_RESULT].l2.unbuffered, !ragged);

        t = trial_begin(*state, 1);
        x = trial_input(t, x->shape, -1, 1);
        c = finish(t, "m1", graph_add(t->graph, OP_TANH, &x, 1, NULL), true);
        assert_true(c.tasks[0].ports[PORT_RESULT].l2.unbuffered);
    }
}

static void a_transposition_is_buffered_if_either_side_is_ragged(void **state)
{
    for (int i = 0; i < 4; i++) {
        int64_t rows = i & 1 ? 70 : 96, columns = i & 2 ? 150 : 160;
        struct trial *t = trial_begin(*state, 1);
        struct node *x = trial_input(t, SHAPE(1, rows, columns), -1, 1);
        struct attrs swap = {.order = {3, {0, 2, 1}}};
        struct compiled c = finish(t, "m1", graph_add(t->graph, OP_PERMUTE, &x, 1, &swap), true);
        assert_int_equal(c.tasks[0].ports[PORT_RESULT].l2.unbuffered, i == 0);
    }
}

/* With operands that are broadcast or constant, and tensors that L2 cannot hold. */
static void arithmetic_on_long_ragged_rows_is_right(void **state)
{
    for (uint64_t seed = 0; seed < 32; seed++) {
        struct trial *t = trial_begin(*state, seed);
        struct shape whole = SHAPE(1, 1, 2, 129);
        for (int axis = 0; axis < whole.rank; axis++)
            whole.dim[axis] += trial_below(t, SHAPE(2, 9, 20, 300).dim[axis]);
        if (seed % 16 == 15)
            whole = SHAPE(1, 40, 330, 131);
        struct shape part = whole;
        for (int axis = 0; axis < part.rank; axis++)
            part.dim[axis] = seed >> axis & 1 ? whole.dim[axis] : 1;
        struct node *in[2] = {trial_input(t, whole, -1, 1)};
        in[1] = seed < 16 ? trial_input(t, part, -1, 1) : trial_weights(t, part);
        in[0] = graph_add(t->graph, OP_MUL, in, 2, NULL);
        trial_output(t, graph_add(t->graph, OP_SUB, in, 2, NULL));
        trial_check(t, 0.002);
        arena_destroy(t->arena);
    }
}

static void the_depth_stride_stays_that_of_an_item(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct node *x = trial_input(t, SHAPE(1, 24, 5, 9), -1, 1);
    struct attrs attrs = attrs_default(OP_AMAX);
    attrs.reduce.dims = LIST(3);
    attrs.reduce.keepdim = true;
    struct compiled c = finish(t, "m1", graph_add(t->graph, OP_AMAX, &x, 1, &attrs), true);
    assert_int_equal(c.tasks[0].groups, 5);
    assert_int_equal(c.tasks[0].ports[PORT_SOURCE1].dma.strides.group, DMA_ALIGNMENT);
    assert_int_equal(c.tasks[0].ports[PORT_SOURCE1].dma.strides.depth, 24 * 5 * DMA_ALIGNMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_convolution_is_cut_to_fill_kernel_memory),
        TEST(a_layer_on_16_or_32_rows_runs_as_an_image),
        TEST(a_matrix_beyond_l2_is_interleaved_in_scratch),
        TEST(rows_are_padded_only_where_banks_would_clash),
        TEST(an_image_is_divided_by_a_number_with_gains),
        TEST(groups_share_a_task_while_their_weights_fit),
        TEST(grouped_layers_chain),
        TEST(grouped_layers_of_any_shape_are_right),
        TEST(a_large_image_passes_through_l2_a_unit_at_a_time),
        TEST(a_large_result_passes_through_l2_in_tiles),
        TEST(a_large_sum_passes_through_l2_a_patch_at_a_time),
        TEST(a_sum_rectifies_its_second_operand),
        TEST(a_sum_rectifies_its_result),
        TEST(an_activation_leaves_transposing_to_a_copy),
        TEST(a_table_packs_a_vector_into_a_row_on_half_the_cores),
        TEST(a_transposed_operand_beyond_l2_is_interleaved_too),
        TEST(a_patch_of_several_rows_holds_256_elements),
        TEST(long_ragged_rows_are_summed_a_line_at_a_time),
        TEST(a_transposition_is_buffered_if_either_side_is_ragged),
        TEST(arithmetic_on_long_ragged_rows_is_right),
        TEST(the_depth_stride_stays_that_of_an_item),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
