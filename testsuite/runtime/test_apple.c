/* Apple's own files through anerun, against results published from an M1 (allbilly/ane). */
#include "testsuite/common/running.h"

#define RUN "anerun --device emulator '" SHARED_DIR "/apple/programs/%s/model.hwx' "

static void save_filled(struct fixture *f, const char *name, uint8_t value, size_t count)
{
    uint8_t *values = NEW_ARRAY(f->arena, uint8_t, count);
    for (size_t i = 0; i < count; i++)
        values[i] = value;
    npy_save(f, name, "|u1", arena_printf(f->arena, "(%zu,)", count), values, count);
}

static void assert_filled(const float *values, size_t count, float value)
{
    for (size_t i = 0; i < count; i++)
        assert_float_equal(values[i], value, 0);
}

static void one_input_needs_no_name(void **state)
{
    struct fixture *f = *state;
    npy_save(f, "x.npy", "<f4", "(1, 3, 1, 1)", (float[]){1, 2, 3}, 3 * sizeof(float));
    assert_run(f, 0, "emulator", RUN "--input x.npy --output y.npy", "conv3x3ch_w2");
    assert_filled(npy_load(f, "y.npy", 3), 3, 12);

    save_filled(f, "x.npy", 3, 77);
    assert_run(f, 0, "", RUN "--input x.npy --output y.npy", "sigmoid_w77");
    assert_filled(npy_load(f, "y.npy", 77), 77, 0.95263671875F);
}

static void inputs_bind_by_name_and_not_by_slot(void **state)
{
    struct fixture *f = *state;
    save_filled(f, "long.npy", 2, 16384);
    save_filled(f, "short.npy", 3, 16);
    assert_run(f, 0, "", RUN "--input input_1=short.npy --input input_0=long.npy --output y.npy",
               "concat_16384_16");
    const float *y = npy_load(f, "y.npy", 16400);
    assert_filled(y, 16384, 2);
    assert_filled(y + 16384, 16, 3);
}

static void every_program_validates_and_runs(void **state)
{
    assert_run(*state, 0, "sigmoid_w77",
               "for p in '%s'/apple/programs/*; do echo \"$p\"; "
               "anerun --device emulator \"$p/model.hwx\" --random-inputs || exit; done",
               SHARED_DIR);
}

static void without_layers_an_overflow_names_its_task(void **state)
{
    struct fixture *f = *state;
    npy_save(f, "x.npy", "<f4", "(3,)", (float[]){6e4F, 6e4F, 6e4F}, 3 * sizeof(float));
    assert_run(f, 1, "overflows is 'task 0'", RUN "--input x.npy --find-overflow", "conv3x3ch_w2");
}

int main(void)
{
    require_shared();
    const struct CMUnitTest tests[] = {
        TEST(one_input_needs_no_name),
        TEST(inputs_bind_by_name_and_not_by_slot),
        TEST(every_program_validates_and_runs),
        TEST(without_layers_an_overflow_names_its_task),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
