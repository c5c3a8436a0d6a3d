"""The HTML report. Charts and thumbnails are embedded, and the page has no script."""

import base64
import io
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ..data.dataset import Dataset
from ..data.pixels import Pixels
from ..measure.machine import Machine
from ..support import units
from ..support.outputs import is_signed
from ..support.progress import printable
from .entries import Entry
from .figures import draw_confusion, render

_MOST_THUMBNAILS = 48  # about 300 KB


def is_our_page(path: Path) -> bool:
    return is_signed(path, "<title>edgecnn report</title>")


def render_page(
    entries: list[Entry], labels: Sequence[str], pixels: Pixels | None, machine: Machine
) -> str:
    """The first entry is the reference. Paths are left out, as the page may be passed around."""
    environment = jinja2.Environment(
        autoescape=True, finalize=lambda value: printable(value) if type(value) is str else value
    )
    environment.filters |= {
        "duration": units.duration,
        "size": units.size,
        "percent": units.percent,
    }
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    answers = [entry.answers for entry in entries if entry.comparison]
    disputed = np.flatnonzero(np.ptp(answers, axis=0)) if answers else np.empty(0, int)
    truth = pixels.labels if pixels else None
    if pixels and pixels.dataset.present is not None:  # a matrix has one true class for each image
        answers = []
    return template.render(
        entries=entries,
        machine=str(machine),
        images=len(pixels) if pixels else 0,
        labelled=truth is not None,
        trade_offs=[_trade_off(entries, axis) for axis in ("latency", "size")] if pixels else [],
        distribution=_distribution(entries),
        matrices=[] if truth is None else [_matrix(truth, found, labels) for found in answers],
        disputed=len(disputed),
        cases=[_case(i, entries, labels, pixels) for i in disputed[:_MOST_THUMBNAILS] if pixels],
    )


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _chart(width: float = 5, height: float = 3.4) -> Any:
    return Figure((width, height), layout="constrained").subplots()


def _embedded(axes: Any) -> str:
    return _address("svg+xml", render(axes.figure, "svg"))


def _trade_off(entries: list[Entry], axis: str) -> str:
    axes, title = _chart(), ""
    for number, entry in enumerate(entries, 1):
        found = entry.comparison
        assert found
        title, y = (
            ("agreement", found.agreement)
            if found.accuracy is None
            else ("accuracy", found.accuracy)
        )
        x = entry.latency.p50 if axis == "latency" else entry.bytes / 1e6
        axes.plot(x, y, "o", markersize=14)
        axes.text(x, y, str(number), ha="center", va="center_baseline", color="white")
    axes.set(
        xlabel="median latency (ms)" if axis == "latency" else "size (MB)", ylabel=f"{title} (%)"
    )
    low, high = axes.get_ylim()
    axes.set(xlim=(0, 1.1 * axes.get_xlim()[1]), ylim=(low - 0.5, high + 0.5))
    axes.grid(alpha=0.3)
    return _embedded(axes)


def _distribution(entries: list[Entry]) -> str:
    axes, ranks = _chart(), np.linspace(0, 99.5, 200)
    for number, entry in enumerate(entries, 1):
        axes.plot(1e3 * np.percentile(entry.seconds, ranks), ranks, label=f"file {number}")
    axes.set(xlabel="latency (ms)", ylabel="calls at most this slow (%)", xlim=(0, None))
    axes.legend()
    axes.grid(alpha=0.3)
    return _embedded(axes)


def _matrix(truth: np.ndarray, answers: np.ndarray, labels: Sequence[str]) -> str:
    axes = _chart(5.5, 5.5)
    draw_confusion(axes, truth, answers, labels)
    return _embedded(axes)


def _truth(dataset: Dataset, index: int, labels: Sequence[str]) -> str | None:
    if dataset.present is not None:
        return ", ".join(compress(labels, dataset.present[index])) or "none"
    return None if dataset.labels is None else labels[dataset.labels[index]]


def _case(
    index: int, entries: list[Entry], labels: Sequence[str], pixels: Pixels
) -> dict[str, Any]:
    [seen], buffer = pixels.take(np.array([index])), io.BytesIO()
    image = Image.fromarray(seen[..., 0] if seen.shape[2] == 1 else seen)
    image.thumbnail((160, 160))
    image.save(buffer, "JPEG", quality=85)
    return {
        "picture": _address("jpeg", buffer.getvalue()),
        "name": Path(pixels.dataset.images[index]).name if pixels.dataset.on_disk else "",
        "truth": _truth(pixels.dataset, index, labels),
        "answers": [(labels[x.answers[index]], 100 * x.confidences[index]) for x in entries],
    }
