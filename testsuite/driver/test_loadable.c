/* What the runtime would refuse, or what would mix two sets of weights, is not written. */
#include "testsuite/common/running.h"

#include <stdlib.h>
#include <string.h>

#include "driver/anecc.h"
#include "testsuite/common/reading.h"

static void a_table_must_have_a_row_for_every_token(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "m.ang",
                  "param rows = 100\ncontext 8\n"
                  "output logits = linear(embedding(random([rows, 64], 1)), random([128, 64], 2))");
    assert_run(f, 1, "lacks a row for some of the 128 tokens", "anecc m.ang -o m.hwx");
    assert_run(f, 1, "m.ang: error: the model could not run", "anecc m.ang --dry-run");
    assert_run(f, 1, "", "test -e m.hwx");
    assert_run(f, 0, "",
               "anecc m.ang -D rows=130 -o m.hwx && anerun --device emulator m.hwx --tokens 127");
}

static void the_largest_context_that_fits_is_named(void **state)
{
    static const char lead[] = "error: the largest context that fits is ";
    struct fixture *f = *state;
    fixture_write(f, "m.ang",
                  "h = reshape(embedding(random([8, 8192], 1)), [64, 128])\n"
                  "for i in 0..8 { h = cached_attention(h, h, h) }\n"
                  "output logits = linear(reshape(h, [1, 8192]), random([8, 8192], 2))");
    assert_run(f, 1, lead, "anecc m.ang --context 16384 -o m.hwx");
    long context = strtol(strstr(f->messages, lead) + strlen(lead), NULL, 10);
    assert_run(f, 0, "", "anecc m.ang --context %ld --dry-run", context);
    assert_run(f, 1, lead, "anecc m.ang --context %ld --dry-run", context + 1);

    /* Here one cache is too large by itself, so there is no plan to measure. */
    fixture_write(f, "config.json",
                  "{\"model_type\": \"llama\", \"hidden_size\": 64, \"num_attention_heads\": 512, "
                  "\"head_dim\": 128, \"num_hidden_layers\": 1, \"vocab_size\": 8}");
    assert_run(f, 1, "note: a context of 8192 fits", "anecc config.json --context 16384 --dry-run");
}

static void tensors_must_fit_the_window_together(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "m.ang",
                  "param n = 32\ninput a: [n, 2048, 4096]\ninput b: [n, 2048, 4096]\n"
                  "input e: [n, 2048, 4096]\ninput f: [n, 2048, 4096]\n"
                  "output c = a + b\noutput d = e * f\noutput g = a - b\noutput h = e - f");
    assert_run(f, 1, "3.5", "anecc m.ang --dry-run"); /* GiB */
    assert_run(f, 0, "", "anecc m.ang -D n=27 --dry-run");
}

static void overwrite_weights(void *context, int64_t bytes_done, int64_t bytes_total)
{
    (void)bytes_done;
    if (bytes_total == 0) /* in place, with the same size and time */
        assert_run(context, 0, "",
                   "touch -r w.safetensors time && dd if=/dev/zero of=w.safetensors bs=1 seek=400 "
                   "count=8 conv=notrunc && touch -r time w.safetensors");
}

static void weights_that_change_meanwhile_are_an_error(void **state)
{
    static const char *const outputs[] = {"m.hwx", "m.anec", "m.mlpackage"};
    struct fixture *f = *state;
    write_weights(f, "w.safetensors", "w 64,64");
    const char *source = fixture_write(
        f, "m.ang", "weights 'w.safetensors'\ninput x: [1, 64]\noutput y = linear(x, weights.w)");
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        assert_run(f, 0, "", "sleep 0.02"); /* a file's times advance in ticks */
        struct anecc *compiler = anecc_create();
        anecc_on_progress(compiler, overwrite_weights, f);
        assert_int_equal(anecc_compile(compiler, source, fixture_path(f, outputs[i])),
                         ANECC_FAILED);
        assert_contains(anecc_text(compiler, ANECC_MESSAGES),
                        "w.safetensors: error: the file changed during the compile");
        anecc_destroy(compiler);
        assert_run(f, 1, "", "test -e %s", outputs[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_table_must_have_a_row_for_every_token),
        TEST(the_largest_context_that_fits_is_named),
        TEST(tensors_must_fit_the_window_together),
        TEST(weights_that_change_meanwhile_are_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
