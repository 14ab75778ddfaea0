/* Whether Apple's hashes tell our layout of weights from the layouts next to it. A hash of nearly
 * uniform weights matches many, so each reading is packed, and must miss where ours matches. */
#include <string.h>

#include "hw/codec.h"
#include "testsuite/common/record_graph.h"
#include "testsuite/common/rig.h"

/* A weight's place in the layer. */
struct place {
    int64_t output, input, tap;
};

struct layer_form {
    int64_t outputs, inputs, rows, columns, lanes;
};

/* A reading gives the weight that it would put where ours puts the one at `at`. */
typedef struct place reading(struct layer_form form, struct place at);

static struct place as_ours(struct layer_form form, struct place at)
{
    (void)form;
    return at;
}

static struct place columns_first(struct layer_form form, struct place at)
{
    at.tap = at.tap % form.rows * form.columns + at.tap / form.rows;
    return at;
}

static struct place flipped(struct layer_form form, struct place at)
{
    at.tap = form.rows * form.columns - 1 - at.tap;
    return at;
}

static struct place taps_outside_inputs(struct layer_form form, struct place at)
{
    int64_t row = at.input * form.rows * form.columns + at.tap;
    return (struct place){at.output, row % form.inputs, row / form.inputs};
}

static struct place lanes_outermost(struct layer_form form, struct place at)
{
    int64_t taps = form.rows * form.columns;
    int64_t lane = at.output % form.lanes;
    int64_t index = (at.input * taps + at.tap) * form.lanes + lane;
    return (struct place){at.output - lane + index / (form.inputs * taps),
                          index / taps % form.inputs, index % taps};
}

static struct place lanes_across_cores(struct layer_form form, struct place at)
{
    int64_t within = at.output % (CORE_COUNT * form.lanes);
    if (at.output - within + CORE_COUNT * form.lanes <= form.outputs)
        at.output += within % form.lanes * CORE_COUNT + within / form.lanes - within;
    return at;
}

static struct place one_run_a_core(struct layer_form form, struct place at)
{
    int64_t batch = at.output / form.lanes;
    if (form.outputs % (CORE_COUNT * form.lanes) == 0)
        at.output = batch % CORE_COUNT * (form.outputs / CORE_COUNT) +
                    batch / CORE_COUNT * form.lanes + at.output % form.lanes;
    return at;
}

/* Whether the record's one layer, packed by that reading, has Apple's hash. */
static bool gives_hash(struct fixture *f, const struct record *record, reading *read)
{
    struct arena *arena = arena_child(f->arena);
    const struct graph *graph = record_graph(arena, record, RECORDED_CONSTANTS, &f->diag);
    const struct task *task = tasks_decode(arena, record->target, &record->stream, &f->diag);
    assert_true(graph && task);
    const struct node *layer = graph->outputs[0].node;
    while (!task->kernel.bound)
        task++;
    const struct shape *shape = &layer->inputs[1]->shape;
    struct layer_form form = {shape->dim[0], shape->dim[1], task->kernel_height, task->kernel_width,
                              INT64_C(1) << task->ne.group_log2};
    int64_t taps = form.rows * form.columns;
    float *weights = NEW_ARRAY(arena, float, shape_elements(*shape));
    for (int64_t i = 0; i < shape_elements(*shape); i++) {
        struct place from =
            read(form, (struct place){i / taps / form.inputs, i / taps % form.inputs, i % taps});
        weights[i] =
            layer->inputs[1]
                ->source->values[(from.output * form.inputs + from.input) * taps + from.tap];
    }
    struct layer_weights values = {
        weights, layer->input_count > 2 ? layer->inputs[2]->source->values : NULL, NULL};
    uint8_t *constants = NEW_ARRAY(arena, uint8_t, record->constant_bytes);
    for (int core = 0; core < CORE_COUNT; core++)
        if (task->kernel.cores[core].enabled)
            pack_core(record->target, task, &values, core,
                      constants + task->kernel.cores[core].offset);
    bool same = strcmp(sha256_hex(arena, constants, (size_t)record->constant_bytes),
                       record->constant_sha256) == 0;
    arena_destroy(arena);
    return same;
}

static void each_neighbour_misses_a_hash_that_ours_matches(void **state)
{
    static const struct {
        const char *chip, *record;
        reading *refuted[4];
    } cases[] = {
        {"m1",
         "env_conv_k3_c64_n64_s16_st1_g1_bias1",
         {columns_first, flipped, taps_outside_inputs, lanes_outermost}},
        {"m1", "env_conv_k3_c64_n64_s16_st1_g64_bias1", {columns_first, flipped, one_run_a_core}},
        {"m1",
         "env_conv_k3_c64_n64_s16_st2_g1_bias0",
         {columns_first, flipped, taps_outside_inputs, lanes_outermost}},
        {"m1", "encoder_conv_idx_c1_n256_k3x3_s2_g1_bias1_same_stem", {lanes_across_cores}},
        {"m3", "matmul_m1_k256_n256_ty1", {lanes_outermost}},
    };
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct record *record =
            record_named(f->arena, chip_find(cases[i].chip), cases[i].record);
        assert_true(gives_hash(f, record, as_ours));
        for (size_t j = 0; j < COUNT_OF(cases[i].refuted) && cases[i].refuted[j]; j++)
            if (gives_hash(f, record, cases[i].refuted[j]))
                fail_msg("%s does not tell reading %zu from ours", record->name, j);
    }
}

int main(void)
{
    require_shared();
    const struct CMUnitTest tests[] = {TEST(each_neighbour_misses_a_hash_that_ours_matches)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
