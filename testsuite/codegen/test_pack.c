/* The packer against a slow one, over awkward shapes. */
#include <string.h>

#include "codegen/weights/interleave.h"
#include "codegen/weights/pack.h"
#include "support/fp16.h"
#include "testsuite/common/halves.h"

static void vector_interleaving_equals_plain(void **state)
{
    struct fixture *f = *state;
    for (int64_t rows = 1; rows <= 33; rows++) {
        for (int64_t columns = 1; columns <= 50; columns++) {
            const uint16_t *in = halves_random(f->arena, rows * columns, 1);
            uint16_t *fast = NEW_ARRAY(f->arena, uint16_t, rows * columns);
            uint16_t *plain = NEW_ARRAY(f->arena, uint16_t, rows * columns);
            interleave(fast, in, rows, columns);
            interleave_plain(plain, in, rows, columns);
            assert_memory_equal(fast, plain, (size_t)(2 * rows * columns));
        }
    }
}

static void check_kernel(struct fixture *f, struct kernel_layout layout, uint64_t seed)
{
    int64_t count =
        layout.out_channels * layout.in_channels * layout.kernel_height * layout.kernel_width;
    const uint16_t *weights = halves_random(f->arena, count, seed);
    const uint16_t *bias = halves_random(f->arena, layout.out_channels, seed + 1);
    struct weight_key key = {.kind = WEIGHT_KERNEL,
                             .values = halves_constant(f, "weights", weights, count),
                             .bias = halves_constant(f, "bias", bias, layout.out_channels),
                             .layout = layout};
    memcpy(key.table, halves_random(f->arena, TABLE_BYTES / 2, seed + 2), TABLE_BYTES);
    struct text expected = halves_pack(f->arena, &key, weights, bias, false);
    assert_int_equal(weight_key_bytes(&key), expected.length);
    const uint8_t *packed = weight_pack(f->arena, &key, &f->diag);
    assert_non_null(packed);
    assert_int_equal(memcmp(packed, expected.data, expected.length), 0);
}

static void kernels_of_any_shape(void **state)
{
    uint64_t seed = 7;
    for (int trial = 0; trial < 150; trial++) {
        uint64_t bits = random_next(&seed);
        struct kernel_layout layout = {
            .out_channels = 1 + (int64_t)(random_next(&seed) % 300),
            .in_channels = 1 + (int64_t)(random_next(&seed) % 13),
            .kernel_height = 1 + (int)(bits % 5),
            .kernel_width = 1 + (int)(bits / 5 % 8),
            .cores_log2 = trial % 5,
            .group_log2 = (int)(bits / 40 % 6),
            .bias = bits >> 20 & 1,
            .table = bits >> 21 & 1,
            .sparse_mask_bits = trial % 3 * 8,
            .small_source = bits >> 22 & 1,
        };
        check_kernel(*state, layout, seed);
    }
}

static void passes_larger_than_a_piece(void **state)
{
    check_kernel(
        *state,
        (struct kernel_layout){19, 65536, 1, 1, 0, 4, true, true, 0, 1, WEIGHT_FP16, false, false},
        1);
    check_kernel(
        *state,
        (struct kernel_layout){75, 1021, 3, 3, 1, 5, true, false, 0, 1, WEIGHT_FP16, false, false},
        2);
    check_kernel(
        *state,
        (struct kernel_layout){37, 1021, 3, 3, 0, 5, true, true, 16, 1, WEIGHT_FP16, false, false},
        3);
    check_kernel(
        *state,
        (struct kernel_layout){3, 40001, 1, 1, 1, 0, false, false, 8, 1, WEIGHT_FP16, false, false},
        4);
}

static struct node *apply(struct graph *graph, enum op op, struct node *input, struct attrs attrs)
{
    struct node *node = graph_add(graph, op, &input, 1, &attrs);
    assert_non_null(node);
    return node;
}

/* A matrix [inputs, outputs], transposed; then with zeros added on both axes, and cut down. */
static void check_transposed(struct fixture *f, struct kernel_layout layout, int64_t pad)
{
    int64_t outputs = layout.out_channels, count = layout.in_channels * layout.kernel_width;
    int64_t rows = count - pad, columns = outputs + 3 - pad;
    const uint16_t *stored = halves_random(f->arena, rows * columns, 5);
    struct graph *graph = graph_create(f->arena, &f->diag);
    graph_begin_layer(graph, "product", NULL);
    struct node *node =
        graph_constant(graph, (struct shape){2, {rows, columns}},
                       halves_constant(f, "stored", stored, rows * columns)->source);
    node = apply(graph, OP_PERMUTE, node, (struct attrs){.order = {2, {1, 0}}});
    node = apply(graph, OP_PAD, node, (struct attrs){.pad = {4, {pad, 0, 0, pad}}});
    node = apply(graph, OP_SLICE, node,
                 (struct attrs){.slice = {.start = 3, .end = outputs + 3, .step = 1}});
    node =
        apply(graph, OP_RESHAPE, node,
              (struct attrs){.shape = {4, {outputs, layout.in_channels, 1, layout.kernel_width}}});

    uint16_t *weights = NEW_ARRAY(f->arena, uint16_t, outputs * count);
    for (int64_t output = 0; output + 3 < columns; output++)
        for (int64_t row = 0; row < rows; row++)
            weights[output * count + pad + row] = stored[row * columns + output + 3];
    const uint16_t *bias = halves_random(f->arena, outputs, 6);
    struct weight_key key = {.kind = WEIGHT_KERNEL,
                             .values = node,
                             .bias = halves_constant(f, "bias", bias, outputs),
                             .layout = layout};
    assert_true(packer_open(f->arena, NULL, &key, &f->diag)->band_channels > 0);
    struct text expected = halves_pack(f->arena, &key, weights, bias, false);
    assert_int_equal(memcmp(weight_pack(f->arena, &key, &f->diag), expected.data, expected.length),
                     0);
}

static void transposed_matrices_are_read_in_tiles(void **state)
{
    check_transposed(
        *state,
        (struct kernel_layout){2309, 523, 1, 1, 4, 4, true, true, 0, 1, WEIGHT_FP16, false, false},
        0);
    check_transposed(*state,
                     (struct kernel_layout){2053, 600, 1, 1, 4, 5, false, false, 0, 1, WEIGHT_FP16,
                                            false, false},
                     2);
    check_transposed(
        *state,
        (struct kernel_layout){5, 70001, 1, 1, 3, 0, true, false, 0, 1, WEIGHT_FP16, false, false},
        1);
    check_transposed(
        *state,
        (struct kernel_layout){37, 21, 1, 3, 2, 2, true, false, 16, 1, WEIGHT_FP16, false, false},
        2);
}

static void image_rows_are_padded(void **state)
{
    struct fixture *f = *state;
    const int64_t sizes[][2] = {{1, 1}, {5000, 1}, {2, 64}, {2001, 77}, {2, 140001}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        int64_t rows = sizes[i][0], width = sizes[i][1], pitch = align_up(width, 32);
        const uint16_t *values = halves_random(f->arena, rows * width, i);
        struct weight_key key = {.kind = WEIGHT_IMAGE,
                                 .values = halves_constant(f, "image", values, rows * width),
                                 .width = width};
        uint16_t *expected = NEW_ARRAY(f->arena, uint16_t, rows * pitch);
        for (int64_t row = 0; row < rows; row++)
            memcpy(expected + row * pitch, values + row * width, 2 * (size_t)width);
        assert_int_equal(weight_key_bytes(&key), 2 * rows * pitch);
        assert_memory_equal(weight_pack(f->arena, &key, &f->diag), expected,
                            (size_t)(2 * rows * pitch));
    }
}

static void a_bias_that_is_no_number_is_named(void **state)
{
    struct fixture *f = *state;
    const uint16_t halves[] = {FP16_ONE, 0x7e00};
    struct weight_key key = {
        .kind = WEIGHT_KERNEL,
        .values = halves_constant(f, "w", halves_random(f->arena, 2, 1), 2),
        .bias = halves_constant(f, "proj.bias", halves, 2),
        .layout = {2, 1, 1, 1, 1, 0, true, false, 0, 1, WEIGHT_FP16, false, false}};
    assert_null(weight_pack(f->arena, &key, &f->diag));
    assert_contains(f->messages, "proj.bias");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(vector_interleaving_equals_plain),
        TEST(kernels_of_any_shape),
        TEST(passes_larger_than_a_piece),
        TEST(image_rows_are_padded),
        TEST(transposed_matrices_are_read_in_tiles),
        TEST(a_bias_that_is_no_number_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
