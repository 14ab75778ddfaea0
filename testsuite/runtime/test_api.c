/* libane_rt on graphs. */
#include "testsuite/common/running.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "codegen/schedule/order.h"
#include "container/checksum.h"
#include "runtime/ane_rt.h"
#include "support/file.h"
#include "support/fp16.h"

enum { ROWS = 3, WIDTH = 37, COUNT = ROWS * WIDTH };

static const char difference[] = "input left: [3, 37]\ninput right: [3, 37]\n"
                                 "output y = left - right\n";

static void keep_warning(void *fixture, const char *message)
{
    diag_warning(&((struct fixture *)fixture)->diag, NULL, "%s", message);
}

static void close_model(void *model)
{
    ane_close(model);
}

static ane_model *try_open(struct fixture *f, const char *path, uint64_t window_bytes, int status)
{
    ane_options options = ANE_OPTIONS_INIT;
    options.device = "emulator";
    options.window_bytes = window_bytes;
    options.warn = keep_warning;
    options.context = f;
    ane_model *model = NULL;
    int opened = ane_open(path, &options, &model);
    arena_defer(f->arena, close_model, model);
    if (opened != status)
        fail_msg("ane_open gave %d: %s", opened, ane_error(model));
    return model;
}

static ane_model *open_difference(struct fixture *f, const char *options)
{
    return try_open(f, compile_ang(f, "m", difference, options), 0, 0);
}

static void copies_and_mappings_see_the_same_tensors(void **state)
{
    for (int chip = 0; chip < 2; chip++) {
        ane_model *model = open_difference(*state, chip ? "--target m3" : "");
        assert_string_equal(ane_target(model), chip ? "m3" : "m1");
        assert_int_equal(ane_tensor_count(model), 3);
        assert_null(ane_tensor_at(model, 3));
        const ane_tensor *right = ane_find_input(model, "right");
        const ane_tensor *y = ane_find_output(model, "y");
        assert_true(y->rank == 2 && y->shape[0] == ROWS && y->shape[1] == WIDTH);

        float values[COUNT];
        for (int i = 0; i < COUNT; i++)
            values[i] = (float)(3 * i);
        assert_int_equal(ane_write_float(model, ane_find_input(model, "left"), values, COUNT), 0);
        for (size_t run = 1; run <= 2; run++) { /* `left` keeps its value */
            for (size_t i = 0; i < COUNT; i++)
                ane_map(model, right)[i / WIDTH * right->row_stride + i % WIDTH] =
                    fp16_from_float((float)(run * i));
            assert_int_equal(ane_run(model), 0);
            uint16_t halves[COUNT];
            assert_int_equal(ane_read_float(model, y, values, COUNT), 0);
            assert_int_equal(ane_read_fp16(model, y, halves, COUNT), 0);
            for (size_t i = 0; i < COUNT; i++) {
                assert_float_equal(values[i], (float)((3 - run) * i), 0);
                assert_int_equal(halves[i], fp16_from_float(values[i]));
                assert_int_equal(halves[i],
                                 ane_map(model, y)[i / WIDTH * y->row_stride + i % WIDTH]);
            }
        }
    }
}

#define assert_refused(model, call, part)                                                          \
    (assert_int_equal(call, -1), assert_contains(ane_error(model), part))

static void misuse_is_an_error_with_its_cause(void **state)
{
    ane_model *model = open_difference(*state, "");
    ane_model *other = open_difference(*state, "");
    const ane_tensor *left = ane_find_input(model, "left");
    const ane_tensor *y = ane_find_output(model, "y");
    float values[COUNT] = {0};
    assert_refused(model, ane_write_float(model, left, values, COUNT - 1), "111 elements");
    assert_refused(model, ane_write_float(model, y, values, COUNT), "is an output");
    assert_refused(other, ane_write_float(other, left, values, COUNT), "does not belong");
    assert_refused(model, ane_write_float(model, ane_find_input(model, "rigt"), values, COUNT),
                   "no input named 'rigt'; did you mean 'right'?");
    assert_int_equal(ane_write_float(model, left, values, COUNT), 0);
    assert_refused(model, ane_run(model), "input 'right' was never written");
    assert_refused(model, ane_read_float(model, y, values, COUNT), "until the model has run");
    assert_refused(model, ane_decode(model, 0), "not a decoder");
    assert_int_equal(ane_context(model), 0);
}

static void inputs_saturate_with_a_warning(void **state)
{
    struct fixture *f = *state;
    ane_model *model = open_difference(f, "");
    const ane_tensor *left = ane_find_input(model, "left");
    float values[COUNT] = {65519};
    assert_int_equal(ane_write_float(model, left, values, COUNT), 0);
    assert_string_equal(f->messages, "");
    values[1] = -INFINITY;
    values[COUNT - 1] = 1e9F;
    assert_int_equal(ane_write_float(model, left, values, COUNT), 0);
    assert_contains(f->messages, "input 'left': 2 values beyond fp16");
    assert_int_equal(ane_read_float(model, left, values, COUNT), 0);
    assert_true(values[0] == FP16_MAX && values[1] == -FP16_MAX && values[COUNT - 1] == FP16_MAX);
}

static void a_failed_open_keeps_its_error(void **state)
{
    struct fixture *f = *state;
    ane_model *model = try_open(f, fixture_path(f, "absent.hwx"), 0, -1);
    assert_null(ane_find_input(model, "x"));
    assert_int_equal(ane_tensor_count(model), 0);
    assert_refused(model, ane_run(model), "absent.hwx': No such file");

    model = try_open(f, compile_ang(f, "m", difference, ""), 32 * KIB, -1);
    assert_contains(ane_error(model), "do not fit the device's address window");
}

static void options_may_come_from_a_later_header(void **state)
{
    struct fixture *f = *state;
    const char *path = compile_ang(f, "m", difference, "");
    struct {
        ane_options known;
        uint64_t added;
    } later = {{.size = sizeof later, .device = "emulator"}, 0};
    ane_model *model = NULL;
    assert_int_equal(ane_open(path, &later.known, &model), 0);
    ane_close(model);
    later.added = 1;
    assert_refused(model, ane_open(path, &later.known, &model), "needs a later libane_rt");
    ane_close(model);
    assert_refused(model, ane_open(path, &(ane_options){0}, &model), "ANE_OPTIONS_INIT");
    ane_close(model);
}

/* The model, with its first task's first source changed, and a checksum to match. */
static const char *compile_broken(struct fixture *f, bool reads_result, uint32_t added_offset)
{
    const char *source = arena_printf(f->arena, "%soutput z = left + right\n", difference);
    const char *path = compile_ang(f, "m", source, "");
    int64_t file_bytes = 0;
    int fd = file_open(f->arena, path, &file_bytes, NULL, &f->diag);
    const struct model *file = model_read(f->arena, fd, file_bytes, path, &f->diag);
    struct task_stream stream = model_main(file)->programs[0].stream;
    struct task *tasks = tasks_decode(f->arena, file->target, &stream, &f->diag);
    assert_true(tasks[0].ports[PORT_SOURCE1].dma.enabled);
    tasks[0].ports[PORT_SOURCE1].dma.offset += added_offset;
    if (reads_result) /* the next slot is the other output's */
        tasks[0].ports[PORT_SOURCE1].dma.slot = tasks[0].ports[PORT_RESULT].dma.slot + 1;
    assert_true(tasks_order(f->arena, file->target, tasks, stream.task_count, false, &f->diag));
    assert_true(tasks_encode(f->arena, file->target, tasks, stream.task_count, &stream, &f->diag));

    struct input_file broken = {f->arena, open(path, O_RDWR), file_bytes, path, &f->diag};
    assert_int_equal(file_write_at(broken.fd, stream.bytes, stream.size,
                                   model_main(file)->programs[0].tasks_offset),
                     0);
    assert_int_equal(checksum_store(checksum_create(&broken, file), 1), 0);
    assert_int_equal(close(broken.fd), 0);
    return path;
}

/* The real driver would let it read past its input. */
static void a_program_out_of_bounds_is_refused_before_it_runs(void **state)
{
    const char *path = compile_broken(*state, false, 4096);
    assert_contains(ane_error(try_open(*state, path, 0, -1)), "m.hwx: task 0: src1.dma");
}

static void an_output_does_not_count_as_written(void **state)
{
    ane_model *model = try_open(*state, compile_broken(*state, true, 0), 0, 0);
    assert_non_null(ane_map(model, ane_find_input(model, "left")));
    assert_non_null(ane_map(model, ane_find_input(model, "right")));
    assert_refused(model, ane_run(model), "written");
    assert_contains(ane_error(model), "m.hwx: task 0: src1.dma");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(copies_and_mappings_see_the_same_tensors),
        TEST(misuse_is_an_error_with_its_cause),
        TEST(inputs_saturate_with_a_warning),
        TEST(a_failed_open_keeps_its_error),
        TEST(options_may_come_from_a_later_header),
        TEST(a_program_out_of_bounds_is_refused_before_it_runs),
        TEST(an_output_does_not_count_as_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
