/* anedump on our own files. */
#include "testsuite/common/testing.h"

#include <jansson.h>
#include <string.h>

#include "container/model.h"
#include "support/file.h"

static void compile(struct fixture *f, int outputs, const char *options)
{
    fixture_write(f, "model.yaml",
                  arena_printf(f->arena,
                               "inputs: {x: [1, 2048]}\n"
                               "constants: {w: {shape: [%d, 2048], fill: 0.01}}\n"
                               "nodes: [{name: wide, op: linear, inputs: [x, w]}]\n"
                               "outputs: [wide]\n",
                               outputs));
    assert_int_equal(fixture_run(f, "anecc model.yaml -o model.hwx --report r.json %s", options),
                     0);
}

static void the_text_names_fields_and_does_not_depend_on_the_path(void **state)
{
    struct fixture *f = *state;
    compile(f, 48, "");
    assert_int_equal(fixture_run(f,
                                 "cp model.hwx other.hwx && anedump other.hwx >other.txt && "
                                 "anedump \"$PWD/model.hwx\" | cmp - other.txt && cat other.txt"),
                     0);
    assert_contains(f->messages, "input 'x' [1, 2048]");
    assert_contains(f->messages, "layer 'wide'");
    assert_contains(f->messages, "out_channels=48");
    assert_contains(f->messages, "estimate: ");
}

static void the_estimate_from_the_file_is_the_compilers(void **state)
{
    struct fixture *f = *state;
    const char *const options[] = {"--target m1", "--target m3"};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        compile(f, 300, options[i]);
        assert_int_equal(fixture_run(f, "anedump --json model.hwx >dump.json"), 0);
        json_t *dump = json_load_file(fixture_path(f, "dump.json"), JSON_REJECT_DUPLICATES, NULL);
        json_t *report = json_load_file(fixture_path(f, "r.json"), 0, NULL);
        const char *const keys[] = {"target", "estimate_us", "weight_bytes", "activation_bytes"};
        for (size_t k = 0; k < COUNT_OF(keys); k++)
            assert_true(
                json_equal(json_object_get(dump, keys[k]), json_object_get(report, keys[k])));
        json_decref(dump);
        json_decref(report);
    }
}

static void check_finds_the_notch(void **state)
{
    struct fixture *f = *state;
    compile(f, 4096, "--alias off");
    assert_int_equal(fixture_run(f, "anedump model.hwx --check"), 1);
    assert_contains(f->messages, "layer 'wide' reads 1048576 bytes a core, in the DMA notch");
    assert_int_equal(fixture_run(f, "anedump model.hwx --check --json --brief 2>/dev/null"), 1);
    assert_contains(f->messages, "\"findings\": [\n    \"program 0: task 1: ");
    compile(f, 4096, "");
    assert_int_equal(fixture_run(f, "anedump model.hwx --check"), 0);
}

static void check_finds_a_broken_rule(void **state)
{
    struct fixture *f = *state;
    compile(f, 48, "");
    size_t size;
    int64_t file_bytes;
    const char *path = fixture_path(f, "model.hwx");
    int fd = file_open(f->arena, path, &file_bytes, NULL, &f->diag);
    const struct model *model = model_read(f->arena, fd, file_bytes, path, &f->diag);
    struct task_stream stream = model_main(model)->programs[0].stream;
    struct task *tasks = tasks_decode(f->arena, model->target, &stream, &f->diag);
    tasks[0].ports[PORT_SOURCE1].dma.offset += 1 << 20;
    assert_true(tasks_encode(f->arena, model->target, tasks, stream.task_count, &stream, &f->diag));
    char *bytes = file_read(f->arena, path, SIZE_MAX, &size, NULL, &f->diag);
    memcpy(bytes + model_main(model)->programs[0].tasks_offset, stream.bytes, stream.size);
    assert_true(file_replace(f->arena, path, bytes, size, &f->diag));

    assert_int_equal(fixture_run(f, "anedump model.hwx"), 0);
    assert_int_equal(fixture_run(f, "anedump model.hwx --check"), 1);
    assert_contains(f->messages, "program 0: task 0: src1.dma");
}

static void extract_writes_programs_but_never_over_the_model(void **state)
{
    struct fixture *f = *state;
    compile(f, 48, "");
    assert_int_equal(fixture_run(f, "anedump model.hwx --extract 'a b/c' && "
                                    "cmp model.hwx 'a b/c/000.hwx'"),
                     0);
    assert_int_equal(fixture_run(f, "anedump 'a b/c/000.hwx' --extract='a b/c'"), 1);
    assert_contains(f->messages, "the model itself");
    assert_int_equal(fixture_run(f, "anedump model.hwx --extract model.yaml"), 1);
}

/* Thirty inputs and as many outputs are more than one program has slots for. */
static void each_extracted_program_stands_alone(void **state)
{
    struct fixture *f = *state;
    const char *source = "";
    for (int i = 0; i < 30; i++)
        source =
            arena_printf(f->arena, "%sinput x%d: [8]\noutput y%d = relu(x%d)\n", source, i, i, i);
    fixture_write(f, "many.ang", source);
    assert_int_equal(fixture_run(f, "anecc many.ang -o many.hwx && anedump many.hwx --extract . && "
                                    "anedump --check 000.hwx && anedump 001.hwx"),
                     0);
    assert_contains(f->messages, "target m1 (h13), 1 program");
}

static void bad_files_and_bad_usage_have_their_own_status(void **state)
{
    struct fixture *f = *state;
    compile(f, 48, "");
    assert_int_equal(fixture_run(f, "head -c 20000 model.hwx >cut.hwx; anedump cut.hwx"), 1);
    assert_contains(f->messages, "cut.hwx");
    assert_int_equal(fixture_run(f, "anedump missing.hwx"), 1);
    assert_int_equal(fixture_run(f, "anedump model.hwx >&-"), 1);
    assert_int_equal(fixture_run(f, "anedump"), 2);
    assert_int_equal(fixture_run(f, "anedump model.hwx --extract"), 2);
    assert_int_equal(fixture_run(f, "anedump model.hwx --chek"), 2);
    assert_contains(f->messages, "did you mean '--check'");
    assert_int_equal(fixture_run(f, "anedump model.hwx --che"), 2);
    assert_int_equal(fixture_run(f, "cp -- model.hwx --json && anedump --check -- --json"), 0);
    assert_contains(f->messages, "--json: ok");
    assert_int_equal(fixture_run(f, "anedump --help && anedump --version"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_text_names_fields_and_does_not_depend_on_the_path),
        TEST(the_estimate_from_the_file_is_the_compilers),
        TEST(check_finds_the_notch),
        TEST(check_finds_a_broken_rule),
        TEST(extract_writes_programs_but_never_over_the_model),
        TEST(each_extracted_program_stands_alone),
        TEST(bad_files_and_bad_usage_have_their_own_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
