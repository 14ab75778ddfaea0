/* anerun's command line, on graphs. */
#include "testsuite/common/running.h"

#include <math.h>
#include <string.h>

#include "support/text.h"

#define RUN "anerun --device emulator m.hwx "
#define BOTH RUN "--input left=a.npy --input right=b.npy "

static void compile_sum_and_product(struct fixture *f)
{
    compile_ang(f, "m",
                "input left: [2, 3]\ninput right: [2, 3]\n"
                "output total = left + right\noutput product = left * right\n",
                "");
    npy_save(f, "a.npy", "<f8", "(2, 3)", (double[]){1, 2, 3, 4, 5, 6}, 6 * sizeof(double));
    npy_save(f, "b.npy", "|i1", "(1, 2, 3)", (int8_t[]){-1, 0, 1, 2, 3, 4}, 6);
}

static void files_go_in_and_come_out(void **state)
{
    struct fixture *f = *state;
    compile_sum_and_product(f);
    assert_run(f, 0, "the emulator, not on a chip",
               BOTH "--output product=p.npy --output=total=t.npy");
    assert_memory_equal(npy_load(f, "t.npy", 6), ((float[]){0, 2, 4, 6, 8, 10}), 6 * sizeof(float));
    assert_float_equal(npy_load(f, "p.npy", 6)[5], 24, 0);
    assert_run(f, 0, "", "grep -aq \"'<f2'.*(2, 3)\" p.npy");

    assert_run(f, 0, "total [2, 3]: 0 2 4 6 8 10\n", BOTH);
    assert_run(f, 0, "input right: [2, 3]\n", RUN "--list");
    assert_run(f, 0, "",
               "cat a.npy | " RUN "-q --input left=/dev/stdin --input right=b.npy "
               "--output total=/dev/stdout | cmp - t.npy");
    assert_run(f, 0, "",
               RUN "--quiet -j0 -i left=- -i right=b.npy -o total=- <a.npy | cmp - t.npy");
}

static void names_cannot_drive_the_terminal(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "m.yaml", "inputs: {&x \"a\\e[2J\\u202e\": [1]}\noutputs: [*x]\n");
    assert_run(f, 0, "output 'a\\x1b[2J\\u202e' is called", "anecc m.yaml -o m.mlpackage");
    assert_run(f, 0, "input a\\x1b[2J\\u202e: [1]", "anecc m.yaml -qo m.hwx && " RUN "--list");
    assert_run(f, 0, "a\\x1b[2J\\u202e [1]:", RUN "--random-inputs");
    assert_run(f, 1, "input 'a?[2J", RUN);
}

static void bad_usage_exits_2(void **state)
{
    static const char *const cases[][2] = {
        {"", "no model"},
        {"m.hwx n.hwx", "one model at a time"},
        {"m.hwx --inptu x.npy", "did you mean '--input'?"},
        {"m.hwx -x", "unknown option '-x'"},
        {"m.hwx --output", "needs a value"},
        {"m.hwx --device gpu", "not 'gpu'"},
        {"m.hwx --tokens 1,,2", "whole numbers"},
        {"m.hwx --tokens ''", "whole numbers"},
        {"m.hwx --tokens 1 --generate -1", "whole number from 0"},
        {"m.hwx --generate 1", "need --tokens"},
        {"m.hwx --tokens 1 --input x.npy", "does not go with"},
        {"m.hwx --window 1T", "a size such as"},
        {"m.hwx --jobs -1", "whole number from 0"},
        {"m.hwx --list=1", "--list takes no value"},
        {"m.hwx --rand", "unknown option '--rand'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_run(*state, 2, cases[i][1], "anerun %s", cases[i][0]);
    assert_run(*state, 0, "--find-overflow", "anerun --help");
    assert_run(*state, 0, "anerun " ANECC_VERSION, "anerun --version");
    assert_run(*state, 1, "standard output", "anerun --version >&-");
}

static void a_refusal_changes_no_file(void **state)
{
    struct fixture *f = *state;
    static const char *const cases[][2] = {
        {RUN "--input left=a.npy", "input 'right' of shape [2, 3] is missing"},
        {RUN "--input a.npy", "one of 'left', 'right'"},
        {RUN "--input lefty=a.npy", "did you mean 'left'?"},
        {RUN "--input left=a.npy --input right=turned.npy", "'turned.npy' has shape [3, 2]"},
        {RUN "--input left=a.npy --input right=flat.npy", "'flat.npy' has shape [6]"},
        {RUN "--input left=m.hwx", "not a .npy file"},
        {BOTH "--input left=b.npy", "given twice"},
        {BOTH "--output product=link.npy", "would overwrite the input 'a.npy'"},
        {BOTH "--output product=./m.hwx", "would overwrite the input 'm.hwx'"},
        {BOTH "--output product=./old.npy", "two outputs"},
        {BOTH "--output product=new.npy --output product=./new.npy", "two outputs"},
        {BOTH "--output product=absent/p.npy", "cannot write 'absent/p.npy'"},
        {BOTH "--compare", "needs a real engine"},
        {"anerun --device emulator cut.hwx", "cut.hwx"},
    };
    compile_sum_and_product(f);
    npy_save(f, "turned.npy", "|u1", "(3, 2)", "abcdef", 6);
    npy_save(f, "flat.npy", "|u1", "(6,)", "abcdef", 6);
    assert_run(f, 0, "", "echo old >old.npy; ln -s a.npy link.npy; head -c 17000 m.hwx >cut.hwx");
    assert_run(f, 0, "old.npy", "ls -A; cksum *");
    const char *before = f->messages;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_run(f, 1, cases[i][1], "%s --output total=old.npy", cases[i][0]);
    assert_run(f, 1, "not a decoder", RUN "--tokens 1");
    if (has_full_device())
        assert_run(f, 1, "cannot write", BOTH "--output total=old.npy --output product=/dev/full");
#ifndef ANECC_SANITIZED /* ThreadSanitizer writes a file of its own before main */
    assert_run(f, 1, "", "ulimit -f 0; " BOTH "--output total=old.npy 2>/dev/null");
#endif
    assert_run(f, 0, "", "ls -A; cksum *");
    assert_string_equal(f->messages, before);
}

static void masks_take_bools_and_huge_values_quietly(void **state)
{
    struct fixture *f = *state;
    compile_ang(f, "m",
                "input q: [1, 1, 1, 2]\ninput k: [1, 1, 3, 2]\ninput v: [1, 1, 3, 2]\n"
                "input mask: [1, 3]\noutput y = scaled_dot_product_attention(q, k, v, mask)\n",
                "");
    npy_save(f, "v.npy", "|u1", "(3, 2)", (uint8_t[]){1, 2, 30, 40, 5, 6}, 6);
    npy_save(f, "0.npy", "|b1", "(1, 3)", (uint8_t[]){0, 1, 0}, 3);
    npy_save(f, "1.npy", "<f4", "(1, 3)", (float[]){-1e9F, 0, -INFINITY}, 3 * sizeof(float));
    for (int i = 0; i < 2; i++) {
        assert_run(f, 0, "no layer overflows",
                   RUN "--random-inputs --input v=v.npy --input mask=%d.npy --output y.npy "
                       "--find-overflow",
                   i);
        assert_null(strstr(f->messages, "warning"));
        assert_float_equal(npy_load(f, "y.npy", 2)[1], 40, 0.1F);
    }
    npy_save(f, "q.npy", "<f4", "(2,)", (float[]){1e9F, 0}, 2 * sizeof(float));
    assert_run(f, 0, "warning: input 'q': 1 value beyond fp16",
               RUN "--random-inputs --input q=q.npy");
}

static void the_first_layer_that_overflows_is_named(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "m.yaml",
                  "inputs: {x: [1, 2]}\noutputs: [last]\nnodes:\n"
                  "- {name: first, op: mul, inputs: [x, x]}\n"
                  "- {name: culprit, op: mul, inputs: [first, first]}\n"
                  "- {name: last, op: mul, inputs: [culprit, first]}\n");
    npy_save(f, "x.npy", "|u1", "(1, 2)", (uint8_t[]){1, 100}, 2);
    assert_run(f, 0, "", "anecc m.yaml -o m.hwx");
    assert_run(f, 0, "not finite in 1 of 2 values", RUN "--input x.npy");
    assert_run(f, 0, "warning: 'culprit' is the first layer that overflows", RUN "--input x.npy");
    assert_run(f, 1, "overflows is 'culprit'", RUN "--input x.npy --find-overflow");
}

/* More inputs than slots make several programs, with a sum carried between them in scratch. */
static void programs_share_buffers_and_take_turns_in_a_small_window(void **state)
{
    struct fixture *f = *state;
    enum { TERMS = 80, WIDTH = 128 };
    struct text inputs = {.arena = f->arena}, constants = inputs, nodes = inputs;
    for (int i = 0; i < TERMS; i++) {
        text_printf(&inputs, "  x%d: [1, %d]\n", i, WIDTH);
        text_printf(&constants, "  w%d: {shape: [%d, %d], fill: %g}\n", i, WIDTH, WIDTH,
                    (i - TERMS / 2.0) / WIDTH);
        text_printf(&nodes, "- {name: t%d, op: linear, inputs: [x%d, w%d]}\n", i, i, i);
        text_printf(&nodes, "- {name: s%d, op: add, inputs: [t%d, %s]}\n", i, i,
                    i ? arena_printf(f->arena, "s%d", i - 1) : "x0");
    }
    fixture_write(f, "m.yaml",
                  arena_printf(f->arena, "inputs:\n%sconstants:\n%snodes:\n%soutputs: [s%d]\n",
                               inputs.data, constants.data, nodes.data, TERMS - 1));
    uint8_t ones[WIDTH];
    npy_save(f, "x.npy", "|u1", "(128,)", memset(ones, 1, WIDTH), WIDTH);
    assert_run(f, 0, "", "anecc m.yaml -o m.hwx");

    int expected = 1;
    struct text command = {.arena = f->arena};
    for (int i = 0; i < TERMS; i++) {
        expected += i - TERMS / 2;
        text_printf(&command, "--input x%d=x.npy ", i);
    }
    for (int kib = 4608; kib >= 2560; kib -= 512) { /* it needs a little over 4 MiB */
        assert_run(f, 0, "", RUN "%s --output y.npy --window %dK", command.data, kib);
        assert_int_equal(strstr(f->messages, "loaded in turn") != NULL, kib <= 4096);
        assert_float_equal(npy_load(f, "y.npy", WIDTH)[WIDTH - 1], (float)expected, 0);
    }
    assert_run(f, 1, "do not fit", RUN "--random-inputs --window 2M");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(files_go_in_and_come_out),
        TEST(bad_usage_exits_2),
        TEST(names_cannot_drive_the_terminal),
        TEST(a_refusal_changes_no_file),
        TEST(masks_take_bools_and_huge_values_quietly),
        TEST(the_first_layer_that_overflows_is_named),
        TEST(programs_share_buffers_and_take_turns_in_a_small_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
