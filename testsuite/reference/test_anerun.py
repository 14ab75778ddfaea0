"""anerun against NumPy's own .npy files, and the example that streams text."""

import subprocess
import sys

import pytest
from conftest import BIN

np = pytest.importorskip("numpy")

TYPES = ["?", "i1", "u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">u8", "<f2", ">f2", ">f4", "<f8", "g"]


def test_every_type_order_and_version_gives_numpys_rounding(run, tmp_path):
    (tmp_path / "m.ang").write_text("input x: [2, 3, 37]\noutput y = relu(x)\n")
    run("anecc", "m.ang", "-o", "m.hwx", cwd=tmp_path)
    values = np.random.default_rng(0).uniform(0.5, 100, (2, 3, 37))
    for i, dtype in enumerate(TYPES):
        for order in "CF":
            x = np.asarray(values, dtype=dtype, order=order)
            with (tmp_path / "x.npy").open("wb") as file:
                np.lib.format.write_array(file, x, version=(1 + i % 3, 0))
            files = ["--input", "x.npy", "--output", "y.npy"]
            run("anerun", "m.hwx", "--device", "emulator", *files, cwd=tmp_path)
            y = np.load(tmp_path / "y.npy")
            assert y.dtype == np.float16
            np.testing.assert_array_equal(y, x.astype(np.float64).astype(np.float16), dtype)


def test_the_example_streams_text(run, root, checkpoint, tmp_path):
    pytest.importorskip("tokenizers")
    folder = checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct")
    model = tmp_path / "model.hwx"
    run("anecc", folder, "-o", model, "--context", 32)
    command = [sys.executable, root / "examples" / "stream_text.py", model, folder]
    command += ["The capital of France is", "-n", "4", "--anerun", BIN / "anerun"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    model.unlink()
    assert done.stdout.startswith("The capital of France is Paris")
