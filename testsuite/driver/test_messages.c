/* Messages that must not mislead, and names that must stay text wherever they are printed. */
#include "testsuite/common/running.h"

#include <string.h>

static void far_fetched_names_are_not_suggested(void **state)
{
    static const char *const names[] = {"sinh", "argmin", "sort", "conv3d", "tan", "bin", "argmux"};
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        fixture_write(f, "m.ang",
                      arena_printf(f->arena, "input x: [4]\noutput y = %s(x)", names[i]));
        fixture_write(
            f, "m.yaml",
            arena_printf(f->arena,
                         "inputs: {x: [4]}\nnodes: [{name: y, op: %s, inputs: [x]}]\noutputs: [y]",
                         names[i]));
        assert_run(f, 1, "unknown operation", "anecc m.ang --dry-run; anecc m.yaml --dry-run");
        assert_null(strstr(f->messages, "did you mean"));
    }
}

static void no_printer_lets_a_name_drive_the_terminal(void **state)
{
    static const char *const commands[] = {
        "anecc m.yaml --emit-ir input",
        "anecc m.yaml --emit-ir steps",
        "anecc m.yaml -v -o m.hwx --report r.html && cat r.html",
        "anecc m.yaml -v -o m.mlpackage --report r.json && cat r.json",
        "anedump m.hwx --hashes",
        "anedump m.hwx --hashes --json",
        "anerun --device emulator m.hwx --random-inputs",
        "anerun --device emulator m.hwx",
        "anecc bad.yaml --dry-run",
        "anecc a $(cat name)",
        "anedump a $(cat name)",
    };
    struct fixture *f = *state;
    fixture_write(
        f, "m.yaml",
        "inputs: {&x \"\\x9b\\u202eQ\": [4]}\n"
        "nodes: [{name: &y \"y\\x9b\\u202eQ\", op: mul, inputs: [*x, *x]}]\noutputs: [*y]\n");
    const char reversal[] = {'\xe2', '\x80', '\xae', 0};
    fixture_write(f, "name", arena_printf(f->arena, "\xc2\x9b%sQ", reversal));
    fixture_write(f, "bad.yaml",
                  arena_printf(f->arena, "inputs: {x: [4]}\noutputs: [\"\\x9b%sQ\"]\n", reversal));
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        fixture_run(f, "%s", commands[i]);
        assert_true(strstr(f->messages, "eQ") || strstr(f->messages, "EQ"));
        if (strstr(f->messages, "\xc2\x9b") || strstr(f->messages, reversal))
            fail_msg("'%s' printed the name as it is", commands[i]);
    }
}

static void yaml_has_octal_numbers(void **state)
{
    struct fixture *f = *state;
    fixture_write(
        f, "m.yaml",
        "inputs: {x: [0o10]}\nnodes: [{name: y, op: mul, inputs: [x, -0o17]}]\noutputs: [y]");
    assert_run(f, 0, "input() -> [8]", "anecc m.yaml --emit-ir input");
    assert_contains(f->messages, "fill=-15");
    assert_run(f, 1, "0o18", "sed s/0o10/0o18/ m.yaml >n.yaml && anecc n.yaml --dry-run");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(far_fetched_names_are_not_suggested),
        TEST(no_printer_lets_a_name_drive_the_terminal),
        TEST(yaml_has_octal_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
