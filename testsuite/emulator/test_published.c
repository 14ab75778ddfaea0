/* Apple's unmodified programs must give the results that an M1 gave (github.com/allbilly/ane). */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "runtime/ane_rt.h"
#include "support/file.h"
#include "testsuite/common/rig.h"

/* `first` for `count` elements, then `rest`; or, with no count, `values` and then zeros. */
struct pattern {
    const char *name;
    size_t count;
    float first, rest, values[3];
};

static const struct published {
    const char *program;
    struct pattern inputs[2], output;
    float weight; /* if not 0, what every weight was set to */
} published[] = {
    {"conv3x3ch_w2", {{"image", .values = {3, 3, 3}}}, {.values = {18, 18, 18}}, 0},
    {"conv3x3ch_w2", {{"image", .values = {1, 2, 3}}}, {.values = {12, 12, 12}}, 0},
    {"sigmoid_w77", {{"image", .rest = 3}}, {.rest = 0.95263671875F}, 0},
    {"add_c64", {{"image", .rest = 3}, {"image2", .rest = 2}}, {.rest = 5}, 0},
    {"add_c64", {{"image", .rest = 1}, {"image2", .rest = 2}}, {.rest = 3}, 0},
    {"relu_w77", {{"image", .rest = 3}}, {.rest = 3}, 0},
    {"relu_w77", {{"image", .values = {-3, 5}}}, {.values = {0, 5}}, 0},
    {"concat_16384_16",
     {{"input_0", .rest = 2}, {"input_1", .rest = 3}},
     {.count = 16384, .first = 2, .rest = 3},
     0},
    {"gemm512_w0", {{"image", .rest = 3}}, {.rest = 0}, 0},
    {"gemm512_w0", {{"image", .count = 256, .first = 1}}, {.rest = 128}, 0.5F},
};

static float element(const struct pattern *pattern, size_t i)
{
    if (i < pattern->count)
        return pattern->first;
    return i < COUNT_OF(pattern->values) && pattern->values[i] != 0 ? pattern->values[i]
                                                                    : pattern->rest;
}

static const char *with_weights(struct fixture *f, const char *path, float weight)
{
    size_t size;
    uint8_t *bytes = (uint8_t *)file_read(f->arena, path, SIZE_MAX, &size, NULL, &f->diag);
    int fd = open(path, O_RDONLY);
    const struct model *model = model_read(f->arena, fd, (int64_t)size, path, &f->diag);
    assert_int_equal(close(fd), 0);
    assert_non_null(model);
    for (int64_t at = 0; at < model_main(model)->programs->constant_bytes; at += 2)
        put_half(bytes, model_main(model)->programs->constants_offset + at, weight);

    const char *copy = fixture_path(f, "model.hwx");
    fd = open(copy, O_WRONLY | O_CREAT, 0600);
    assert_int_equal(write(fd, bytes, size), size);
    assert_int_equal(close(fd), 0);
    return copy;
}

static void check(struct fixture *f, const struct published *row)
{
    const char *path =
        arena_printf(f->arena, SHARED_DIR "/apple/programs/%s/model.hwx", row->program);
    ane_options options = ANE_OPTIONS_INIT;
    options.device = "emulator";
    ane_model *model;
    if (ane_open(row->weight != 0 ? with_weights(f, path, row->weight) : path, &options, &model))
        fail_msg("%s", ane_error(model));
    for (size_t i = 0; i < COUNT_OF(row->inputs) && row->inputs[i].name; i++) {
        const ane_tensor *input = ane_find_input(model, row->inputs[i].name);
        assert_non_null(input);
        float *values = NEW_ARRAY(f->arena, float, input->count);
        for (size_t j = 0; j < input->count; j++)
            values[j] = element(&row->inputs[i], j);
        assert_int_equal(ane_write_float(model, input, values, input->count), 0);
    }
    if (ane_run(model) != 0)
        fail_msg("%s: %s", row->program, ane_error(model));

    const ane_tensor *output = ane_tensor_at(model, 0);
    for (size_t i = 1; output->role != ANE_OUTPUT; i++)
        output = ane_tensor_at(model, i);
    float *values = NEW_ARRAY(f->arena, float, output->count);
    assert_int_equal(ane_read_float(model, output, values, output->count), 0);
    for (size_t i = 0; i < output->count; i++)
        if (values[i] != element(&row->output, i))
            fail_msg("%s: element %zu is %.11g", row->program, i, values[i]);
    ane_close(model);
}

static void every_published_result_is_exact(void **state)
{
    struct fixture *f = *state;
    size_t size;
    const char *line = file_read(f->arena, SHARED_DIR "/apple/hardware-outputs.tsv", SIZE_MAX,
                                 &size, NULL, &f->diag);
    size_t rows = 0;
    for (; (line = strchr(line, '\n')) && *++line; rows++) {
        assert_true(rows < COUNT_OF(published));
        assert_memory_equal(line, published[rows].program, strlen(published[rows].program));
        check(f, &published[rows]);
    }
    assert_int_equal(rows, COUNT_OF(published));
}

int main(void)
{
    require_shared();
    const struct CMUnitTest tests[] = {TEST(every_published_result_is_exact)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
