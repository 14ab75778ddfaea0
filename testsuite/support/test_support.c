#include "testsuite/common/testing.h"

#include <math.h>
#include <stdatomic.h>

#include "support/file.h"
#include "support/fp16.h"
#include "support/pool.h"
#include "support/text.h"

static void every_half_converts_back_and_ties_go_to_even(void **state)
{
    (void)state;
    for (uint16_t half = 0; half < FP16_INFINITY - 1; half++) {
        float value = fp16_to_float(half);
        float tie = (value + fp16_to_float(half + 1)) / 2;
        assert_int_equal(fp16_from_float(value), half);
        assert_int_equal(fp16_from_float(-value), half | FP16_SIGN);
        assert_int_equal(fp16_from_float(tie), half + half % 2);
        assert_int_equal(fp16_from_float(nextafterf(tie, INFINITY)), half + 1);
    }
    assert_int_equal(fp16_from_float(65519), 0x7bff);
    assert_int_equal(fp16_from_float(65520), FP16_INFINITY);
}

static bool allocate_too_much(void *arena)
{
    return arena_array(arena_child(arena), SIZE_MAX, 2) == arena;
}

static void exhaustion_is_an_error(void **state)
{
    struct fixture *f = *state;
    assert_false(arena_try(f->arena, &f->diag, allocate_too_much, f->arena));
    assert_contains(f->messages, "out of memory");
}

static void errors_show_the_line_and_the_calls(void **state)
{
    struct fixture *f = *state;
    struct loc call = {.file = "a.ang", .line = 9, .column = 5};
    diag_error(&f->diag, &(struct loc){"a.ang", 2, 5, "y = relv(x)\nmore", "mlp", &call}, "no");
    assert_string_equal(f->messages, "a.ang:2:5: error: no\n    y = relv(x)\n        ^\n"
                                     "a.ang:9:5: note: in 'mlp', called from here\n");
}

static void an_abandoned_output_leaves_the_old_file_alone(void **state)
{
    struct fixture *f = *state;
    struct arena *child = arena_child(f->arena);
    struct output *output = output_open(child, fixture_write(f, "out", "old"), &f->diag);
    assert_true(output_write(output, "new", 3, 0, &f->diag));
    arena_destroy(child);
    assert_int_equal(fixture_run(f, "ls -A; cat out"), 0);
    assert_string_equal(f->messages, "out\nold");
}

static void close_names_are_suggested(void **state)
{
    struct fixture *f = *state;
    struct suggestion close = {.wanted = "linaer"};
    struct suggestion far = {.wanted = "softmax"};
    suggestion_offer(&close, "linear");
    suggestion_offer(&far, "linear");
    assert_string_equal(suggestion_hint(&close, f->arena), "; did you mean 'linear'?");
    assert_string_equal(suggestion_hint(&far, f->arena), "");
}

static void add_item(void *sum, int64_t item, int thread)
{
    (void)thread;
    atomic_fetch_add((_Atomic int64_t *)sum, item);
}

static void a_pool_does_each_item_once(void **state)
{
    struct fixture *f = *state;
    struct pool *pool = pool_create(f->arena, 3);
    for (int64_t items = 0; items < 200; items++) {
        _Atomic int64_t sum = 0;
        pool_run(pool, items, add_item, (void *)&sum);
        assert_int_equal(sum, items * (items - 1) / 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_half_converts_back_and_ties_go_to_even),
        TEST(exhaustion_is_an_error),
        TEST(errors_show_the_line_and_the_calls),
        TEST(an_abandoned_output_leaves_the_old_file_alone),
        TEST(close_names_are_suggested),
        TEST(a_pool_does_each_item_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
