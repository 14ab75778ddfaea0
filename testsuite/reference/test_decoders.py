"""Checkpoints, decoded on the emulator, against transformers. `pytest -s` prints the figures."""

import json

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TARGETS = ["m1", "m2", "m3", "m4"]
CONTEXT = 40
SIZES = {
    "vocab_size": 211,
    "hidden_size": 96,
    "intermediate_size": 136,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
LINEAR = {"rope_type": "linear", "rope_theta": 300.0, "factor": 4.0}
SLOW = {"rope_type": "default", "rope_theta": 1e6}
GEMMA = {
    "head_dim": 32,
    "num_key_value_heads": 1,
    "query_pre_attn_scalar": 20,
    "sliding_window": 7,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
        "full_attention": LINEAR,
    },
}
YARN = {
    "rope_type": "yarn",
    "rope_theta": 100.0,
    "factor": 4.0,
    "original_max_position_embeddings": 16,
    "beta_fast": 2,
    "beta_slow": 0.2,
}
PHI = {"pad_token_id": 0, "eos_token_id": 0, "sliding_window": 11}
GEMMA2 = {"head_dim": 32, "query_pre_attn_scalar": 20, "sliding_window": 7}
SMOLLM3 = {"pad_token_id": 0, "no_rope_layer_interval": 2}
GRANITE = {
    "embedding_multiplier": 12.0,
    "residual_multiplier": 0.22,
    "attention_multiplier": 0.1,
    "logits_scaling": 8.0,
}


def longrope(original):
    """Three quarters of each head turn, as in Phi-4-mini."""
    factors = {
        "short_factor": [1 + i / 9 for i in range(9)],
        "long_factor": [1.0 + i for i in range(9)],
    }
    rope = {"rope_type": "longrope", "rope_theta": 100.0, "partial_rotary_factor": 0.75, **factors}
    return {**PHI, "rope_parameters": rope, "original_max_position_embeddings": original}


FAINT = {"deviation": 0.02, "tolerance": 0.01}
SLIDING = {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}

# name: (model_type, settings, how it is made and saved)
CASES = {
    "llama3_rope_bf16_shards": (
        "llama",
        {"head_dim": 40, "rope_parameters": LLAMA3},
        {"shards": True},
    ),
    "llama3_rope_old_spelling": ("llama", {"rope_parameters": LLAMA3}, {"old_spelling": True}),
    "linear_rope_biases_tied": (
        "llama",
        {
            "rope_parameters": LINEAR,
            "attention_bias": True,
            "mlp_bias": True,
            "tie_word_embeddings": True,
            "num_key_value_heads": 4,
        },
        {},
    ),
    "llama_small_weights": ("llama", {"hidden_size": 32}, FAINT),
    "llama_smaller_weights": ("llama", {}, {**FAINT, "deviation": 0.01}),
    "llama_large_residual": ("llama", {}, {"residual": 100_000}),
    "qwen2_window": ("qwen2", SLIDING, {}),
    "qwen2_large_key_bias": ("qwen2", {"rope_parameters": SLOW}, {"key_bias": 300}),
    "qwen2_large_biases_linear_rope": (
        "qwen2",
        {"rope_parameters": {**LINEAR, "rope_theta": 1e6}},
        {"key_bias": 300, "query_bias": 80},
    ),
    "qwen2_large_biases_llama3_rope": (
        "qwen2",
        {"rope_parameters": {**LLAMA3, "rope_theta": 1e6}},
        {"key_bias": 300, "query_bias": 80},
    ),
    "qwen3": ("qwen3", {"head_dim": 32, "tie_word_embeddings": True}, {}),
    "gemma3_text": ("gemma3_text", GEMMA, {}),
    "gemma3_small_weights": ("gemma3_text", {**GEMMA, "hidden_size": 32}, {"deviation": 0.02}),
    "gemma3_narrow": ("gemma3_text", {**GEMMA, "hidden_size": 128}, {"deviation": 0.02}),
    "gemma3_wide": ("gemma3_text", {**GEMMA, "hidden_size": 512}, {"deviation": 0.02}),
    "gemma3_large_residual": ("gemma3_text", GEMMA, {"residual": 500_000}),
    "gemma3_with_vision": ("gemma3", GEMMA, {}),
    "qwen2_yarn": ("qwen2", {"rope_parameters": YARN}, {"old_spelling": True}),
    "mistral": ("mistral", {"sliding_window": 5, "head_dim": 16}, {}),
    "phi3_short_factors": ("phi3", longrope(48), {}),
    "phi3_long_factors": ("phi3", longrope(16), {}),
    "gemma2_tight_caps": (
        "gemma2",
        {**GEMMA2, "attn_logit_softcapping": 1.5, "final_logit_softcapping": 2.0},
        {},
    ),
    "gemma2_small_weights": ("gemma2", GEMMA2, FAINT),
    "smollm3": ("smollm3", {**SMOLLM3, "use_sliding_window": True, "sliding_window": 6}, {}),
    "granite": ("granite", GRANITE, {}),
    "olmo2": ("olmo2", {"attention_bias": True}, {}),
    "olmo2_small_weights": ("olmo2", {"hidden_size": 64}, FAINT),
    "gpt2": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, {}),
    "released_family": ("mistral", {"sliding_window": 5}, {}),
    "example_family": ("arcee", {}, {}),
}
FAMILY_FILES = {
    "released_family": "testsuite/reference/released_family.ang",
    "example_family": "examples/arcee.ang",
}

PASSAGE = """The town of Harwick stands where the river meets the sea. For three hundred years its
people lived by fishing, and every family owned a share in a boat. When the herring left in the
winter of 1921, most of them thought that the fish would be back within a year or two. They were
wrong. The young men went south to look for work, the school lost half of its pupils, and grass grew
between the stones of the quay. What saved the town was a bird. A teacher noticed that a rare kind
of tern had begun to nest on the empty beach, and she wrote a letter about it to a newspaper in the
capital. The next summer forty visitors came with their telescopes, and the summer after that there
were four hundred. They needed beds, meals and someone to row them out to the islands. Today the old
salt house is a hotel, the boats carry passengers, and the teacher has a statue in the square. If
you ask the people of Harwick what they have learned from all this, they will tell you that it is
always worth writing to the newspaper."""


def create(model_type, settings):
    settings = json.loads(json.dumps({**SIZES, **settings}))  # transformers changes what it gets
    if model_type != "gemma3":
        config = transformers.AutoConfig.for_model(model_type, **settings)
        return transformers.AutoModelForCausalLM.from_config(config)
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 2, "image_size": 28, "patch_size": 14}
    config = transformers.Gemma3Config(
        text_config=settings, vision_config=vision, mm_tokens_per_image=4
    )
    return transformers.Gemma3ForConditionalGeneration(config)


def randomise(model, is_gemma, deviation):
    for name, parameter in model.named_parameters():
        if "norm" in name or "ln_" in name:
            parameter.normal_(0 if is_gemma else 1, 0.3)
        elif name.endswith("bias"):
            parameter.normal_(0, 0.3)
        else:
            parameter.normal_(0, deviation or parameter.shape[-1] ** -0.5)


def largest_residual(model, tokens):
    peaks = []
    hook = model.model.norm.register_forward_pre_hook(lambda _, x: peaks.append(x[0].abs().max()))
    model(tokens)
    hook.remove()
    return peaks[0].item()


def enlarge_residual(model, is_gemma, factor):
    """Scales all that is added to the residual, so that every layer still matters."""
    for name, parameter in model.named_parameters():
        if is_gemma and ("post_attention_layernorm" in name or "post_feedforward" in name):
            parameter.add_(1).mul_(factor).sub_(1)
        elif not is_gemma and any(part in name for part in ("embed_tokens", "o_proj", "down_proj")):
            parameter.mul_(factor)


def respell_rope(path):
    config = json.loads(path.read_text())
    scaling = config.pop("rope_parameters")
    config |= {"rope_theta": scaling.pop("rope_theta"), "rope_scaling": scaling}
    path.write_text(json.dumps(config))


@pytest.fixture(scope="module", params=CASES)
def random_checkpoint(request, tmp_path_factory):
    """Its folder, a context's worth of tokens, and transformers' logits for them."""
    model_type, settings, how = CASES[request.param]
    is_gemma = model_type.startswith("gemma")
    folder = tmp_path_factory.mktemp(request.param)
    torch.manual_seed(0)
    tokens = torch.randint(SIZES["vocab_size"], (1, CONTEXT))
    with torch.no_grad():
        model = create(model_type, settings).eval()
        randomise(model, is_gemma, how.get("deviation"))
        if "key_bias" in how:  # as in the published Qwen2 models, where rope turns slowest
            for layer in model.model.layers:
                layer.self_attn.k_proj.bias.view(4, -1)[:, -2:].normal_(0, how["key_bias"])
                if "query_bias" in how:
                    layer.self_attn.q_proj.bias.view(8, -1)[:, -2:].normal_(0, how["query_bias"])
        if "residual" in how:
            enlarge_residual(model, is_gemma, how["residual"] / largest_residual(model, tokens))
            assert largest_residual(model, tokens) > 0.7 * how["residual"] > 40_000
        if how.get("shards"):
            model.bfloat16().save_pretrained(folder, max_shard_size="100KB")
            assert (folder / "model.safetensors.index.json").exists()
        else:
            model.save_pretrained(folder)
        if how.get("old_spelling"):
            respell_rope(folder / "config.json")
        saved = type(model).from_pretrained(folder, dtype=torch.float32)
        return folder, tokens[0].tolist(), saved(tokens).logits[0].numpy()


def case_of(folder):
    return max((name for name in CASES if folder.name.startswith(name)), key=len)


def family_options(root, folder):
    file = FAMILY_FILES.get(case_of(folder))
    return ["--family", root / file] if file else []


def decode(run, program, tokens, *options, status=0):
    prompt = ",".join(map(str, tokens))
    return run(
        "anerun", program, "--device", "emulator", "--tokens", prompt, *options, status=status
    )


@pytest.mark.parametrize("target", TARGETS)
def test_random_checkpoint(run, root, tmp_path, random_checkpoint, target):
    folder, tokens, expected = random_checkpoint
    program, logits = tmp_path / "model.hwx", tmp_path / "logits.npy"
    options = ["--target", target, "--context", CONTEXT]
    options += family_options(root, folder)
    done = run("anecc", folder, *options, "-o", program)
    assert "no prefill" not in done.stdout + done.stderr
    assert "warning" not in decode(run, program, tokens, "--logits", logits).stderr
    errors = np.abs(np.load(logits) - expected).max(axis=1) / np.abs(expected).max(axis=1)
    print(f"\n{folder.name} on {target}: off by at most {errors.max():.2%} of a row's largest")
    assert errors.shape == (CONTEXT,)
    assert errors.max() <= CASES[case_of(folder)][2].get("tolerance", 0.03)
    decode(run, program, tokens, "--next-logits", logits)  # through prefill
    assert np.abs(np.load(logits) - expected[-1]).max() <= 0.03 * np.abs(expected[-1]).max()
    assert "context" in decode(run, program, [*tokens, 0], status=1).stderr


def test_sum_gain_buys_precision(run, tmp_path):
    torch.manual_seed(0)
    tokens = torch.randint(SIZES["vocab_size"], (1, CONTEXT))
    with torch.no_grad():
        model = create("llama", {}).eval()
        randomise(model, False, 0.01)
        model.save_pretrained(tmp_path / "model")
        expected = model(tokens).logits[0].numpy()
    program, logits = tmp_path / "model.hwx", tmp_path / "logits.npy"
    errors = []
    for gain in (1, 64):
        options = ["--context", CONTEXT, "-D", f"sum_gain={gain}"]
        run("anecc", tmp_path / "model", *options, "-o", program)
        decode(run, program, tokens[0].tolist(), "--logits", logits)
        errors.append(np.abs(np.load(logits) - expected).max() / np.abs(expected).max())
    print(f"\nsum_gain of 1 and 64: off by {errors[0]:.2%} and {errors[1]:.2%}")
    assert errors[1] < errors[0] / 3


@pytest.fixture(scope="module")
def smollm2(checkpoint):
    folder = checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokens = tokenizer(PASSAGE.replace("\n", " "))["input_ids"][:200]
    assert len(tokens) == 200
    with torch.no_grad():
        return folder, tokenizer, tokens, model(torch.tensor([tokens])).logits[0].numpy()


@pytest.mark.parametrize("target", ["m1", "m4"])  # the two that differ most; a run is slow
def test_smollm2(run, tmp_path, smollm2, target):
    folder, tokenizer, tokens, expected = smollm2
    program, logits = tmp_path / "model.hwx", tmp_path / "logits.npy"
    run("anecc", folder, "--target", target, "-o", program)
    decode(run, program, tokens, "--logits", logits)
    agreed = (np.load(logits).argmax(axis=1) == expected.argmax(axis=1)).sum()

    question = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer.apply_chat_template(question, add_generation_prompt=True, tokenize=False)
    printed = decode(run, program, tokenizer(prompt)["input_ids"], "--generate", 16).stdout
    answer = tokenizer.decode([int(token) for token in printed.split(",")])
    program.unlink()
    print(f"\nSmolLM2 on {target}: the same token at {agreed} of 200 positions; {answer!r}")
    assert agreed >= 190
    assert "Paris" in answer


def test_gpt2(run, tmp_path, checkpoint):
    folder = checkpoint("openai-community/gpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokens = tokenizer(PASSAGE.replace("\n", " "))["input_ids"][:200]
    assert len(tokens) == 200
    with torch.no_grad():
        expected = model(torch.tensor([tokens])).logits[0].numpy()
    program, logits = tmp_path / "model.hwx", tmp_path / "logits.npy"
    run("anecc", folder, "--context", 256, "-o", program)
    assert "warning" not in decode(run, program, tokens, "--logits", logits).stderr
    program.unlink()
    agreed = (np.load(logits).argmax(axis=1) == expected.argmax(axis=1)).sum()
    print(f"\nGPT-2: the same token at {agreed} of 200 positions")
    assert agreed >= 190
