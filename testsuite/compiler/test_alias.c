/* The stride-alias pass, judged by the sizes in the finished descriptors. */
#include "passes/rewrite.h"
#include "testsuite/common/trial.h"

static struct trial *one_layer(struct fixture *f, int64_t rows, int64_t inputs, int64_t outputs,
                               bool bias, enum op activation)
{
    struct trial *t = trial_begin(f, (uint64_t)(inputs + outputs));
    graph_begin_layer(t->graph, "layer", NULL);
    struct node *in[] = {trial_input(t, SHAPE(rows, inputs), -1, 1),
                         trial_weights(t, SHAPE(outputs, inputs)),
                         trial_weights(t, SHAPE(outputs))};
    struct node *y = graph_add(t->graph, OP_LINEAR, in, bias ? 3 : 2, NULL);
    trial_output(t, activation == OP_NONE ? y : make_unary(t->graph, activation, y));
    return t;
}

struct streams {
    int tasks, in_notch;
    int64_t inputs; /* of the last of them */
};

/* The window is spelt out here, apart from the compiler's own rule. */
static struct streams weight_streams(struct trial *t, const struct chip *chip, enum alias_fix fix)
{
    const struct plan *plan = trial_plan(t, &(struct pass_options){.target = chip, .alias = fix});
    struct streams streams = {0};
    for (size_t i = 0; i < model_main(&plan->model)->program_count; i++) {
        for (size_t j = 0; j < model_main(&plan->model)->programs[i].stream.task_count; j++) {
            const struct task *task = &plan->programs[i].tasks[j];
            if (task->type != TASK_NE || task->ne.implicit_kernel)
                continue;
            bool slow = false;
            for (int core = 0; core < CORE_COUNT; core++) {
                int64_t bytes = task->kernel.cores[core].size;
                slow |= bytes > MIB / 2 && (bytes + 16 * KIB - 1) % MIB < 32 * KIB - 1;
            }
            streams.tasks++;
            streams.in_notch += slow;
            streams.inputs = task->in_channels;
        }
    }
    return streams;
}

static void two_pieces_clear_a_llama_layer(void **state)
{
    struct trial *t = one_layer(*state, 1, 2048, 8192, false, OP_NONE);
    for (size_t c = 0; c < chip_count(); c++) {
        const struct chip *chip = chip_at(c);
        assert_int_equal(weight_streams(t, chip, ALIAS_OFF).in_notch, 1);
        assert_int_equal(t->log.note_count, 0);
        assert_int_equal(weight_streams(t, chip, ALIAS_SPLIT).tasks, 2);
        assert_contains(t->log.notes[0].text, "2.00 MiB a core, in the DMA notch: outputs split");
        assert_int_equal(weight_streams(t, chip, ALIAS_SPLIT_INPUT).tasks, 2);
        assert_contains(t->log.notes[0].text, "inputs split");
        assert_int_equal(weight_streams(t, chip, ALIAS_PAD).inputs, 2080);
        assert_string_equal(t->log.notes[0].layer->name, "layer");
    }
}

static void only_padding_touches_a_layer_outside_the_notch(void **state)
{
    struct trial *t = one_layer(*state, 1, 2048, 2048, false, OP_NONE);
    for (size_t c = 0; c < chip_count(); c++) {
        const struct chip *chip = chip_at(c);
        assert_int_equal(weight_streams(t, chip, ALIAS_SPLIT).tasks, 1);
        assert_int_equal(weight_streams(t, chip, ALIAS_SPLIT_INPUT).tasks, 1);
        assert_int_equal(t->log.note_count, 0);
        assert_true(weight_streams(t, chip, ALIAS_PAD).inputs > 2048);
    }
}

/* Sizes are drawn around each multiple of 1 MiB a core, on both sides of the window's edges. */
static void no_stream_is_left_in_the_notch(void **state)
{
    uint64_t seed = 1;
    int affected = 0;
    for (int i = 0; i < 400; i++) {
        int64_t outputs =
            i % 2 ? 256 << random_next(&seed) % 7 : 200 + (int64_t)(random_next(&seed) % 20000);
        int64_t bytes = (1 + (int64_t)(random_next(&seed) % 8)) * MIB;
        bytes += i % 3 ? (int64_t)(random_next(&seed) % (40 * KIB)) - 20 * KIB : 0;
        int64_t inputs = bytes / 2 / ceil_div(outputs, CORE_COUNT);
        struct trial *t = one_layer(*state, i % 7 ? 1 : 5, inputs, outputs, random_next(&seed) % 2,
                                    random_next(&seed) % 2 ? OP_TANH : OP_NONE);
        const struct chip *chip = chip_at(random_next(&seed) % chip_count());
        affected += weight_streams(t, chip, ALIAS_OFF).in_notch > 0;
        for (enum alias_fix fix = ALIAS_SPLIT; fix < ALIAS_OFF; fix++)
            if (weight_streams(t, chip, fix).in_notch)
                fail_msg("%lld -> %lld is in the notch after fix %d", (long long)inputs,
                         (long long)outputs, fix);
        arena_destroy(t->arena);
    }
    assert_true(affected > 200);
}

static void convolutions_are_cleared_too(void **state)
{
    for (int64_t stride = 1; stride <= 2; stride++) {
        int affected = 0;
        for (int64_t inputs = 800; inputs < 930; inputs += 5) {
            struct trial *t = trial_begin(*state, 1);
            struct attrs attrs = attrs_default(OP_CONV2D);
            attrs.window.stride = LIST(stride);
            struct node *in[] = {trial_input(t, SHAPE(1, inputs, 7, 7), -1, 1),
                                 trial_weights(t, SHAPE(1024, inputs, 3, 3))};
            trial_output(t, graph_add(t->graph, OP_CONV2D, in, 2, &attrs));
            for (size_t c = 0; c < chip_count(); c++) {
                const struct chip *chip = chip_at(c);
                affected += weight_streams(t, chip, ALIAS_OFF).in_notch;
                for (enum alias_fix fix = ALIAS_SPLIT; fix < ALIAS_OFF; fix++)
                    assert_int_equal(weight_streams(t, chip, fix).in_notch, 0);
            }
            arena_destroy(t->arena);
        }
        assert_true(affected > 0);
    }
}

static void a_vocabulary_is_clear_with_the_pass_off(void **state)
{
    static const int64_t heads[][2] = {
        {2048, 128256}, {2560, 262144}, {4096, 151936}, {512, 65536}};
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        struct trial *t = one_layer(*state, 1, heads[i][0], heads[i][1], false, OP_NONE);
        struct streams streams = weight_streams(t, chip_find("m3"), ALIAS_OFF);
        assert_int_equal(streams.in_notch, 0);
        assert_in_range(streams.tasks, heads[i][1] / MAX_EXTENT, heads[i][1] / MAX_EXTENT + 2);
    }
}

static void a_split_changes_no_bit_and_the_other_fixes_little(void **state)
{
    struct trial *t = one_layer(*state, 3, 2048, 4096, true, OP_TANH);
    for (size_t c = 0; c < chip_count(); c++) {
        const struct chip *chip = chip_at(c);
        struct pass_options options = {.target = chip, .alias = ALIAS_OFF};
        trial_run(t, &options);
        const float *whole = t->results[0];
        for (options.alias = ALIAS_SPLIT; options.alias < ALIAS_OFF; options.alias++) {
            trial_run(t, &options);
            assert_true(t->log.note_count > 0);
            if (options.alias == ALIAS_SPLIT)
                assert_memory_equal(t->results[0], whole, 3 * sizeof(float[4096]));
            else
                trial_compare(t, false, 0.005, 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(two_pieces_clear_a_llama_layer),
        TEST(only_padding_touches_a_layer_outside_the_notch),
        TEST(no_stream_is_left_in_the_notch),
        TEST(convolutions_are_cleared_too),
        TEST(a_vocabulary_is_clear_with_the_pass_off),
        TEST(a_split_changes_no_bit_and_the_other_fixes_little),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
