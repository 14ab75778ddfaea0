/* Runs one pass on each file of IR text in cases/PASS/, and compares what comes out:
 *
 *     # What the case shows.
 *     #: target m3              an option, as the command line has it
 *     #: backend .mlpackage     whose wishes the pass follows, if not the .hwx back end's
 *     %x = input() -> [1, 8]
 *     ...
 *     ---
 *     the graph that is expected, then the pass's notes and messages
 *
 * With ANECC_BLESS set, as `cmake --build build --target bless` does, the part after the line of
 * dashes is rewritten. */
#include "testsuite/common/text_case.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver/backends/backend.h"
#include "support/path.h"
#include "support/text.h"

static struct pass_options read_options(struct fixture *f, const char *input)
{
    struct options o = options_default();
    const struct backend *backend = &hwx_backend;
    for (const char *line = strstr(input, "#: "); line; line = strstr(line + 1, "#: ")) {
        char name[32], value[32];
        assert_int_equal(sscanf(line, "#: %31s %31s", name, value), 2);
        if (strcmp(name, "backend") == 0)
            backend = backend_for(arena_printf(f->arena, "model%s", value));
        else
            assert_true(options_set(&o, f->arena, name, value, &f->diag));
    }
    return backend_pass_options(backend, &o, o.target ? o.target : chip_default());
}

static const char *run_case(struct fixture *f, const char *pass, const char *name,
                            const char *input)
{
    f->messages[0] = '\0';
    struct pass_options options = read_options(f, input);
    const struct graph *graph = graph_parse(f->arena, input, name, &f->diag);
    if (!graph)
        fail_msg("%s", f->messages);

    struct pass_log log = {0};
    graph = pass_run_alone(graph, &options, pass, &log);
    struct text result = {.arena = f->arena};
    text_printf(&result, "%s", graph ? graph_print(graph) : "");
    for (size_t i = 0; i < log.note_count; i++)
        text_printf(&result, "note: %s: %s\n", log.notes[i].layer->name, log.notes[i].text);
    text_printf(&result, "%s", f->messages);
    return result.data;
}

static bool case_holds(struct fixture *f, const char *pass, const char *path)
{
    struct text_case c = text_case_read(f, path);
    return text_case_holds(f, c, run_case(f, pass, path_base(path), c.input));
}

static void each_pass_has_cases_and_they_hold(void **state)
{
    struct fixture *f = *state;
    size_t failures = 0;
    const char *pass, *purpose;
    for (size_t index = 0; pass_describe(index, &pass, &purpose); index++) {
        glob_t found;
        if (glob(arena_printf(f->arena, "cases/%s/*.ir", pass), 0, NULL, &found) != 0)
            fail_msg("the pass '%s' has no cases", pass);
        for (size_t i = 0; i < found.gl_pathc; i++)
            failures += !case_holds(f, pass, found.gl_pathv[i]);
        globfree(&found);
    }
    assert_int_equal(failures, 0);
}

int main(void)
{
    if (chdir(SOURCE_DIR "/testsuite/passes") != 0)
        return EXIT_FAILURE;
    const struct CMUnitTest tests[] = {TEST(each_pass_has_cases_and_they_hold)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
