/* Files that users have compiled must keep working in later releases.
 *
 * stored/ has files of each released format version. Never compile them again: when the version
 * rises, add new ones. The graph is relu(linear(x, w, b)) + x with the constants below. The
 * decoders are Llamas with random weights, and their logits are transformers', in fp32. That for
 * the later chip has two layers, and lacks waits that its rope needs. That of version 2 has int8
 * weights and a prefill.
 * The strided model is tanh(conv2d(conv2d(x, w, b, stride=2, padding=2, groups=3), p)), with the
 * stride-2 layout of version 1, and on M3 a fused table in the table's channel.
 */
#include "testsuite/common/running.h"

#include <math.h>
#include <string.h>

#include "container/index.h"
#include "hw/weight_format.h"
#include "support/file.h"

#define STORED SOURCE_DIR "/testsuite/runtime/stored/"

enum { NEWEST_STORED_VERSION = 2 };

static void the_current_version_has_stored_files(void **state)
{
    (void)state;
    assert_int_equal(NEWEST_STORED_VERSION, INDEX_VERSION);
}

static void a_stored_graph_gives_its_result(void **state)
{
    static const float w[3][3] = {{1, 2, 3}, {-4, 5, -6}, {7, -8, 9}}, b[3] = {0.5F, 1, -2};
    static const float x[2][3] = {{1, 2, 4}, {-3, 5, 0.25F}};
    struct fixture *f = *state;
    npy_save(f, "x.npy", "<f4", "(2, 3)", x, sizeof x);
    static const char *const names[] = {"v1-graph-m1", "v1-graph-m3", "v2-graph-m2", "v2-graph-m4"};
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        assert_run(f, 0, "", "anerun --device emulator '%s%s.hwx' --input x=x.npy --output y=y.npy",
                   STORED, names[n]);
        const float *y = npy_load(f, "y.npy", 6);
        for (int i = 0; i < 6; i++) {
            const float *row = x[i / 3], *weights = w[i % 3];
            float sum = row[0] * weights[0] + row[1] * weights[1] + row[2] * weights[2] + b[i % 3];
            assert_float_equal(y[i], fmaxf(sum, 0) + row[i % 3], 0);
        }
    }
}

static void check_decoder(struct fixture *f, const char *name, const char *chip)
{
    enum { COUNT = 4 * 11 };
    assert_run(f, 0, "",
               "cp '%s%s-logits.npy' expected.npy && anerun --device emulator "
               "'%s%s-%s.hwx' --tokens 3,10,0,7 --logits got.npy",
               STORED, name, STORED, name, chip);
    const float *expected = npy_load(f, "expected.npy", COUNT),
                *got = npy_load(f, "got.npy", COUNT);
    float largest = 0;
    for (int i = 0; i < COUNT; i++)
        largest = fmaxf(largest, fabsf(expected[i]));
    for (int i = 0; i < COUNT; i++)
        assert_float_equal(got[i], expected[i], 0.03F * largest);

    assert_run(f, 0, "",
               "anerun --device emulator '%s%s-%s.hwx' --tokens 3,10,0,7 --next-logits got.npy",
               STORED, name, chip);
    got = npy_load(f, "got.npy", 11);
    for (int i = 0; i < 11; i++)
        assert_float_equal(got[i], expected[COUNT - 11 + i], 0.03F * largest);
}

static void a_stored_decoder_gives_its_logits(void **state)
{
    check_decoder(*state, "v1-decoder", "m1");
    check_decoder(*state, "v1-rope", "m3");
    check_decoder(*state, "v2-prefill", "m1");
}

static void a_stored_decoder_gets_the_waits_that_it_lacks(void **state)
{
    struct fixture *f = *state;
    const char *path = STORED "v1-rope-m3.hwx";
    int64_t size;
    int fd = file_open(f->arena, path, &size, NULL, &f->diag);
    const struct model *model = model_read(f->arena, fd, size, path, &f->diag);
    assert_non_null(model);
    const struct program *program = model_main(model)->programs;
    struct task *tasks = tasks_decode(f->arena, model->target, &program->stream, &f->diag);
    assert_true(program->is_mended);
    assert_true(program_check(model, program, tasks, &f->diag));

    tasks[13].ports[PORT_SOURCE2].l2.wait_ne_result = 0; /* as it is stored */
    assert_false(program_check(model, program, tasks, &f->diag));
    assert_contains(f->messages, "[second-source]");
}

enum { CHANNELS = 3, HEIGHT = 6, WIDTH = 40, SIDE = 5, TAPS = SIDE * SIDE };

static float strided_result(const float *x, int row, int column)
{
    static const float b[CHANNELS] = {0.5F, 0, -0.25F}, p[CHANNELS] = {0.25F, -0.5F, 0.125F};
    float sum = 0;
    for (int c = 0; c < CHANNELS; c++) {
        sum += p[c] * b[c];
        for (int tap = 0; tap < TAPS; tap++) {
            int y = 2 * row + tap / SIDE - 2, at = 2 * column + tap % SIDE - 2;
            float w = (float)((c * TAPS + tap) % 17 - 8) / 16;
            if (y >= 0 && y < HEIGHT && at >= 0 && at < WIDTH)
                sum += p[c] * w * x[(c * HEIGHT + y) * WIDTH + at];
        }
    }
    return tanhf(sum);
}

static void a_stored_strided_model_gives_its_result(void **state)
{
    enum { COUNT = HEIGHT * WIDTH / 4 };
    struct fixture *f = *state;
    float x[CHANNELS * HEIGHT * WIDTH];
    for (size_t i = 0; i < COUNT_OF(x); i++)
        x[i] = (float)(i * i % 31) / 16 - 1;
    npy_save(f, "x.npy", "<f4", "(1, 3, 6, 40)", x, sizeof x);
    for (int chip = 1; chip <= 3; chip += 2) {
        assert_run(f, 0, "format version 1 may fail on a chip",
                   "cp '%sv1-strided-m%d.hwx' m.hwx && anedump --check --extract . m.hwx", STORED,
                   chip);
        assert_run(f, 0, "", "! cmp -s m.hwx 000.hwx");
        for (int extracted = 0; extracted <= 1; extracted++) {
            assert_run(f, 0, "", "anerun --device emulator %s.hwx --input x=x.npy --output y=y.npy",
                       extracted ? "000" : "m");
            assert_null(f->messages ? strstr(f->messages, "may fail") : NULL);
            const float *y = npy_load(f, "y.npy", COUNT);
            for (int i = 0; i < COUNT; i++)
                assert_float_equal(y[i], strided_result(x, i / (WIDTH / 2), i % (WIDTH / 2)),
                                   0.005F);
        }
    }
}

/* After its bias, a batch counts 25 weights and the masks of 36 taps with two slots each. */
static void the_old_strided_layout_reaches_no_anec_file(void **state)
{
    enum { TASK_BYTES_AT = 0x10, PAYLOAD = 0x1000 };
    struct fixture *f = *state;
    size_t size;
    assert_run(f, 0, "[ragged-result]", "anecc '%sv1-strided-m1.hwx' -o m.anec", STORED);
    const uint8_t *anec =
        (const uint8_t *)file_read(f->arena, fixture_path(f, "m.anec"), MIB, &size, NULL, &f->diag);
    const uint8_t *weights = anec + PAYLOAD + align_up(load32(anec + TASK_BYTES_AT), DMA_ALIGNMENT);
    assert_int_equal(weights[BIAS_BYTES], 2 * TAPS + 36 * 2 / 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_current_version_has_stored_files),
        TEST(a_stored_graph_gives_its_result),
        TEST(a_stored_strided_model_gives_its_result),
        TEST(the_old_strided_layout_reaches_no_anec_file),
        TEST(a_stored_decoder_gives_its_logits),
        TEST(a_stored_decoder_gets_the_waits_that_it_lacks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
