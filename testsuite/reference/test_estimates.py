"""The script behind the manual's comparison, and the page that it writes."""

import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree


def estimates_in(page):
    """The last figure but one of each table row: a layer's estimate, or a model's rate."""
    regions = re.findall(r"<!-- table: \w+ -->\n(.*?)<!-- end -->", page, flags=re.DOTALL)
    rows = [line.split("|") for region in regions for line in region.splitlines()[2:]]
    return [(cells[1].strip(), float(cells[-3])) for cells in rows]


def test_one_command_makes_the_tables_and_the_plot_and_the_manual_is_current(root, tmp_path):
    shutil.copy(root / "docs/internals/erratum.md", tmp_path)
    script = root / "benchmarks" / "estimates.py"
    subprocess.run([sys.executable, script, "--docs", tmp_path], check=True, capture_output=True)

    plot = ElementTree.parse(tmp_path / "notch.svg")
    assert len(plot.findall("{http://www.w3.org/2000/svg}polyline")) == 2
    fresh = estimates_in((tmp_path / "erratum.md").read_text())
    printed = estimates_in((root / "docs/internals/erratum.md").read_text())
    assert len(fresh) > 30
    for (name, value), (old_name, old_value) in zip(fresh, printed, strict=True):
        assert name == old_name
        assert abs(value / old_value - 1) < 0.01, f"{name} has moved: run benchmarks/estimates.py"
