"""Holds the programs of benchmarks/programs.py to their baselines.

The ONNX models among them are held in test_onnx_exports.py, which exports them anyway.
"""

import programs
import pytest


@pytest.fixture
def bench(tmp_path):
    return programs.Bench(programs.BIN / "anecc", tmp_path, programs.read_baselines())


@pytest.mark.parametrize("name", programs.CASES)
def test_no_figure_has_grown(bench, name):
    _, faults = bench.run_case(name)
    assert not faults, "if that is meant, run benchmarks/programs.py --write"


def test_resnet50_takes_no_more_tasks_than_apples_program(bench):
    """github.com/aurora-silicon/mil-hwx-compiler lists its 80 tasks, in H13ResNet50Facts.inc."""
    figures, _ = bench.run_case("ResNet-50")
    for target in programs.TARGETS:
        assert figures[target][programs.FIGURES.index("tasks")] <= 80, target


@pytest.mark.parametrize("figure", range(len(programs.FIGURES)))
def test_a_grown_figure_is_noticed(bench, figure):
    name = "Flattening 256 x 56 x 56"
    figures, _ = bench.run_case(name)
    figures["m3"][figure] *= 0.9
    bench.baselines = {name: figures}
    [fault] = bench.run_case(name)[1]
    assert "on m3" in fault


def test_the_manual_has_the_baselines(root):
    page = (root / "docs/internals/programs.md").read_text()
    assert programs.table(programs.read_baselines()) in page
