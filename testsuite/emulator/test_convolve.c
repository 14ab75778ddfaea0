/* Seeded convolutions against the accumulator's rule, and the promise that a result's bits depend
 * on nothing but its operands. */
#include <math.h>
#include <stdlib.h>

#include "support/fp16.h"
#include "testsuite/common/rig.h"

struct problem {
    struct task task;
    float *inputs, *weights, *biases;
    int64_t input_count, output_count, depth;
};

static uint32_t pick(uint64_t *seed, uint32_t least, uint32_t most)
{
    return least + (uint32_t)(random_next(seed) % (most - least + 1));
}

/* Some are zero, and some small enough for their products to be dropped. */
static float *random_values(struct arena *arena, uint64_t *seed, int64_t count, double limit)
{
    float *values = NEW_ARRAY(arena, float, count);
    for (int64_t i = 0; i < count; i++) {
        double share = pick(seed, 0, 3) ? 1 : ldexp(pick(seed, 0, 1), -(int)pick(seed, 4, 20));
        values[i] = (float)random_half(seed, limit * share);
    }
    return values;
}

/* A third are products of matrices, since those have ways of their own through the emulator. */
static struct task random_shape(uint64_t *seed)
{
    bool pointwise = pick(seed, 0, 2) == 0;
    bool unicast = !pointwise && pick(seed, 0, 2) == 0;
    uint32_t widest = pick(seed, 0, 3) ? 12 : unicast ? 300 : 70;
    struct task task =
        task_of_size(TASK_NE, pick(seed, 1, pointwise ? 600 : 9), pick(seed, 1, pointwise ? 2 : 9),
                     pick(seed, 1, pointwise && pick(seed, 0, 1) ? 2 : widest));
    task.ne.operation = NE_MAC;
    task.ne.implicit_kernel = 0;
    task.ne.unicast = unicast;
    task.ne.has_bias_rows = pick(seed, 0, 1);
    task.groups = pick(seed, 0, 5) ? 1 : 3;
    task.out_channels = pick(seed, 1, pick(seed, 0, 1) ? 16 : 90);
    if (unicast) {
        task.ne.unicast_channels = pick(seed, 1, 2);
        task.out_channels = task.in_channels;
        task.in_channels *= task.ne.unicast_channels;
    }
    if (pointwise)
        return task;
    task.kernel_height = pick(seed, 1, MAX_KERNEL_EXTENT);
    task.kernel_width = pick(seed, 1, MAX_KERNEL_EXTENT);
    task.stride_x = pick(seed, 1, 2);
    task.stride_y = pick(seed, 0, 3) ? task.stride_x : 3 - task.stride_x;
    task.pad_top = pick(seed, 0, task.kernel_height);
    task.pad_left = pick(seed, 0, task.kernel_width);
    task.out_height = pick(seed, 1, (task.in_height + task.pad_top) / task.stride_y + 1);
    task.out_width = pick(seed, 1, (task.in_width + task.pad_left) / task.stride_x + 1);
    return task;
}

static struct problem random_problem(struct arena *arena, uint64_t *seed)
{
    struct problem p = {.task = random_shape(seed)};
    const struct task *t = &p.task;
    p.input_count = (int64_t)t->groups * t->in_channels * t->in_height * t->in_width;
    p.output_count = (int64_t)t->groups * t->out_channels * t->out_height * t->out_width;
    p.depth = (int64_t)(t->ne.unicast ? t->ne.unicast_channels : t->in_channels) *
              t->kernel_height * t->kernel_width;
    /* The vector loops have a way for small sums, for large ones and for any that may overflow.
     * Which overflows depends on the order of the taps, and that is plain only at stride 1. */
    static const double limits[] = {0.5, 2, 100, 6000};
    double limit = limits[pick(seed, 0, t->stride_x * t->stride_y == 1 ? 3 : 2)];
    p.inputs = random_values(arena, seed, p.input_count, limit);
    p.weights = random_values(arena, seed, p.depth * t->groups * t->out_channels, 2);
    p.biases = random_values(arena, seed, (int64_t)t->groups * t->out_channels, limit);
    return p;
}

static int exponent(double half)
{
    return half == 0 ? -14 : (int)max64(ilogb(half), -14);
}

/* The published rule, written with none of the emulator's code. */
static double accumulated(double sum, double a, double b)
{
    if (exponent(a) + exponent(b) >= -16)
        sum += round(a * b * 65536) / 65536;
    return fabs(sum) >= 32768 ? copysign(INFINITY, sum) : sum;
}

/* To fp16, ties away from zero. */
static double rounded(double value)
{
    double unit = isinf(value) ? 1 : ldexp(1, exponent(value) - 10);
    return round(value / unit) * unit;
}

static double expected(const struct problem *p, int64_t index)
{
    const struct task *t = &p->task;
    int64_t output = index / t->out_width / t->out_height;
    int64_t first =
        t->ne.unicast ? output * t->ne.unicast_channels : output / t->out_channels * t->in_channels;
    double sum = t->ne.has_bias_rows ? accumulated(0, p->biases[output], 1) : 0;
    for (int64_t k = 0; k < p->depth; k++) {
        int64_t channel = first + k / t->kernel_width / t->kernel_height;
        int64_t y = index / t->out_width % t->out_height * t->stride_y - t->pad_top +
                    k / t->kernel_width % t->kernel_height;
        int64_t x = index % t->out_width * t->stride_x - t->pad_left + k % t->kernel_width;
        if (y >= 0 && y < t->in_height && x >= 0 && x < t->in_width)
            sum = accumulated(sum, p->weights[output * p->depth + k],
                              p->inputs[(channel * t->in_height + y) * t->in_width + x]);
    }
    return rounded(sum);
}

/* Runs channels from `first` in a random arrangement. */
static uint16_t *run_somehow(struct rig *rig, const struct problem *p, int64_t first,
                             uint64_t *seed)
{
    struct task task = p->task;
    task.out_channels -= (uint32_t)first;
    task.ne.cores_log2 = pick(seed, 0, 4);
    task.ne.group_log2 = task.ne.unicast ? 0 : pick(seed, 0, 5);
    task.ne.sparse = task.stride_x == 2 && task.stride_y == 2 && pick(seed, 0, 3);
    task.ports[PORT_RESULT].transposed = pick(seed, 0, 1);
    rig_connect(rig, &task);
    for (int64_t i = 0; i < p->input_count; i++)
        put_half(rig_element(rig, &task, PORT_SOURCE1, i), 0, p->inputs[i]);
    rig_load_layer(rig, &task,
                   &(struct layer_weights){p->weights + first * p->depth, p->biases + first, NULL});
    rig_run(rig);

    int64_t count = p->output_count - first * task.out_height * task.out_width;
    uint16_t *halves = NEW_ARRAY(rig->f->arena, uint16_t, count);
    for (int64_t i = 0; i < count; i++)
        memcpy(&halves[i], rig_element(rig, &task, PORT_RESULT, i), 2);
    return halves;
}

static void convolutions_are_right_and_the_same_however_arranged(void **state)
{
    struct fixture *f = *state;
    const struct chip *h13 = chip_find("m1");
    const struct chip *h15 = chip_find("m3");
    struct rig *rigs[] = {
        rig_open(f, (struct emulator_options){.target = h13, .threads = 1}),
        rig_open(f, (struct emulator_options){.target = h15, .threads = 3}),
        rig_open(f, (struct emulator_options){.target = h13, .threads = 2, .plain = true}),
    };
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        struct problem p = random_problem(f->arena, &seed);
        const uint16_t *halves = run_somehow(rigs[0], &p, 0, &seed);
        for (int64_t i = 0; i < p.output_count; i++) {
            double exact = expected(&p, i);
            if (fp16_to_float(halves[i]) != exact)
                fail_msg("seed %d, element %d: %g, not %g", (int)round, (int)i,
                         fp16_to_float(halves[i]), exact);
        }
        for (size_t i = 1; i < COUNT_OF(rigs); i++) {
            bool splits = !p.task.ne.unicast && p.task.groups == 1;
            int64_t first = splits ? pick(&seed, 0, p.task.out_channels - 1) : 0;
            int64_t skipped = first * p.task.out_height * p.task.out_width;
            assert_memory_equal(run_somehow(rigs[i], &p, first, &seed), halves + skipped,
                                2 * (size_t)(p.output_count - skipped));
        }
    }
}

static float normal_half(uint64_t *seed, double deviation)
{
    double radius = sqrt(-2 * log(ldexp((double)(random_next(seed) >> 11) + 1, -53)));
    double angle = 2 * M_PI * ldexp((double)(random_next(seed) >> 11), -53);
    return (float)fp16_round(deviation * radius * cos(angle));
}

/* What an M1 Pro gave, in aurora-silicon/mil-hwx-compiler, docs/ane/fused-conv.md. The operands are
 * those of its tools/h13-conv-bench: inputs uniform within 1, normal weights of variance 1 / depth
 * and biases of deviation 0.1, with ReLU. The margins are for sampling; a sum in fp32 would
 * be almost always exact. */
static void errors_are_those_measured_on_a_chip(void **state)
{
    static const struct {
        int64_t depth;
        double exact, within_one, relative;
    } measured[] = {{9, 94.8, 99.2, 1.1e-4}, {256, 84.7, 96.0, 2.4e-4}, {1024, 76.8, 92.2, 3.5e-4}};
    enum { CHANNELS = 512, PIXELS = 64 };
    struct fixture *f = *state;
    struct rig *rig = rig_open(f, (struct emulator_options){.target = chip_find("m1")});
    uint64_t seed = 1;
    for (size_t row = 0; row < COUNT_OF(measured); row++) {
        int64_t depth = measured[row].depth;
        struct task task = task_of_size(TASK_NE, depth, 1, PIXELS);
        task.out_channels = CHANNELS;
        task.ne.operation = NE_MAC;
        task.ne.implicit_kernel = task.ne.unicast = 0;
        task.ne.has_bias_rows = 1;
        task.ne.nonlinearity = NONLINEAR_RELU;
        task.ne.cores_log2 = task.ne.group_log2 = 4;
        rig_connect(rig, &task);
        float *x = NEW_ARRAY(f->arena, float, depth *PIXELS);
        float *weights = NEW_ARRAY(f->arena, float, depth *CHANNELS);
        float biases[CHANNELS];
        for (int64_t i = 0; i < depth * PIXELS; i++) {
            x[i] = (float)random_half(&seed, 1);
            put_half(rig_element(rig, &task, PORT_SOURCE1, i), 0, x[i]);
        }
        for (int64_t i = 0; i < depth * CHANNELS; i++)
            weights[i] = normal_half(&seed, 1 / sqrt((double)depth));
        for (int64_t i = 0; i < CHANNELS; i++)
            biases[i] = normal_half(&seed, 0.1);
        rig_load_layer(rig, &task, &(struct layer_weights){weights, biases, NULL});
        rig_run(rig);

        double exact = 0, within_one = 0, errors = 0, squares = 0;
        for (int64_t i = 0; i < CHANNELS * PIXELS; i++) {
            double sum = biases[i / PIXELS];
            for (int64_t k = 0; k < depth; k++)
                sum += (double)weights[i / PIXELS * depth + k] * x[k * PIXELS + i % PIXELS];
            double wanted = rounded(fmax(sum, 0));
            double got = get_half(rig_element(rig, &task, PORT_RESULT, i), 0);
            int apart = abs(fp16_from_float((float)got) - fp16_from_float((float)wanted));
            exact += 100.0 * (apart == 0) / (CHANNELS * PIXELS);
            within_one += 100.0 * (apart <= 1) / (CHANNELS * PIXELS);
            errors += (got - wanted) * (got - wanted);
            squares += wanted * wanted;
        }
        double relative = sqrt(errors / squares);
        print_message("%d products: %.1f%% exact, %.1f%% within 1 ulp, relative error %.1e\n",
                      (int)depth, exact, within_one, relative);
        assert_true(fabs(exact - measured[row].exact) < 1);
        assert_true(fabs(within_one - measured[row].within_one) < 0.5);
        assert_true(fabs(relative / measured[row].relative - 1) < 0.1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(convolutions_are_right_and_the_same_however_arranged),
                                       TEST(errors_are_those_measured_on_a_chip)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
