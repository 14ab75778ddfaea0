/* --quantize: what the pass chooses, and compressed layers through the emulator. */
#include <math.h>
#include <string.h>

#include "codegen/weights/round.h"
#include "hw/footprint.h"
#include "ir/build.h"
#include "ir/constant/rotate.h"
#include "support/fp16.h"
#include "testsuite/common/trial.h"

static struct node *layer(struct trial *t, const char *name, struct node *x, int64_t outputs)
{
    graph_begin_layer(t->graph, name, NULL);
    struct node *weight = trial_weights(t, SHAPE(outputs, x->shape.dim[last_axis(x)]));
    struct node *bias = trial_weights(t, SHAPE(outputs));
    return graph_add(t->graph, OP_LINEAR, (struct node *[]){x, weight, bias}, 3, NULL);
}

/* The error of one element is within about five times the root mean square. */
static void check(struct trial *t, size_t chip, enum weight_storage storage)
{
    trial_run(t, &(struct pass_options){chip_at(chip % chip_count()), .quantize = storage});
    trial_compare(t, false, storage == STORAGE_INT8 ? 0.01 : 0.2, 0);
    assert_null(t->first_overflow);
}

static void awkward_layers_are_right(void **state)
{
    /* Rows, inputs and outputs: odd batches, padded blocks, many rows, and a row that is cut. */
    static const int64_t sizes[][3] = {{1, 64, 64},   {3, 131, 257}, {1, 1000, 19},
                                       {200, 96, 50}, {1, 40001, 9}, {1, 128, 1100}};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        struct trial *t = trial_begin(*state, i);
        struct node *x = trial_input(t, SHAPE(sizes[i / 2][0], sizes[i / 2][1]), -1, 1);
        trial_output(t, layer(t, "fc", x, sizes[i / 2][2]));
        check(t, i / 2, i % 2 ? STORAGE_LUT4 : STORAGE_INT8);
        arena_destroy(t->arena);
    }
}

static void convolutions_and_their_activations_are_right(void **state)
{
    struct trial *t = trial_begin(*state, 1);
    struct node *x = trial_input(t, SHAPE(1, 32, 14, 13), -1, 1);
    for (int64_t groups = 1; groups <= 2; groups++) {
        struct attrs attrs = attrs_default(OP_CONV2D);
        attrs.window.groups = groups;
        graph_begin_layer(t->graph, "conv", NULL);
        struct node *weight = trial_weights(t, SHAPE(96, x->shape.dim[1] / groups, 3, 3));
        x = graph_add(t->graph, OP_CONV2D, (struct node *[]){x, weight}, 2, &attrs);
        x = make_unary(t->graph, groups == 1 ? OP_RELU : OP_TANH, x);
    }
    trial_output(t, x);
    check(t, 0, STORAGE_INT8);
}

/* At face value one such input times a code would overflow the accumulator. */
static void large_inputs_stay_in_the_accumulator(void **state)
{
    struct trial *t = trial_begin(*state, 2);
    struct node *x = trial_input(t, SHAPE(1, 256), -1, 1);
    t->inputs[0][7] = 30000;
    trial_output(t, layer(t, "fc", x, 64));
    check(t, 0, STORAGE_INT8);
    check(t, 0, STORAGE_LUT4);
}

static enum weight_storage storage_of(const struct graph *graph, const char *name)
{
    for (size_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->op == OP_LINEAR && strcmp(graph->nodes[i]->layer->name, name) == 0)
            return graph->nodes[i]->attrs.storage;
    fail_msg("there is no layer %s", name);
    return STORAGE_FP16;
}

static void small_narrow_and_kept_layers_are_wider(void **state)
{
    struct trial *t = trial_begin(*state, 3);
    struct node *x = trial_input(t, SHAPE(1, 128), -1, 1);
    trial_output(t, layer(t, "wide", x, 128));
    trial_output(t, layer(t, "narrow", x, 64));
    trial_output(t, layer(t, "small", x, 16));
    trial_output(t, layer(t, "a.kept", x, 128));
    trial_output(t, layer(t, "b[0]", x, 128));
    struct kept_layers keeps[] = {{"*.kept", STORAGE_INT8}, {"b[0]", STORAGE_FP16}, {"wid", 0}};
    struct pass_options options = {chip_default(), .quantize = STORAGE_LUT4, .keeps = keeps,
                                   .keep_count = 2};
    const struct graph *graph = passes_run(t->graph, &options, "quantize", NULL);
    assert_non_null(graph);
    assert_int_equal(storage_of(graph, "wide"), STORAGE_LUT4);
    assert_int_equal(storage_of(graph, "narrow"), STORAGE_INT8);
    assert_int_equal(storage_of(graph, "small"), STORAGE_FP16);
    assert_int_equal(storage_of(graph, "a.kept"), STORAGE_INT8);
    assert_int_equal(storage_of(graph, "b[0]"), STORAGE_FP16);
    options.keep_count = 3;
    assert_null(passes_run(t->graph, &options, "quantize", NULL));
    assert_contains(t->f->messages, "no layer with weights matches 'wid'");
}

/* What Apple's compiler gave each core of a 2,048 by 2,048 layer, by 751K's
 * Apple-Neural-Engine-Microarchitecture-Study-M6: int8 and 4 bits with scales, and 4 bits alone. */
static void streams_have_the_sizes_of_apples(void **state)
{
    (void)state;
    struct convolution c = convolution_of_weight((const int64_t[]){2048, 2048}, 2, 1, 1);
    c.out_height = c.out_width = 1;
    c.format = WEIGHT_INT8;
    struct kernel_layout layout = convolution_layout(chip_default(), &c);
    assert_int_equal(stream_bytes(&layout, 0), 262400);
    layout.format = WEIGHT_PALETTE4;
    assert_int_equal(stream_bytes(&layout, 0), 131392);
    layout.scales = false;
    assert_int_equal(stream_bytes(&layout, 0), 131136);
}

static void vector_and_plain_code_give_the_same_bits(void **state)
{
    (void)state;
    enum { COUNT = 5 * ROTATION_BLOCK };
    for (uint64_t seed = 0; seed < 20; seed++) {
        uint16_t values[2][COUNT], words[2][COUNT] = {0};
        float factors[COUNT], sums[2][COUNT] = {0};
        uint64_t random = seed;
        for (int i = 0; i < COUNT; i++) {
            factors[i] = (float)(random_next(&random) % 2001) / 1000 - 1;
            values[0][i] = values[1][i] = fp16_from_float(factors[i] * (i % 150 ? 0.1F : 3));
        }
        struct rounded_row results[2];
        for (int plain = 0; plain < 2; plain++)
            results[plain] = round_row(&(struct row){
                seed % 2 ? WEIGHT_INT8 : WEIGHT_PALETTE4, values[0], COUNT - (int64_t)seed,
                .factor = 256, .words = words[plain], .shift = 8, .plain = plain});
        assert_memory_equal(words[0], words[1], sizeof words[0]);
        assert_int_equal(results[0].scale, results[1].scale);
        assert_true(results[0].loss.errors == results[1].loss.errors);

        survey_row(values[0], COUNT, sums[0]);
        survey_row_plain(values[0], COUNT, sums[1]);
        assert_memory_equal(sums[0], sums[1], sizeof sums[0]);
        assert_true(rotate_halves(values[0], factors, COUNT));
        assert_true(rotate_halves_plain(values[1], factors, COUNT));
        assert_memory_equal(values[0], values[1], sizeof values[0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(awkward_layers_are_right),
        TEST(convolutions_and_their_activations_are_right),
        TEST(large_inputs_stay_in_the_accumulator),
        TEST(small_narrow_and_kept_layers_are_wider),
        TEST(streams_have_the_sizes_of_apples),
        TEST(vector_and_plain_code_give_the_same_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
