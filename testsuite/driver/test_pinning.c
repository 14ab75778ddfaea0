/* Pinning a model's numbers: anedump --hashes, anerun --expect, and their CMake functions. */
#include "testsuite/common/running.h"

#include <math.h>

#define RUN "anerun --device emulator m.hwx "

static const char two_layers[] = "param a = 1\nparam b = 2\nparam c = 3\ninput x: [2, 32]\n"
                                 "first = linear(x, random([32, 32], a))\n"
                                 "second = linear(relu(first), random([32, 32], b))\n"
                                 "output y = second * random([2, 32], c)\n";
static const char decoder[] = "param seed = 1\ncontext 8\nrow = embedding(random([40, 64], seed))\n"
                              "output logits = linear(row, random([40, 64], 2))\n";

static void assert_changed_hashes(struct fixture *f, const char *options, const char *names)
{
    assert_run(f, 0, "",
               "anecc -q m.ang %s -o n.hwx && anedump m.hwx >m && anedump n.hwx | cmp - m && "
               "anedump --hashes m.hwx >m && anedump --hashes n.hwx | diff - m | "
               "sed -n \"s/^> weights of \\(.*\\):.*/\\1/p\"",
               options);
    assert_string_equal(f->messages, names);
}

static void a_hash_changes_with_its_own_weights_alone(void **state)
{
    struct fixture *f = *state;
    compile_ang(f, "m", two_layers, "");
    assert_changed_hashes(f, "", "");
    assert_changed_hashes(f, "-Da=2 -Db=1", "layer 'first'\nlayer 'second'\n");
    assert_changed_hashes(f, "-Dc=4", "layer 'y'\n");
    assert_run(f, 0, "{\"layer\": \"first\", \"hash\": \"",
               "anedump m.hwx --json --brief --hashes");
    compile_ang(f, "m", two_layers, "--target m3");
    assert_changed_hashes(f, "--target m3 -Db=5", "layer 'second'\n");
    compile_ang(f, "m", decoder, "");
    assert_changed_hashes(f, "-Dseed=5", "table 'row'\n");
}

static void outputs_are_held_to_a_share_of_the_largest_value(void **state)
{
    struct fixture *f = *state;
    compile_ang(f, "m", "input x: [3]\noutput y = x + x\n", "");
    npy_save(f, "x.npy", "<f4", "(3,)", (float[]){50, 1, 0}, 12);
    npy_save(f, "near.npy", "<f4", "(3,)", (float[]){100, 2.5F, 0}, 12);
    npy_save(f, "far.npy", "<f4", "(3,)", (float[]){100, 2, 1.5F}, 12);
    npy_save(f, "nan.npy", "<f4", "(3,)", (float[]){100, NAN, 0}, 12);
    npy_save(f, "inf.npy", "<f4", "(3,)", (float[]){INFINITY, 2, 0}, 12);
    npy_save(f, "short.npy", "<f4", "(2,)", (float[]){100, 2}, 8);
    assert_run(f, 0, "'y' is within 0.5%", RUN "-i x.npy --expect near.npy");
    assert_run(f, 1, "off by 0.5%", RUN "-i x.npy --expect y=near.npy --tolerance 0.4");
    assert_run(f, 1, "value 2, which is 0 and not 1.5", RUN "-i x.npy --expect far.npy -o y.npy");
    assert_run(f, 0, "", RUN "-i x.npy --expect y.npy --tolerance 0");
    assert_run(f, 0, "", RUN "-i x.npy --expect far.npy --tolerance 2%%");
    assert_run(f, 1, "off by inf%", RUN "-i x.npy --expect nan.npy --tolerance 1000");
    assert_run(f, 1, "off by inf%", RUN "-i x.npy --expect inf.npy --tolerance 1000");
    assert_run(f, 1, "has shape [2]", RUN "-i x.npy --expect short.npy");
    assert_run(f, 1, "no output named 'z'", RUN "-i x.npy --expect z=near.npy");
    assert_run(f, 1, "far.npy", RUN "-i x.npy --expect far.npy --tolerance 9 -o far.npy");
    assert_run(f, 2, "takes a percentage", RUN "--tolerance -1");
    assert_run(f, 2, "takes a percentage", RUN "--tolerance nan");
    assert_run(f, 2, "runs nothing", RUN "--list --expect far.npy");
}

static void a_decoder_is_held_to_all_rows_or_the_last(void **state)
{
    struct fixture *f = *state;
    compile_ang(f, "m", decoder, "");
    assert_run(f, 0, "", RUN "--tokens 1,2,3 --logits all.npy && " RUN "--tokens 3 --logits 3.npy");
    assert_run(f, 0, "", RUN "--tokens 1,2,3 --expect all.npy --expect logits=3.npy --generate 2");
    assert_run(f, 1, "'logits' is off by", RUN "--tokens 2,1,3 --expect all.npy");
    assert_run(f, 1, "'logits' is off by", RUN "--tokens 3,2 --expect 3.npy");
    assert_run(f, 1, "has shape [2, 40]", RUN "--tokens 1,2 --expect all.npy");
}

static void swapped_weights_fail_both_cmake_tests(void **state)
{
    struct fixture *f = *state;
    float x[64];
    for (int i = 0; i < 64; i++)
        x[i] = (float)(i % 7 - 3);
    npy_save(f, "x.npy", "<f4", "(2, 32)", x, sizeof x);
    compile_ang(f, "m", two_layers, "");
    fixture_write(f, "CMakeLists.txt",
                  "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nenable_testing()\n"
                  "set(ANEDUMP_EXECUTABLE \"" BIN_DIR "/anedump\")\n"
                  "set(ANERUN_EXECUTABLE \"" BIN_DIR "/anerun\")\n"
                  "include(\"" SOURCE_DIR "/driver/cmake/anecc-functions.cmake\")\n"
                  "anecc_add_golden_test(hashes MODEL ../m.hwx GOLDEN m.golden HASHES)\n"
                  "anecc_add_output_test(numbers MODEL ../m.hwx INPUTS x=x.npy EXPECT y=y.npy\n"
                  "                      TOLERANCE 0.5 DEVICE emulator)\n");
    assert_run(f, 0, "0 tests failed out of 2",
               RUN "-i x.npy -o y.npy && cmake -S . -B b && cmake --build b -t bless-hashes && "
                   "cd b && ctest");
    assert_run(f, 0, "2 tests failed out of 2",
               "anecc m.ang -Da=2 -Db=1 -o m.hwx && cd b && ! ctest");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_hash_changes_with_its_own_weights_alone),
        TEST(outputs_are_held_to_a_share_of_the_largest_value),
        TEST(a_decoder_is_held_to_all_rows_or_the_last),
        TEST(swapped_weights_fail_both_cmake_tests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
