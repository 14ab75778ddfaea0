"""Weights that arrive quantised by row keep their integers."""

import json

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")


def quantised_llama(folder, bits, storage, **weights):
    """Written by the compressed-tensors package. Returns the model with dequantised weights."""
    transformers = pytest.importorskip("transformers")
    compressors = pytest.importorskip("compressed_tensors.compressors")
    quantization = pytest.importorskip("compressed_tensors.quantization")
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 96,
        "intermediate_size": 132,
        "num_attention_heads": 2,
        "vocab_size": 90,
    }
    config = transformers.LlamaConfig(num_hidden_layers=2, initializer_range=0.1, **sizes)
    model, plain = (transformers.LlamaForCausalLM(config).requires_grad_(False) for _ in range(2))
    for name, parameter in model.named_parameters():
        if "norm" in name:
            parameter.normal_(1, 0.3)
    plain.load_state_dict(model.state_dict())

    weights = {"num_bits": bits, "type": "int", "symmetric": True, "strategy": "channel"} | weights
    groups = {"all": {"targets": ["Linear"], "weights": weights}}
    scheme = quantization.QuantizationConfig(config_groups=groups, ignore=["lm_head"])
    quantization.apply_quantization_config(model, scheme)
    for name, layer in model.named_modules():
        if hasattr(layer, "weight_scale"):
            # Some rows clip and some leave codes unused, as after calibration.
            half = 2 ** (bits - 1)
            scale = layer.weight.abs().amax(1, keepdim=True) / half
            scale *= torch.empty_like(scale).uniform_(0.7, 2)
            layer.weight_scale.data.copy_(scale)
            codes = (layer.weight / scale).round().clamp(-half, half - 1)
            plain.get_submodule(name).weight.copy_(codes * scale)
    compressor = compressors.ModelCompressor.from_pretrained_model(
        model, quantization_format=storage
    )
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    return plain


def compressed_layers(report):
    return [
        x for x in json.loads(report.read_text())["layers"] if x["format"] not in (None, "fp16")
    ]


@pytest.mark.parametrize(
    ("bits", "storage", "form"),
    [(8, "int-quantized", "int8"), (8, "pack-quantized", "int8"), (4, "pack-quantized", "lut4")],
)
def test_compressed_tensors(run, tmp_path, bits, storage, form):
    plain = quantised_llama(tmp_path, bits, storage)
    tokens = torch.randint(90, (1, 20))
    expected = plain(tokens).logits[0].numpy()
    run(
        "anecc",
        ".",
        "-o",
        "m.hwx",
        "--context",
        32,
        "--prefill",
        8,
        "--report",
        "m.json",
        cwd=tmp_path,
    )
    layers = compressed_layers(tmp_path / "m.json")
    assert len(layers) >= 8 and {layer["format"] for layer in layers} == {form}
    assert max(layer["rounding_error"] for layer in layers) < 0.001

    prompt = ",".join(map(str, tokens[0].tolist()))
    for flag, rows in (("--logits", expected), ("--next-logits", expected[-1:])):
        run("anerun", "m.hwx", "--tokens", prompt, flag, "y.npy", cwd=tmp_path)
        assert np.abs(np.load(tmp_path / "y.npy") - rows).max() < 0.01 * np.abs(rows).max()


def test_scales_by_group_are_refused_with_advice(run, tmp_path):
    quantised_llama(tmp_path, 4, "pack-quantized", strategy="group", group_size=12)
    message = run("anecc", tmp_path, "--dry-run", status=1).stderr
    assert "scales by group" in message and "--quantize" in message


@pytest.mark.parametrize(
    ("kind", "zero", "form"),
    [("INT8", 0, "int8"), ("UINT8", 128, "int8"), ("INT4", 0, "lut4"), ("UINT8", 100, None)],
)
def test_dequantize_linear(run, tmp_path, kind, zero, form):
    """With an identity for its input, a product gives the weights themselves."""
    onnx = pytest.importorskip("onnx")
    make, random = onnx.helper, np.random.default_rng(0)
    half = 8 if kind == "INT4" else 128
    dtype = make.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind))
    codes = random.integers(-half, half, (99, 101)) // random.integers(1, 4, 101) + (
        128 if zero else 0
    )
    scales = random.uniform(0.5, 1, 101).astype(np.float32) / half
    stored = {
        "codes": codes.astype(dtype),
        "scales": scales,
        "zeros": np.full(101, zero).astype(dtype),
    }
    nodes = [
        make.make_node("DequantizeLinear", list(stored), ["w"], axis=1),
        make.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    x, y = (make.make_tensor_value_info(n, 1, [99, w]) for n, w in (("x", 99), ("y", 101)))
    tensors = [onnx.numpy_helper.from_array(array, name) for name, array in stored.items()]
    graph = make.make_graph(nodes, "product", [x], [y], tensors)
    onnx.save(
        make.make_model(graph, opset_imports=[make.make_opsetid("", 21)]), tmp_path / "m.onnx"
    )

    run("anecc", "m.onnx", "-o", "m.hwx", "--report", "m.json", cwd=tmp_path)
    assert [layer["format"] for layer in compressed_layers(tmp_path / "m.json")] == [form] * bool(
        form
    )
    np.save(tmp_path / "x.npy", np.eye(99))
    run("anerun", "m.hwx", "--input", "x.npy", "--output", "y.npy", cwd=tmp_path)
    steps = np.load(tmp_path / "y.npy") / scales
    assert np.abs(steps - (codes - zero)).max() < 0.15
