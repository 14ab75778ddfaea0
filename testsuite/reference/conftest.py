"""Fixtures for the tests that hold the built programs to outside references.

The programs are taken from $ANECC_BIN (default: build/bin). A test whose package or model cannot
be had is skipped, or fails if ANECC_REQUIRE_ALL is set. Import optional packages with
`pytest.importorskip`, at the top of a file or inside a test.
"""

import os
import subprocess
from pathlib import Path

import pytest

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
    """checkpoint("owner/name") -> the folder with a Hugging Face model's weights and settings."""

    def download(name):
        hub = pytest.importorskip("huggingface_hub")
        patterns = ["*.safetensors", "*.json", "*.txt"]
        try:
            return Path(hub.snapshot_download(name, allow_patterns=patterns))
        except Exception as error:  # noqa: BLE001 - each HTTP library has errors of its own
            pytest.skip(f"cannot download {name}: {error}")

    return download
