/* The anecc command: its options, its exit statuses and what it prints. */
#include "testsuite/common/running.h"

#include <string.h>

#include "driver/options.h"

#define SMALL                                                                                      \
    "inputs: {x: [1, 16]}\n"                                                                       \
    "constants: {w: {shape: [8, 16], random: 1}}\n"                                                \
    "nodes:\n"                                                                                     \
    "  - {name: n, op: layer_norm, inputs: [x]}\n"                                                 \
    "  - {name: h, op: linear, inputs: [n, w]}\n"                                                  \
    "  - {name: y, op: silu, inputs: [h]}\n"                                                       \
    "outputs: [y]\n"

#define MLP "'" SOURCE_DIR "/examples/mlp.yaml'"

static void bad_usage_exits_with_2_and_its_cause(void **state)
{
    static const struct {
        const char *arguments, *message;
    } cases[] = {
        {"", "no input"},
        {"m.yaml", "no output"},
        {"m.yaml -o", "-o needs a value"},
        {"m.yaml -o ''", "name is empty"},
        {"m.yaml n.yaml -o a", "two inputs"},
        {"m.yaml -o a -o b", "two outputs"},
        {"m.yaml -o a -x", "unknown option '-x'"},
        {"m.yaml -o a --traget m3", "did you mean '--target'"},
        {"m.yaml -o a --targe m3", "unknown option '--targe'"},
        {"m.yaml -o a --serial=1", "--serial takes no value"},
        {"m.yaml -o a -qj", "--jobs needs a value"},
        {"-hx", "unknown option '-x'"},
        {"-o a -- m.yaml -q", "two inputs, 'm.yaml' and '-q'"},
        {"m.yaml --ouput a", "did you mean '--output'"},
        {"m.yaml -o a --target m9", "m1|m2|m3|m4"},
        {"m.yaml -o a --target", "needs a value"},
        {"m.yaml -o a --alias splt", "did you mean 'split'"},
        {"m.yaml -o a --activations fast", "accurate|table"},
        {"m.yaml -o a --norms=", "needs a value"},
        {"m.yaml -o a --dry-run=yes", "takes no value"},
        {"m.yaml -o a --context 0", "a positive whole number, not"},
        {"m.yaml -o a --context 99999999999999999999", "whole number"},
        {"m.yaml -o a -j -1", "whole number"},
        {"m.yaml -o a -j2x", "whole number"},
        {"m.yaml -o a -D width", "NAME=VALUE"},
        {"m.yaml -o a --report r.txt", ".json or .html"},
        {"m.yaml -o a --tolerance nan", "percentage"},
        {"m.yaml --emit-ir inptu", "did you mean 'input'"},
        {"m.hwx -o a", "already compiled"},
        {"m.hwx -o a.anec --report r.json", "source"},
        {"m.hwx -o a.anec --target m3", "converted as it is"},
        {"m.hwx -o a.anec --alias split", "converted as it is"},
    };
    struct fixture *f = *state;
    fixture_write(f, "m.yaml", SMALL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int status = fixture_run(f, "anecc %s", cases[i].arguments);
        assert_contains(f->messages, cases[i].message);
        assert_int_equal(status, 2);
    }
    fixture_run(f, "ls -A");
    assert_string_equal(f->messages, "m.yaml\n");
}

static void help_and_manual_name_every_option(void **state)
{
    struct fixture *f = *state;
    const char *const commands[] = {"anecc --help", "cat '" SOURCE_DIR "/docs/guide/compiling.md'"};
    for (size_t c = 0; c < COUNT_OF(commands); c++) {
        assert_int_equal(fixture_run(f, "%s", commands[c]), 0);
        for (size_t i = 0; option_at(i); i++)
            assert_contains(f->messages, arena_printf(f->arena, "--%s", option_at(i)->name));
    }
    assert_int_equal(fixture_run(f, "anecc --version"), 0);
    assert_string_equal(f->messages, "anecc " ANECC_VERSION "\n");
    if (has_full_device())
        assert_int_equal(fixture_run(f, "anecc --version >/dev/full"), 1);
}

static void the_same_request_gives_the_same_bytes(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "m.yaml", "target: m3\n" SMALL);
    assert_int_equal(fixture_run(f,
                                 "anecc m.yaml -qo a.hwx --report a.json && mkdir d && cp m.yaml d "
                                 "&& anecc --target=H15 --alias SPLIT -qj3 --output b.hwx "
                                 "--report b.json -- \"$PWD/d/m.yaml\" && "
                                 "cmp a.hwx b.hwx && cmp a.json b.json"),
                     0);
    assert_string_equal(f->messages, "");
}

static void each_code_option_changes_the_program(void **state)
{
    static const char *const options[] = {"--target m1", "--activations table", "--norms fast",
                                          "--serial"};
    struct fixture *f = *state;
    fixture_write(f, "m.yaml", "target: m3\n" SMALL);
    assert_int_equal(fixture_run(f, "anecc m.yaml -o a.hwx"), 0);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (fixture_run(f, "anecc m.yaml -o b.hwx %s && ! cmp a.hwx b.hwx", options[i]) != 0)
            fail_msg("%s: %s", options[i], f->messages);
}

static void a_bad_target_in_the_model_has_its_place(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "m.yaml", "target: m9\n" SMALL);
    assert_int_equal(fixture_run(f, "anecc m.yaml --dry-run"), 1);
    assert_contains(f->messages, "m.yaml:1:9: error: unknown target 'm9'");
}

static void a_dry_run_writes_only_its_report(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(
        fixture_run(f, "anecc " MLP " --target m3 --dry-run -o a.hwx --report r.HTML 2>/dev/null"),
        0);
    assert_contains(f->messages, "gate_proj");
    assert_contains(f->messages, "estimate");
    assert_int_equal(fixture_run(f, "grep -q '<svg' r.HTML && ls -A"), 0);
    assert_string_equal(f->messages, "r.HTML\n");
}

static void standard_output_holds_nothing_but_the_ir(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "m.yaml", SMALL);
    assert_int_equal(fixture_run(f, "for pass in $(anecc --list-passes | cut -d' ' -f1); do "
                                    "anecc m.yaml --emit-ir $pass >alone && "
                                    "anecc m.yaml --emit-ir $pass -o a.hwx >beside && "
                                    "test -s alone && cmp alone beside || exit 1; done; "
                                    "test -s a.hwx"),
                     0);
    assert_int_equal(fixture_run(f, "anecc m.yaml --emit-ir input"), 0);
    assert_non_null(graph_parse(f->arena, f->messages, "ir", &f->diag));
}

static void a_worse_estimate_fails_against_a_baseline(void **state)
{
    struct fixture *f = *state;
    const char *command = "anecc " MLP " --target m3 --dry-run";
    assert_int_equal(fixture_run(f, "%s --report old.json", command), 0);
    assert_int_equal(fixture_run(f, "%s --baseline old.json --tolerance 0", command), 0);
    assert_run(f, 0, "", "iconv -f UTF-8 -t UTF-16 old.json >wide.json && %s --baseline wide.json",
               command);
    assert_int_equal(fixture_run(f, "%s --baseline old.json --alias off --report r.json", command),
                     1);
    assert_contains(f->messages, "down_proj");
    assert_int_equal(fixture_run(f, "test ! -e r.json"), 0);
    assert_int_equal(
        fixture_run(f, "%s --baseline old.json --alias off --tolerance 400%%", command), 0);
}

static void an_hwx_converts_to_the_anec_of_its_source(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "m.yaml", SMALL);
    assert_int_equal(fixture_run(f, "anecc m.yaml -o m.hwx && anecc m.hwx -o a.anec && "
                                    "anecc m.yaml -o b.anec && cmp a.anec b.anec"),
                     0);
    assert_int_equal(
        fixture_run(f, "mv m.hwx m.signed && anecc m.signed -o c.anec && cmp a.anec c.anec"), 0);
}

static void core_ml_splits_inputs_unless_told(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(fixture_run(f,
                                 "ir() { anecc " MLP " -q --dry-run -o m.mlpackage \"$@\" "
                                 "--emit-ir $(anecc --list-passes | tail -1 | cut -d' ' -f1); }; "
                                 "ir >a && ir --alias split-input >b && ir --alias split >c && "
                                 "cmp a b && ! cmp a c && test ! -e m.mlpackage"),
                     0);
    fixture_write(f, "m.yaml", SMALL);
    assert_int_equal(fixture_run(f, "anecc m.yaml -o m.mlpackage && anecc m.yaml -o m.mlpackage/ "
                                    "--report r.json && test -s m.mlpackage/Manifest.json"),
                     0);
    assert_contains(f->messages, "m.mlpackage: ");
    fixture_write(f, "m.ang",
                  "input x: [2, 2]; input keep: [2, 2]\n"
                  "output y = scaled_dot_product_attention(x, x, x, keep)");
    assert_int_equal(fixture_run(f, "anecc m.ang -o m.mlpackage"), 0);
    assert_contains(f->messages, "The mask 'keep' is added to the scores");
}

static void a_depfile_escapes_odd_names(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "a b#$c\\ .yaml", SMALL);
    assert_int_equal(fixture_run(f, "anecc -q a*.yaml -o 'o:1.hwx' --depfile d && cat d"), 0);
    assert_string_equal(f->messages, "o\\:1.hwx: \\\n  a\\ b\\#$$c\\\\\\ .yaml\n\n"
                                     "a\\ b\\#$$c\\\\\\ .yaml:\n");
    fixture_write(f, "[v]*?.yaml", SMALL);
    assert_int_equal(
        fixture_run(f, "anecc -q '[v]*?.yaml' -o o.hwx --depfile d --depfile-target t && cat d"),
        0);
    assert_contains(f->messages, "t: \\\n  \\[v]\\*\\?.yaml\n");
    fixture_write(f, "line\nbreak.yaml", SMALL);
    assert_int_equal(fixture_run(f, "anecc line*.yaml -o o.hwx --depfile d"), 1);
    assert_contains(f->messages, "a depfile cannot name");
}

#define TO_FORTRAN "LC_ALL=C sed 's/False/True /' c.npy >f.npy && mv f.npy c.npy && "

static void an_npy_constant_is_the_same_in_any_type_and_order(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "m.ang",
                  "input x: [1, 3]; c = load('c.npy')\noutput y = linear(x, c)\n"
                  "output z = x * slice(reshape(c, [6]), 0, 1, 2)\noutput s = x + c");
    npy_save(f, "c.npy", "<f4", "(2, 3)", (float[]){1, 2, 3, 4, 5, 6}, 6 * sizeof(float));
    assert_run(f, 0, "", "anecc m.ang -o clean.hwx");
    const char *same = "anecc m.ang -o m.hwx && cmp m.hwx clean.hwx";
    npy_save(f, "c.npy", "<u8", "(2, 3)", (uint64_t[]){1, 2, 3, 4, 5, 6}, 6 * sizeof(uint64_t));
    assert_run(f, 0, "", "%s", same);
    npy_save(f, "c.npy", ">u2", "(2, 3)", (uint8_t[]){0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6}, 12);
    assert_run(f, 0, "", TO_FORTRAN "%s", same);

    fixture_write(f, "m.ang", "input x: [1, 3]; output y = x + load('c.npy')");
    npy_save(f, "c.npy", "<f8", "(2, 3)", (double[]){1, 1e9, 2, 5, 3, 6}, 6 * sizeof(double));
    assert_run(f, 1, "has 1e+09 at [1, 0], which", TO_FORTRAN "anecc m.ang -o m.hwx");
    assert_run(f, 0, "dtype=f64",
               "anecc m.ang --emit-ir $(anecc --list-passes | head -1 | cut -d' ' -f1)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(bad_usage_exits_with_2_and_its_cause),
        TEST(help_and_manual_name_every_option),
        TEST(the_same_request_gives_the_same_bytes),
        TEST(each_code_option_changes_the_program),
        TEST(a_bad_target_in_the_model_has_its_place),
        TEST(a_dry_run_writes_only_its_report),
        TEST(standard_output_holds_nothing_but_the_ir),
        TEST(a_worse_estimate_fails_against_a_baseline),
        TEST(an_hwx_converts_to_the_anec_of_its_source),
        TEST(core_ml_splits_inputs_unless_told),
        TEST(a_depfile_escapes_odd_names),
        TEST(an_npy_constant_is_the_same_in_any_type_and_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
