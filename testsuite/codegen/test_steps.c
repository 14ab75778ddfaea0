/* Selects and tiles the graph of each file in steps/, with no pass before, and compares the steps:
 *
 *     # What the case shows.
 *     #: target m3              if not the default
 *     %0 = input() -> [1, 8] in "x"
 *     ...
 *     ---
 *     the steps that are expected, or the message
 *
 * With ANECC_BLESS set, as `cmake --build build --target bless` does, the part after the line of
 * dashes is rewritten. */
#include "testsuite/common/text_case.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "codegen/plan.h"
#include "codegen/select/select.h"

static const struct chip *target_of(const char *input)
{
    char name[32];
    const char *line = strstr(input, "#: ");
    if (!line)
        return chip_default();
    assert_int_equal(sscanf(line, "#: target %31s", name), 1);
    assert_non_null(chip_find(name));
    return chip_find(name);
}

static const char *run_case(struct fixture *f, const char *path, const char *input)
{
    f->messages[0] = '\0';
    const struct graph *graph = graph_parse(f->arena, input, path, &f->diag);
    if (!graph)
        fail_msg("%s", f->messages);
    const char *before = graph_print(graph);
    const struct step_list *list = plan_steps(graph, target_of(input));
    assert_string_equal(graph_print(graph), before);
    if (!list)
        return f->messages;
    assert_non_null(plan_create(graph, target_of(input), false));
    return strstr(steps_print(list), "\nbuffers\n") + 1;
}

static bool case_holds(struct fixture *f, const char *path)
{
    struct text_case c = text_case_read(f, path);
    return text_case_holds(f, c, run_case(f, path, c.input));
}

static void each_case_gives_its_steps(void **state)
{
    glob_t found;
    assert_int_equal(glob("steps/*.ir", 0, NULL, &found), 0);
    size_t failures = 0;
    for (size_t i = 0; i < found.gl_pathc; i++)
        failures += !case_holds(*state, found.gl_pathv[i]);
    globfree(&found);
    assert_int_equal(failures, 0);
}

static void every_operation_has_an_entry(void **state)
{
    (void)state;
    for (enum op op = OP_NONE + 1; op < OP_COUNT; op++)
        if (!select_knows(op))
            fail_msg("codegen/select/select.c has no entry for '%s'", op_name(op));
}

static void the_command_line_prints_steps(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(fixture_run(f, "anecc '" SOURCE_DIR "/examples/mlp.yaml' --emit-ir steps"), 0);
    assert_contains(f->messages, "\"gate_weight\": kernel, 5120 outputs of 2048 inputs");
    assert_contains(f->messages, "\"hidden\" on PE: ");

    /* They are anecc's own steps whatever the output is. */
    assert_int_equal(fixture_run(f, "ir() { anecc '" SOURCE_DIR "/examples/mlp.yaml' -q --dry-run "
                                    "--alias split --emit-ir steps \"$@\"; }; "
                                    "ir >a && ir -o m.mlpackage >b && cmp a b"),
                     0);
    assert_int_equal(fixture_run(f, "anecc m.yaml --emit-ir stesp"), 2);
    assert_contains(f->messages, "did you mean 'steps'");
}

int main(void)
{
    if (chdir(SOURCE_DIR "/testsuite/codegen") != 0)
        return EXIT_FAILURE;
    const struct CMUnitTest tests[] = {TEST(each_case_gives_its_steps),
                                       TEST(every_operation_has_an_entry),
                                       TEST(the_command_line_prints_steps)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
