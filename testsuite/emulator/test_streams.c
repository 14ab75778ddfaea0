/* Bare task streams from an older compiler of Apple's (github.com/eiln), with Apple's own tables:
 * the only evidence for most table modes, and for queues between the engines. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "runtime/emulator/loops.h"
#include "support/file.h"
#include "support/fp16.h"
#include "testsuite/common/rig.h"

enum { WIDTH = 1600, HEIGHT = 2560, ROW_BYTES = 2 * WIDTH, SURFACE_BYTES = ROW_BYTES * HEIGHT };
enum { FIRST_TASK_BYTES = 628, OUTPUT = 4, FIRST = 5, SECOND = 6 };

static void load_stream(struct rig *rig, const char *name)
{
    size_t size;
    const char *path = arena_printf(rig->arena, SHARED_DIR "/apple/streams/%s/stream.bin", name);
    uint8_t *bytes = (uint8_t *)file_read(rig->arena, path, SIZE_MAX, &size, NULL, &rig->f->diag);
    assert_non_null(bytes);
    struct task_stream stream = {.bytes = bytes, .first_task_size = FIRST_TASK_BYTES};
    uint32_t offset = 0;
    do { /* word 7 leads to the next task */
        stream.task_count++;
        stream.size = offset + FIRST_TASK_BYTES;
        memcpy(&offset, bytes + offset + 28, sizeof offset);
    } while (offset);
    int64_t constants = min64(align_up((int64_t)stream.size, DMA_ALIGNMENT), (int64_t)size);
    rig_load(rig, &stream, bytes + constants, (int64_t)size - constants);
}

static struct rig *open_rig(struct fixture *f)
{
    struct rig *rig = rig_open(f, (struct emulator_options){.target = chip_find("m1")});
    rig_bind(rig, SLOT_SCRATCH, 2 * SURFACE_BYTES, false);
    rig_bind(rig, OUTPUT, SURFACE_BYTES, false);
    rig_bind(rig, FIRST, SURFACE_BYTES, true);
    rig_bind(rig, SECOND, SURFACE_BYTES, true);
    return rig;
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double silu(double x)
{
    return x * sigmoid(x);
}

static double gelu(double x)
{
    return x * erfc(-x / M_SQRT2) / 2;
}

static double selu(double x)
{
    return 1.0507 * (x > 0 ? x : 1.6733 * expm1(x));
}

static double relu6(double x)
{
    return fmin(fmax(x, 0), 6);
}

static double leaky_relu(double x)
{
    return x > 0 ? x : x / 100;
}

static double sign(double x)
{
    return (x > 0) - (x < 0);
}

/* Both programs add an epsilon of 1e-4. */
static double inverse(double x)
{
    return 1 / (x + fp16_round(1e-4));
}

static double inverse_root(double x)
{
    return sqrt(inverse(x));
}

/* `relative` and `absolute` are what linear interpolation between 33 knots allows. */
static const struct function {
    const char *stream;
    double (*exact)(double);
    double least, most, relative, absolute;
} functions[] = {
    {"eiln_abs", fabs, -INFINITY, INFINITY, 0, 0},
    {"eiln_relu6", relu6, -INFINITY, INFINITY, 0, 0},
    {"eiln_sign", sign, -INFINITY, INFINITY, 0, 0},
    {"eiln_leakyrelu", leaky_relu, -INFINITY, INFINITY, 0.001, 0x1p-24},
    {"eiln_tanh", tanh, -INFINITY, INFINITY, 0, 0.002},
    {"eiln_atan", atan, -INFINITY, INFINITY, 0, 0.05},
    {"eiln_sigmoid", sigmoid, -INFINITY, INFINITY, 0, 0.002},
    {"eiln_silu", silu, -8, INFINITY, 0.002, 0.005},
    {"eiln_gelu", gelu, -FP16_MAX, INFINITY, 0, 0.007},
    {"eiln_selu", selu, -INFINITY, 60000, 0.001, 0.014},
    {"eiln_exp2", exp2, -INFINITY, INFINITY, 0.001, 0x1p-24},
    {"eiln_exp", exp, -INFINITY, 11, 0.004, 0x1p-24},
    {"eiln_log2", log2, 0, FP16_MAX, 0.0005, 0.0005},
    {"eiln_log", log, 0, FP16_MAX, 0.0015, 0.0005},
    {"eiln_sqrt", sqrt, 0, INFINITY, 0.0015, 0},
    {"eiln_rsqrt", inverse_root, 0, INFINITY, 0.0025, 0},
    {"eiln_inv", inverse, -INFINITY, INFINITY, 0.0012, 0x1p-24},
};

static void tables_give_their_functions_on_every_half(void **state)
{
    struct rig *rig = open_rig(*state);
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++)
        memcpy(rig->slots[FIRST].memory + 2 * bits, &bits, 2);
    for (const struct function *f = functions; f < functions + COUNT_OF(functions); f++) {
        load_stream(rig, f->stream);
        rig_run(rig);
        for (int64_t i = 0; i <= UINT16_MAX; i++) {
            double x = get_half(rig->slots[FIRST].memory, 2 * i);
            double y = get_half(rig->slots[OUTPUT].memory, 2 * i);
            double exact = f->exact(isnan(x) ? INFINITY : x);
            if (isnan(y))
                fail_msg("%s(%g) is NaN", f->stream, x);
            if (x < f->least || x > f->most || (isnan(x) && !isinf(f->most)) ||
                y == fp16_round(exact))
                continue;
            if (!(fabs(y - exact) <= f->relative * fabs(exact) + f->absolute))
                fail_msg("%s(%g) is %g, not %g", f->stream, x, y, exact);
        }
    }
}

static void fill_rows(struct rig *rig, uint32_t slot, int64_t rows, uint64_t seed)
{
    for (int64_t i = 0; i < rows * WIDTH; i++)
        put_half(rig->slots[slot].memory, 2 * i, random_half(&seed, 4));
}

static void a_pre_scale_subtracts_in_the_right_order(void **state)
{
    struct rig *rig = open_rig(*state);
    fill_rows(rig, FIRST, 1, 1);
    fill_rows(rig, SECOND, 1, 2);
    load_stream(rig, "eiln_sub");
    rig_run(rig);
    for (int64_t at = 0; at < ROW_BYTES; at += 2)
        assert_true(get_half(rig->slots[OUTPUT].memory, at) ==
                    round_to_half((float)(get_half(rig->slots[FIRST].memory, at) -
                                          get_half(rig->slots[SECOND].memory, at))));
}

static void softmax_runs_through_a_queue_and_scratch(void **state)
{
    struct rig *rig = open_rig(*state);
    fill_rows(rig, FIRST, 3, 1);
    load_stream(rig, "eiln_softmax");
    rig_run(rig);
    for (int64_t row = 0; row < 4 * ROW_BYTES; row += ROW_BYTES) {
        double sum = 0;
        for (int64_t at = row; at < row + ROW_BYTES; at += 2)
            sum += exp(get_half(rig->slots[FIRST].memory, at));
        for (int64_t at = row; at < row + ROW_BYTES; at += 2) {
            double exact = exp(get_half(rig->slots[FIRST].memory, at)) / sum;
            assert_true(fabs(get_half(rig->slots[OUTPUT].memory, at) - exact) <=
                        0.008 * exact + 0x1p-24);
        }
    }
}

static void a_run_time_matmul_is_exact(void **state)
{
    struct rig *rig = open_rig(*state);
    uint8_t *left = rig->slots[FIRST].memory;
    uint8_t *right = rig->slots[SECOND].memory;
    for (int64_t i = 0; i < 64; i++) {
        put_half(left, i / 8 * 64 + i % 8 * 2, (double)(i % 11 - 4));
        put_half(right, i / 8 * 64 + i % 8 * 2, (double)(i % 7 - 2));
    }
    load_stream(rig, "m1n1_matmul_5x8x3");
    rig_run(rig);
    for (int64_t i = 0; i < 15; i++) {
        double sum = 0;
        for (int64_t k = 0; k < 8; k++)
            sum += get_half(left, i / 3 * 64 + 2 * k) * get_half(right, k * 64 + i % 3 * 2);
        assert_true(get_half(rig->slots[OUTPUT].memory, i / 3 * 64 + i % 3 * 2) == sum);
    }
}

/* This one overwrites weights with no wait, where today's compiler has one. */
static void the_old_compilers_race_is_found(void **state)
{
    struct rig *rig = open_rig(*state);
    load_stream(rig, "m1n1_matmul3d");
    assert_int_equal(rig_submit(rig), EIO);
    assert_contains(rig->f->messages, "task 4: ");
    assert_contains(rig->f->messages, "a wait is missing");
}

int main(void)
{
    require_shared();
    const struct CMUnitTest tests[] = {
        TEST(tables_give_their_functions_on_every_half),
        TEST(a_pre_scale_subtracts_in_the_right_order),
        TEST(softmax_runs_through_a_queue_and_scratch),
        TEST(a_run_time_matmul_is_exact),
        TEST(the_old_compilers_race_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
