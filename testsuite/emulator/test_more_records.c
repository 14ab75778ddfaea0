/* Apple's words for forms beyond single layers: the emulator computes the opening of ResNet-50,
 * and says what it lacks for the others. */
#include <math.h>
#include <string.h>

#include "hw/codec.h"
#include "testsuite/common/rig.h"

enum { INPUT_SLOT = 5, SIDE = 224, COLOURS = 3, STEM_TAPS = 7, STEM_SIDE = 112 };
enum { CHANNELS = 64, POOL = 1, POOL_TAPS = 3, POOLED_SIDE = 56, INTERLEAVE = 8 };

static struct record *record_of(struct fixture *f, const char *name)
{
    size_t count;
    struct record **records = record_list_all(f->arena, chip_find("m1"), &count);
    for (size_t i = 0; i < count; i++)
        if (strcmp(records[i]->name, name) == 0)
            return records[i];
    fail_msg("there is no record %s", name);
    return NULL;
}

static float *random_values(struct fixture *f, uint64_t seed, int64_t count, double limit)
{
    float *values = NEW_ARRAY(f->arena, float, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)random_half(&seed, limit);
    return values;
}

/* Both layers pad as TensorFlow's "same" does: the stem by 2 before, and the pool only after. */
static double stem(const float *image, const struct layer_weights *layer, int64_t channel,
                   int64_t y, int64_t x)
{
    double sum = layer->biases[channel];
    const float *weight = layer->weights + channel * COLOURS * STEM_TAPS * STEM_TAPS;
    for (int64_t c = 0; c < COLOURS; c++)
        for (int64_t row = 2 * y - 2; row < 2 * y - 2 + STEM_TAPS; row++)
            for (int64_t at = 2 * x - 2; at < 2 * x - 2 + STEM_TAPS; at++, weight++)
                if (row >= 0 && row < SIDE && at >= 0 && at < SIDE)
                    sum += (double)*weight * image[(c * SIDE + row) * SIDE + at];
    return fmax(sum, 0);
}

static double pooled(const float *image, const struct layer_weights *layer, int64_t channel,
                     int64_t y, int64_t x)
{
    double most = -INFINITY;
    for (int64_t row = 2 * y; row < min64(2 * y + POOL_TAPS, STEM_SIDE); row++)
        for (int64_t at = 2 * x; at < min64(2 * x + POOL_TAPS, STEM_SIDE); at++)
            most = fmax(most, stem(image, layer, channel, row, at));
    return most;
}

static void the_stem_and_pool_of_resnet_give_the_maxima(void **state)
{
    struct fixture *f = *state;
    const struct record *record = record_of(f, "new_resnet50_tasks_0_to_8");
    struct task *tasks = tasks_decode(f->arena, record->target, &record->stream, &f->diag);
    assert_non_null(tasks);
    assert_int_equal(tasks[POOL].type, TASK_PE_POOL);
    tasks[POOL].header.last = 1;
    tasks[POOL].header.next_bound = 0;
    tasks[POOL].header.log_events |= EVENTS_LAST;
    tasks[POOL].switches.enable = tasks[POOL].switches.ready = 1;

    struct layer_weights layer = {
        random_values(f, 1, (int64_t)CHANNELS * COLOURS * STEM_TAPS * STEM_TAPS, 0.25),
        random_values(f, 2, CHANNELS, 1), NULL};
    const struct core_stream *cores = tasks[0].kernel.cores;
    const struct core_stream *end =
        &tasks[record->stream.task_count - 1].kernel.cores[CORE_COUNT - 1];
    int64_t constant_bytes = end->offset + end->size;
    uint8_t *constants = NEW_ARRAY(f->arena, uint8_t, constant_bytes);
    for (int core = 0; core < CORE_COUNT; core++)
        assert_int_equal(
            pack_core(record->target, tasks, &layer, core, constants + cores[core].offset),
            cores[core].size);

    struct rig *rig = rig_open(f, (struct emulator_options){.target = record->target});
    uint8_t *input = rig_bind(rig, INPUT_SLOT, record->slot_bytes[INPUT_SLOT], true);
    const uint8_t *scratch = rig_bind(rig, SLOT_SCRATCH, record->scratch_bytes, false);
    const float *image = random_values(f, 3, (int64_t)COLOURS * SIDE * SIDE, 1);
    for (int64_t i = 0; i < (int64_t)COLOURS * SIDE * SIDE; i++)
        put_half(input, 2 * i, image[i]);
    rig_load_tasks(rig, tasks, POOL + 1, constants, constant_bytes);
    rig_run(rig);

    const struct strides *out = &tasks[POOL].ports[PORT_RESULT].dma.strides;
    for (int64_t c = 0; c < CHANNELS; c += 3) {
        for (int64_t y = 0; y < POOLED_SIDE; y += 11) { /* with the first and the last */
            for (int64_t x = 0; x < POOLED_SIDE; x += 11) {
                int64_t at = c / INTERLEAVE * out->channel + y * out->row +
                             2 * (x * INTERLEAVE + c % INTERLEAVE);
                assert_float_equal(get_half(scratch, at), pooled(image, &layer, c, y, x), 0.004);
            }
        }
    }

    /* All nine tasks, which have a queue, a sum in place and reused scratch, raise no fault. */
    rig_load(rig, &record->stream, constants, constant_bytes);
    rig_run(rig);
}

static void forms_that_are_not_modelled_are_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"new_upsample_nearest_c64_s20", "outputs_y (0x001c): the emulator does not upsample"},
        {"new_upsample_bilinear_c64_s20", "outputs_y (0x001c): the emulator does not upsample"},
        {"new_less_1x64x1x1", "out_format (0x0008): the emulator computes in fp16 only"},
    };
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct record *record = record_of(f, cases[i][0]);
        struct rig *rig = rig_open(f, (struct emulator_options){.target = record->target});
        for (uint32_t slot = SLOT_SCRATCH; slot < SLOT_COUNT; slot++)
            if (record->slot_bytes[slot])
                rig_bind(rig, slot, record->slot_bytes[slot], true);
        rig_load(rig, &record->stream, NULL, record->constant_bytes);
        assert_int_not_equal(rig_submit(rig), 0);
        assert_contains(f->messages, cases[i][1]);
    }
}

int main(void)
{
    require_shared();
    const struct CMUnitTest tests[] = {
        TEST(the_stem_and_pool_of_resnet_give_the_maxima),
        TEST(forms_that_are_not_modelled_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
