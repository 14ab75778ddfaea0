/* The numerics measured on chips, and ours where nothing is published: see
 * docs/internals/emulator.md. */
#include <math.h>

#include "hw/table.h"
#include "runtime/emulator/lookup.h"
#include "support/fp16.h"
#include "testsuite/common/rig.h"

#define assert_exactly(actual, wanted)                                                             \
    assert_int_equal(fp16_from_float((float)(actual)), fp16_from_float((float)(wanted)))

struct bench {
    struct rig *rig;
    int overflows; /* in the last run */
};

static void count_overflow(void *context, size_t task)
{
    assert_int_equal(task, 0);
    ((struct bench *)context)->overflows++;
}

static struct bench *open_bench(struct fixture *f)
{
    struct bench *b = NEW(f->arena, struct bench);
    b->rig = rig_open(f, (struct emulator_options){
                             .target = chip_find("m1"), .watcher = count_overflow, .context = b});
    return b;
}

static double first_result(struct bench *b)
{
    b->overflows = 0;
    rig_run(b->rig);
    return get_half(b->rig->slots[PORT_SLOTS + PORT_RESULT].memory, 0);
}

/* The same dot product as a vector, a row, an image and a depthwise layer, which must agree. */
static double dot(struct bench *b, const float *x, const float *w, int64_t count, double scale)
{
    static const uint32_t shapes[][3] = {{1, 1, 0}, {1, 20, 0}, {17, 4, 0}, {1, 1, 1}};
    double agreed = 0;
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        struct task task = task_of_size(TASK_NE, count, 1, shapes[s][1]);
        task.out_channels = shapes[s][0];
        task.ne.unicast = shapes[s][2];
        task.ne.unicast_channels = task.ne.unicast ? (uint32_t)count : 1;
        task.ne.operation = NE_MAC;
        task.ne.implicit_kernel = 0;
        task.ne.scale = fp16_from_float((float)scale);
        rig_connect(b->rig, &task);
        float *weights = NEW_ARRAY(b->rig->arena, float, count *task.out_channels);
        for (int64_t i = 0; i < count; i++) {
            weights[i] = w[i];
            put_half(rig_element(b->rig, &task, PORT_SOURCE1, i * task.in_width), 0, x[i]);
        }
        rig_load_layer(b->rig, &task, &(struct layer_weights){.weights = weights});
        double result = first_result(b);
        if (s > 0)
            assert_exactly(result, agreed);
        agreed = result;
    }
    return agreed;
}

#define FLOATS(...) ((const float[]){__VA_ARGS__})

static void the_accumulator_is_wide_but_ends_at_32768(void **state)
{
    struct bench *b = open_bench(*state);
    const float *ones = FLOATS(1, 1, 1, 1);
    assert_exactly(dot(b, FLOATS(4096, 1, 1, 2), ones, 4, 1), 4100);
    assert_exactly(dot(b, FLOATS(16384, 16368), ones, 2, 1), 32752);
    assert_int_equal(b->overflows, 0);
    assert_exactly(dot(b, FLOATS(16384, 16384), ones, 2, 1), INFINITY);
    assert_int_equal(b->overflows, 1);
    assert_exactly(dot(b, FLOATS(-16384, -16384), ones, 2, 0.25), -INFINITY);
    assert_exactly(dot(b, FLOATS(30000, 30000, -30000, -30000), ones, 4, 1), INFINITY);
    assert_exactly(dot(b, FLOATS(60000, 1), FLOATS(0.5F, 0), 2, 2), 60000);
    assert_exactly(dot(b, FLOATS(0.25F, 1), FLOATS(60000, 0), 2, 1), 15000);
}

/* From an M4 and an M6: 751K/Apple-Neural-Engine-Microarchitecture-Study-M6, notes/numerics.md. */
static void the_accumulator_counts_steps_as_measured(void **state)
{
    struct bench *b = open_bench(*state);
    const float *ones = FLOATS(1, 1, 1);
    assert_exactly(dot(b, FLOATS(16384, 0x1p-16F, -16384), ones, 3, 1), 0x1p-16);
    assert_exactly(dot(b, FLOATS(16384, 0x1p-18F, -16384), ones, 3, 1), 0);
    assert_exactly(dot(b, FLOATS(0x1p-17F), ones, 1, 1), 0x1p-16);
    assert_exactly(dot(b, FLOATS(0x1p-18F), ones, 1, 1), 0);
    assert_exactly(dot(b, FLOATS(2048, 1), ones, 2, 1), 2050);
    assert_exactly(dot(b, FLOATS(-4096, -2), ones, 2, 1), -4100);
    assert_exactly(dot(b, FLOATS(16384, 16376), ones, 2, 1), 32768);
    assert_exactly(dot(b, FLOATS(65504), FLOATS(0x1p-4F), 1, 1), 4094);
    assert_exactly(dot(b, FLOATS(0x1.ep-14F), FLOATS(0x1.ep-3F), 1, 1), 0);
    assert_exactly(dot(b, FLOATS(0x1.fp-12F), FLOATS(0x1.fp-5F), 1, 1), 0);
    assert_exactly(dot(b, FLOATS(0x1.fcp-15F), FLOATS(0.2F), 1, 1), 0);
    assert_exactly(dot(b, FLOATS(0x1.8p-13F), FLOATS(0.125F), 1, 1), 0x2p-16);
    assert_exactly(dot(b, FLOATS(0x1p-15F), FLOATS(0.25F), 1, 1), 0x1p-16);
    /* By the same rule: a tie below zero, and a sum that is just short of one. */
    assert_exactly(dot(b, FLOATS(-0x1.4p-12F), FLOATS(0.125F), 1, 1), -0x3p-16);
    assert_exactly(dot(b, FLOATS(2048, 1, -0x1p-16F), ones, 3, 1), 2048);
}

static void the_accumulator_makes_no_nan(void **state)
{
    struct bench *b = open_bench(*state);
    assert_exactly(dot(b, FLOATS(INFINITY, 0, 2), FLOATS(0, INFINITY, 3), 3, 1), 6);
    assert_exactly(dot(b, FLOATS(-NAN), FLOATS(0x1p-14F), 1, 1), INFINITY);
    assert_int_equal(b->overflows, 0);
    assert_exactly(dot(b, FLOATS(-1), FLOATS(NAN), 1, 1), -INFINITY);
    assert_exactly(dot(b, FLOATS(INFINITY, -INFINITY), FLOATS(1, 1), 2, 1), INFINITY);
    assert_exactly(dot(b, FLOATS(INFINITY), FLOATS(1), 1, 0), 0);
}

/* Runs a task on sources that hold one value throughout. */
static double uniform(struct bench *b, struct task task, double first, double second,
                      const uint16_t *table)
{
    rig_connect(b->rig, &task);
    for (int64_t i = 0; i < (int64_t)task.in_height * task.in_width; i++) {
        put_half(rig_element(b->rig, &task, PORT_SOURCE1, i), 0, first);
        if (task_uses_port(&task, PORT_SOURCE2))
            put_half(rig_element(b->rig, &task, PORT_SOURCE2, i), 0, second);
    }
    if (table)
        rig_load_layer(b->rig, &task, &(struct layer_weights){.table = table});
    else
        rig_load_task(b->rig, &task, NULL, 0);
    return first_result(b);
}

static double binary(struct bench *b, enum pe_operation operation, double x, double y, float scale)
{
    struct task task = task_of_size(TASK_PE_BINARY, 1, 1, 1);
    task.pe.operation = operation;
    task.pe.scale = float_bits(scale);
    return uniform(b, task, x, y, NULL);
}

static void elements_keep_the_whole_range_and_round_once(void **state)
{
    struct bench *b = open_bench(*state);
    assert_exactly(binary(b, PE_ADD, 0x1p-24, 0x1p-23, 1), 0x3p-24);
    assert_exactly(binary(b, PE_MULTIPLY, 0x1p-20, 0.5, 1), 0x1p-21);
    assert_exactly(binary(b, PE_ADD, 2048, 1, 1), 2050);
    assert_exactly(binary(b, PE_ADD, 2050, 1, 1), 2052);
    assert_exactly(binary(b, PE_ADD, 65504, 65504, 0.5F), 65504);
    assert_int_equal(b->overflows, 0);
    assert_exactly(binary(b, PE_ADD, 65504, 16, 1), INFINITY);
    assert_int_equal(b->overflows, 1);
    assert_exactly(binary(b, PE_MAX, -NAN, 1, 1), INFINITY);
    assert_int_equal(b->overflows, 0);
    assert_exactly(binary(b, PE_ADD, INFINITY, -INFINITY, 1), 0);
    assert_exactly(binary(b, PE_MULTIPLY, INFINITY, 0, 1), 0);
    assert_exactly(binary(b, PE_ADD, -0.0, 0, 1), 0);

    struct task copy = task_of_size(TASK_NE, 1, 1, 1);
    assert_exactly(uniform(b, copy, -65504, 0, NULL), -65504);
    assert_exactly(uniform(b, copy, 0x1p-24, 0, NULL), 0x1p-24);
    copy.ne.bias = fp16_from_float(1);
    copy.ne.scale = fp16_from_float(3);
    assert_exactly(uniform(b, copy, 2048, 0, NULL), 6148);
}

static void reductions_round_each_element_and_then_only_the_end(void **state)
{
    struct bench *b = open_bench(*state);
    struct task mean = task_of_size(TASK_PE_REDUCE, 1, 1, MAX_EXTENT);
    mean.pe.final_scale = float_bits(1.0F / MAX_EXTENT);
    assert_exactly(uniform(b, mean, 0.1, 0, NULL), 0.1);
    assert_exactly(uniform(b, mean, 65504, 0, NULL), 65504);
    assert_exactly(uniform(b, mean, 0x1p-24, 0, NULL), 0x1p-24);

    mean.pe.operation = PE_SQUARED_SUM;
    mean.pe.finish = PE_FINISH_RSQRT;
    assert_exactly(uniform(b, mean, 128, 0, NULL), 1.0 / 128);
    assert_int_equal(b->overflows, 0);
    assert_exactly(uniform(b, mean, 300, 0, NULL), 0);
    assert_int_equal(b->overflows, 1);
    mean.pe.epsilon = float_bits(0x1p-20F);
    assert_exactly(uniform(b, mean, 0x1p-13, 0, NULL), 1024);

    struct task most = task_of_size(TASK_PE_REDUCE, 1, 3, 5);
    most.pe.reduction = PE_REDUCE_MAX;
    assert_exactly(uniform(b, most, -7, 0, NULL), -7);
}

static void a_table_sees_its_input_unrounded(void **state)
{
    struct bench *b = open_bench(*state);
    uint16_t table[TABLE_HALVES];
    struct task task = task_of_size(TASK_NE, 1, 1, 1);
    table_of_octaves(table, TABLE_RSQRT);
    task.ne.scale = fp16_from_float(16);
    assert_exactly(uniform(b, task, 16384, 0, table), 1.0 / 512);
    task.ne.scale = fp16_from_float(0x1p-6F);
    assert_exactly(uniform(b, task, 0x1p-24, 0, table), 32768);
    assert_exactly(uniform(b, task, -1, 0, table), INFINITY);
}

static void vector_loops_convert_as_the_plain_ones(void **state)
{
    enum { COUNT = UINT16_MAX + 4 }; /* every half, and a ragged end */
    struct arena *arena = ((struct fixture *)*state)->arena;
    uint16_t *halves = NEW_ARRAY(arena, uint16_t, COUNT);
    for (int i = 0; i < COUNT; i++)
        halves[i] = (uint16_t)((uint32_t)i * 40503);
    float *values[2][2];
    uint8_t *narrowed[2];
    for (int i = 0; i < 2; i++) {
        const struct loops *loops = i ? loops_best() : loops_plain();
        values[i][0] = NEW_ARRAY(arena, float, COUNT);
        values[i][1] = NEW_ARRAY(arena, float, COUNT);
        narrowed[i] = NEW_ARRAY(arena, uint8_t, 2 * COUNT);
        loops->widen(values[i][0], (const uint8_t *)halves, COUNT);
        for (int j = 0; j < COUNT; j++)
            values[i][1][j] = values[i][0][j] * 1.5F; /* half of these are ties */
        loops->narrow(narrowed[i], values[i][1], COUNT);
    }
    assert_memory_equal(values[0][0], values[1][0], COUNT * sizeof(float));
    assert_memory_equal(values[0][1], values[1][1], COUNT * sizeof(float));
    assert_memory_equal(narrowed[0], narrowed[1], 2 * COUNT);
}

static double gate(const void *context, double x)
{
    (void)context;
    return x / (1 + exp(-x));
}

/* A value by itself takes the plain code. The inputs are every half, and floats between them. */
static void vector_tables_give_the_plain_bits(void **state)
{
    (void)state;
    uint16_t tables[2][TABLE_HALVES];
    table_of_octaves(tables[0], TABLE_EXP2);
    table_of_curve(tables[1], &(struct table_curve){gate, .reach = 8, .above = INFINITY});
    for (size_t t = 0; t < COUNT_OF(tables); t++) {
        struct lookup_table table;
        assert_true(lookup_table_read(&table, loops_plain(), (const uint8_t *)tables[t]));
        for (uint32_t first = 0; first < 1 << 17; first += LANES) {
            float together[LANES], alone[LANES];
            for (uint32_t i = 0; i < LANES; i++) {
                float x;
                loops_plain()->widen(
                    &x, (const uint8_t *)&(uint16_t){(uint16_t)((first + i) * 40503)}, 1);
                together[i] = alone[i] = first >> 16 ? x * 1.0003F : x;
                lookup_table_apply(&table, &alone[i], 1);
            }
            lookup_table_apply(&table, together, LANES);
            assert_memory_equal(together, alone, sizeof alone);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_accumulator_is_wide_but_ends_at_32768),
        TEST(the_accumulator_counts_steps_as_measured),
        TEST(the_accumulator_makes_no_nan),
        TEST(elements_keep_the_whole_range_and_round_once),
        TEST(reductions_round_each_element_and_then_only_the_end),
        TEST(a_table_sees_its_input_unrounded),
        TEST(vector_tables_give_the_plain_bits),
        TEST(vector_loops_convert_as_the_plain_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
