/* libanecc as a host program uses it: again and again, on several threads, and cancelled. */
#include "testsuite/common/testing.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "driver/anecc.h"

static const char model[] = "inputs: {x: [1, 512]}\n"
                            "constants: {w: {shape: [2048, 512], random: 1}}\n"
                            "nodes: [{name: y, op: linear, inputs: [x, w]}]\n"
                            "outputs: [y]\n";

static void destroy_compiler(void *compiler)
{
    anecc_destroy(compiler);
}

static struct anecc *create_compiler(struct fixture *f)
{
    struct anecc *compiler = anecc_create();
    assert_non_null(compiler);
    arena_defer(f->arena, destroy_compiler, compiler);
    return compiler;
}

static void a_refused_option_changes_nothing(void **state)
{
    struct fixture *f = *state;
    struct anecc *compiler = create_compiler(f);
    assert_int_equal(anecc_set(compiler, "target", "M3"), ANECC_OK);
    assert_int_equal(anecc_set(compiler, "dry-run", NULL), ANECC_OK);
    assert_int_equal(anecc_set(compiler, "target", "m9"), ANECC_BAD_OPTION);
    assert_contains(anecc_text(compiler, ANECC_MESSAGES), "'m9'");
    assert_int_equal(anecc_set(compiler, "target", NULL), ANECC_BAD_OPTION);
    assert_int_equal(anecc_set(compiler, "dry-run", "maybe"), ANECC_BAD_OPTION);
    assert_int_equal(anecc_set(compiler, NULL, NULL), ANECC_BAD_OPTION);

    assert_int_equal(anecc_compile(compiler, fixture_write(f, "m.yaml", model), NULL), ANECC_OK);
    assert_contains(anecc_text(compiler, ANECC_REPORT), "\"m3\"");
    assert_string_equal(anecc_text(compiler, ANECC_MESSAGES), "");
    assert_string_equal(anecc_text(compiler, (enum anecc_text)99), "");
}

static void a_compiler_outlives_its_failures_and_holds_no_file(void **state)
{
    struct fixture *f = *state;
    struct anecc *compiler = create_compiler(f);
    const char *bad = fixture_write(f, "bad.yaml", "nodes: ["), *output = fixture_path(f, "m.hwx");
    int free_descriptor = dup(0);
    close(free_descriptor);

    assert_int_equal(anecc_compile(compiler, bad, output), ANECC_FAILED);
    assert_contains(anecc_text(compiler, ANECC_MESSAGES), "bad.yaml:");
    assert_int_equal(anecc_compile(compiler, bad, NULL), ANECC_BAD_OPTION);
    assert_int_equal(anecc_compile(compiler, fixture_write(f, "m.yaml", model), output), ANECC_OK);
    assert_contains(anecc_text(compiler, ANECC_SUMMARY), "estimate");

    assert_int_equal(dup(0), free_descriptor);
    close(free_descriptor);
}

static void cancel_in_the_weights(void *compiler, int64_t bytes_done, int64_t bytes_total)
{
    assert_true(bytes_done <= bytes_total);
    if (bytes_done > 0)
        anecc_cancel(compiler);
}

static void cancelling_ends_one_compile(void **state)
{
    struct fixture *f = *state;
    struct anecc *compiler = create_compiler(f);
    const char *input = fixture_write(f, "m.yaml", model), *output = fixture_path(f, "m.hwx");
    anecc_cancel(compiler);
    assert_int_equal(anecc_compile(compiler, input, output), ANECC_CANCELLED);
    anecc_on_progress(compiler, cancel_in_the_weights, compiler);
    assert_int_equal(anecc_compile(compiler, input, output), ANECC_CANCELLED);
    fixture_run(f, "ls -A");
    assert_string_equal(f->messages, "m.yaml\n");
    anecc_on_progress(compiler, NULL, NULL);
    assert_int_equal(anecc_compile(compiler, input, output), ANECC_OK);
}

struct worker {
    pthread_t thread;
    struct anecc *compiler;
    const char *input, *output;
    enum anecc_status status;
};

static void *compile_on_thread(void *context)
{
    struct worker *worker = context;
    worker->status = anecc_compile(worker->compiler, worker->input, worker->output);
    return NULL;
}

static void compilers_work_side_by_side(void **state)
{
    struct fixture *f = *state;
    const char *inputs[] = {fixture_write(f, "m.yaml", model),
                            SOURCE_DIR "/testsuite/fuzz/seeds/ang/mlp.ang"};
    struct worker workers[4];
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        workers[i] = (struct worker){.compiler = create_compiler(f),
                                     .input = inputs[i % 2],
                                     .output = fixture_path(f, arena_printf(f->arena, "%zu", i))};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, compile_on_thread, &workers[i]),
                         0);
    }
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
        assert_int_equal(workers[i].status, ANECC_OK);
    }
    assert_int_equal(fixture_run(f, "cmp 0 2 && cmp 1 3"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_refused_option_changes_nothing),
        TEST(a_compiler_outlives_its_failures_and_holds_no_file),
        TEST(cancelling_ends_one_compile),
        TEST(compilers_work_side_by_side),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
