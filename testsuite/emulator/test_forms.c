/* Forms of Apple's that our compiler seldom or never emits, each against plain arithmetic.
 * Values are small integers, so that every result is exact. */
#include <math.h>

#include "hw/access.h"
#include "support/fp16.h"
#include "testsuite/common/rig.h"

static struct rig *open_rig(void **state, const struct chip *target)
{
    return rig_open(*state, (struct emulator_options){.target = target});
}

static double sample(enum port_index port, int64_t index)
{
    return (double)((index * (7 + 4 * (int64_t)port) + index / 5) % 9 - 4);
}

static void fill_sources(const struct rig *rig, const struct task *task)
{
    for (enum port_index port = 0; port < PORT_RESULT && task_uses_port(task, port); port++) {
        struct port_shape shape = port_shape(task, port);
        for (int64_t i = 0; i < shape.groups * shape.channels * shape.height * shape.width; i++)
            put_half(rig_element(rig, task, port, i), 0, sample(port, i));
    }
}

static void run(struct rig *rig, struct task *task)
{
    fill_sources(rig, task);
    rig_load_task(rig, task, NULL, 0);
    rig_run(rig);
}

static void assert_result(const struct rig *rig, const struct task *task, int64_t index,
                          double wanted)
{
    assert_float_equal(get_half(rig_element(rig, task, PORT_RESULT, index), 0), wanted, 0);
}

static double relu_if(uint32_t wanted, double value)
{
    return wanted ? fmax(value, 0) : value;
}

static void the_pe_rectifies_either_source_and_its_result(void **state)
{
    enum { CHANNELS = 3, WIDTH = 17 };
    for (uint32_t choice = 0; choice < 8 * chip_count(); choice++) {
        struct rig *rig = open_rig(state, chip_at(choice / 8));
        struct task task = task_of_size(TASK_PE_BINARY, CHANNELS, 1, WIDTH);
        task.pe.second = PE_SECOND_NEGATED;
        task.input_relu = choice & 1;
        task.second_relu = choice >> 1 & 1;
        task.pe.relu = choice >> 2 & 1;
        rig_connect(rig, &task);
        run(rig, &task);
        for (int64_t i = 0; i < (int64_t)CHANNELS * WIDTH; i++)
            assert_result(
                rig, &task, i,
                relu_if(task.pe.relu, relu_if(task.input_relu, sample(PORT_SOURCE1, i)) -
                                          relu_if(task.second_relu, sample(PORT_SOURCE2, i))));
        arena_destroy(rig->arena);
    }
}

static void an_implicit_kernel_sums_the_channels(void **state)
{
    enum { CHANNELS = 37, HEIGHT = 2, WIDTH = 5, PIXELS = HEIGHT * WIDTH };
    for (size_t chip = 0; chip < chip_count(); chip++) {
        struct rig *rig = open_rig(state, chip_at(chip));
        struct task task = task_of_size(TASK_NE, CHANNELS, HEIGHT, WIDTH);
        task.out_channels = 1;
        task.ne.operation = NE_MAC;
        task.ne.unicast = 0;
        task.ne.scale = fp16_from_float(0.5F);
        rig_connect(rig, &task);
        run(rig, &task);
        for (int64_t pixel = 0; pixel < PIXELS; pixel++) {
            double sum = 0;
            for (int64_t channel = 0; channel < CHANNELS; channel++)
                sum += sample(PORT_SOURCE1, channel * PIXELS + pixel);
            assert_result(rig, &task, pixel, sum / 2);
        }
    }
}

enum { DEPTH = 5, DEEP_CHANNELS = 2, DEEP_HEIGHT = 3, DEEP_WIDTH = 7 };
enum { PLANE = DEEP_HEIGHT * DEEP_WIDTH };

/* The sum of products of source 1 and a source 2 that is the same at every depth. */
static struct task deep_reduction(struct rig *rig)
{
    struct task task = task_of_size(TASK_PE_BINARY_REDUCE, DEEP_CHANNELS, DEEP_HEIGHT, DEEP_WIDTH);
    task.in_depth = task.out_depth = DEPTH;
    task.pe.operation = PE_MULTIPLY;
    task.ports[PORT_SOURCE2].broadcast = BROADCAST_D;
    rig_connect(rig, &task);
    return task;
}

static void a_reduction_covers_the_depth(void **state)
{
    for (size_t chip = 0; chip < chip_count(); chip++) {
        struct rig *rig = open_rig(state, chip_at(chip));
        struct task task = deep_reduction(rig);
        fill_sources(rig, &task);
        task.ports[PORT_SOURCE1].dma.strides.group = 0; /* so that only the depth stride serves */
        rig_load_task(rig, &task, NULL, 0);
        rig_run(rig);
        for (int64_t channel = 0; channel < DEEP_CHANNELS; channel++) {
            double sum = 0;
            for (int64_t depth = 0; depth < DEPTH; depth++)
                for (int64_t i = channel * PLANE; i < (channel + 1) * PLANE; i++)
                    sum += sample(PORT_SOURCE1, depth * DEEP_CHANNELS * PLANE + i) *
                           sample(PORT_SOURCE2, i);
            assert_result(rig, &task, channel, sum);
        }
    }
}

static void a_depth_stride_is_held_to_its_buffer(void **state)
{
    struct rig *rig = open_rig(state, chip_find("m1"));
    struct task task = deep_reduction(rig);
    task.ports[PORT_SOURCE1].dma.strides.depth += (uint32_t)MIB;
    rig_load_task(rig, &task, NULL, 0);
    assert_int_not_equal(rig_submit(rig), 0);
    assert_contains(rig->f->messages, "src1.dma.depth_stride");
    assert_contains(rig->f->messages, "[memory-bounds]");
}

static void groups_may_take_turns_in_a_kept_result(void **state)
{
    enum { GROUPS = 4, CHANNELS = 6, WIDTH = 9 };
    struct rig *rig = open_rig(state, chip_find("m1"));
    struct task task = task_of_size(TASK_PE_REDUCE, CHANNELS, 1, WIDTH);
    struct port *result = &task.ports[PORT_RESULT];
    task.groups = GROUPS;
    result->transposed = 1;
    rig_connect(rig, &task);
    result->l2.type = L2_KEPT;
    result->l2.unbuffered = result->l2.strides.group = 0;
    run(rig, &task);
    for (int64_t row = 0; row < (int64_t)GROUPS * CHANNELS; row++) {
        double sum = 0;
        for (int64_t x = 0; x < WIDTH; x++)
            sum += sample(PORT_SOURCE1, row * WIDTH + x);
        assert_result(rig, &task, row, sum);
    }
}

/* The emulator has a path of its own for a lone pixel, a row, and an image. */
static void a_layer_reads_interleaved_channels(void **state)
{
    enum { INPUTS = 16, OUTPUTS = 3, INTERLEAVE = 8 };
    static const int64_t sizes[][2] = {{1, 1}, {1, 40}, {3, 2}, {9, 33}};
    float weights[OUTPUTS * INPUTS];
    for (size_t i = 0; i < COUNT_OF(weights); i++)
        weights[i] = (float)sample(PORT_SOURCE2, (int64_t)i);
    for (size_t s = 0; s < COUNT_OF(sizes); s++) {
        struct rig *rig = open_rig(state, chip_find("m1"));
        int64_t height = sizes[s][0], width = sizes[s][1], pixels = height * width;
        struct task task = task_of_size(TASK_NE, INPUTS, height, width);
        struct port *source = &task.ports[PORT_SOURCE1];
        task.out_channels = OUTPUTS;
        task.ne.operation = NE_MAC;
        task.ne.implicit_kernel = task.ne.unicast = 0;
        rig_connect(rig, &task);
        source->dma.interleave = INTERLEAVE;
        source->dma.strides.row *= INTERLEAVE;
        source->dma.strides.channel *= INTERLEAVE;
        for (int64_t i = 0; i < INPUTS * pixels; i++) {
            int64_t channel = i / pixels, y = i / width % height, x = i % width;
            put_half(rig->slots[source->dma.slot].memory,
                     channel / INTERLEAVE * source->dma.strides.channel +
                         y * source->dma.strides.row + 2 * (x * INTERLEAVE + channel % INTERLEAVE),
                     sample(PORT_SOURCE1, i));
        }
        rig_load_layer(rig, &task, &(struct layer_weights){.weights = weights});
        rig_run(rig);
        for (int64_t i = 0; i < OUTPUTS * pixels; i++) {
            double sum = 0;
            for (int64_t input = 0; input < INPUTS; input++)
                sum += weights[i / pixels * INPUTS + input] *
                       sample(PORT_SOURCE1, input * pixels + i % pixels);
            assert_result(rig, &task, i, sum);
        }
    }
}

/* Of two tiles each has padding on one side, and of three the middle one has none. */
static void a_tiled_source_has_no_rows_for_its_padding(void **state)
{
    enum { HEIGHT = 12, WIDTH = 5, TAPS = 3 };
    static const float weights[TAPS] = {1, 2, -3};
    static const struct {
        uint32_t tile_height, rows;
        bool fits;
    } cases[] = {{6, 7, true}, {6, 6, false}, {4, 6, true}, {4, 5, false}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        struct rig *rig = open_rig(state, chip_find("m1"));
        struct task task = task_of_size(TASK_NE, 1, HEIGHT, WIDTH);
        const struct port *source = &task.ports[PORT_SOURCE1];
        task.kernel_height = TAPS;
        task.pad_top = 1;
        task.ne.operation = NE_MAC;
        task.ne.implicit_kernel = task.ne.unicast = 0;
        rig_connect(rig, &task);
        task.tile_height = cases[c].tile_height;
        task.ports[PORT_RESULT].l2.base = source->l2.base + cases[c].rows * source->l2.strides.row;
        fill_sources(rig, &task);
        rig_load_layer(rig, &task, &(struct layer_weights){.weights = weights});
        assert_int_equal(rig_submit(rig) == 0, cases[c].fits);
        if (!cases[c].fits)
            assert_contains(rig->f->messages, "stream-apart");
        for (int64_t i = 0; cases[c].fits && i < (int64_t)HEIGHT * WIDTH; i++) {
            double sum = 0;
            for (int64_t tap = 0, at = i - WIDTH; tap < TAPS; tap++, at += WIDTH)
                if (at >= 0 && at / WIDTH < HEIGHT)
                    sum += weights[tap] * sample(PORT_SOURCE1, at);
            assert_result(rig, &task, i, sum);
        }
        arena_destroy(rig->arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_pe_rectifies_either_source_and_its_result),
        TEST(an_implicit_kernel_sums_the_channels),
        TEST(a_reduction_covers_the_depth),
        TEST(a_depth_stride_is_held_to_its_buffer),
        TEST(groups_may_take_turns_in_a_kept_result),
        TEST(a_layer_reads_interleaved_channels),
        TEST(a_tiled_source_has_no_rows_for_its_padding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
