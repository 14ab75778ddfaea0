/* Seeded convolutions against a plain sum, and the promise that a result's bits depend on nothing
 * but its operands. */
#include <math.h>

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

/* Some are zero and some denormal. */
static float *random_values(struct arena *arena, uint64_t *seed, int64_t count)
{
    float *values = NEW_ARRAY(arena, float, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)random_half(seed, pick(seed, 0, 9) ? 2 : pick(seed, 0, 1) * 0x1p-14);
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
    p.inputs = random_values(arena, seed, p.input_count);
    p.weights = random_values(arena, seed, p.depth * t->groups * t->out_channels);
    p.biases = random_values(arena, seed, (int64_t)t->groups * t->out_channels);
    return p;
}

static double flushed(double value)
{
    return fabs(value) < FP16_MIN_NORMAL ? 0 : value;
}

static double expected(const struct problem *p, int64_t index)
{
    const struct task *t = &p->task;
    int64_t output = index / t->out_width / t->out_height;
    int64_t first =
        t->ne.unicast ? output * t->ne.unicast_channels : output / t->out_channels * t->in_channels;
    double sum = t->ne.has_bias_rows ? flushed(p->biases[output]) : 0;
    for (int64_t k = 0; k < p->depth; k++) {
        int64_t channel = first + k / t->kernel_width / t->kernel_height;
        int64_t y = index / t->out_width % t->out_height * t->stride_y - t->pad_top +
                    k / t->kernel_width % t->kernel_height;
        int64_t x = index % t->out_width * t->stride_x - t->pad_left + k % t->kernel_width;
        if (y >= 0 && y < t->in_height && x >= 0 && x < t->in_width)
            sum += flushed(p->weights[output * p->depth + k]) *
                   flushed(p->inputs[(channel * t->in_height + y) * t->in_width + x]);
    }
    return sum;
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
            if (!(fabs(fp16_to_float(halves[i]) - exact) <= fabs(exact) * 0x1p-11 + 0x1p-12))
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

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(convolutions_are_right_and_the_same_however_arranged)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
