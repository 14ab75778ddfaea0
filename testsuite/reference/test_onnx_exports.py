"""Whole ONNX models against onnxruntime, on the emulator and as Core ML. `-s` prints the figures.

The small ones are those of benchmarks/architectures.py, by both of PyTorch's exporters.
"""

import functools
import re
import shutil

import programs
import pytest

torch = pytest.importorskip("torch")
ort = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")
timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")
architectures = pytest.importorskip("architectures")
F = torch.nn.functional

TOLERANCE = 0.02
TRANSFORMERS = re.compile("vit|swin|bert|clip|whisper|wav2vec2|mpnet")
EXPORTS = [
    pytest.param(name, dynamo, id=f"{name}-{'dynamo' if dynamo else 'torchscript'}")
    for name in architectures.ARCHITECTURES
    for dynamo in (False, True)
]


def onnxruntime_output(path, inputs):
    arrays = {name: tensor.numpy() for name, tensor in inputs.items()}
    return torch.from_numpy(ort.InferenceSession(path).run(None, arrays)[0])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """exported(name, dynamo) -> the file and its inputs. Each is exported once."""
    folder = tmp_path_factory.mktemp("exports")

    @functools.cache
    def export(name, dynamo):
        path = folder / f"{name}-{dynamo}.onnx"
        with torch.enable_grad():  # without, some modules take fused paths that cannot be exported
            return path, architectures.export(name, path, dynamo)

    yield export
    shutil.rmtree(folder)


@pytest.mark.parametrize(("name", "dynamo"), EXPORTS)
def test_small_export(compiled, exported, target, name, dynamo):
    path, inputs = exported(name, dynamo)
    y, expected = compiled(path, ["y"])(**inputs)["y"], onnxruntime_output(path, inputs)
    assert y.shape == expected.shape
    error = (y - expected).abs().max() / expected.abs().max()
    print(f"\n{name} on {target}: off by {error:.2%} of the largest output")
    assert error <= TOLERANCE


@pytest.mark.parametrize(("name", "dynamo"), EXPORTS)
def test_nothing_stays_spelled_out(run, exported, name, dynamo):
    operations = recognised(run, exported(name, dynamo)[0])
    assert not operations & {"erf", "sqrt", "rsqrt", "pow"}
    # These add two terms to their scores. A product with a softmax has the same safe form.
    if TRANSFORMERS.search(name) and name not in ("swin", "mpnet"):
        assert "scaled_dot_product_attention" in operations and "softmax" not in operations


@pytest.mark.parametrize("name", architectures.ARCHITECTURES)
def test_no_figure_has_grown(exported, tmp_path, name):
    bench = programs.Bench(programs.BIN / "anecc", tmp_path, programs.read_baselines())
    _, faults = bench.run(programs.onnx_label(name), exported(name, False)[0])
    assert not faults, "if that is meant, run benchmarks/programs.py --write"


def recognised(run, path, *options):
    """The operations that remain, but for those by which wav2vec2 normalises a constant weight."""
    text = run("anecc", path, "--emit-ir", "recognise", *options).stdout
    return set(re.findall(r"= (\w+)\((?!.*/conv/weight/)", text))


def assert_cosine(label, y, expected):
    """ResNet's logits share a large offset, which would hide errors from the plain cosine."""
    y, expected = y.double(), expected.double()
    rows = F.cosine_similarity(y, expected, dim=-1)
    cosine = F.cosine_similarity(y.flatten(), expected.flatten(), dim=0)
    correlation = torch.corrcoef(torch.stack([y.flatten(), expected.flatten()]))[0, 1]
    print(f"\n{label}: cosine {cosine:.7f}, correlation {correlation:.7f}")
    print(f"worst row {rows.min():.6f}; {(rows < 0.999).sum()} of {rows.numel()} under 0.999")
    assert cosine >= 0.999 and correlation >= 0.999


def test_minilm_as_downloaded(compiled, checkpoint, run, target):
    folder = checkpoint("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    path, axes = folder / "onnx" / "model.onnx", ["-Dbatch_size=2", "-Dsequence_length=32"]
    sentences = ["Hello.", "A ferry crosses the strait twice a day, if the wind allows it. " * 2]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(
        sentences, padding="max_length", truncation=True, max_length=32, return_tensors="pt"
    )
    assert not recognised(run, path, *axes) & {"erf", "sqrt", "pow", "softmax"}
    y = compiled(path, ["last_hidden_state"], *axes)(**inputs)["last_hidden_state"]
    assert_cosine(f"MiniLM on {target}", y, onnxruntime_output(path, inputs))


def resnet50(checkpoint):
    weights = checkpoint("timm/resnet50.a1_in1k") / "model.safetensors"
    image = F.interpolate(torch.randn(1, 3, 16, 16), size=224, mode="bicubic")
    return timm.create_model("resnet50", checkpoint_path=weights), {"image": image}


def whisper_tiny(checkpoint):
    folder, seconds = checkpoint("openai/whisper-tiny"), torch.arange(80000) / 16000
    chirp = 0.3 * torch.sin(2 * torch.pi * (200 + 100 * seconds) * seconds)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    inputs = dict(extractor(chirp.numpy(), sampling_rate=16000, return_tensors="pt"))
    encoder = transformers.WhisperModel.from_pretrained(folder).encoder
    return architectures.HiddenStates(encoder, inputs), inputs


@pytest.fixture(scope="module", params=[resnet50, whisper_tiny])
def trained(request, checkpoint, tmp_path_factory):
    torch.manual_seed(0)
    model, inputs = request.param(checkpoint)
    path = tmp_path_factory.mktemp("trained") / f"{request.param.__name__}.onnx"
    architectures.write_onnx(model.eval(), inputs, path, dynamo=False)
    yield path, inputs, onnxruntime_output(path, inputs)
    shutil.rmtree(path.parent)


def test_trained_export(trained, compiled, target):
    path, inputs, expected = trained
    y = compiled(path, ["y"])(**inputs)["y"]
    assert_cosine(f"{path.stem} on {target}", y, expected)
