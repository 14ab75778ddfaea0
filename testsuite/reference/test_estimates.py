"""The script behind the manual's comparisons, and the pages that it writes."""

import importlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

PAGES = ("erratum.md", "cost-model.md")


def estimates_in(folder):
    """The last figure but one of each table row: an estimate, or a model's rate."""
    text = "".join((folder / page).read_text() for page in PAGES)
    regions = re.findall(r"<!-- table: \w+ -->\n(.*?)<!-- end -->", text, flags=re.DOTALL)
    rows = [line.split("|") for region in regions for line in region.splitlines()[2:]]
    return [(cells[1].strip(), float(cells[-3])) for cells in rows]


def test_one_command_makes_the_tables_and_the_plot_and_the_manual_is_current(root, tmp_path):
    for page in PAGES:
        shutil.copy(root / "docs/internals" / page, tmp_path)
    script = root / "benchmarks" / "estimates.py"
    subprocess.run([sys.executable, script, "--docs", tmp_path], check=True, capture_output=True)

    plot = ElementTree.parse(tmp_path / "notch.svg")
    assert len(plot.findall("{http://www.w3.org/2000/svg}polyline")) == 2
    fresh, printed = estimates_in(tmp_path), estimates_in(root / "docs/internals")
    assert len(fresh) > 30
    for (name, value), (old_name, old_value) in zip(fresh, printed, strict=True):
        assert name == old_name
        assert abs(value / old_value - 1) < 0.01, f"{name} has moved: run benchmarks/estimates.py"


def test_m1_constants_follow_from_the_fitted_rows_alone(root, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(root / "benchmarks")
    script = importlib.import_module("estimates")
    compiler = script.Compiler(Path(os.environ.get("ANECC_BIN", root / "build/bin")), tmp_path)
    report = compiler.layers([1, 8], [8, 8], 1, "--target=m1")
    constants = {name: constant["value"] for name, constant in report["cost_model"].items()}

    rows = script.M1_FITTED
    assert not {(64, k, n) for k, n, _, _ in rows} & {row[:3] for row in script.M1_CHECKED}
    kilobytes = [2 * (k * n + 64 * (k + n)) / 1e3 for k, n, _, _ in rows]
    times = [us - tasks * constants["task_us"] for _, _, tasks, us in rows]
    slope, _ = statistics.linear_regression(kilobytes, times)
    for rate in "weight_gb_per_s", "tile_gb_per_s":
        assert constants[rate] == pytest.approx(1 / slope, abs=0.05)
    assert constants["dispatch_us"] == pytest.approx(times[0] - slope * kilobytes[0], abs=0.05)


def test_m2_and_m4_constants_follow_from_the_fitted_rows_alone(root, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(root / "benchmarks")
    script = importlib.import_module("estimates")
    compiler = script.Compiler(Path(os.environ.get("ANECC_BIN", root / "build/bin")), tmp_path)

    def line(rows, less=0):
        kilobytes = [2 * k * n / 1e3 for k, n, _ in rows]
        times = [us - less for _, _, us in rows]
        return statistics.linear_regression(kilobytes, times, proportional=less > 0)

    for target, rows in ("m2", script.M2_FITTED), ("m4", script.M4_FITTED_CLEAR):
        report = compiler.layers([1, 8], [8, 8], 1, f"--target={target}")
        constants = {name: constant["value"] for name, constant in report["cost_model"].items()}
        slope, intercept = line(rows)
        assert constants["weight_gb_per_s"] == pytest.approx(1 / slope, abs=0.05)
        assert constants["dispatch_us"] == pytest.approx(intercept, abs=0.5)
    slope, _ = line(script.M4_FITTED_NOTCH, less=constants["dispatch_us"])
    assert constants["notch_gb_per_s"] == pytest.approx(1 / slope, abs=0.05)


def test_a_step_has_few_tasks_and_reads_only_its_window(run, root, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(root / "benchmarks")
    script = importlib.import_module("estimates")

    def report(model, *options, **settings):
        config = dict(zip(script.CONFIG_KEYS, script.MODELS[model], strict=True)) | settings
        (tmp_path / "config.json").write_text(json.dumps(config))
        path = tmp_path / "report.json"
        run("anecc", tmp_path / "config.json", "--dry-run", "--report", path, *options)
        return json.loads(path.read_text())

    for target in ("m1", "m3"):
        assert report("SmolLM2-135M", "--target", target)["tasks"] <= 1400
    assert 1e6 / report("Llama-3.2-1B", "--target", "m3")["estimate_us"] >= 24.6
    short, long = (
        report("SmolLM2-135M", "--context", context, model_type="mistral", sliding_window=512)
        for context in (512, 16384)
    )
    assert long["estimate_us"] <= 1.02 * short["estimate_us"]
