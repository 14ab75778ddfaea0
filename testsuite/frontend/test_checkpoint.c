/* Checkpoints: how config.json is read, and that nothing in one is dropped silently. The
 * families' arithmetic is held to transformers in reference/test_decoders.py. */
#include "testsuite/common/reading.h"

#include <string.h>

#include "support/text.h"

#define SIZES                                                                                      \
    "\"vocab_size\": 10, \"hidden_size\": 8, \"intermediate_size\": 6, "                           \
    "\"num_attention_heads\": 2, \"num_key_value_heads\": 1, \"head_dim\": 4"
#define CONFIG(type, layers, more)                                                                 \
    "{\"model_type\": \"" type "\", " SIZES ", \"num_hidden_layers\": " #layers ",\n" more "}"
#define LLAMA(more) CONFIG("llama", 1, more)
#define TIED "\"tie_word_embeddings\": true"
#define LAYER " model.layers.0."

static const char llama_tensors[] =
    "model.embed_tokens.weight 10,8 model.norm.weight 8" LAYER "input_layernorm.weight 8" LAYER
    "post_attention_layernorm.weight 8" LAYER "self_attn.q_proj.weight 8,8" LAYER
    "self_attn.k_proj.weight 4,8" LAYER "self_attn.v_proj.weight 4,8" LAYER
    "self_attn.o_proj.weight 8,8" LAYER "mlp.gate_proj.weight 6,8" LAYER
    "mlp.up_proj.weight 6,8" LAYER "mlp.down_proj.weight 8,6";

static void write_llama(struct fixture *f, const char *extra)
{
    write_weights(f, "model.safetensors", arena_printf(f->arena, "%s %s", llama_tensors, extra));
}

static struct graph *dry_run(struct fixture *f, const char *config)
{
    struct graph *graph = read_path(f, fixture_write(f, "config.json", config),
                                    &(struct frontend_options){.dry_run = true});
    assert_string_equal(f->messages, "");
    return graph;
}

static const struct attrs *attention(struct fixture *f, const struct graph *graph, int layer,
                                     const char *part)
{
    return &layer_node(graph, arena_printf(f->arena, "model.layers.%d.self_attn.%s", layer, part))
                ->attrs;
}

static void a_checkpoint_becomes_a_decoder(void **state)
{
    struct fixture *f = *state;
    write_llama(f, "");
    fixture_write(f, "config.json", LLAMA(TIED ", \"eos_token_id\": 2"));
    fixture_write(f, "generation_config.json", "{\"eos_token_id\": [2, 7, 99]}");
    const struct graph *graph = read_path(f, f->folder, NULL);
    assert_int_equal(graph->context, 512);
    assert_int_equal(graph->end_token_count, 2);
    assert_int_equal(graph->end_tokens[1], 7);
    assert_string_equal(graph->outputs[0].name, "logits");
    assert_string_equal(layer_node(graph, "lm_head")->inputs[1]->source->name,
                        "model.embed_tokens.weight");

    const char *yaml = fixture_write(f, "m.yaml", "checkpoint: .\ncontext: 64");
    assert_int_equal(read_path(f, yaml, NULL)->context, 64);
    assert_int_equal(read_path(f, yaml, &(struct frontend_options){.context = 7})->context, 7);
    assert_null(read_path(f, yaml, &(struct frontend_options){.context = 16385}));
    assert_contains(f->messages, "1 to 16384");
}

static void configs_are_read_as_people_save_them(void **state)
{
    struct fixture *f = *state;
    const char *expected = graph_print(dry_run(f, LLAMA(TIED ", \"rms_norm_eps\": 0.00001")));
    const char *other = "\xef\xbb\xbf// edited\r\n" LLAMA(
        "\"rms_norm_eps\": \"1e-5\", /* \"a\": */ \"tie_word_embeddings\": \"True\",\r\n"
        "\"unused\": [Infinity, -Infinity, NaN, 1000000000000000019884624838656, \"NaN // \\\"\"],"
        "\"pad\": \"\\u0000\", "
        "\"rope_scaling\": null, \"quantization_config\": null, \"mlp_bias\": false,");
    assert_string_equal(graph_print(dry_run(f, other)), expected);
}

static void both_spellings_of_rope_agree(void **state)
{
#define LLAMA3                                                                                     \
    "\"rope_type\": \"llama3\", \"factor\": 32.0, \"low_freq_factor\": 2, "                        \
    "\"high_freq_factor\": 5, \"original_max_position_embeddings\": 64"
    struct fixture *f = *state;
    const struct graph *old =
        dry_run(f, LLAMA("\"rope_theta\": 500, \"rope_scaling\": {" LLAMA3 "}"));
    const struct attrs *a = attention(f, old, 0, "k.rope");
    assert_true(a->rope.scaling == ROPE_LLAMA3 && a->rope.theta == 500 && a->rope.factor == 32 &&
                a->rope.low_freq_factor == 2 && a->rope.high_freq_factor == 5 &&
                a->rope.original_context == 64);
    assert_string_equal(
        graph_print(dry_run(f, LLAMA("\"rope_parameters\": {\"rope_theta\": 500, " LLAMA3 "}"))),
        graph_print(old));

    old = dry_run(
        f, CONFIG("gemma3_text", 2,
                  "\"sliding_window\": 5, \"sliding_window_pattern\": 2, \"rope_theta\": 900,"
                  "\"rope_local_base_freq\": 70, \"rope_scaling\": {\"rope_type\": \"linear\", "
                  "\"factor\": 8}"));
    a = attention(f, old, 0, "q.rope");
    assert_true(a->rope.scaling == ROPE_PLAIN && a->rope.theta == 70);
    a = attention(f, old, 1, "q.rope");
    assert_true(a->rope.scaling == ROPE_LINEAR && a->rope.theta == 900 && a->rope.factor == 8);
    const char *nested = "{\"model_type\": \"gemma3\", \"text_config\": " CONFIG(
        "gemma3_text", 2,
        "\"sliding_window\": 5, \"layer_types\": [\"sliding_attention\", \"full_attention\"],"
        "\"rope_parameters\": {\"sliding_attention\": {\"rope_theta\": 70}, \"full_attention\":"
        "{\"rope_type\": \"linear\", \"factor\": 8, \"rope_theta\": 900}}") "}";
    assert_string_equal(graph_print(dry_run(f, nested)), graph_print(old));
}

static void qwen_slides_only_when_asked(void **state)
{
#define WINDOW "\"sliding_window\": 5, \"max_window_layers\": 1"
    struct fixture *f = *state;
    const struct graph *graph = dry_run(f, CONFIG("qwen2", 2, WINDOW));
    assert_int_equal(attention(f, graph, 1, "attention")->attention.window, 0);
    graph = dry_run(f, CONFIG("qwen3", 2, WINDOW ", \"use_sliding_window\": true"));
    assert_int_equal(attention(f, graph, 0, "attention")->attention.window, 0);
    assert_int_equal(attention(f, graph, 1, "attention")->attention.window, 5);
}

static void learned_positions_limit_the_context(void **state)
{
    struct fixture *f = *state;
    const char *config = "{\"model_type\": \"gpt2\", \"n_layer\": 1,\n\"n_positions\": 64}";
    assert_int_equal(dry_run(f, config)->context, 64);
    assert_null(read_path(f, fixture_write(f, "config.json", config),
                          &(struct frontend_options){.dry_run = true, .context = 65}));
    assert_contains(f->messages, "2:1: error: the model has only 64 positions");
}

static void only_a_dry_run_goes_without_weights(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(layer_node(dry_run(f, LLAMA("")), "lm_head")->inputs[1]->source->fd, -1);
    assert_null(read_path(f, f->folder, NULL));
    assert_contains(f->messages, "has no weights");
    fixture_write(f, "model.Q4.gguf", "GGUF");
    assert_null(read_path(f, f->folder, NULL));
    assert_contains(f->messages, "only 'model.Q4.gguf': GGUF");
    write_weights(f, "unrelated.safetensors", "a 1");
    assert_non_null(dry_run(f, LLAMA("")));
    fixture_write(f, "model.safetensors", "version https://git-lfs.github.com/spec/v1\n");
    assert_non_null(dry_run(f, LLAMA("")));
    assert_null(read_path(f, f->folder, NULL));
    assert_contains(f->messages, "Git LFS pointer");
}

static void a_tied_table_may_be_stored_as_the_head(void **state)
{
    struct fixture *f = *state;
    write_weights(f, "model.safetensors",
                  arena_printf(f->arena, "lm_head.weight%s", strchr(llama_tensors, ' ')));
    assert_non_null(read_text(f, "config.json", LLAMA(TIED)));
    assert_null(read_path(f, fixture_write(f, "config.json", LLAMA("")), NULL));
    assert_contains(f->messages, "tensor 'model.embed_tokens.weight' is missing");
}

static void known_extras_pass_and_others_do_not(void **state)
{
    struct fixture *f = *state;
    write_llama(f, "lm_head.weight 10,8" LAYER "self_attn.rotary_emb.inv_freq 2");
    assert_non_null(read_text(f, "config.json", LLAMA(TIED)));
    write_llama(f, LAYER "self_attn.q_proj.bias 8");
    assert_null(read_path(f, f->folder, NULL));
    assert_contains(f->messages, "'model.layers.0.self_attn.q_proj.bias' is left unused");
}

static void what_is_not_implemented_is_named(void **state)
{
    static const char *const cases[][2] = {
        {"[]", "expected a JSON object"},
        {"{\n\"a\": 1\n\"b\": 2}", "config.json:3:3: error: not valid JSON"},
        {LLAMA("\"head_dim\": 4"), "duplicate object key"},
        {"{}", "no 'model_type'"},
        {"{\"model_type\": \"decoder\"}",
         "1:2: error: model_type 'decoder' is not a built-in family"},
        {LLAMA("\"rope_scaling\": {\"type\": \"linear\", \"factro\": 2}"),
         "no 'factor'; is 'factro' misspelt?"},
        {"{\"model_type\": \"bert\"}", "export it to ONNX"},
        {"{\"model_type\": \"whisper\", \"architectures\": [\"WhisperForCausalLM\"], "
         "\"is_encoder_decoder\": true}",
         "export it to ONNX"},
        {"{\"model_type\": \"ctrl\", \"architectures\": [\"CTRLLMHeadModel\"]}", "--family"},
        {"{\"model_type\": \"gpt2\",\n\"n_positions\": 0}", "2:1: error: a count of positions"},
        {"{\"model_type\": \"gpt2\", \"add_cross_attention\": true}", "'add_cross_attention'"},
        {LLAMA("\"rope_scaling\": {\"type\": \"longrope\", \"short_factor\": [1]}"),
         "'short_factor' must be a list of 2 numbers"},
        {CONFIG("mixtral", 1, ""), "--family"},
        {LLAMA("\"transformers_weights\": \"../model.safetensors\""),
         "2:1: error: 'transformers_weights' must"},
        {LLAMA("\"transformers_weights\": \"model.bin\""), "'transformers_weights' must"},
        {LLAMA("\"transformers_weights\": \"gone.safetensors\""), "gone.safetensors'"},
        {CONFIG("llama", 0, ""), "'num_hidden_layers' must be a positive integer, not 0"},
        {CONFIG("llama", 2, TIED), "tensor 'model.layers.1.input_layernorm.weight' is missing"},
        {CONFIG("qwen2", 1, TIED), "tensor 'model.layers.0.self_attn.q_proj.bias' is missing"},
        {LLAMA(""), "tensor 'lm_head.weight' is missing"},
        {LLAMA("\"rms_norm_eps\": Infinity"),
         "config.json:2:1: error: 'rms_norm_eps' must be a finite"},
        {LLAMA("\"rope_theta\": NaN"),
         "2:1: error: 'rope_theta' must be a finite number above zero, not NaN"},
        {LLAMA("\"hidden_act\": \"?\""), "the activation '?'"},
        {"{\"model_type\": NaN}", "model_type 'NaN' is not"},
        {LLAMA("\"rope_scaling\": {\"type\": \"linear\", \"factor\": 0}"),
         "2:36: error: 'factor' must be a finite number above zero, not 0"},
        {CONFIG("llama", 1e9, ""), "'num_hidden_layers' must be within the limit"},
        {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
        {LLAMA("\"mlp_bias\": \"maybe\""), "2:1: error: 'mlp_bias' must be true or false"},
        {LLAMA("\"eos_token_id\": \"</s>\""), "2:1: error: 'eos_token_id' must be"},
        {LLAMA("\"hidden_act\": \"relu2\""), "2:1: error: the activation 'relu2'"},
        {LLAMA("\"rope_scaling\": {\"type\": \"dynamic\"}"),
         "2:18: error: rope scaling of type 'dynamic'"},
        {LLAMA("\"rope_scaling\": \"linear\""), "2:1: error: 'rope_scaling' must be"},
        {LLAMA("\"rope_scaling\": {\"type\": \"linear\"}"), "'rope_scaling' has no 'factor'"},
        {LLAMA("\"rope_parameters\": {\"partial_rotary_factor\": 0.5}"), "'partial_rotary_factor'"},
        {LLAMA("\"final_logit_softcapping\": 30.0"), "'final_logit_softcapping': 30 is not"},
        {LLAMA("\"sliding_window\": 8"), "'sliding_window': 8 is not"},
        {LLAMA("\"layer_types\": [\"linear_attention\"]"), "'linear_attention', which is not"},
        {LLAMA("\"quantization_config\": {\"quant_method\": \"gptq\"}"),
         "quantised ('quantization_config': gptq)"},
        {LLAMA("\"quantization\": {\"bits\": 4}"), "MLX"},
        {"{\"model_type\": \"llama\", \"vocab_size\": 11, \"hidden_size\": 8, "
         "\"intermediate_size\": 6,"
         "\"num_attention_heads\": 2, \"num_hidden_layers\": 1}",
         "'model.embed_tokens.weight' has shape [10, 8], but the config implies [11, 8]"},
    };
    write_llama(*state, "");
    assert_refusals(*state, "config.json", cases, COUNT_OF(cases));
}

static void absent_keys_have_the_defaults_of_transformers(void **state)
{
#define QWEN(more)                                                                                 \
    "{\"model_type\": \"qwen2\", \"num_hidden_layers\": 1, \"num_attention_heads\": 64" more "}"
    struct fixture *f = *state;
    const char *key = "model.layers.0.self_attn.k_proj.weight";
    assert_int_equal(layer_node(dry_run(f, QWEN("")), key)->shape.dim[0], 32 * 64);
    assert_int_equal(
        layer_node(dry_run(f, QWEN(", \"num_key_value_heads\": null")), key)->shape.dim[0],
        64 * 64);
    assert_int_equal(dry_run(f, LLAMA(""))->end_tokens[0], 2);
    assert_int_equal(dry_run(f, CONFIG("gemma3_text", 1, ""))->end_tokens[0], 1);
    assert_int_equal(dry_run(f, LLAMA("\"eos_token_id\": null"))->end_token_count, 0);
}

static void a_wrappers_prefix_is_read_or_named(void **state)
{
    static const char *const prefixes[] = {"_orig_mod.", "module._orig_mod.", "base_model.model.",
                                           "student."};
    struct fixture *f = *state;
    fixture_write(f, "config.json", LLAMA(TIED));
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        struct text tensors = {.arena = f->arena};
        for (const char *c = llama_tensors; *c; c++)
            text_printf(&tensors, "%s%c", strncmp(c, "model.", 6) ? "" : prefixes[i], *c);
        write_weights(f, "model.safetensors", tensors.data);
        assert_int_equal(read_path(f, f->folder, NULL) != NULL, i + 1 < COUNT_OF(prefixes));
    }
    assert_contains(f->messages, "under the prefix 'student.'");
}

static void an_adapter_is_applied_or_named(void **state)
{
#define LORA(more) "{\"peft_type\": \"LORA\", \"r\": 2" more "}"
#define UP "base_model.model.model.layers.0.mlp.up_proj."
#define PAIR UP "lora_A.weight 2,8 " UP "lora_B.weight 6,2"
    static const char *const cases[][3] = {
        {LORA(", \"use_dora\": true"), PAIR, "'use_dora' is not supported"},
        {LORA(", \"alpha_pattern\": {\"up_proj\": 1}"), PAIR, "'alpha_pattern' is not"},
        {LORA(", \"init_lora_weights\": \"pissa\""), PAIR, "'init_lora_weights' of pissa"},
        {LORA(", \"bias\": \"all\""), PAIR, "'bias' of all"},
        {LORA(", \"invented_later\": 3"), PAIR, "'invented_later' is not"},
        {"{\"peft_type\": \"IA3\"}", PAIR, "'peft_type' of IA3"},
        {"{\"peft_type\": \"LORA\"}", PAIR, "an update of rank 8"},
        {LORA(""), UP "lora_A.weight 2,8", "an update of rank 2"},
        {LORA(""), PAIR " " UP "lora_magnitude_vector 6", "lora_magnitude_vector' is not"},
        {LORA(""), "lm_head.lora_A.weight 2,8 lm_head.lora_B.weight 10,2", "no weight of its own"},
    };
    struct fixture *f = *state;
    fixture_write(f, "adapter_config.json", LORA(", \"use_dora\": false, \"rank_pattern\": {}"));
    write_weights(f, "adapter_model.safetensors", PAIR);
    for (int i = 0; i < 2; i++) {
        assert_null(read_path(f, f->folder, NULL));
        assert_contains(f->messages, "holds only an adapter, such as a LoRA; merge");
        fixture_write(f, "config.json", LLAMA(TIED));
    }
    write_llama(f, "");
    assert_contains(graph_print(read_path(f, f->folder, NULL)), "up_proj.lora_B.weight");
    const struct frontend_options other = {.weights = fixture_path(f, "model.safetensors")};
    assert_non_null(read_path(f, f->folder, &other));
    assert_contains(f->messages, "its adapter is not applied");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture_write(f, "adapter_config.json", cases[i][0]);
        write_weights(f, "adapter_model.safetensors", cases[i][1]);
        assert_null(read_path(f, f->folder, NULL));
        assert_contains(f->messages, cases[i][2]);
    }
}

static void a_family_needs_no_c(void **state)
{
    struct fixture *f = *state;
    write_weights(f, "model.safetensors", "model.embed_tokens.weight 10,8 note 1");
    fixture_write(f, "config.json", CONFIG("new", 1, TIED));
    struct frontend_options options = {
        .family = fixture_write(f, "new.ang",
                                "import 'decoder'\nignore('note')\n"
                                "fn norm(x, w) { return layer_norm(x, eps=config.tiny ?? 0.25) }\n"
                                "vocabulary = config.vocab_size; hidden = size('hidden_size')\n"
                                "output scores = head(embed())")};
    const struct graph *graph = read_path(f, f->folder, &options);
    assert_string_equal(graph->outputs[0].name, "logits");
    assert_true(graph->outputs[0].node->inputs[0]->attrs.norm.eps == 0.25);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_checkpoint_becomes_a_decoder),
        TEST(configs_are_read_as_people_save_them),
        TEST(both_spellings_of_rope_agree),
        TEST(learned_positions_limit_the_context),
        TEST(qwen_slides_only_when_asked),
        TEST(only_a_dry_run_goes_without_weights),
        TEST(known_extras_pass_and_others_do_not),
        TEST(what_is_not_implemented_is_named),
        TEST(a_family_needs_no_c),
        TEST(a_tied_table_may_be_stored_as_the_head),
        TEST(absent_keys_have_the_defaults_of_transformers),
        TEST(a_wrappers_prefix_is_read_or_named),
        TEST(an_adapter_is_applied_or_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
