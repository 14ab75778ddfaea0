/* Files that users have compiled must keep working in later releases.
 *
 * stored/ has files of each released format version. Never compile them again: when the version
 * rises, add new ones. The graph is relu(linear(x, w, b)) + x with the constants below. The
 * decoder is a Llama of one layer with random weights, and its logits are transformers', in fp32.
 */
#include "testsuite/common/running.h"

#include <math.h>

#include "container/index.h"

#define STORED SOURCE_DIR "/testsuite/runtime/stored/"

enum { NEWEST_STORED_VERSION = 1 };

static void each_version_before_the_current_has_stored_files(void **state)
{
    (void)state;
    assert_true(NEWEST_STORED_VERSION >= INDEX_VERSION - 1);
}

static void a_stored_graph_gives_its_result(void **state)
{
    static const float w[3][3] = {{1, 2, 3}, {-4, 5, -6}, {7, -8, 9}}, b[3] = {0.5F, 1, -2};
    static const float x[2][3] = {{1, 2, 4}, {-3, 5, 0.25F}};
    struct fixture *f = *state;
    npy_save(f, "x.npy", "<f4", "(2, 3)", x, sizeof x);
    for (int chip = 1; chip <= 3; chip += 2) {
        assert_run(f, 0, "",
                   "anerun --device emulator '%sv1-graph-m%d.hwx' --input x=x.npy --output y=y.npy",
                   STORED, chip);
        const float *y = npy_load(f, "y.npy", 6);
        for (int i = 0; i < 6; i++) {
            const float *row = x[i / 3], *weights = w[i % 3];
            float sum = row[0] * weights[0] + row[1] * weights[1] + row[2] * weights[2] + b[i % 3];
            assert_float_equal(y[i], fmaxf(sum, 0) + row[i % 3], 0);
        }
    }
}

static void a_stored_decoder_gives_its_logits(void **state)
{
    enum { COUNT = 4 * 11 };
    struct fixture *f = *state;
    assert_run(f, 0, "",
               "cp '%sv1-decoder-logits.npy' expected.npy && anerun --device emulator "
               "'%sv1-decoder-m1.hwx' --tokens 3,10,0,7 --logits got.npy",
               STORED, STORED);
    const float *expected = npy_load(f, "expected.npy", COUNT),
                *got = npy_load(f, "got.npy", COUNT);
    float largest = 0;
    for (int i = 0; i < COUNT; i++)
        largest = fmaxf(largest, fabsf(expected[i]));
    for (int i = 0; i < COUNT; i++)
        assert_float_equal(got[i], expected[i], 0.03F * largest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_version_before_the_current_has_stored_files),
        TEST(a_stored_graph_gives_its_result),
        TEST(a_stored_decoder_gives_its_logits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
