"""Activations with parameters against PyTorch, alone and after a layer, in both of their forms."""

import json

import pytest

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")


@pytest.mark.parametrize("form", ["accurate", "table"])
@pytest.mark.parametrize("alpha", [1, 0.25, -1.75])
def test_elu(compiled, tmp_path, alpha, form):
    sizes = torch.logspace(-12, 5, 1024, base=2)
    x = torch.cat([-sizes, sizes]).half().float().reshape(32, 64)
    safetensors.save_file({"w": torch.eye(64)}, tmp_path / "weights.safetensors")
    nodes = [
        {"name": "alone", "op": "elu", "inputs": ["x"], "alpha": alpha},
        {"name": "same", "op": "linear", "inputs": ["x", "w"]},
        {"name": "after", "op": "elu", "inputs": ["same"], "alpha": alpha},
    ]
    outputs = ["alone", "after"]
    graph = {"weights": "weights.safetensors", "inputs": {"x": [32, 64]}}
    (tmp_path / "model.yaml").write_text(json.dumps(graph | {"nodes": nodes, "outputs": outputs}))

    results = compiled(tmp_path / "model.yaml", outputs, "--activations", form)(x=x)
    expected = torch.nn.functional.elu(x, alpha)
    # A chord between knots 1/4 apart is up to (1/4)^2 / 8 of the curvature from the curve.
    chord = abs(alpha) / 128 if form == "table" else 0
    # The cores' sums have 16 fractional bits.
    for name, floor in (("alone", 0), ("after", 2**-15)):
        error = (results[name] - expected).abs()
        assert (error <= 0.007 * expected.abs() + chord + floor).all(), name
