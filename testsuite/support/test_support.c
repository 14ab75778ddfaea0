#include "testsuite/common/testing.h"

#include <math.h>
#include <stdatomic.h>

#include "support/file.h"
#include "support/fp16.h"
#include "support/map.h"
#include "support/path.h"
#include "support/pool.h"
#include "support/text.h"
#include "support/text_file.h"
#include "support/utf8.h"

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

static void names_are_keyed_by_spelling_and_addresses_are_not(void **state)
{
    struct fixture *f = *state;
    struct names names = {.arena = f->arena};
    struct address_map addresses = {.arena = f->arena};
    char *keys[100];
    assert_null(address_map_get(&addresses, f));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        keys[i] = arena_printf(f->arena, "%zu", i % 50);
        names_set(&names, keys[i], &keys[i]);
        address_map_set(&addresses, keys[i], &keys[i]);
    }
    assert_int_equal(names.count, 50);
    assert_null(names_get(&names, "50"));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        assert_ptr_equal(names_get(&names, keys[i]), &keys[50 + i % 50]);
        assert_ptr_equal(address_map_get(&addresses, keys[i]), &keys[i]);
    }
}

static void a_file_is_the_same_under_any_name(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(
        fixture_run(f, "mkdir d && touch a b && ln a hard && ln -s a soft && ln -s later dangling"),
        0);
    static const struct {
        const char *a, *b;
        bool same;
    } pairs[] = {{"a", "hard", true},         {"a", "soft", true}, {"later", "d/../later", true},
                 {"later", "dangling", true}, {"a", "b", false},   {"later", "d/later", false}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_int_equal(
            path_same_file(f->arena, fixture_path(f, pairs[i].a), fixture_path(f, pairs[i].b)),
            pairs[i].same);
}

static const char *read_bytes(struct fixture *f, const char *bytes, size_t size)
{
    const char *path = fixture_path(f, "text");
    assert_true(file_replace(f->arena, path, bytes, size, &f->diag));
    f->messages = "";
    return text_file_read(f->arena, path, 100, NULL, &f->diag);
}
#define READ(literal) read_bytes(f, literal, sizeof(literal) - 1)

static void text_is_read_in_each_encoding(void **state)
{
    struct fixture *f = *state;
    const char *clean = "x\n\xf0\x9f\x98\x80"; /* the last is U+1F600 */
    assert_string_equal(READ("\xef\xbb\xbfx\r\n\xf0\x9f\x98\x80"), clean);
    assert_string_equal(READ("\xff\xfex\0\r\0\x3d\xd8\0\xde"), clean);
    assert_string_equal(READ("\0x\0\n\xd8\x3d\xde\0"), clean);
    assert_string_equal(READ("x\0\0\0\n\0\0\0\0\xf6\1\0"), clean);
    assert_string_equal(READ("\0\0\xfe\xff\0\0\0x\0\0\0\n\0\1\xf6\0"), clean);
    assert_string_equal(READ("\xe9\xa0\x20\x93"), "\xc3\xa9  " UTF8_REPLACEMENT); /* Latin-1 */

    assert_null(READ("x\0\n\0y\0\x3d\xd8z\0")); /* half of a surrogate pair */
    assert_contains(f->messages, "text:2:2: error: this is not text");
    assert_null(READ("x\0y\0z")); /* cut short */
    assert_contains(f->messages, "text:1:3: error: this is not text");
    assert_null(READ("xyz\0"));
    assert_contains(f->messages, "text:1:4: error: this is not text");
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
        TEST(names_are_keyed_by_spelling_and_addresses_are_not),
        TEST(a_file_is_the_same_under_any_name),
        TEST(text_is_read_in_each_encoding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
