/* Stepping a decoder, by the library and by anerun. Its logits are checked against transformers
 * in testsuite/reference; these are about the host's bookkeeping. */
#include "testsuite/common/running.h"

#include <string.h>

#include "runtime/ane_rt.h"
#include "support/file.h"
#include "support/text.h"

enum { VOCABULARY = 50, HIDDEN = 64, LAYERS = 2, CONTEXT = 6 };

#define RUN "anerun --device emulator -q m.hwx "

struct checkpoint {
    struct text header, data;
    uint64_t seed;
};

/* With no rows it is a norm's gains. */
static void add_weight(struct checkpoint *c, const char *prefix, const char *name, int rows)
{
    size_t start = c->data.length;
    for (int i = 0; i < (rows ? rows : 1) * HIDDEN; i++) {
        float value = (rows ? -0.25F : 0.75F) + (float)(random_next(&c->seed) >> 40) * 0x1p-25F;
        text_append(&c->data, &value, sizeof value);
    }
    text_printf(&c->header, "%s\"%s%s.weight\": {\"dtype\": \"F32\", \"shape\": [",
                start ? "," : "{", prefix, name);
    if (rows)
        text_printf(&c->header, "%d, ", rows);
    text_printf(&c->header, "%d], \"data_offsets\": [%zu, %zu]}", HIDDEN, start, c->data.length);
}

static void save_weights(struct fixture *f)
{
    static const char *const square[] = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
                                         "self_attn.o_proj", "mlp.gate_proj",    "mlp.up_proj",
                                         "mlp.down_proj"};
    struct checkpoint c = {.header.arena = f->arena, .data.arena = f->arena};
    add_weight(&c, "model.", "embed_tokens", VOCABULARY);
    add_weight(&c, "model.", "norm", 0);
    add_weight(&c, "", "lm_head", VOCABULARY);
    for (int layer = 0; layer < LAYERS; layer++) {
        const char *prefix = arena_printf(f->arena, "model.layers.%d.", layer);
        add_weight(&c, prefix, "input_layernorm", 0);
        add_weight(&c, prefix, "post_attention_layernorm", 0);
        for (size_t i = 0; i < COUNT_OF(square); i++)
            add_weight(&c, prefix, square[i], HIDDEN);
    }
    text_printf(&c.header, "}");
    struct text file = {.arena = f->arena};
    text_append(&file, &(uint64_t){c.header.length}, sizeof(uint64_t));
    text_append(&file, c.header.data, c.header.length);
    text_append(&file, c.data.data, c.data.length);
    assert_true(file_replace(f->arena, fixture_path(f, "model.safetensors"), file.data, file.length,
                             &f->diag));
}

static void close_model(void *model)
{
    ane_close(model);
}

static ane_model *compile_and_open(struct fixture *f, int64_t end_token)
{
    save_weights(f);
    fixture_write(
        f, "config.json",
        arena_printf(f->arena,
                     "{\"model_type\": \"llama\", \"vocab_size\": %d, \"hidden_size\": %d,"
                     "\"intermediate_size\": %d, \"num_hidden_layers\": %d,"
                     "\"num_attention_heads\": 2, \"eos_token_id\": %lld}",
                     VOCABULARY, HIDDEN, HIDDEN, LAYERS, (long long)end_token));
    assert_run(f, 0, "", "anecc . -o m.hwx --context %d", CONTEXT);
    ane_options options = ANE_OPTIONS_INIT;
    options.device = "emulator";
    ane_model *model = NULL;
    assert_int_equal(ane_open(fixture_path(f, "m.hwx"), &options, &model), 0);
    arena_defer(f->arena, close_model, model);
    return model;
}

static float *decode(struct fixture *f, ane_model *model, const int64_t *tokens, size_t count)
{
    float *logits = NEW_ARRAY(f->arena, float, count *VOCABULARY);
    assert_int_equal(ane_reset(model), 0);
    for (size_t i = 0; i < count; i++)
        if (ane_decode(model, tokens[i]) || ane_logits(model, logits + i * VOCABULARY, VOCABULARY))
            fail_msg("%s", ane_error(model));
    return logits;
}

static void the_cache_remembers_until_it_is_reset(void **state)
{
    struct fixture *f = *state;
    enum { ROW_BYTES = VOCABULARY * sizeof(float), LAST_ROW = (CONTEXT - 1) * VOCABULARY };
    ane_model *model = compile_and_open(f, 0);
    int64_t tokens[CONTEXT] = {0, 49, 3, 3, 7, 1};
    const float *first = decode(f, model, tokens, CONTEXT);
    for (int changed = 0; changed < CONTEXT - 1; changed++) {
        tokens[changed] ^= 1;
        const float *logits = decode(f, model, tokens, CONTEXT);
        assert_memory_equal(logits, first, (size_t)changed * ROW_BYTES);
        assert_memory_not_equal(logits + LAST_ROW, first + LAST_ROW, ROW_BYTES);
        tokens[changed] ^= 1;
    }
    assert_memory_equal(decode(f, model, tokens, CONTEXT), first, CONTEXT * ROW_BYTES);

    int64_t best = ane_best_token(model);
    assert_in_range(best, 0, VOCABULARY - 1);
    for (int i = 0; i < VOCABULARY; i++)
        assert_true(first[LAST_ROW + i] <= first[LAST_ROW + best]);
    assert_run(f, 0, "", RUN "--tokens 0,49,3,3,7,1 --logits l.npy");
    assert_memory_equal(npy_load(f, "l.npy", CONTEXT * VOCABULARY), first, CONTEXT * ROW_BYTES);
}

static void a_prompt_and_a_rewind_give_the_logits_of_steps(void **state)
{
    struct fixture *f = *state;
    ane_model *model = compile_and_open(f, 0);
    const int64_t tokens[CONTEXT] = {0, 49, 3, 3, 7, 1}, others[CONTEXT] = {9, 8, 7, 6, 5, 4};
    const float *stepped = decode(f, model, tokens, CONTEXT);
    float logits[VOCABULARY];
    for (size_t kept = CONTEXT; kept-- > 0;) {
        assert_int_equal(ane_rewind(model, kept), 0);
        assert_int_equal(ane_best_token(model), -1);
        assert_int_equal(ane_prefill(model, others, CONTEXT - kept), 0);
        assert_int_equal(ane_rewind(model, kept), 0);

        assert_int_equal(ane_rewind(model, kept + 1), -1);
        assert_int_equal(ane_prefill(model, (int64_t[CONTEXT + 1]){0}, CONTEXT - kept + 1), -1);
        assert_contains(ane_error(model), "do not fit the context of 6");
        assert_int_equal(ane_prefill(model, (int64_t[]){1, VOCABULARY}, 2), -1);
        assert_int_equal(ane_prefill(model, NULL, 0), 0);
        assert_int_equal(ane_position(model), kept);

        assert_int_equal(ane_prefill(model, tokens + kept, CONTEXT - kept), 0);
        assert_int_equal(ane_logits(model, logits, VOCABULARY), 0);
        for (int i = 0; i < VOCABULARY; i++)
            assert_float_equal(logits[i], stepped[(CONTEXT - 1) * VOCABULARY + i], 0.03F);
    }
}

static void bad_tokens_are_refused(void **state)
{
    struct fixture *f = *state;
    ane_model *model = compile_and_open(f, 0);
    assert_int_equal(ane_best_token(model), -1);
    assert_int_equal(ane_run(model), -1);
    assert_int_equal(ane_decode(model, -1), -1);
    assert_int_equal(ane_decode(model, VOCABULARY), -1);
    assert_contains(ane_error(model), "token 50 is outside the vocabulary");
    assert_int_equal(ane_position(model), 0);
    decode(f, model, (int64_t[CONTEXT]){0}, CONTEXT);
    assert_int_equal(ane_decode(model, 0), -1);
    assert_contains(ane_error(model), "context of 6 tokens is full");

    assert_run(f, 1, "token 50 (number 2 of --tokens)", RUN "--tokens 1,50");
    assert_run(f, 1, "token -1", RUN "--tokens -1");
    assert_run(f, 1, "7 tokens do not fit the context of 6", RUN "--tokens 1,2,3,4,5,6,7");
    assert_run(f, 1, "generate 5 tokens", RUN "--tokens 1,2 --generate 6 --ignore-eos");
    assert_run(f, 1, "would overwrite", RUN "--tokens 1 --logits m.hwx");
    assert_run(f, 1, "give it --tokens", RUN);
}

static void generation_is_greedy_and_stops_at_the_end_token(void **state)
{
    struct fixture *f = *state;
    ane_model *model = compile_and_open(f, 0);
    struct text expected = {.arena = f->arena};
    int64_t chosen[CONTEXT];
    uint64_t seen = 0;
    for (int i = 0; i < CONTEXT; i++) {
        assert_int_equal(ane_decode(model, i ? chosen[i - 1] : 5), 0);
        chosen[i] = ane_best_token(model);
        seen |= UINT64_C(1) << (chosen[i] & 63);
        text_printf(&expected, "%d%s", (int)chosen[i], i + 1 < CONTEXT ? "," : "\n");
    }
    assert_int_not_equal(chosen[0], chosen[1]);

    compile_and_open(f, chosen[1]);
    assert_run(f, 0, "", RUN "--tokens 5 --generate %d --ignore-eos", CONTEXT);
    assert_string_equal(f->messages, expected.data);
    assert_run(f, 0, "", RUN "--tokens 5 --generate 1000");
    assert_string_equal(f->messages,
                        arena_printf(f->arena, "%d,%d\n", (int)chosen[0], (int)chosen[1]));

    compile_and_open(f, __builtin_ctzll(~seen)); /* a token that never comes */
    assert_run(f, 1, "context of 6 tokens is full", RUN "--tokens 5 --generate 7 --logits l.npy");
    assert_contains(f->messages, expected.data);
    assert_run(f, 0, "", "test ! -e l.npy");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_cache_remembers_until_it_is_reset),
        TEST(a_prompt_and_a_rewind_give_the_logits_of_steps),
        TEST(bad_tokens_are_refused),
        TEST(generation_is_greedy_and_stops_at_the_end_token),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
