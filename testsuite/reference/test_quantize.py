"""--quantize against PyTorch: single layers on every back end, then trained networks."""

import json
import subprocess
import sys

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")
F = torch.nn.functional

# The root mean square error on normal weights: 8 bits over about 3.3 deviations, and the 16 levels
# of Max, "Quantizing for minimum distortion" (1960).
ERRORS = {"int8": 3.3 / 127 / 12**0.5, "lut4": 0.009497**0.5}


def write_model(folder, shape, result, **weights):
    safetensors.save_file(weights, folder / "w.safetensors")
    (folder / "m.ang").write_text(f"input x: {list(shape)}\noutput y = {result}\n")
    return folder / "m.ang", "--weights", folder / "w.safetensors"


def distance(result, expected):
    return float((result - expected).norm() / expected.norm())


@pytest.mark.parametrize("form", ERRORS)
def test_a_layer_loses_what_theory_and_the_report_say(compiled, tmp_path, form):
    w, b, x = torch.randn(203, 700) / 16, torch.randn(203) / 8, torch.randn(9, 700)
    w *= torch.logspace(-0.5, 0.5, 203)[:, None]
    source, *options = write_model(
        tmp_path, x.shape, 'linear(x, weights.w, weights.b, name="fc")', w=w, b=b
    )
    report = tmp_path / "report.json"
    y = compiled(source, ["y"], *options, "--quantize", form, "--report", report)(x=x)["y"]
    layer = next(row for row in json.loads(report.read_text())["layers"] if row["name"] == "fc")
    assert layer["format"] == form
    assert layer["rounding_error"] == pytest.approx(ERRORS[form], rel=0.1)
    assert distance(y, F.linear(x, w, b)) == pytest.approx(ERRORS[form], rel=0.2)


def test_outsized_columns_do_not_spoil_the_others(compiled, tmp_path):
    w, x = torch.randn(128, 256) / 32, torch.randn(16, 256)
    w[:, ::40] *= 12
    x[:, ::40] /= 12
    source, *options = write_model(tmp_path, x.shape, "linear(x, weights.w)", w=w)
    y = compiled(source, ["y"], *options, "--quantize", "lut4")(x=x)["y"]
    assert distance(y, F.linear(x, w)) < 1.2 * ERRORS["lut4"]


def test_smollm2_on_the_start_of_the_benchmark(root, checkpoint):
    """Of too few tokens for the benchmark's limits, so int8 gets twice its own."""
    pytest.importorskip("gguf")
    checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct")
    from conftest import BIN

    command = [root / "benchmarks" / "quantized_accuracy.py", "--bin", BIN, "--tokens", "16"]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=False)
    lines = [line.replace(",", "").split() for line in done.stdout.splitlines()]
    kl = {words[0]: float(words[2]) for words in lines if words[1] == "KL"}
    assert kl["int8:"] < 0.016 and kl["lut4:"] < 1.2 * kl["Q4_0:"], done.stdout + done.stderr


def cosine_in_int8(run, folder, source, options, inputs, output, expected):
    run("anecc", source, *options, "--quantize", "int8", "-o", folder / "model.hwx")
    arguments = ["--device", "emulator", "--output", f"{output}=out.npy"]
    for name, tensor in inputs.items():
        np.save(folder / f"{name}.npy", tensor.numpy())
        arguments += ["--input", f"{name}={name}.npy"]
    run("anerun", "model.hwx", *arguments, cwd=folder)
    result = torch.from_numpy(np.load(folder / "out.npy")).double()
    correlation = torch.corrcoef(torch.cat([result, expected.double()]))[0, 1].item()
    cosine = F.cosine_similarity(result, expected.double()).item()
    print(f"\n{source.name} in int8: cosine {cosine:.6f}, correlation {correlation:.6f}")
    return cosine


RESNET50 = """
fn layer(x, conv, norm, stride=1) {
    y = conv2d(x, conv.weight, stride=stride, padding=conv.weight.shape[2] // 2)
    return batch_norm(y, norm.running_mean, norm.running_var, norm.weight, norm.bias)
}
fn block(x, w, stride) {
    y = relu(layer(relu(layer(x, w.conv1, w.bn1)), w.conv2, w.bn2, stride))
    skip = layer(x, w.downsample[0], w.downsample[1], stride) if exists(w.downsample) else x
    return relu(layer(y, w.conv3, w.bn3) + skip)
}
ignore("num_batches_tracked")
input image: [1, 3, 224, 224]
x = max_pool2d(relu(layer(image, weights.conv1, weights.bn1, 2)), 3, stride=2, padding=1)
stages = [weights.layer1, weights.layer2, weights.layer3, weights.layer4]
for stage in [0, 1, 2, 3] {
    for i in 0..[3, 4, 6, 3][stage] {
        x = block(x, stages[stage][i], 2 if stage > 0 and i == 0 else 1)
    }
}
output logits = linear(mean(x, [2, 3]), weights.fc.weight, weights.fc.bias)
"""


@torch.no_grad()
def test_resnet50_in_int8(run, checkpoint, tmp_path):
    timm = pytest.importorskip("timm")
    weights = checkpoint("timm/resnet50.a1_in1k") / "model.safetensors"
    model = timm.create_model("resnet50", checkpoint_path=weights).eval()
    source = tmp_path / "resnet50.ang"
    source.write_text(RESNET50)
    torch.manual_seed(0)
    image = F.interpolate(torch.randn(1, 3, 16, 16), size=224, mode="bicubic")
    case = ["--weights", weights], {"image": image}, "logits", model(image)
    assert cosine_in_int8(run, tmp_path, source, *case) >= 0.995


@torch.no_grad()
def test_minilm_in_int8(run, checkpoint, root, tmp_path):
    transformers = pytest.importorskip("transformers")
    folder = checkpoint("sentence-transformers/all-MiniLM-L6-v2")
    model = transformers.AutoModel.from_pretrained(folder).eval()
    batch = transformers.AutoTokenizer.from_pretrained(folder)(
        "Each row of weights has a scale of its own.",
        padding="max_length",
        max_length=32,
        return_tensors="pt",
    )
    mask, words = batch["attention_mask"], model.embeddings.word_embeddings(batch["input_ids"])
    expected = (model(**batch).last_hidden_state * mask[..., None]).sum(1)
    case = ["--weights", folder], {"words": words, "mask": mask}, "sentence", expected
    assert cosine_in_int8(run, tmp_path, root / "examples" / "minilm.ang", *case) >= 0.995
