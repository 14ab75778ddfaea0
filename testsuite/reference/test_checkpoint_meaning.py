"""Checkpoints with adapters, absent keys and mixed spellings mean what transformers loads."""

import json

import pytest
from test_decoders import GEMMA, LINEAR, LLAMA3, create, decode, randomise

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TOKENS = list(range(3, 200, 8))


def save(folder, model_type, settings, seed=0):
    torch.manual_seed(seed)
    with torch.no_grad():
        model = create(model_type, {**settings, "num_hidden_layers": 3}).eval()
        randomise(model, model_type.startswith("gemma"), None)
    model.save_pretrained(folder)
    return model


def edit_config(folder, drop=(), **added):
    config = json.loads((folder / "config.json").read_text())
    kept = {key: value for key, value in config.items() if key not in drop}
    (folder / "config.json").write_text(json.dumps(kept | added))


def load_logits(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return model(torch.tensor([TOKENS])).logits[0].numpy()


def assert_as_transformers(run, folder, unlike=None):
    """`unlike` is what a wrong reading would give, which must be told apart."""
    expected = load_logits(folder)
    np.save(folder / "expected.npy", expected)
    run("anecc", folder, "--context", len(TOKENS), "-o", folder / "m.hwx")
    decode(run, folder / "m.hwx", TOKENS, "--expect", folder / "expected.npy", "--tolerance", 1.5)
    assert unlike is None or np.abs(unlike - expected).max() > 0.04 * np.abs(expected).max()


@pytest.mark.parametrize(
    ("model_type", "lora"),
    [
        ("llama", {"target_modules": ["q_proj", "v_proj", "lm_head"], "lora_alpha": 6}),
        ("qwen2", {"target_modules": "all-linear", "use_rslora": True, "lora_alpha": 1}),
        ("gemma3_text", {"target_modules": ["o_proj"], "layers_to_transform": [1]}),
    ],
)
def test_lora(run, tmp_path, model_type, lora):
    peft = pytest.importorskip("peft")
    model = save(tmp_path, model_type, GEMMA if model_type.startswith("gemma") else {})
    base = load_logits(tmp_path)
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=4, init_lora_weights=False, **lora))
    adapted.save_pretrained(tmp_path, save_embedding_layers=False)
    assert_as_transformers(run, tmp_path, base)


def test_transformers_weights(run, tmp_path):
    save(tmp_path, "llama", {})
    usual = load_logits(tmp_path)
    save(tmp_path / "other", "llama", {}, seed=1)
    edit_config(tmp_path, transformers_weights="other/model.safetensors")
    assert_as_transformers(run, tmp_path, usual)


@pytest.mark.parametrize(
    ("model_type", "drop", "scaling"),
    [
        ("gemma3_text", [], {"factor": 16.0}),
        ("gemma3_text", [], {"rope_type": "default"}),
        ("gemma3_text", ["rope_parameters"], {"rope_type": "linear", "factor": 8.0}),
        ("gemma3_text", ["rope_parameters"], {"type": "linear", "factor": 8.0}),
        ("llama", [], {"type": "linear", "factor": 2.0}),
    ],
)
def test_both_spellings_of_rope(run, tmp_path, model_type, drop, scaling):
    save(tmp_path, model_type, {"rope_parameters": LINEAR} if model_type == "llama" else GEMMA)
    before = load_logits(tmp_path)
    edit_config(tmp_path, drop, rope_scaling=scaling)
    assert_as_transformers(run, tmp_path, before)


@pytest.mark.parametrize("model_type", ["llama", "qwen2", "qwen3", "gemma3_text"])
@pytest.mark.parametrize("given", [{}, {"num_attention_heads": 64, "num_hidden_layers": 2}])
def test_absent_keys(run, tmp_path, model_type, given):
    if given:
        rope = {k: v for k, v in LLAMA3.items() if k != "original_max_position_embeddings"}
        given = {**given, "rope_scaling": rope}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type, **given}))
    command = ("anecc", tmp_path, "--dry-run", "--emit-ir", "input", "-q", "--context", 8)
    bare = run(*command).stdout
    transformers.AutoConfig.from_pretrained(tmp_path).save_pretrained(tmp_path)
    assert "hidden_size" in (tmp_path / "config.json").read_text()
    assert "lm_head" in bare and run(*command).stdout == bare
