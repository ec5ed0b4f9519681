"""The benchmark runs and reports sane figures. Its speed targets are not tested here."""

import json
import subprocess
import sys
from pathlib import Path


def test_a_short_month_reports_sane_figures(tmp_path):
    figures, plot = tmp_path / "figures.json", tmp_path / "month.png"
    command = [sys.executable, "-m", "tests.bench", "month", "--calls", "120", "--json", figures, "--plot", plot]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)

    month = json.loads(figures.read_text())["month"]
    values = {name: figure["value"] for name, figure in month["figures"].items()}
    assert values["Overflows"] == values["Other refused requests"] == 0
    assert values["Summaries"] > 0
    assert 12_000 < values["Largest context"] < values["Raw history, M tokens"] * 1e6
    assert values["A restart half-way changes no upstream byte"]
    assert values["and restored exactly by decompress"]
    assert month["tables"]["By stretch"][-1]["calls"] == 120
    assert plot.read_bytes().startswith(b"\x89PNG")
