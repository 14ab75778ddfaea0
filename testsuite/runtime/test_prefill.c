/* Prefill against steps, for the forms that a family may take and the ways that programs share
 * their constants. Transformers is the reference in testsuite/reference. */
#include "testsuite/common/running.h"

#include "support/text.h"

#define RUN "anerun --device emulator -q "
#define TOKENS " --tokens 3,1,4,1,5,9,2,6,5,3,5,8,9,7,9,3,2,3,8,4 "

/* `body` turns h, of shape [1, 64], into another h between two attentions. */
static void write_model(struct fixture *f, const char *body)
{
    fixture_write(f, "m.ang",
                  arena_printf(f->arena,
                               "fn attend(h, seed) {\n"
                               "  x = reshape(linear(h, random([64, 64], seed)), [4, 16])\n"
                               "  k = slice(x, 0, 0, 2)\n"
                               "  a = cached_attention(rope(x), rope(k), k, window=seed * 5)\n"
                               "  return h + reshape(a, [1, 64])\n"
                               "}\n"
                               "h = attend(embedding(random([10, 64], 9) * 8), 1)\n"
                               "%s\n"
                               "output logits = linear(attend(h, 4), random([10, 64], 8))\n",
                               body));
}

static void assert_as_steps(struct fixture *f, const char *options, const char *running)
{
    assert_run(f, 0, "taken 1 at a time", "anecc m.ang -o steps.hwx %s --prefill 0", options);
    assert_run(f, 0, "", RUN "steps.hwx" TOKENS "--next-logits steps.npy");
    assert_run(f, 0, "", RUN "m.hwx" TOKENS "--expect steps.npy --tolerance 0.5 %s", running);
}

static void any_operation_gains_rows(void **state)
{
    struct fixture *f = *state;
    static const char *const bodies[] = {
        "h = layer_norm(h) * sigmoid(h) + mean(h) - amax(h, 1, keepdim=true)",
        "h = reshape(softmax(permute(reshape(h, [2, 4, 8]), [2, 0, 1]), 0), [1, 64]) * 4",
        "h = reshape(cat([fill([1, 8], 0.5), slice(reshape(h, [8, 8]), 0, 1)], 0), [1, 64])",
        "x = reshape(h, [8, 8])\nh = reshape(x @ x + random([8, 8], 2) @ x, [1, 64]) / 4",
        "h = reshape(linear(reshape(h, [4, 16]), random([16, 16], 2)), [1, 64])",
        ("x = conv2d(reshape(h, [1, 4, 4, 4]), random([4, 4, 3, 3], 2), padding=1)\n"
         "h = reshape(max_pool2d(x, 3, 1, 1), [1, 64])"),
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        const char *options = i % 2 ? "--context 24 --target m3" : "--context 24 --norms fast";
        write_model(f, bodies[i]);
        assert_run(f, 0, "taken 7 at a time", "anecc m.ang -o m.hwx %s --prefill 7", options);
        assert_as_steps(f, options, "");
    }
}

/* Its scores are large enough to be computed in bands. */
static void a_long_cache_changes_nothing(void **state)
{
    struct fixture *f = *state;
    write_model(f, "");
    assert_run(f, 0, "taken 19 at a time", "anecc m.ang -o m.hwx --context 12000 --prefill 19");
    assert_as_steps(f, "--context 24", "");
}

static void a_family_without_a_spare_axis_gets_a_note(void **state)
{
    struct fixture *f = *state;
    write_model(f, "h = reshape(permute(reshape(h, [2, 2, 4, 4]), [3, 1, 0, 2]), [1, 64])");
    assert_run(f, 0, "note: there is no prefill", "anecc m.ang -o m.hwx --context 24");
    assert_contains(f->messages, "has no axis to spare");
    assert_as_steps(f, "--context 24", "");
}

/* 2.25 MiB of weights, more than kernel memory holds, for more rows than one work unit. */
static void long_chunks_share_the_weights(void **state)
{
    struct fixture *f = *state;
    write_model(f, "h = linear(relu(linear(h, random([9216, 64], 2))), random([64, 9216], 3))");
    assert_run(f, 0, "taken 160 at a time", "anecc m.ang -o m.hwx --context 200 --prefill 160");
    assert_as_steps(f, "--context 200", "--generate 0");
    assert_run(f, 0, "", "test $(($(wc -c <m.hwx) - $(wc -c <steps.hwx))) -lt 400000");
    assert_run(f, 0, "of prefill, with the constants of program 0", "anedump --brief m.hwx");
    assert_run(f, 0, "m.hwx: ok", "anedump --check m.hwx");
    assert_run(f, 0, "001.hwx: ok", "anedump m.hwx --extract p && anedump --check p/001.hwx");
    assert_run(f, 0, "", "test $(wc -c <p/001.hwx) -gt 2359296");
}

/* Each rope has a table and a slot of its own, so both entry points need several programs. */
static void programs_are_cut_at_the_same_weights(void **state)
{
    struct fixture *f = *state;
    write_model(f, "for i in 0..40 {\n"
                   "  h += rope(linear(h, random([64, 64], 10 + i)), theta=100 + i) / 4\n}");
    assert_run(f, 0, "2 programs", "anecc m.ang -o m.hwx --context 24 --prefill 8");
    assert_run(f, 0, "with the constants of program 1", "anedump --brief m.hwx");
    assert_as_steps(f, "--context 24", "");
    assert_run(f, 0, "loaded in turn",
               "anerun --device emulator m.hwx" TOKENS "--expect steps.npy --window 1900K");
}

static void a_tap_gives_the_last_token_of_the_prompt(void **state)
{
    struct fixture *f = *state;
    write_model(f, "h = tanh(h, name=\"seen\")");
    assert_run(f, 0, "", "anecc m.ang -o steps.hwx --context 24 --tap seen --prefill 0");
    assert_run(f, 0, "", "anecc m.ang -o m.hwx --context 24 --tap seen --prefill 8");
    assert_run(f, 0, "", RUN "steps.hwx" TOKENS "--output seen=seen.npy --generate 3");
    assert_run(f, 0, "", RUN "m.hwx" TOKENS "--expect seen=seen.npy");
    assert_run(f, 1, "'seen'", RUN "m.hwx --tokens 3,1 --expect seen=seen.npy");
    assert_run(f, 1, "overwrite",
               RUN "m.hwx --tokens 3 --expect seen=seen.npy --next-logits seen.npy");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(any_operation_gains_rows),
        TEST(a_long_cache_changes_nothing),
        TEST(a_family_without_a_spare_axis_gets_a_note),
        TEST(a_tap_gives_the_last_token_of_the_prompt),
        TEST(long_chunks_share_the_weights),
        TEST(programs_are_cut_at_the_same_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
