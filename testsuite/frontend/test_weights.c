/* safetensors files, shard indexes and folders. */
#include "testsuite/common/reading.h"

#include <unistd.h>

#include "ir/evaluate.h"

static const char *model(struct fixture *f, const char *weights, const char *outputs)
{
    return fixture_write(f, "m.yaml",
                         arena_printf(f->arena, "weights: %s\noutputs: [%s]\n", weights, outputs));
}

static void assert_refused(struct fixture *f, const char *weights, const char *message)
{
    assert_null(read_path(f, model(f, weights, "a"), NULL));
    assert_contains(f->messages, message);
}

static void data_may_be_unaligned_and_unused_tensors_of_any_type(void **state)
{
    struct fixture *f = *state;
    write_raw_weights(
        f, "w.safetensors",
        "{\"odd\": {\"dtype\": \"F8_E4M3\", \"shape\": [1,1,1,1,1], \"data_offsets\": [0, 1]},"
        "\"none\": {\"dtype\": \"F32\", \"shape\": [0], \"data_offsets\": [1, 1]},"
        "\"a\": {\"dtype\": \"BF16\", \"shape\": [2], \"data_offsets\": [1, 5]},"
        "\"b\": {\"dtype\": \"F16\", \"shape\": [], \"data_offsets\": [5, 7]}}  ",
        "\x01\x80\x3f\x40\xc0\x00\x38", 7);
    const struct graph *graph = read_path(f, model(f, "w.safetensors", "a, b"), NULL);
    const float *a = evaluate_constant(f->arena, graph->outputs[0].node, &f->diag);
    const float *b = evaluate_constant(f->arena, graph->outputs[1].node, &f->diag);
    assert_true(a[0] == 1 && a[1] == -3 && b[0] == 0.5F);
    assert_null(read_path(f, model(f, "w.safetensors", "odd, none"), NULL));
    assert_contains(f->messages, "'odd' has type F8_E4M3");
    assert_contains(f->messages, "'none' has shape [0]");
}

static void a_tensor_has_one_node_and_a_suggestion(void **state)
{
    struct fixture *f = *state;
    write_weights(f, "w.safetensors", "up.weight 4,4");
    const struct graph *graph = read_text(f, "m.yaml",
                                          "weights: w.safetensors\ninputs: {x: [1, 4]}\nnodes:\n"
                                          "- {name: a, op: linear, inputs: [x, up.weight]}\n"
                                          "- {name: b, op: linear, inputs: [a, up.weight]}\n"
                                          "outputs: [b]");
    assert_int_equal(graph->node_count, 4);
    assert_null(read_path(f, model(f, "w.safetensors", "up.wieght"), NULL));
    assert_contains(f->messages, "did you mean 'up.weight'?");
}

static void shards_are_found_and_listed(void **state)
{
    struct fixture *f = *state;
    const char *one = write_weights(f, "one.safetensors", "a 2");
    const char *two = write_weights(f, "two.safetensors", "b 3");
    assert_non_null(read_path(f, model(f, ".", "a, b"), NULL));
    struct frontend_options options = {.weights = one};
    assert_non_null(read_path(f, model(f, "replaced", "a"), &options));

    write_weights(f, "stale.safetensors", "a 5");
    assert_refused(f, ".", "tensor 'a' is also in");
    const char *index = fixture_write(f, "model.safetensors.index.json",
                                      "{\"weight_map\": {\"a\": \"one.safetensors\",\n"
                                      "\"b\": \"two.safetensors\"}}");
    struct frontend_result result;
    options.weights = f->folder;
    assert_true(frontend_read(f->arena, model(f, ".", "a"), &options, &result, &f->diag));
    assert_int_equal(result.file_count, 4);
    assert_string_equal(result.files[1], index);
    assert_string_equal(result.files[3], two);

    write_weights(f, "two.safetensors", "c 3");
    assert_refused(f, ".", "index.json:2:1: error: tensor 'b' is not in its shard");
    assert_int_equal(unlink(two), 0);
    assert_refused(f, "model.safetensors.index.json", "two.safetensors' is missing");
    fixture_write(f, "i.json", "{\"weight_map\": {\"a\": \"../a.safetensors\"}}");
    assert_refused(f, "i.json", "a file beside its index");
}

static void every_truncation_is_refused(void **state)
{
    struct fixture *f = *state;
    const char *path = write_weights(f, "w.safetensors", "a 2 z 2");
    const struct graph *graph = read_path(f, model(f, path, "z"), NULL);
    for (int64_t size = graph->nodes[0]->source->offset + 7; size >= 0; size--) {
        assert_int_equal(truncate(path, size), 0);
        assert_refused(f, path, "truncated");
    }
}

static void other_files_are_recognised(void **state)
{
    static const char *const cases[][2] = {
        {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", "Git LFS pointer"},
        {"GGUF\3 and so on", "GGUF"},
        {"PK\3\4 and so on", "PyTorch pickle"},
        {"<!doctype html>", "web page"},
        {"anything else", "not a safetensors file"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(*state, fixture_write(*state, "w.safetensors", cases[i][0]), cases[i][1]);
}

static void broken_headers_are_refused(void **state)
{
#define ENTRY(shape, offsets)                                                                      \
    "{\"a\": {\"dtype\": \"F16\", \"shape\": " shape ", \"data_offsets\": " offsets "}}"
    struct fixture *f = *state;
    const char *const cases[][2] = {
        {"{\"a\": ", "not valid JSON"},
        {"{\"a\": 1, \"a\": 1}", "duplicate"},
        {"{\"a\": 1}", "no valid 'dtype'"},
        {ENTRY("[-2]", "[0, 4]"), "no valid 'shape'"},
        {ENTRY("[2]", "[4, 0]"), "no valid 'data_offsets'"},
        {ENTRY("[2]", "[0, 18446744073709551615]"), "no valid 'data_offsets'"},
        {ENTRY("[3]", "[0, 4]"), "has 4 bytes, which is not F16 of shape [3]"},
        {ENTRY("[4294967296, 4294967296]", "[0, 0]"), "has 0 bytes"},
        {repeat(f, "{\"a\":", 100), "levels of nesting"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(f, write_raw_weights(f, "w.safetensors", cases[i][0], "1234", 4),
                       cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(data_may_be_unaligned_and_unused_tensors_of_any_type),
        TEST(a_tensor_has_one_node_and_a_suggestion),
        TEST(shards_are_found_and_listed),
        TEST(every_truncation_is_refused),
        TEST(other_files_are_recognised),
        TEST(broken_headers_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
