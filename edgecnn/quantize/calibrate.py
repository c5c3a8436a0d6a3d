"""What values each tensor takes on real images, in memory that does not grow with their size."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from ..data.pixels import Pixels
from ..graph.taps import tap
from ..runtime.card import Card

Range = tuple[float, float]
_SAMPLES = 100_000  # of each tensor: enough to see the rare large values that set a range
# The shares of the full range that `least_error` tries, 14% apart.
_CLIPPINGS = np.geomspace(0.05, 1, 24)


@dataclass
class Observed:
    """Each image's extremes, and a random sample of all the values."""

    lows: list[float] = field(default_factory=list)
    highs: list[float] = field(default_factory=list)
    samples: list[np.ndarray] = field(default_factory=list)


def observe(model: ir.Model, card: Card, pixels: Pixels) -> dict[str, Observed]:
    """Run the images once. A tensor that only feeds a ReLU shares the ReLU's record."""
    graph, random = model.graph, np.random.default_rng(0)
    floats = [v for v in (*graph.inputs, *(v for n in graph for v in n.outputs)) if _is_float(v)]
    tapped = [value for value in floats if _watched(value) is value]
    found = {value: Observed() for value in tapped}
    share = -(-_SAMPLES * pixels.rule.batch // max(len(pixels), pixels.rule.batch))
    for arrays in tap(model, tapped, card, pixels.batches("Calibrating")):
        for record, array in zip(found.values(), arrays, strict=True):
            rows = array.reshape(len(array) if array.ndim else 1, -1)
            record.lows += rows.min(1).tolist()
            record.highs += rows.max(1).tolist()
            record.samples.append(rows.ravel()[random.integers(rows.size, size=share)])
    return {str(value.name): found[_watched(value)] for value in floats}


def _is_float(value: ir.Value) -> bool:
    return value.dtype == ir.DataType.FLOAT


def _watched(value: ir.Value) -> ir.Value:
    users = value.consumers()
    if value.producer() and not value.is_graph_output() and [x.op_type for x in users] == ["Relu"]:
        return _watched(users[0].outputs[0])
    return value


def min_max(seen: Observed) -> Range:
    """Clips nothing."""
    return min(seen.lows), max(seen.highs)


def mean_extremes(seen: Observed) -> Range:
    """The range of an average image, which one unusual image cannot stretch."""
    return float(np.mean(seen.lows)), float(np.mean(seen.highs))


def least_error(seen: Observed) -> Range:
    """The range at which rounding and clipping together cost the least squared error."""
    values, (low, high) = np.sort(np.concatenate(seen.samples)), min_max(seen)
    lows, highs = min(low, 0) * _CLIPPINGS, max(high, 0) * _CLIPPINGS
    below = np.array([((values[: values.searchsorted(x)] - x) ** 2).sum() for x in lows])
    above = np.array([((values[values.searchsorted(x) :] - x) ** 2).sum() for x in highs])
    # Rounding to steps of size s errs by s * s / 12 in the mean square. Zeros stay exact.
    rounding = np.count_nonzero(values) * ((highs - lows[:, None]) / 255) ** 2 / 12
    i, j = np.unravel_index((below[:, None] + above + rounding).argmin(), rounding.shape)
    return float(lows[i]), float(highs[j])


METHODS: dict[str, Callable[[Observed], Range]] = {
    "min-max": min_max,
    "mean-extremes": mean_extremes,
    "least-error": least_error,
}


def choose_ranges(observed: Mapping[str, Observed], method: str) -> dict[str, Range]:
    """Each tensor's range by one of the `METHODS`."""
    return {name: METHODS[method](seen) for name, seen in observed.items()}
