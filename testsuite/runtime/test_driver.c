/* The real ioctl path and the hardware check, against a faked device node. */
#include "testsuite/common/running.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "support/bytes.h"
#include "support/file.h"
#include "testsuite/runtime/faked.h"

#define RUN FAKED "anerun m.hwx --random-inputs --output y.npy "

/* Two tensors, scratch, the program and its bootstrap task. */
enum { BUFFERS = 5 };

/* What lies between the layers is larger than L2 and is needed whole for its mean, so it goes
 * through scratch. */
static void compile(struct fixture *f, const char *target)
{
    fixture_write(f, "m.yaml",
                  "inputs: {x: [1, 2, 128, 128]}\noutputs: [y]\nconstants:\n"
                  "  up: {shape: [72, 2, 1, 1], random: 1}\n"
                  "  down: {shape: [2, 72, 1, 1], random: 2}\nnodes:\n"
                  "- {name: h, op: conv2d, inputs: [x, up]}\n"
                  "- {name: m, op: mean, inputs: [h], dim: [2, 3], keepdim: true}\n"
                  "- {name: c, op: sub, inputs: [h, m]}\n"
                  "- {name: y, op: conv2d, inputs: [c, down]}\n");
    assert_run(f, 0, "", "anecc m.yaml -o m.hwx --target %s", target);
}

static void both_majors_give_the_emulators_result(void **state)
{
    struct fixture *f = *state;
    compile(f, "m1");
    assert_run(f, 0, "", "anerun m.hwx --random-inputs --output emulated.npy --device emulator");
    for (int major = 0; major <= 1; major++) {
        assert_run(f, 0, "running on /dev/accel/accel63", "FAKE_ANE_NODE=63 FAKE_ANE_MAJOR=%d " RUN,
                   major);
        assert_contains(f->messages,
                        arena_printf(f->arena, "%d allocations, 1 submissions; " NO_LEAK, BUFFERS));
        assert_run(f, 0, "", "cmp y.npy emulated.npy && rm y.npy");
    }
}

static void the_example_runs_through_the_shared_library(void **state)
{
    struct fixture *f = *state;
    compile_ang(f, "m", "input x: [1, 4]\noutput y = x * 2.5\n", "");
    assert_run(f, 0, "y[3] = 2.5 (/dev/accel/accel0)", FAKED "'" RUN_MODEL "' m.hwx x y");
    assert_contains(f->messages, NO_LEAK);
    assert_run(f, 1, "no output named 'z'", FAKED "'" RUN_MODEL "' m.hwx x z");
}

static void failures_leak_nothing_and_write_nothing(void **state)
{
    struct fixture *f = *state;
    compile(f, "m1");
    assert_run(f, 1, "timed out", "FAKE_ANE_TIME_OUT=1 " RUN);
    assert_contains(f->messages, NO_LEAK);
    assert_run(f, 128 + SIGTERM, NO_LEAK, "FAKE_ANE_TERMINATE=1 " RUN "; exit $?");
    for (int buffer = 1; buffer <= BUFFERS; buffer++) {
        assert_run(f, 1, "cannot allocate", "FAKE_ANE_FAIL_ALLOCATION=%d " RUN, buffer);
        assert_contains(f->messages, "0 submissions; " NO_LEAK);
        assert_run(f, 1, "cannot allocate", "FAKE_ANE_FAIL_MAP=%d " RUN, buffer);
        assert_contains(f->messages, "0 submissions; " NO_LEAK);
    }
    assert_run(f, 0, "", "ls -A");
    assert_string_equal(f->messages, "m.hwx\nm.yaml\n");
}

static void a_hang_is_told_with_the_drivers_own_remedy(void **state)
{
    struct fixture *f = *state;
    compile_ang(f, "m", "input x: [1, 4]\noutput y = x * 2.5\n", "");
    assert_run(f, 1, "reload the driver", "FAKE_ANE_MAJOR=0 FAKE_ANE_TIME_OUT=1 " RUN);
    assert_run(f, 1, "/reset), or else reboot", "FAKE_ANE_TIME_OUT=1 " RUN);
    assert_null(strstr(f->messages, "reload"));
    assert_run(f, 1, "stuck after an earlier hang", "FAKE_ANE_STUCK=1 " RUN);
    assert_contains(f->messages, "/reset), or else reboot");
}

static const uint8_t *read_anec(struct fixture *f)
{
    size_t size;
    return (uint8_t *)file_read(f->arena, fixture_path(f, "m.anec"), SIZE_MAX, &size, NULL,
                                &f->diag);
}

/* A task with a kernel is longer than the room that each later one takes. */
static void the_tasks_get_the_room_that_the_in_tree_driver_wants(void **state)
{
    struct fixture *f = *state;
    compile_ang(f, "m",
                "input x: [1, 8, 8, 8]\nh = conv2d(x, random([8, 8, 1, 1], 1))\n"
                "for i in 0..6 {\n h = maximum(h, x) + h\n}\noutput y = h\n",
                "");
    assert_run(f, 0, "512 of 512 values identical", RUN "--compare");
    assert_run(f, 0, "", "anecc m.hwx -o m.anec");
    const uint8_t *anec = read_anec(f);
    uint32_t wanted = load32(anec + 8) * load32(anec + 12), given = load32(anec + 16);
    assert_in_range(given, wanted, wanted + 63);
    assert_int_equal(load32(anec), given + load32(anec + 24));
}

/* omarchy-ane's libane counts an input as read if a source names it and has not the idle word
 * 0x8880, and numbers the others after those. */
static void libane_finds_an_input_that_is_read_as_a_kernel(void **state)
{
    struct fixture *f = *state;
    compile_ang(f, "m", "input a: [2, 16, 64]\ninput b: [2, 64, 32]\noutput y = matmul(a, b)\n",
                "");
    assert_run(f, 0, "", "anecc m.hwx -o m.anec");
    assert_null(strstr(f->messages, "warning"));
    const uint8_t *anec = read_anec(f), *task = anec + 0x1000;
    assert_int_equal(load32(anec + 0xa8 + 5 * 48 + 16), 16);      /* the rows of `a` */
    assert_int_equal(load32(task + 36) & 63, 32 + 5);             /* the kernel */
    assert_int_equal(load32(task + 32) & 0xfff, 5 << 6 | 32 | 6); /* the second is not bound */
    size_t at = 40;
    while ((load32(task + at) & 0x3ffffff) != 0x13800)
        at += 8 + 4 * (load32(task + at) >> 26);
    assert_int_equal(load32(task + at + 8), 0x30880);
}

static void the_fake_answers_to_each_name_of_open(void **state)
{
    (void)state;
    void *fake = dlopen(FAKE_ANE, RTLD_NOW);
    assert_non_null(fake);
    const char *const names[] = {"open", "open64", "__open_2", "__open64_2"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        int fd =
            ((int (*)(const char *, int, ...))dlsym(fake, names[i]))("/dev/accel/accel0", O_RDWR);
        assert_true(fd >= 0);
        assert_int_equal(((int (*)(int))dlsym(fake, "close"))(fd), 0);
    }
}

static void an_engine_that_does_not_fit_is_refused_or_passed_over(void **state)
{
    struct fixture *f = *state;
    compile(f, "m1");
    assert_run(f, 1, "major version 3", "FAKE_ANE_MAJOR=3 " RUN NODE);
    assert_contains(f->messages, "0 allocations, 0 submissions; " NO_LEAK);
    assert_run(f, 0, "major version 3", "FAKE_ANE_MAJOR=3 " RUN);
    assert_contains(f->messages, "running on the emulator");

    assert_run(f, 1, "not an Apple Neural Engine", "FAKE_ANE_NAME=anemone " RUN NODE);
    assert_run(f, 0, "running on the emulator", "FAKE_ANE_NAME=intel_vpu " RUN);
    assert_null(strstr(f->messages, "warning"));
    assert_run(f, 1, "No such file", "FAKE_ANE_NODE=1 " RUN NODE);
    assert_run(f, 1, "only the emulator", RUN NODE "--find-overflow");

    compile(f, "m3");
    assert_run(f, 1, "--target m1", RUN NODE);
    assert_run(f, 0, "--target m1", RUN);
    assert_contains(f->messages, "running on the emulator");
}

static void the_hardware_check_passes_on_a_good_engine(void **state)
{
    struct fixture *f = *state;
    copy_check(f);
    assert_run(f, 0, "22 of 22 programs agree", "echo y | " CHECK "--runs 1");
    assert_contains(f->messages,
                    "transformer-block         ok    y: 1024 of 1024 values identical");
    assert_contains(f->messages, "decoder                   ok    logits: 100 of 100 values");
    assert_true(strstr(f->messages, "Save your work") < strstr(f->messages, "add  "));
    assert_run(f, 0, "", "test $(grep -o -e '--seed [0-9]*' runs | sort -u | wc -l) = 21");

    assert_run(f, 1, "HANG", "rm runs; FAKE_ANE_TIME_OUT=2 " CHECK "--yes");
    assert_run(f, 0, "", "test $(grep 'relu.hwx.*--seed' runs | sort -u | wc -l) = 3");
}

static void a_comparison_takes_seeds_and_tokens(void **state)
{
    struct fixture *f = *state;
    compile_ang(f, "m", "input x: [1, 64]\noutput y = x * 2.5\n", "");
    assert_run(f, 1, "differ",
               RUN "--compare --seed 1 && mv y.npy z.npy && " RUN "&& cmp y.npy z.npy");
    compile_ang(f, "d", "output logits = embedding(random([9, 8], 1)) * 2\n", "");
    assert_run(f, 0, "identical\nlogits: 8 of 8", FAKED "anerun d.hwx --tokens 1,2 --compare");
    assert_run(f, 1, "differs from",
               "FAKE_ANE_IGNORE=1 " FAKED "anerun d.hwx --tokens 1,2 --compare");
}

static void the_hardware_check_asks_first_and_needs_an_engine(void **state)
{
    struct fixture *f = *state;
    copy_check(f);
    assert_run(f, 1, "nothing was run", "echo n | " CHECK);
    assert_run(f, 1, "--yes", CHECK "</dev/null");
    assert_run(f, 2, "--runs", CHECK "--yes --runs 0");
    assert_run(f, 1, "or else reboot", "FAKE_ANE_STUCK=1 " CHECK "--yes");
    assert_run(f, 1, "found no usable Neural Engine", "FAKE_ANE_NAME=other " CHECK "--yes");
}

static void the_hardware_check_retries_a_wrong_result_and_stops_at_a_hang(void **state)
{
    struct fixture *f = *state;
    copy_check(f);
    assert_run(f, 1, "HANG", "FAKE_ANE_IGNORE=1 FAKE_ANE_TIME_OUT=2 " CHECK "--yes --keep kept");
    assert_contains(f->messages, "add                       WRONG y: 0 of 64 values identical");
    assert_contains(f->messages, "add-serial                WRONG");
    assert_contains(f->messages, "0 of 22 programs agree with the emulator.\nStopped at");
    assert_null(strstr(strstr(f->messages, "HANG") + 1, "HANG"));
    assert_run(f, 0, "", "test -f kept/add.hwx && test ! -f kept/transformer-block.hwx");
}

static void an_old_file_is_mended_and_warned_of(void **state)
{
    struct fixture *f = *state;
    assert_run(f, 0, "", "cp '%s/testsuite/runtime/stored/v1-strided-m1.hwx' m.hwx", SOURCE_DIR);
    assert_run(f, 0, "may fail on a chip; compile the model again", RUN NODE);
}

int main(void)
{
    if (!FAKE_ANE[0]) {
        puts("SKIPPED: the driver exists only on Linux");
        return 77;
    }
    const struct CMUnitTest tests[] = {
        TEST(both_majors_give_the_emulators_result),
        TEST(the_example_runs_through_the_shared_library),
        TEST(failures_leak_nothing_and_write_nothing),
        TEST(a_hang_is_told_with_the_drivers_own_remedy),
        TEST(the_tasks_get_the_room_that_the_in_tree_driver_wants),
        TEST(libane_finds_an_input_that_is_read_as_a_kernel),
        TEST(an_old_file_is_mended_and_warned_of),
        TEST(the_fake_answers_to_each_name_of_open),
        TEST(a_comparison_takes_seeds_and_tokens),
        TEST(an_engine_that_does_not_fit_is_refused_or_passed_over),
        TEST(the_hardware_check_passes_on_a_good_engine),
        TEST(the_hardware_check_asks_first_and_needs_an_engine),
        TEST(the_hardware_check_retries_a_wrong_result_and_stops_at_a_hang),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
