"""Quantization settings compared by the error of their outputs, on calibration images.

That error is steady on a few images, where a count of changed answers is not, and it leaves the
validation images to judge.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx
import onnx_ir as ir

from ..data.pixels import Pixels, in_batches
from ..evaluate.compare import relative_error
from ..graph.taps import feed, run_session
from ..runtime.card import Card
from ..runtime.cores import usable_cores
from ..runtime.session import cpu_session
from ..support.progress import track
from .calibrate import METHODS, Observed, choose_ranges
from .int8 import layers, quantize

# Calibrations differ in their rare large values, and are few. Layers are many, and differ a lot.
_BATCHES_FOR_METHODS, _BATCHES_FOR_LAYERS = 16, 4


def best_method(
    model: ir.Model, card: Card, observed: Mapping[str, Observed], images: Pixels
) -> str:
    """The calibration with the least error when every layer is quantized."""
    feeds = _feeds(images, card, _BATCHES_FOR_METHODS)
    expected, errors = _run(ir.to_proto(model), feeds), {}
    for method in track(METHODS, "Comparing calibrations"):
        proto = quantize(model, choose_ranges(observed, method))
        errors[method] = relative_error(expected, _run(proto, feeds))
    return min(errors, key=errors.__getitem__)


def most_sensitive_first(
    model: ir.Model, card: Card, observed: Mapping[str, Observed], images: Pixels, method: str
) -> list[str]:
    """The layers, by the error that each causes when it alone is quantized."""
    feeds, ranges = _feeds(images, card, _BATCHES_FOR_LAYERS), choose_ranges(observed, method)
    expected, names, errors = _run(ir.to_proto(model), feeds), list(layers(model)), {}
    for name in track(names, "Finding the sensitive layers"):
        proto = quantize(model, ranges, set(names) - {name})
        errors[name] = relative_error(expected, _run(proto, feeds))
    return sorted(names, key=lambda name: -errors[name])


def _feeds(images: Pixels, card: Card, batches: int) -> list[dict[str, np.ndarray]]:
    count = min(len(images), batches * images.rule.batch)
    spread = np.linspace(0, len(images) - 1, count).astype(int)
    return [feed(images.take(indices), card) for indices in in_batches(spread, images.rule.batch)]


def _run(proto: onnx.ModelProto, feeds: list[dict[str, np.ndarray]]) -> np.ndarray:
    session = cpu_session(proto.SerializeToString(), usable_cores())
    return np.concatenate([run_session(session, ["logits"], one)[0] for one in feeds])
