/* The reference that other tests are held to, against results that can be worked out on paper. */
#include <math.h>

#include "ir/evaluate.h"
#include "testsuite/common/reading.h"

static const char constants[] = "v = constant([3], [1, 2, 3])\n"
                                "m = constant([2, 3], [1, 2, 3, 4, 5, 6])\n"
                                "image = constant([1, 1, 3, 3], [1, 2, 3, 4, 5, 6, 7, 8, 9])\n"
                                "kernel = constant([1, 1, 2, 2], [1, 0, 0, -2])\n"
                                "keys = fill([2, 3], 0)\n";

static void operations_give_known_results(void **state)
{
    static const char *const cases[][2] = {
        {"linear(v, m, constant([2], [10, 20]))", "[2], [24, 52]"},
        {"linear(m, v, 1)", "[2], [15, 33]"},
        {"linear(m, m, constant([1, 2], [10, 20]))", "[2, 2], [24, 52, 42, 97]"},
        {"m @ permute(m, [1, 0])", "[2, 2], [14, 32, 32, 77]"},
        {"m / v - 1", "[2, 3], [0, 0, 0, 3, 1.5, 1]"},
        {"conv2d(image, kernel)", "[1, 1, 2, 2], [-9, -10, -12, -13]"},
        {"conv2d(image, kernel, stride=2, padding=1)", "[1, 1, 2, 2], [-2, -6, -14, -13]"},
        {"conv2d(image, kernel, dilation=2)", "[1, 1, 1, 1], [-17]"},
        {"conv1d(reshape(m, [1, 2, 3]), constant([2, 1, 2], [1, 1, 1, -1]), groups=2)",
         "[1, 2, 2], [3, 5, -1, -1]"},
        {"max_pool2d(-image, 2, padding=1)", "[1, 1, 2, 2], [-1, -2, -4, -5]"},
        {"avg_pool2d(image, 2, padding=1)", "[1, 1, 2, 2], [0.25, 1.25, 2.75, 7]"},
        {"sum(m, 0) + mean(m, 1, true) * amax(m)", "[2, 3], [17, 19, 21, 35, 37, 39]"},
        {"softmax(log(v) + 100)", "[3], [1 / 6, 2 / 6, 3 / 6]"},
        {"layer_norm(v, v, v, eps=1 / 3)", "[3], [0, 2, 6]"},
        {"rms_norm(v, eps=4 / 3) ** 2", "[3], [1 / 6, 4 / 6, 9 / 6]"},
        {"batch_norm(m, v, v * v, eps=0)", "[2, 3], [0, 0, 0, 3, 1.5, 1]"},
        {"pad(m, [1, 0, 0, 1])", "[3, 4], [0, 1, 2, 3, 0, 4, 5, 6, 0, 0, 0, 0]"},
        {"cat([slice(m, 1, -1), slice(m, 1, 0, 3, 2)], 1)", "[2, 3], [3, 1, 3, 6, 4, 6]"},
        {"elu(log(v / 2), alpha=3)", "[3], [-1.5, 0, log(1.5)]"},
        {"leaky_relu(v - 2, 0.5) + clamp(v, max=2) + relu6(v * 3)", "[3], [3.5, 8, 9]"},
        {"scaled_dot_product_attention(m, keys, m, is_causal=true)",
         "[2, 3], [1, 2, 3, 2.5, 3.5, 4.5]"},
        {"scaled_dot_product_attention(m, keys, m, log(constant([2], [1, 2])))",
         "[2, 3], [3, 4, 5, 3, 4, 5]"},
        {"scaled_dot_product_attention(m, keys, m, fill([2], true) * constant([2], [true, false]))",
         "[2, 3], [1, 2, 3, 1, 2, 3]"},
        {"scaled_dot_product_attention(m, keys, m, cat([fill([1], false), fill([1], log(2))]))",
         "[2, 3], [3, 4, 5, 3, 4, 5]"},
    };
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct graph *graph =
            read_text(f, "m.ang",
                      arena_printf(f->arena, "%soutput y = %s\noutput known = constant(%s)",
                                   constants, cases[i][0], cases[i][1]));
        const struct node *y = graph->outputs[0].node;
        const struct node *known = graph->outputs[1].node;
        const float *values = evaluate_constant(f->arena, y, &f->diag);
        assert_non_null(values);
        assert_true(shape_equal(y->shape, known->shape));
        for (int64_t k = 0; k < shape_elements(y->shape); k++)
            if (!(fabsf(values[k] - known->source->values[k]) < 1e-5F))
                fail_msg("%s has %g at %d", cases[i][0], (double)values[k], (int)k);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(operations_give_known_results)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
