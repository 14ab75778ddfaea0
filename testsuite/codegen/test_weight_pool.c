/* Which requests to the pool give one packed weight, and which do not. */
#include "testsuite/common/testing.h"

#include "codegen/weights/pool.h"
#include "ir/build.h"

static const struct kernel_layout layout = {.out_channels = 32,
                                            .in_channels = 64,
                                            .kernel_height = 1,
                                            .kernel_width = 1,
                                            .cores_log2 = 4,
                                            .group_log2 = 1,
                                            .groups = 1};

/* 32 rows of the tensor at `offset` of a file, in a graph of their own. */
static const struct node *rows_of(struct fixture *f, int64_t offset, int64_t first_row)
{
    struct graph *graph = graph_create(f->arena, &f->diag);
    struct source source = {SOURCE_FILE, DTYPE_F16, "w", "model.safetensors", .offset = offset};
    graph_begin_layer(graph, "w", NULL);
    const struct node *rows = make_slice(
        graph, graph_constant(graph, (struct shape){2, {64, 64}}, &source), 0, first_row, 32);
    assert_non_null(rows);
    return rows;
}

static void only_tables_are_shared_at_first(void **state)
{
    struct fixture *f = *state;
    struct weight_pool *pool = weight_pool_create(f->arena);
    const struct node *rows = rows_of(f, 0, 0);
    uint16_t table[TABLE_BYTES / 2] = {1};
    assert_int_equal(weight_pool_table(pool, table)->id, 0);
    assert_int_equal(weight_pool_kernel(pool, rows, NULL, &layout, NULL)->id, 1);
    assert_int_equal(weight_pool_kernel(pool, rows, NULL, &layout, NULL)->id, 2);
    assert_int_equal(weight_pool_table(pool, table)->id, 0);
    table[TABLE_BYTES / 2 - 1] = 1;
    assert_int_equal(weight_pool_table(pool, table)->id, 3);
}

static void merging_goes_by_constant_slice_and_layout(void **state)
{
    struct fixture *f = *state;
    struct weight_pool *pool = weight_pool_create(f->arena);
    pool->merges = true;
    struct kernel_layout on_fewer_cores = layout;
    on_fewer_cores.cores_log2--;
    for (int round = 0; round < 2; round++) { /* the second finds what the first made */
        assert_int_equal(weight_pool_kernel(pool, rows_of(f, 0, 0), NULL, &layout, NULL)->id, 0);
        assert_int_equal(weight_pool_kernel(pool, rows_of(f, 0, 32), NULL, &layout, NULL)->id, 1);
        assert_int_equal(weight_pool_kernel(pool, rows_of(f, 8192, 0), NULL, &layout, NULL)->id, 2);
        assert_int_equal(
            weight_pool_kernel(pool, rows_of(f, 0, 0), NULL, &on_fewer_cores, NULL)->id, 3);
        assert_int_equal(weight_pool_image(pool, rows_of(f, 0, 0), 64)->id, 4);
        assert_int_equal(weight_pool_image(pool, rows_of(f, 0, 0), 16)->id, 5);
    }
    assert_int_equal(pool->weights[0]->bytes, 32 * 64 * 2);
    assert_int_equal(pool->weights[5]->bytes, 128 * 64); /* each row of 16 fills a line */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_tables_are_shared_at_first),
        TEST(merging_goes_by_constant_slice_and_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
