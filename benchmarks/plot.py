"""Redraw docs/trade-off.svg from the table of compressed VGG16 in docs/benchmarks.md."""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from edgecnn.reporting.figures import render


def numbers(column):
    return np.array([list(map(float, re.findall(r"-?\d+\.\d+", cell))) for cell in column])


docs = Path(__file__).parents[1] / "docs"
section = (
    (docs / "benchmarks.md").read_text("utf-8").split("### VGG16, compressed")[1].split("\n#")[0]
)
rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| ")][1:]
_, speed_cells, _, _, _, drops, estimates = zip(*rows, strict=True)
speeds = [float(cell.split()[0]) for cell in speed_cells]

axes = Figure((7, 3.4), layout="constrained").subplots()
for label, column in (("By the labels", drops), ("Estimate without labels", estimates)):
    points, low, high = numbers(column).T
    [line] = axes.plot(speeds, points, "o-", label=label)
    axes.fill_between(speeds, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
axes.set(xlabel="speed, against OpenVINO with NNCF", ylabel="top-1 drop (points, 95% interval)")
axes.set(title="VGG16 at batch 1 on two cores")
axes.grid(alpha=0.3)
axes.legend(loc="upper left", fontsize=8)
(docs / "trade-off.svg").write_bytes(render(axes.figure, "svg"))
