/* The dealing of channels to cores, and the edges of the notch. */
#include "hw/stream.h"
#include "testsuite/common/testing.h"

static struct kernel_layout matrix(int64_t outputs, int64_t inputs, int group_log2)
{
    return (struct kernel_layout){outputs, inputs, 1, 1,           4,     group_log2, false,
                                  false,   0,      1, WEIGHT_FP16, false, false};
}

static void every_channel_is_dealt_once_and_in_order(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int trial = 0; trial < 2000; trial++) {
        struct kernel_layout layout =
            matrix(1 + (int64_t)(random_next(&seed) % 1500), 7, trial % 6);
        layout.cores_log2 = trial % 5;
        int64_t next = 0;
        for (int64_t round = 0; round < stream_batch_count(&layout, 0); round++) {
            for (int core = 0; core < CORE_COUNT; core++) {
                if (round >= stream_batch_count(&layout, core))
                    continue;
                struct stream_batch batch = stream_batch(&layout, core, round);
                assert_int_equal(batch.first_channel, next);
                assert_in_range(batch.channels, 1, 1U << layout.group_log2);
                assert_true(batch.offset + batch.bytes <= stream_bytes(&layout, core));
                next += batch.channels;
            }
        }
        assert_int_equal(next, layout.out_channels);
    }
}

/* GPT-2's vocabulary, as MidasMulli/ane-compiler saw Apple deal it. */
static void a_last_round_is_shared_evenly(void **state)
{
    (void)state;
    struct kernel_layout layout = matrix(50257, 768, 5);
    for (int core = 0; core < CORE_COUNT; core++) {
        assert_int_equal(stream_batch_count(&layout, core), 99);
        assert_int_equal(stream_batch(&layout, core, 98).channels, core ? 5 : 6);
    }
    layout = matrix(3, 3, 0);
    assert_int_equal(stream_bytes(&layout, 2), 64);
    assert_int_equal(stream_bytes(&layout, 3), 0);
}

static void biases_and_a_table_lengthen_a_stream(void **state)
{
    (void)state;
    struct kernel_layout layout = matrix(4096, 2048, 4);
    assert_int_equal(stream_bytes(&layout, 0), MIB);
    layout.bias = layout.table = true;
    assert_int_equal(stream_bytes(&layout, 15), MIB + 2 * 256 + TABLE_BYTES);
}

static void the_notch_ends_16_kib_from_each_mib(void **state)
{
    (void)state;
    for (int64_t centre = MIB; centre <= 8 * MIB; centre += MIB) {
        assert_true(stream_in_notch(centre - 16 * KIB + 64));
        assert_true(stream_in_notch(centre + 16 * KIB - 64));
        assert_false(stream_in_notch(centre - 16 * KIB));
        assert_false(stream_in_notch(centre + 16 * KIB));
        assert_int_equal(stream_notch_distance(centre + 640), 640);
    }
    assert_false(stream_in_notch(0));
    assert_int_equal(stream_notch_distance(64), MIB - 64);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_channel_is_dealt_once_and_in_order),
        cmocka_unit_test(a_last_round_is_shared_evenly),
        cmocka_unit_test(biases_and_a_table_lengthen_a_stream),
        cmocka_unit_test(the_notch_ends_16_kib_from_each_mib),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
