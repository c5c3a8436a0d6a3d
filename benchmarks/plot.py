"""Redraw docs/trade-off.svg from the table of compressed VGG16 in docs/benchmarks.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from edgecnn.reporting.figures import render

docs = Path(__file__).parents[1] / "docs"
section = (
    (docs / "benchmarks.md").read_text("utf-8").split("### VGG16, compressed")[1].split("\n#")[0]
)
rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| ")][1:]
peer = next(float(row[1].split()[0]) for row in rows if "NNCF" in row[0])
axes = Figure((7, 3.4), layout="constrained").subplots()
for name, time, size, _, _, drop in rows:
    points, low, high = map(float, re.findall(r"-?\d+\.\d+", drop))
    speed, spread = peer / float(time.split()[0]), [[points - low], [high - points]]
    axes.errorbar(
        speed, points, spread, fmt="o", capsize=3, label=f"{name.replace('`', '')}, {size}"
    )
axes.set(xlabel="speed, against OpenVINO with NNCF", ylabel="top-1 drop (points, 95% interval)")
axes.set(xlim=(0, None), title="VGG16 at batch 1 on two cores")
axes.grid(alpha=0.3)
axes.legend(loc="lower left", fontsize=8)
(docs / "trade-off.svg").write_bytes(render(axes.figure, "svg"))
