"""Fixtures for the tests that hold the built programs to outside references.

The programs are taken from $ANECC_BIN (default: build/bin). A test whose package or model cannot
be had is skipped, or fails if ANECC_REQUIRE_ALL is set. Import optional packages with
`pytest.importorskip`, at the top of a file or inside a test.
"""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHIPS = ("m1", "m2", "m3", "m4")
ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("ANECC_BIN", ROOT / "build" / "bin")).resolve()


def fail_if_required(report):
    if report.skipped and os.environ.get("ANECC_REQUIRE_ALL") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"ANECC_REQUIRE_ALL is set, but: {report.longrepr[2]}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_if_required((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_if_required((yield).get_result())


def pytest_configure(config):
    config.option.reportchars += "s"  # name every skip and its reason


@pytest.fixture(scope="session")
def root():
    """The top of the source tree."""
    return ROOT


@pytest.fixture(scope="session")
def run():
    """run("anecc", source, "-o", out) -> CompletedProcess, which must have exited with `status`."""

    def run_program(program, *arguments, status=0, cwd=None):
        command = [str(BIN / program), *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
        assert status in (None, done.returncode), f"{' '.join(command)}\n{done.stderr}"
        return done

    return run_program


@pytest.fixture(scope="session")
def checkpoint():
    """checkpoint("owner/name") -> the folder with a Hugging Face model's weights and settings.

    A second argument names the files that hold the weights.
    """

    def download(name, weights="*.safetensors"):
        hub = pytest.importorskip("huggingface_hub")
        patterns = [weights, "*.json", "*.txt"]
        try:
            return Path(hub.snapshot_download(name, allow_patterns=patterns))
        except Exception as error:  # each HTTP library has errors of its own
            pytest.skip(f"cannot download {name}: {error}")

    return download


@pytest.fixture(scope="session")
def load_package():
    """load_package(path) -> a Core ML package, as coremltools reads it, that can predict."""
    pytest.importorskip("torch")
    pytest.importorskip("coremltools")
    from simulated_coreml import SimulatedModel

    return SimulatedModel


@pytest.fixture(params=[*CHIPS, "coreml"])
def target(request):
    return request.param


@pytest.fixture
def compiled(request, run, tmp_path, target):
    """compiled(source, output names, options...) -> a function from named tensors to those."""
    np, torch = pytest.importorskip("numpy"), pytest.importorskip("torch")

    def for_emulator(source, outputs, *options):
        run("anecc", source, "--target", target, "-o", tmp_path / "model.hwx", *options)

        def predict(**inputs):
            arguments = ["--device", "emulator"]
            for name, tensor in inputs.items():
                np.save(tmp_path / f"{name}.npy", tensor.numpy())
                arguments += ["--input", f"{name}={name}.npy"]
            for name in outputs:
                arguments += ["--output", f"{name}={name}.out.npy"]
            run("anerun", "model.hwx", *arguments, cwd=tmp_path)
            return {
                n: torch.from_numpy(np.load(tmp_path / f"{n}.out.npy")).float() for n in outputs
            }

        return predict

    def for_core_ml(source, outputs, *options):
        run("anecc", source, "-o", tmp_path / "model.mlpackage", *options)
        model = request.getfixturevalue("load_package")(tmp_path / "model.mlpackage")
        assert model.weights_in_notch() == []
        arrays = {i.name: i.type.multiArrayType for i in model.description.input}
        ids = {name for name, array in arrays.items() if array.dataType == array.INT32}

        def predict(**inputs):
            results = model.predict(
                {
                    name: (x.int() if name in ids else x.float()).numpy()
                    for name, x in inputs.items()
                }
            )
            return {name: torch.from_numpy(results[name]) for name in outputs}

        return predict

    torch.manual_seed(0)
    with torch.no_grad():
        yield for_core_ml if target == "coreml" else for_emulator
    shutil.rmtree(tmp_path)


@pytest.fixture(scope="session")
def pyanecc(tmp_path_factory):
    """The package as its wheel lays it out, from the source and the built libraries."""
    pytest.importorskip("numpy")
    package = tmp_path_factory.mktemp("site") / "pyanecc"
    shutil.copytree(ROOT / "python" / "pyanecc", package)
    for folder, stem in (("driver", "libanecc"), ("runtime", "libane_rt")):
        shutil.copy(next((BIN.parent / folder).glob(f"{stem}.[sd]*")), package / f"{stem}.so")
    sys.path.insert(0, str(package.parent))
    return importlib.import_module("pyanecc")


@pytest.fixture(scope="session")
def pyanecc_command(pyanecc):
    """As `run`, for the pyanecc command. Its `start` gives a Popen."""
    environment = os.environ | {"PYTHONPATH": str(Path(pyanecc.__file__).parents[1])}

    def start(*arguments, **how):
        command = [sys.executable, "-m", "pyanecc", *map(str, arguments)]
        return subprocess.Popen(command, env=environment, encoding="utf-8", **how)

    def run_command(*arguments, input="", status=0):
        process = start(*arguments, **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE))
        stdout, stderr = process.communicate(input)
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    run_command.start = start
    return run_command
