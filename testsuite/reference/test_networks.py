"""Real networks, on the emulator and as Core ML, against PyTorch. `-s` prints the figures."""

import pytest

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")
F = torch.nn.functional

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def assert_within_one_percent(label, predict, reference, shape):
    for deviation in (1, 0.3):
        x = torch.randn(shape) * deviation
        expected = reference(x)
        error = (predict(x=x)["y"] - expected).abs().max() / expected.abs().max()
        print(f"\n{label}, deviation {deviation}: off by {error:.2%} of the largest output")
        assert error <= 0.01


def test_minilm_feed_forward(compiled, checkpoint, tmp_path, target):
    weights = checkpoint(MINILM) / "model.safetensors"
    up, down = "encoder.layer.0.intermediate.dense", "encoder.layer.0.output.dense"
    source = tmp_path / "block.yaml"
    source.write_text(f"""
inputs: {{x: [7, 384]}}
nodes:
  - {{name: up, op: linear, inputs: [x, {up}.weight, {up}.bias]}}
  - {{name: act, op: gelu, inputs: [up]}}
  - {{name: y, op: linear, inputs: [act, {down}.weight, {down}.bias]}}
outputs: [y]
""")
    w = safetensors.load_file(weights)

    def reference(x):
        hidden = F.gelu(F.linear(x, w[f"{up}.weight"], w[f"{up}.bias"]))
        return F.linear(hidden, w[f"{down}.weight"], w[f"{down}.bias"])

    predict = compiled(source, ["y"], "--weights", weights)
    assert_within_one_percent(f"MiniLM block on {target}", predict, reference, (7, 384))


def test_llama_sized_mlp(compiled, tmp_path, target):
    shapes = {"gate": (8192, 2048), "up": (8192, 2048), "down": (2048, 8192)}
    w = {f"{name}.weight": (torch.randn(s) * 0.02).bfloat16() for name, s in shapes.items()}
    weights = tmp_path / "mlp.safetensors"
    safetensors.save_file(w, weights)
    source = tmp_path / "mlp.yaml"
    source.write_text("""
weights: mlp.safetensors
inputs: {x: [1, 2048]}
nodes:
  - {name: gate, op: linear, inputs: [x, gate.weight]}
  - {name: act, op: silu, inputs: [gate]}
  - {name: up, op: linear, inputs: [x, up.weight]}
  - {name: h, op: mul, inputs: [act, up]}
  - {name: y, op: linear, inputs: [h, down.weight]}
outputs: [y]
""")
    gate, up, down = (tensor.float() for tensor in w.values())

    def reference(x):
        return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)

    predict = compiled(source, ["y"])
    weights.unlink()
    assert_within_one_percent(f"Llama-sized MLP on {target}", predict, reference, (1, 2048))


def pictures():
    """Noise, and fields with patches from coarse to fine, in the range of normalised images."""
    yield torch.randn(1, 3, 224, 224)
    for patches in (3, 7, 16, 56):
        yield F.interpolate(torch.randn(1, 3, patches, patches), size=224, mode="bicubic")


def test_resnet18(compiled, checkpoint, root, target):
    timm = pytest.importorskip("timm")
    weights = checkpoint("timm/resnet18.a1_in1k") / "model.safetensors"
    inputs = list(pictures())
    model = timm.create_model("resnet18").eval()
    model.load_state_dict(safetensors.load_file(weights))
    predict = compiled(root / "examples" / "resnet18.ang", ["logits"], "--weights", weights)
    for image in inputs:
        logits, expected = predict(image=image)["logits"], model(image)
        cosine = F.cosine_similarity(logits.double(), expected.double()).item()
        # These logits share a large offset, which would hide errors from the plain cosine.
        correlation = torch.corrcoef(torch.cat([logits, expected]).double())[0, 1].item()
        print(f"\nResNet-18 on {target}: cosine {cosine:.7f}, correlation {correlation:.7f}")
        assert cosine >= 0.999 and correlation >= 0.999
        assert logits.argmax() == expected.argmax()


def test_minilm_encoder(compiled, checkpoint, root, target):
    transformers = pytest.importorskip("transformers")
    folder = checkpoint(MINILM)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder).eval()
    predict = compiled(root / "examples" / "minilm.ang", ["sentence"], "--weights", folder)
    for sentence in (
        "Hello.",
        "The weights stay on disk until they are packed.",
        "A ferry crosses the strait twice a day, but only when the wind allows it. " * 3,
    ):
        batch = tokenizer(
            sentence, padding="max_length", truncation=True, max_length=32, return_tensors="pt"
        )
        mask = batch["attention_mask"]
        expected = (model(**batch).last_hidden_state * mask[..., None]).sum(1)
        words = model.embeddings.word_embeddings(batch["input_ids"])
        vector = predict(words=words, mask=mask)["sentence"]
        cosine = F.cosine_similarity(vector.double(), expected.double()).item()
        print(f"\nMiniLM on {target}, {mask.sum()} tokens: cosine {cosine:.7f}")
        assert cosine >= 0.999
        assert vector.norm().item() == pytest.approx(1, abs=0.01)
