"""What is particular to Core ML output: the notch, decoders, and the manual's script.

test_networks.py and test_random_models.py also run their graphs as packages.
"""

import importlib.util
import json
import re
import runpy
import sys

import pytest
from test_decoders import CONTEXT, family_options, random_checkpoint  # noqa: F401 - a fixture

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
ct = pytest.importorskip("coremltools")


@pytest.fixture
def on_a_mac(monkeypatch, load_package):
    """Scripts that are written for a Mac get the stand-in."""
    monkeypatch.setattr(ct.models, "MLModel", load_package)


@pytest.fixture
def example(root, on_a_mac):
    spec = importlib.util.spec_from_file_location("example", root / "examples/coreml_decoder.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def assert_prefill_matches_steps(decoder, tokens, stepped, counts):
    assert decoder.prefills[0]
    decoder.reset()
    for count in counts:
        end = len(decoder.tokens) + count
        gap = np.abs(decoder.prefill(tokens[end - count : end]) - stepped[end - 1]).max()
        assert gap <= 0.005 * np.abs(stepped[end - 1]).max()


def worst_error(decoder, tokens, expected, prompts=()):
    """Of steps. The tokens are then taken again as prompts of those lengths."""
    for features in decoder.features:  # what users report that the engine needs
        widths = [state.type.stateType.arrayType.shape[-1] for state in features.state]
        assert len(widths) <= 2 and all(width % 32 == 0 for width in widths)
    logits = np.stack([decoder.step(token) for token in tokens])
    assert logits.shape == expected.shape
    if prompts:
        assert_prefill_matches_steps(decoder, tokens, logits, prompts)
    return (np.abs(logits - expected).max(axis=1) / np.abs(expected).max(axis=1)).max()


@pytest.mark.parametrize("alias", [None, "split", "pad", "off"])
def test_notch(run, root, tmp_path, load_package, alias):
    package = tmp_path / "mlp.mlpackage"
    run("anecc", root / "examples/mlp.yaml", "-o", package, *(["--alias", alias] if alias else []))
    affected = ["gate_proj_conv", "up_proj_conv", "down_proj_conv"] if alias == "off" else []
    model = load_package(package)
    assert model.weights_in_notch() == affected
    assert "matmul" not in {op.op_type for op in model.function.operations}


def test_random_decoder(run, root, tmp_path, example, random_checkpoint):  # noqa: F811
    folder, tokens, expected = random_checkpoint
    options = family_options(root, folder)
    options += ["--prefill", 16]
    run("anecc", folder, "--context", CONTEXT, *options, "-o", tmp_path / "model.mlpackage")
    decoder = example.Decoder([tmp_path / "model.mlpackage"])
    error = worst_error(decoder, tokens, expected, (17, 1, 5, CONTEXT - 23))
    print(f"\n{folder.name} as Core ML: off by at most {error:.2%} of a row's largest")
    assert error <= 0.03
    with pytest.raises(ValueError, match="position"):
        decoder.step(0)
    decoder.reset()
    assert worst_error(decoder, tokens[:3], expected[:3]) <= 0.03


def test_wide_decoder_in_several_packages(run, tmp_path, example, capsys, monkeypatch):
    """Its MLP is in the notch, and its vocabulary would be if it were tiled at 16,384."""
    config = transformers.LlamaConfig(
        vocab_size=32768,
        hidden_size=512,
        intermediate_size=16384,
        num_hidden_layers=2,
        num_attention_heads=8,
        num_key_value_heads=2,
        tie_word_embeddings=True,
        eos_token_id=None,
    )
    torch.manual_seed(0)
    tokens = torch.randint(config.vocab_size, (1, 5))
    model = transformers.LlamaForCausalLM(config).eval()
    model.save_pretrained(tmp_path / "model")
    with torch.no_grad():
        expected = model(tokens).logits[0].numpy()

    summary = run("anecc", "model", "--package-size", 90, "-o", "m.mlpackage", cwd=tmp_path).stdout
    packages = sorted(tmp_path.glob("*.mlpackage"), reverse=True)
    assert len(packages) > 1 and all(package.name in summary for package in packages)
    for package in packages:
        assert sum(file.stat().st_size for file in package.rglob("*.bin")) <= 90e6
    decoder = example.Decoder(packages)
    assert [name for part in decoder.models for name in part.weights_in_notch()] == []
    assert worst_error(decoder, tokens[0].tolist(), expected, [5]) <= 0.03
    with pytest.raises(ValueError, match="packages"):
        example.Decoder(packages[1:])

    prompt = ",".join(map(str, tokens[0].tolist()))
    monkeypatch.setattr(sys, "argv", ["", "--tokens", prompt, "-n", "1", *map(str, packages)])
    example.main()
    assert expected[-1, int(capsys.readouterr().out)] >= 0.97 * expected[-1].max()

    run("anecc", "model", "--alias", "off", "-o", "off.mlpackage", cwd=tmp_path)
    affected = example.Decoder([tmp_path / "off.mlpackage"]).models[0].weights_in_notch()
    assert len(affected) == 3 * config.num_hidden_layers


def test_unequal_layers_share_the_states(run, tmp_path, example):
    torch.manual_seed(0)
    tokens, table = [3, 1, 4, 1, 5, 0], torch.randn(7, 240).half().float()
    layers = [(6, 2, 40), (10, 5, 24), (3, 1, 80), (6, 2, 40)]  # heads, key heads, size
    source, h = ["h = embedding(table)"], table[tokens]
    for heads, key_heads, size in layers:
        source += [
            f"q = reshape(h, [{heads}, {size}])",
            f"k = slice(q, end={key_heads})",
            f"v = slice(q, start={heads - key_heads})",
            "h = h + reshape(cached_attention(q, k, v, scale=0.05), [1, 240])",
        ]
        q = h.view(-1, heads, size).transpose(0, 1)
        seen = torch.nn.functional.scaled_dot_product_attention(
            q, q[:key_heads], q[-key_heads:], is_causal=True, scale=0.05, enable_gqa=True
        )
        h = h + seen.transpose(0, 1).flatten(1)
    (tmp_path / "m.ang").write_text("\n".join([*source, "output y = linear(h, table)"]))
    pytest.importorskip("safetensors.torch").save_file({"table": table}, tmp_path / "w.safetensors")
    options = ["--weights", "w.safetensors", "--context", len(tokens)]
    run("anecc", "m.ang", *options, "-o", "m.mlpackage", cwd=tmp_path)
    decoder = example.Decoder([tmp_path / "m.mlpackage"])
    assert [tuple(state.shape) for state in decoder.states[0].values()] == [(4, 5, 6, 96)] * 2
    assert worst_error(decoder, tokens, (h @ table.T).numpy(), [3, 3]) <= 0.005


def test_norms_are_safe_in_fp16(run, tmp_path, load_package):
    torch.manual_seed(0)
    x = torch.randn(5, 2048) * torch.tensor([[0], [0], [1], [1e-5], [15000]])
    x[0], x[2, 7] = 300, 60000
    x = x.clamp(-65000, 65000).half().float()
    nodes = [
        {"name": op, "op": op, "inputs": ["x"], "eps": 1e-12} for op in ("rms_norm", "layer_norm")
    ]
    graph = {"inputs": {"x": [5, 2048]}, "nodes": nodes, "outputs": ["rms_norm", "layer_norm"]}
    (tmp_path / "norms.yaml").write_text(json.dumps(graph))
    run("anecc", "norms.yaml", "-o", "norms.mlpackage", cwd=tmp_path)
    for op, result in load_package(tmp_path / "norms.mlpackage").predict({"x": x.numpy()}).items():
        expected = getattr(torch.nn.functional, op)(x.double(), [2048], eps=1e-12).numpy()
        assert (np.abs(result - expected).max(1) <= 0.005 * np.abs(expected).max(1)).all()


def test_timing_script_of_the_manual(run, root, tmp_path, on_a_mac, monkeypatch, capsys):
    config = transformers.Qwen3Config(
        vocab_size=64, hidden_size=32, intermediate_size=32, num_hidden_layers=1, head_dim=8
    )
    transformers.Qwen3ForCausalLM(config).save_pretrained(tmp_path / "model")
    run("anecc", "model", "--context", 8, "-o", "decoder.mlpackage", cwd=tmp_path)
    run("anecc", root / "examples/edges.yaml", "-o", "graph.mlpackage", cwd=tmp_path)
    (script,) = re.findall(
        r"```python\n(.*?)```", (root / "docs/guide/coreml.md").read_text(), re.S
    )
    (tmp_path / "time.py").write_text(script)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["time.py", "decoder.mlpackage", "graph.mlpackage"])
    runpy.run_path("time.py")
    lines = re.findall(r"^(\w+)\.mlpackage: [\d.]+ ms$", capsys.readouterr().out, re.M)
    assert lines == ["decoder", "graph"]
