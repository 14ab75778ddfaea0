/* The cost model's terms, one at a time, and how numbers and names are printed. */
#include "testsuite/common/testing.h"

#include <math.h>

#include "driver/format.h"
#include "driver/json.h"
#include "hw/cost.h"

static struct task streaming_task(int cores, int64_t core_bytes)
{
    struct task task;
    task_init(&task, TASK_NE);
    task.kernel.slot = SLOT_CONSTANTS;
    for (int core = 0; core < cores; core++)
        task.kernel.cores[core] = (struct core_stream){.enabled = 1, .size = (uint32_t)core_bytes};
    return task;
}

static struct cost stream_cost(const char *target, int cores, int64_t core_bytes)
{
    struct task task = streaming_task(cores, core_bytes);
    return task_cost(chip_find(target), &task);
}

static void the_busiest_core_sets_the_time(void **state)
{
    (void)state;
    struct cost one = stream_cost("m3", 1, MIB / 2), all = stream_cost("m3", 16, MIB / 2);
    assert_true(one.total_us == all.total_us);
    assert_int_equal(one.weight_bytes, MIB / 2);
    assert_int_equal(all.weight_bytes, 8 * MIB);

    struct task task = streaming_task(16, MIB + 64 * KIB);
    task.kernel.cores[15].size = MIB;
    struct cost shorter_but_slow = task_cost(chip_find("m3"), &task);
    assert_int_equal(shorter_but_slow.tasks_in_notch, 1);
    assert_true(shorter_but_slow.total_us == stream_cost("m3", 16, MIB).total_us);
}

static void only_m3_pays_for_the_notch(void **state)
{
    (void)state;
    for (int64_t bytes = MIB; bytes <= 8 * MIB; bytes += MIB) {
        int64_t clear = bytes - 16 * KIB;
        assert_true(stream_cost("m3", 16, bytes).total_us >
                    3 * stream_cost("m3", 16, clear).total_us);
        assert_true(stream_cost("m1", 16, bytes).total_us <
                    1.02 * stream_cost("m1", 16, clear).total_us);
    }
}

static void tile_transfers_add_in_whole_lines(void **state)
{
    (void)state;
    struct task task = streaming_task(16, 64 * KIB);
    task.in_channels = 1000;
    task.in_width = task.in_height = 1;
    struct cost resident = task_cost(chip_find("m3"), &task);
    task.ports[PORT_SOURCE1].dma.enabled = 1;
    task.ports[PORT_SOURCE1].dma.slot = SLOT_SCRATCH;
    struct cost fetched = task_cost(chip_find("m3"), &task);
    assert_int_equal(resident.activation_bytes, 0);
    assert_int_equal(fetched.activation_bytes, 64000);
    assert_true(fabs(fetched.total_us - resident.total_us - 64000 / 59.08e3) < 1e-4);
}

static void arithmetic_limits_a_large_image(void **state)
{
    (void)state;
    struct task task = streaming_task(16, 73728);
    task.in_channels = task.out_channels = 256;
    task.in_width = task.in_height = task.out_width = task.out_height = 64;
    task.kernel_width = task.kernel_height = 3;
    task.ne.cores_log2 = 4;
    struct cost cost = program_cost(chip_find("m1"), &task, 1);
    assert_int_equal(cost.operations, INT64_C(2) * 256 * 256 * 9 * 64 * 64);
    assert_true(fabs(cost.total_us - (10.9 + 4.3 + cost.operations / 11e6)) < 1e-3);
    assert_true(fabs(roofline_ridge(chip_find("m1")) - 162) < 0.5);
}

static void numbers_are_short_and_names_stay_text(void **state)
{
    struct arena *arena = ((struct fixture *)*state)->arena;
    assert_string_equal(format_bytes(arena, 96 * MIB), "96.0 MiB");
    assert_string_equal(format_time(arena, 1723), "1.72 ms");

    const char *name = "<a b='\"'>&\\\x1b\xc3\xa9\xc0\xaf\xed\xa0";
#define TAIL "\xc3\xa9\xef\xbf\xbd\xef\xbf\xbd\xef\xbf\xbd\xef\xbf\xbd"
    assert_string_equal(quote_plain(arena, name), "<a b='\"'>&\\\\x1b" TAIL);
    assert_string_equal(quote_html(arena, name), "&lt;a b=&#39;&quot;&#39;&gt;&amp;\\\\x1b" TAIL);
    assert_string_equal(json_text(arena, json_name(arena, name)),
                        "\"<a b='\\\"'>&\\\\\\u001B\\u00E9\\uFFFD\\uFFFD\\uFFFD\\uFFFD\"");
    assert_string_equal(json_text(arena, json_rounded(1234567.8904, 3)), "1234567.89");
    assert_string_equal(json_text(arena, json_rounded(6e12, 0)), "6000000000000");
    assert_string_equal(quote_html(arena, ""), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_busiest_core_sets_the_time),        TEST(only_m3_pays_for_the_notch),
        TEST(tile_transfers_add_in_whole_lines),     TEST(arithmetic_limits_a_large_image),
        TEST(numbers_are_short_and_names_stay_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
