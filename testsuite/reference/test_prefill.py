"""Prompts taken in chunks, on the emulator, against transformers and against steps."""

import ctypes
import json
import os

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

from conftest import BIN  # noqa: E402
from test_decoders import GEMMA, SIZES, TARGETS, create, randomise  # noqa: E402

CONTEXT, CHUNK = 64, 16
VOCABULARY = SIZES["vocab_size"]
# Gemma's windows of 7 are shorter than a chunk, and Qwen's of 18 are longer, and
# with a chunk just fill a ring of 32.
MODELS = {
    "llama": {"head_dim": 32},
    "gemma3_text": GEMMA,
    "qwen2": {"use_sliding_window": True, "sliding_window": 18, "max_window_layers": 1},
}


class Decoder:
    def __init__(self, path):
        self.library = ctypes.CDLL(str(next(BIN.parent.rglob("libane_rt.so"))))
        self.library.ane_error.restype = ctypes.c_char_p
        self.model = ctypes.c_void_p()
        assert self.library.ane_open(os.fsencode(path), None, ctypes.byref(self.model)) == 0

    def call(self, name, *arguments):
        return getattr(self.library, f"ane_{name}")(self.model, *arguments)

    def prefill(self, tokens):
        ids = (ctypes.c_int64 * len(tokens))(*tokens)
        return self.call("prefill", ids, ctypes.c_size_t(len(tokens)))

    def check(self, tokens, expected):
        """Takes the tokens, and returns how far off the logits after them are."""
        assert self.prefill(tokens) == 0, self.call("error")
        logits = np.zeros(VOCABULARY, np.float32)
        place = logits.ctypes.data_as(ctypes.c_void_p)
        assert self.call("logits", place, ctypes.c_size_t(VOCABULARY)) == 0
        row = expected[self.call("position") - 1]
        return np.abs(logits - row).max() / np.abs(row).max()


@pytest.fixture(scope="module", params=MODELS)
def reference(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    torch.manual_seed(1)
    tokens = torch.randint(VOCABULARY, (1, CONTEXT))
    with torch.no_grad():
        model = create(request.param, MODELS[request.param]).eval()
        randomise(model, request.param.startswith("gemma"), None)
        model.save_pretrained(folder)
        return folder, tokens[0].tolist(), model(tokens).logits[0].numpy()


@pytest.mark.parametrize("target", TARGETS)
def test_prompts_of_every_length(run, tmp_path, reference, target):
    folder, tokens, expected = reference
    options = ["--target", target, "--context", CONTEXT, "--prefill", CHUNK]
    run("anecc", folder, *options, "-o", tmp_path / "model.hwx")
    decoder = Decoder(tmp_path / "model.hwx")
    assert decoder.call("chunk") == CHUNK
    errors = []
    for count in (1, 15, 16, 17, 33, CONTEXT):
        assert decoder.call("reset") == 0
        errors.append(decoder.check(tokens[:count], expected))
        errors += [decoder.check([token], expected) for token in tokens[count : count + 3]]

    for kept in (61, 40, 5):  # each leaves other tokens' rows behind, and starts a chunk anywhere
        for rest in (tokens[kept:][::-1], None):
            assert decoder.call("rewind", ctypes.c_size_t(kept)) == 0
            assert rest is None or decoder.prefill(rest) == 0
        assert decoder.prefill([0] * (CONTEXT - kept + 1)) == -1
        assert b"do not fit the context" in decoder.call("error")
        assert decoder.call("position") == kept
        errors.append(decoder.check(tokens[kept : kept + 30], expected))
    decoder.call("close")
    print(f"\n{folder.name} on {target}: off by at most {max(errors):.2%}")
    assert max(errors) <= 0.03


@pytest.mark.parametrize("target", TARGETS)
def test_llama_1b_is_estimated_at_a_blink(run, tmp_path, target):
    config = {"model_type": "llama", "vocab_size": 128256, "hidden_size": 2048}
    config |= {"intermediate_size": 8192, "num_hidden_layers": 16, "num_attention_heads": 32}
    config |= {"num_key_value_heads": 8, "tie_word_embeddings": True}
    (tmp_path / "config.json").write_text(json.dumps(config))
    reports = []
    for options in ([], ["--prefill", 0]):
        path = tmp_path / "report.json"
        arguments = ["--target", target, "--dry-run", "--report", path, *options]
        run("anecc", tmp_path / "config.json", *arguments)
        reports.append(json.loads(path.read_text()))
    chunks, steps = reports
    for member in ("tasks", "estimate_us", "weight_bytes"):
        assert chunks[member] == steps[member]
    assert steps["first_token_us"] == pytest.approx(512 * steps["estimate_us"])
    assert chunks["first_token_us"] < steps["first_token_us"] / 50
    assert target != "m3" or chunks["first_token_us"] <= 400_000
    assert steps["device_bytes"] < chunks["device_bytes"] <= 1.05 * steps["device_bytes"]
