/* No rewrite of an operation with a constant may spoil a result that fp16 can hold. */
#include <math.h>

#include "ir/build.h"
#include "support/file.h"
#include "testsuite/common/trial.h"

enum { CHANNELS = 4, DEPTH = 8, ROWS = 3 };
enum form { NUMBER, FILL, VALUES, STORED, FORM_COUNT };

static struct node *stored(struct trial *t, const float *values)
{
    const char *name = arena_printf(t->arena, "c%zu", t->graph->node_count);
    struct source source = {
        .kind = SOURCE_FILE, .dtype = DTYPE_F32, .name = name, .path = fixture_path(t->f, name)};
    int64_t size;
    assert_true(
        file_replace(t->arena, source.path, values, CHANNELS * sizeof *values, &t->f->diag));
    source.fd = file_open(t->arena, source.path, &size, NULL, &t->f->diag);
    return graph_constant(t->graph, SHAPE(CHANNELS), &source);
}

/* Values from half of `value` up to it. */
static struct node *constant(struct trial *t, enum form form, double value)
{
    if (form == NUMBER || form == FILL)
        return graph_fill(t->graph, SHAPE(form == FILL ? CHANNELS : 1), value);
    float *values = NEW_ARRAY(t->arena, float, CHANNELS);
    for (int i = 0; i < CHANNELS; i++)
        values[i] = (float)(value * (1 - 0.125 * i));
    return form == STORED ? stored(t, values) : make_values(t->graph, SHAPE(CHANNELS), values);
}

/* From 2^low to 2^high, with each octave as likely as another. */
static double any_size(struct trial *t, double low, double high)
{
    return exp2(low + (high - low) * (double)trial_below(t, 4096) / 4096);
}

static struct node *input_near(struct trial *t, int64_t width, double size)
{
    return trial_input(t, SHAPE(ROWS, width), size / 2, size);
}

/* Sums of about `size`, from products well above the accumulator's step. */
static struct node *product(struct trial *t, double size, struct node *bias)
{
    double weight = any_size(t, -4, 0);
    struct node *x = input_near(t, DEPTH, size / DEPTH / weight);
    struct node *in[] = {x, graph_fill(t->graph, SHAPE(CHANNELS, DEPTH), weight), bias};
    return graph_add(t->graph, OP_LINEAR, in, bias ? 3 : 2, NULL);
}

static struct node *batch_norm(struct trial *t, struct node *x, enum form form, double variance,
                               double gain, double offset)
{
    struct node *in[5] = {x};
    const double values[] = {0, variance, gain, offset};
    for (int i = 0; i < 4; i++)
        in[1 + i] = constant(t, form, values[i]);
    return graph_add(t->graph, OP_BATCH_NORM, in, 5, NULL);
}

/* The result has about the size `result`, and the constant whatever that takes. */
static struct node *random_case(struct trial *t)
{
    struct graph *g = t->graph;
    double result = any_size(t, -12, 13.9);
    enum form form = (enum form)trial_below(t, FORM_COUNT);
    double sign = trial_below(t, 2) ? 1 : -1;
    bool summed = trial_below(t, 2);
    double size = summed ? any_size(t, 0, 14.9) : any_size(t, -14, 15.9);
    struct node *x = summed ? product(t, size, NULL) : input_near(t, CHANNELS, size);
    switch (trial_below(t, 6)) {
    case 0:
        return make_binary(g, OP_MUL, x, constant(t, form, sign * result / size));
    case 1:
        return make_binary(g, OP_DIV, x, constant(t, form, sign * size / result));
    case 2:
        return make_binary(g, OP_DIV, constant(t, form, sign * size * result), x);
    case 3:
        return make_binary(g, OP_ADD, x, constant(t, form, (65000 - size) * any_size(t, -2, 0)));
    case 4:
        return make_binary(g, OP_SUB, x, constant(t, form, 65000 + size / 4));
    default: {
        double deviation = any_size(t, -4, 16);
        return batch_norm(t, x, form == NUMBER ? FILL : form, deviation * deviation,
                          sign * deviation * result / size, sign * result * any_size(t, -9, 1));
    }
    }
}

static void constants_of_any_size_give_right_results(void **state)
{
    struct fixture *f = *state;
    for (uint64_t seed = 0; seed < 25; seed++) {
        struct trial *t = trial_begin(f, seed);
        for (int i = 0; i < 20; i++)
            trial_output(t, random_case(t));
        trial_check(t, 0.004);
        assert_null(t->first_overflow);
        assert_string_equal(f->messages, "");
        arena_destroy(t->arena);
    }
}

static struct node *all(struct trial *t, int64_t count, double value)
{
    return trial_input(t, SHAPE(1, count), value, value);
}

static void reported_cases_are_right(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct graph *g = t->graph;
    for (enum form form = FILL; form <= STORED; form++) {
        struct node *x = all(t, 4, 1000);
        x = make_binary(g, OP_LINEAR, x, graph_fill(g, SHAPE(CHANNELS, 4), 0.05));
        trial_output(t, batch_norm(t, x, form, 1, 0.001, 0));
        x = product(t, 100, NULL);
        trial_output(t, make_binary(g, OP_ADD, x, constant(t, form, 40000)));
        x = all(t, 4, 0.5);
        trial_output(t, make_binary(g, OP_DIV, x, constant(t, form, 2e-5)));
    }
    trial_output(t, product(t, 100, constant(t, VALUES, 40000)));
    struct node *large = make_number(g, 100000);
    trial_output(t, make_binary(g, OP_MUL, all(t, 1, 0.5), large));
    trial_output(t, make_binary(g, OP_DIV, large, all(t, 1, 10)));
    struct node *small = graph_fill(g, SHAPE(4), 1e-5);
    trial_output(t, make_binary(g, OP_DIV, all(t, 4, 0.5), small));
    trial_check(t, 0.002);
    assert_null(t->first_overflow);
    assert_string_equal(t->f->messages, "");
}

static void run_on_m1(struct trial *t, bool fast_norms)
{
    trial_run(t, &(struct pass_options){.target = chip_find("m1"), .fast_norms = fast_norms});
}

static void only_a_mask_saturates_in_silence(void **state)
{
    struct fixture *f = *state;
    static const float hiding[CHANNELS] = {0, -1e9F, -INFINITY, -65504};
    struct trial *t = trial_begin(f, 1);
    struct graph *g = t->graph;
    struct node *scores = trial_input(t, SHAPE(ROWS, CHANNELS), -50, -20);
    struct node *hidden = all(t, CHANNELS, 1);
    struct node *given = all(t, CHANNELS, -65504);
    t->inputs[1][0] = t->inputs[2][0] = 0;
    scores = make_unary(g, OP_LEAKY_RELU, make_multiple(g, scores, 100));
    trial_output(t, make_unary(g, OP_SOFTMAX, make_binary(g, OP_ADD, scores, given)));
    struct node *masks[3];
    masks[0] = make_values(g, SHAPE(CHANNELS), hiding);
    masks[1] = stored(t, hiding);
    masks[2] = make_binary(g, OP_MUL, hidden, make_number(g, -1e9));
    for (size_t i = 0; i < COUNT_OF(masks); i++)
        trial_output(t, make_unary(g, OP_SOFTMAX, make_binary(g, OP_ADD, scores, masks[i])));
    /* A large factor on the scores themselves is a temperature. */
    struct node *faint = trial_input(t, SHAPE(CHANNELS), 1e-5, 3e-5);
    trial_output(t, make_unary(g, OP_SOFTMAX, make_binary(g, OP_MUL, faint, make_number(g, -1e5))));
    trial_check(t, 0.004);
    assert_null(t->first_overflow);
    assert_string_equal(f->messages, "");

    graph_begin_layer(g, "offset", NULL);
    trial_output(t, make_binary(g, OP_ADD, scores, masks[0]));
    graph_begin_layer(g, "layer", NULL);
    trial_output(t, make_binary(g, OP_LINEAR, faint, graph_fill(g, SHAPE(2, CHANNELS), 1e5)));
    run_on_m1(t, false);
    assert_contains(f->messages, "'offset' has a constant that is beyond the range of fp16");
    assert_contains(f->messages, "'layer' has a constant that is beyond the range of fp16");
}

static void an_overflow_is_named_though_the_result_is_finite(void **state)
{
    static const struct {
        enum op first, then;
        int64_t count;
        double value;
    } sums[] = {{OP_EXP, OP_RECIPROCAL, 32, 8}, {OP_MUL, OP_RSQRT, 384, 15}};
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        struct trial *t = trial_begin(*state, 1);
        struct graph *g = t->graph;
        struct node *x = all(t, sums[i].count, sums[i].value);
        x = graph_add(g, sums[i].first, (struct node *[]){x, x}, sums[i].first == OP_MUL ? 2 : 1,
                      NULL);
        graph_begin_layer(g, "total", NULL);
        x = make_unary(g, OP_SUM, x);
        graph_begin_layer(g, "last", NULL);
        trial_output(t, make_unary(g, sums[i].then, x));
        run_on_m1(t, false);
        assert_true(isfinite(t->results[0][0]));
        assert_string_equal(t->first_overflow, "total");
    }
    struct trial *t = trial_begin(*state, 1);
    struct node *x = all(t, 384, 1);
    t->inputs[0][7] = 600; /* as in Whisper's encoder */
    graph_begin_layer(t->graph, "norm", NULL);
    trial_output(t, make_unary(t->graph, OP_LAYER_NORM, x));
    run_on_m1(t, true);
    assert_string_equal(t->first_overflow, "norm");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(constants_of_any_size_give_right_results),
        TEST(reported_cases_are_right),
        TEST(only_a_mask_saturates_in_silence),
        TEST(an_overflow_is_named_though_the_result_is_finite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
