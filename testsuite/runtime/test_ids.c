/* Inputs of ids, which the host looks up in a table, and layers exposed by --tap. */
#include "runtime/ane_rt.h"
#include "testsuite/common/running.h"

/* Row i of the table is (i / 64, i % 64), so fp16 can name ids that it cannot hold. */
static const char table_program[] =
    "count = constant([64], [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19,"
    "  20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42,"
    "  43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63])\n"
    "zeros = fill([64, 64, 1], 0)\n"
    "table = reshape(cat([zeros + reshape(count, [64, 1, 1]), zeros + reshape(count, [64, 1])], 2),"
    "                [4096, 2])\n"
    "input ids: [3, 1]\n"
    "rows = index_select(table, dim=0, index=reshape(ids, [3]))\n"
    "output y = rows * 2\n"
    "output columns = index_select(transpose(table, 0, 1), dim=1, index=reshape(ids, [3]))\n";

static void assert_output(ane_model *model, const char *name, const float expected[6])
{
    float got[6];
    assert_int_equal(ane_read_float(model, ane_find_output(model, name), got, 6), 0);
    assert_memory_equal(got, expected, sizeof got);
}

static void ids_keep_their_values(void **state)
{
    struct fixture *f = *state;
    ane_options options = ANE_OPTIONS_INIT;
    options.device = "emulator";
    ane_model *model = NULL;
    assert_int_equal(ane_open(compile_ang(f, "ids", table_program, "--tap rows"), &options, &model),
                     0);
    const ane_tensor *ids = ane_find_input(model, "ids");
    assert_int_equal(ids->id_limit, 4096);
    assert_int_equal(ane_write_int64(model, ids, (const int64_t[]){4095, 0, 2049}, 3), 0);

    assert_int_equal(ane_write_int64(model, ids, (const int64_t[]){1, 4096, 1}, 3), -1);
    assert_contains(ane_error(model), "'ids' takes ids from 0 to 4095, but element 1 is 4096");
    assert_int_equal(ane_write_int64(model, ids, (const int64_t[]){-1, 1, 1}, 3), -1);
    assert_int_equal(ane_write_float(model, ids, (const float[]){1, 1, 1.5F}, 3), -1);
    assert_null(ane_map(model, ids));

    assert_int_equal(ane_run(model), 0);
    assert_output(model, "rows", (const float[]){63, 63, 0, 0, 32, 1});
    assert_output(model, "y", (const float[]){126, 126, 0, 0, 64, 2});
    assert_output(model, "columns", (const float[]){63, 0, 32, 63, 0, 1});
    ane_close(model);
}

static void the_programs_take_ids(void **state)
{
    struct fixture *f = *state;
    compile_ang(f, "ids", table_program, "--report ids.json");
    assert_run(f, 0, "look up the ids 'ids' in the table of 'rows'", "cat ids.json");
    assert_run(f, 0, "ids below 4096", "anerun ids.hwx --list");
    assert_run(f, 0, "columns", "anerun ids.hwx --random-inputs");
    npy_save(f, "ids.npy", "<i8", "(3,)", (const int64_t[]){2049, 1, 2}, 24);
    assert_run(f, 0, "y [3, 2]: 64 2 0 2 0 4", "anerun ids.hwx --input ids.npy");
    assert_run(f, 1, "cannot look up the ids", "anecc ids.ang -o ids.anec");
}

static void computed_ids_are_refused_or_told(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "sum.ang",
                  "input i: [3]\noutput y = index_select(random([9, 2], 1), dim=0, index=i + 1)");
    assert_run(f, 1, "is computed at run time", "anecc sum.ang --dry-run");
    fixture_write(f, "both.ang",
                  "input i: [3]\noutput y = index_select(random([3000], 1), dim=0, index=i) + i");
    assert_run(f, 0, "rounds those above 2048", "anecc both.ang --dry-run");
}

static void a_tap_shows_a_layer_before_its_activation(void **state)
{
    struct fixture *f = *state;
    compile_ang(f, "tap",
                "input x: [1, 2]\ndense = linear(x, constant([2, 2], [1, 1, 1, -3]))\n"
                "output y = relu(dense)\n",
                "--tap dense --tap y --tap dense");
    npy_save(f, "x.npy", "<f4", "(2,)", (const float[]){1, 2}, 8);
    assert_run(f, 0, "y [1, 2]: 3 0\ndense [1, 2]: 3 -5\n", "anerun tap.hwx --input x.npy");
    assert_run(f, 1, "no layer 'dence'; did you mean 'dense'",
               "anecc tap.ang --dry-run --tap dence");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(ids_keep_their_values),
        TEST(the_programs_take_ids),
        TEST(computed_ids_are_refused_or_told),
        TEST(a_tap_shows_a_layer_before_its_activation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
