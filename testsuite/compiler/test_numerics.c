/* The places where fp16 goes wrong without a word. */
#include <math.h>

#include "passes/rewrite.h"
#include "support/fp16.h"
#include "testsuite/common/trial.h"

static struct node *apply(struct trial *t, enum op op, struct node *x, const struct attrs *attrs)
{
    graph_begin_layer(t->graph, op_name(op), NULL);
    return graph_add(t->graph, op, &x, 1, attrs);
}

/* Each row is `centre + spread * noise`, with `first` as its first value unless that is 0. */
static const struct {
    double centre, spread, first;
} hard_rows[] = {
    {300, 0, 0},     {0, 0, 0},          {0, 1, 60000},     {0, 0, -65504}, {0, 65504, 0},
    {65504, 0, 0},   {-65504, 0, 65504}, {60000, 100, 0},   {1000, 1, 0},   {1000, 0, 1000.5},
    {0, 1, 0},       {0, 1e-3, 0},       {0, 1e-5, 0},      {0, 3e-7, 0},   {1e-4, 1e-6, 0},
    {0, 0, 0x1p-24}, {0, 1e-4, 300},     {20000, 20000, 0},
};

static struct node *hard_input(struct trial *t, int64_t rows, int64_t first_row, int64_t length)
{
    struct node *x = trial_input(t, SHAPE(rows, length), -1, 1);
    for (int64_t row = 0; row < rows; row++) {
        float *values = t->inputs[t->input_count - 1] + row * length;
        size_t kind = (size_t)(first_row + row);
        for (int64_t i = 0; i < length; i++)
            values[i] =
                (float)fp16_round(hard_rows[kind].centre + hard_rows[kind].spread * values[i]);
        values[0] = hard_rows[kind].first != 0 ? (float)hard_rows[kind].first : values[0];
    }
    return x;
}

static void norms_are_right_in_every_row(void **state)
{
    static const double epsilons[] = {1e-5, 1e-6, 1e-12, 1e-20, 1e-40, 1};
    static const int64_t lengths[] = {2, 77, 2048, 20011};
    for (enum op op = OP_LAYER_NORM; op <= OP_RMS_NORM; op++) {
        for (size_t i = 0; i < COUNT_OF(epsilons); i++) {
            struct trial *t = trial_begin(*state, i);
            struct attrs attrs = attrs_default(op);
            attrs.norm.eps = epsilons[i];
            for (size_t j = 0; j < COUNT_OF(lengths); j++)
                trial_output(
                    t, apply(t, op, hard_input(t, COUNT_OF(hard_rows), 0, lengths[j]), &attrs));
            for (int64_t row = 0; row < 3; row++)
                trial_output(t, apply(t, op, hard_input(t, 1, row, 2048), &attrs));
            trial_check_rows(t, 0.005);
            assert_null(t->first_overflow);
            arena_destroy(t->arena);
        }
    }
}

static void softmax_is_right_in_every_row(void **state)
{
    static const int64_t lengths[] = {1, 3, 77, 1000, 5003, 70001};
    struct trial *t = trial_begin(*state, 1);
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        trial_output(t,
                     apply(t, OP_SOFTMAX, hard_input(t, COUNT_OF(hard_rows), 0, lengths[i]), NULL));
    trial_check_rows(t, 0.005);
    assert_null(t->first_overflow);
}

static void means_of_large_values_fit(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct attrs pool = attrs_default(OP_AVG_POOL2D);
    trial_output(t, apply(t, OP_MEAN, trial_input(t, SHAPE(3, 5, 20000), 50000, 65504), NULL));
    for (int64_t size = 2; size <= 10; size += 4) {
        pool.window.kernel_size = LIST(size);
        trial_output(t,
                     apply(t, OP_AVG_POOL2D, trial_input(t, SHAPE(3, 20, 20), 5e4, 65e3), &pool));
    }
    trial_check(t, 0.003);
}

/* One key has most of the weight. Each of the rest has a denormal share, and they matter. */
static void thousands_of_faint_keys_count(void **state)
{
    const int64_t keys = 6000;
    for (int spelt_out = 0; spelt_out < 2; spelt_out++) {
        struct trial *t = trial_begin(*state, 1);
        struct node *in[] = {trial_input(t, SHAPE(1, 2, 1), 1, 1),
                             trial_input(t, SHAPE(1, keys, 1), 0, 0),
                             trial_input(t, SHAPE(1, keys, 8), 20000, 60000)};
        t->inputs[1][0] = 10;
        for (int i = 0; i < 8; i++)
            t->inputs[2][i] = 0;
        struct graph *g = t->graph;
        struct node *scores = make_binary(g, OP_MATMUL, in[0], make_transpose(g, in[1]));
        trial_output(t, spelt_out
                            ? make_binary(g, OP_MATMUL, apply(t, OP_SOFTMAX, scores, NULL), in[2])
                            : graph_add(g, OP_ATTENTION, in, 3, NULL));
        trial_check(t, 0.01);
    }
}

static void masks_beyond_fp16_saturate(void **state)
{
    static const float mask[] = {0, -1e9F, 0, -INFINITY, 0};
    struct trial *t = trial_begin(*state, 1);
    struct graph *g = t->graph;
    struct node *in[] = {trial_input(t, SHAPE(2, 5, 8), -6, 6),
                         trial_input(t, SHAPE(2, 5, 8), -2, 2),
                         trial_input(t, SHAPE(2, 5, 8), -1, 1), make_values(g, SHAPE(5), mask)};
    trial_output(t, graph_add(g, OP_ATTENTION, in, 4, NULL));

    struct node *hidden = trial_input(t, SHAPE(5), 0, 0);
    t->inputs[3][1] = 1;
    struct node *scores = trial_input(t, SHAPE(3, 5), -50, 50);
    struct node *bias = make_binary(g, OP_MUL, hidden, make_number(g, -1e9));
    trial_output(t, apply(t, OP_SOFTMAX, make_binary(g, OP_ADD, scores, bias), NULL));

    static const float drop[] = {0, 1, 1, 0, 0};
    struct node *penalty =
        make_binary(g, OP_MUL, make_values(g, SHAPE(5), drop), make_number(g, 1e9));
    trial_output(t, apply(t, OP_SOFTMAX, make_binary(g, OP_SUB, scores, penalty), NULL));
    trial_check(t, 0.01);
}

static void a_mask_with_other_uses_draws_a_warning(void **state)
{
    struct fixture *f = *state;
    struct trial *t = trial_begin(f, 1);
    struct node *x = trial_input(t, SHAPE(4, 4), -1, 1);
    struct node *mask = trial_input(t, SHAPE(4, 4), -1, 0);
    trial_output(t, graph_add(t->graph, OP_ATTENTION, (struct node *[]){x, x, x, mask}, 4, NULL));
    trial_check(t, 0.01);
    assert_string_equal(f->messages, "");
    trial_output(t, apply(t, OP_ABS, mask, NULL));
    trial_check(t, 0.01);
    assert_contains(f->messages, "is an attention mask and has other uses");
}

/* Every finite half, in rows of neighbours, so that each row is judged by values of its own size.
 */
static struct node *halves_between(struct trial *t, double low, double high)
{
    struct node *x = trial_input(t, SHAPE(2048, 32), 0, 0);
    for (uint32_t bits = 0; bits < 65536; bits++)
        t->inputs[t->input_count - 1][bits] =
            (float)fmin(fmax(fp16_to_float((uint16_t)bits), low), high);
    return x;
}

static void functions_hold_over_the_whole_range(void **state)
{
    static const struct {
        enum op op;
        double low, high, allowance;
    } functions[] = {
        {OP_SIGMOID, -FP16_MAX, FP16_MAX, 0.003}, {OP_TANH, -FP16_MAX, FP16_MAX, 1e-4},
        {OP_SILU, -FP16_MAX, FP16_MAX, 0.005},    {OP_GELU, -FP16_MAX, FP16_MAX, 0.002},
        {OP_SOFTPLUS, -FP16_MAX, FP16_MAX, 3e-4}, {OP_EXP, -FP16_MAX, 11, 0x1p-24},
        {OP_LOG, 0x1p-24, FP16_MAX, 3e-4},        {OP_SQRT, 0, FP16_MAX, 0},
        {OP_RSQRT, 0x1p-24, FP16_MAX, 0},         {OP_RECIPROCAL, 0x1p-15, FP16_MAX, 0x1p-24},
        {OP_RELU6, -FP16_MAX, FP16_MAX, 0},       {OP_LEAKY_RELU, -FP16_MAX, FP16_MAX, 0x1p-24},
        {OP_ELU, -FP16_MAX, FP16_MAX, 0x1p-23},
    };
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        struct trial *t = trial_begin(*state, 1);
        trial_output(t, apply(t, functions[i].op,
                              halves_between(t, functions[i].low, functions[i].high), NULL));
        for (size_t c = 0; c < chip_count(); c++) {
            const struct chip *chip = chip_at(c);
            trial_run(t, &(struct pass_options){.target = chip});
            trial_compare(t, true, 0.007, functions[i].allowance);
        }
        arena_destroy(t->arena);
    }
}

static void softplus_of_eleven_is_eleven(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    trial_output(t, apply(t, OP_SOFTPLUS, trial_input(t, SHAPE(1), 11, 11), NULL));
    for (int table = 0; table < 2; table++) {
        trial_run(t, &(struct pass_options){.target = chip_find("m1"), .table_activations = table});
        assert_true(t->results[0][0] == 11);
    }
}

static void small_gates_keep_their_precision(void **state)
{
    for (enum op op = OP_SILU; op <= OP_GELU; op += OP_GELU - OP_SILU) {
        struct trial *t = trial_begin(*state, 1);
        trial_output(t, apply(t, op, trial_input(t, SHAPE(999), -0.05, 0.05), NULL));
        trial_check(t, 0.003);
    }
}

static void factors_beyond_fp16_are_applied_in_steps(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct graph *g = t->graph;
    trial_output(t,
                 make_binary(g, OP_MUL, trial_input(t, SHAPE(99), 3e4, 6e4), make_number(g, 1e-7)));
    trial_output(t,
                 make_binary(g, OP_DIV, trial_input(t, SHAPE(99), 0, 1e-3), make_number(g, 1e-7)));
    trial_check(t, 0.002);
}

static void fusing_loses_no_small_gain_and_no_large_offset(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct graph *g = t->graph;
    for (enum op op = OP_ADD; op <= OP_MUL; op++) {
        struct node *y = make_binary(g, OP_LINEAR, trial_input(t, SHAPE(3, 500), -9, 9),
                                     trial_weights(t, SHAPE(16, 500)));
        trial_output(t, make_binary(g, op, y, graph_fill(g, SHAPE(16), op == OP_MUL ? 2e-4 : 5e4)));
    }
    trial_check(t, 0.003);
}

static void rearranging_is_exact(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct attrs pool = attrs_default(OP_MAX_POOL2D);
    pool.window.kernel_size = LIST(3);
    pool.window.stride = LIST(2);
    pool.window.padding = LIST(1);
    trial_output(t, apply(t, OP_MAX_POOL2D, trial_input(t, SHAPE(2, 3, 9, 14), -60000, -1), &pool));
    trial_output(t, make_slice(t->graph, trial_input(t, SHAPE(4, 101), 4097, 65504), 1, 7, 51));
    trial_output(t, make_slice(t->graph, trial_input(t, SHAPE(101), -1e-5, 1e-5), 0, 33, 60));
    trial_check(t, 0);
}

static void awkward_layers_are_right(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct attrs attrs = attrs_default(OP_CONV2D);
    attrs.window.stride = LIST(2);
    attrs.window.padding = LIST(1, 2);
    struct node *in[] = {trial_input(t, SHAPE(2, 5, 23, 18), -1, 1),
                         trial_weights(t, SHAPE(19, 5, 3, 5))};
    trial_output(t, graph_add(t->graph, OP_CONV2D, in, 2, &attrs));
    for (int64_t rows = 1; rows <= 3; rows += 2)
        trial_output(t, make_binary(t->graph, OP_LINEAR, trial_input(t, SHAPE(rows, 9), -1, 1),
                                    trial_weights(t, SHAPE(70003, 9))));
    trial_check(t, 0.002);
}

static void the_first_overflow_is_named(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct node *x = apply(t, OP_RELU, trial_input(t, SHAPE(8), 20, 30), NULL);
    trial_output(t, apply(t, OP_ABS, apply(t, OP_EXP, x, NULL), NULL));
    trial_run(t, &(struct pass_options){.target = chip_find("m3")});
    assert_string_equal(t->first_overflow, "exp");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(norms_are_right_in_every_row),
        TEST(softmax_is_right_in_every_row),
        TEST(means_of_large_values_fit),
        TEST(thousands_of_faint_keys_count),
        TEST(masks_beyond_fp16_saturate),
        TEST(a_mask_with_other_uses_draws_a_warning),
        TEST(functions_hold_over_the_whole_range),
        TEST(softplus_of_eleven_is_eleven),
        TEST(small_gates_keep_their_precision),
        TEST(factors_beyond_fp16_are_applied_in_steps),
        TEST(fusing_loses_no_small_gain_and_no_large_offset),
        TEST(rearranging_is_exact),
        TEST(awkward_layers_are_right),
        TEST(the_first_overflow_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
