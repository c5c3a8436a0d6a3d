"""int8 within a budget: plain first, then other calibrations, then sensitive layers in float."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from time import monotonic

import numpy as np
import onnx
import onnx_ir as ir

from ..analysis.taps import feed
from ..data.classes import some
from ..data.pixels import Pixels
from ..measure.compare import Comparison, compare, relative_error
from ..runtime.card import Card
from ..runtime.cores import usable_cores
from ..runtime.session import cpu_session
from ..support.progress import say, track
from .calibrate import METHODS, Observed, Range
from .int8 import layers, quantize

_PROBE_BATCHES = 4


@dataclass(frozen=True)
class Judge:
    """The images that choose, the source's outputs for them, the budget, and when to give up."""

    pixels: Pixels
    expected: np.ndarray
    max_drop: float
    deadline: float


@dataclass(frozen=True)
class Tuned:
    """The best int8 model found, which may still miss the budget, and how it was made."""

    proto: onnx.ModelProto
    comparison: Comparison
    method: str
    in_float: tuple[str, ...]
    tries: int

    def __str__(self) -> str:
        kept = f", and {len(self.in_float)} layers left in float: {some(self.in_float)}"
        return (
            f"Plain int8 missed the budget. The best of {self.tries} tries has {self.method} "
            f"calibration{kept * bool(self.in_float)}. The checking images made that choice."
        )


def tune(
    model: ir.Model, card: Card, observed: Mapping[str, Observed], fit: Pixels, judge: Judge
) -> Tuned:
    """The first recipe that meets the budget, with as few layers in float as bisection finds."""
    ranges: dict[str, dict[str, Range]] = {}
    tries = 0

    def attempt(method: str, in_float: Collection[str] = ()) -> Tuned:
        nonlocal tries
        tries += 1
        proto = quantize(model, ranges[method], in_float)
        outputs = _run(proto, card, judge.pixels.batches("Checking int8"))
        found = compare(judge.expected, outputs, card.output, judge.pixels.labels)
        say(f"int8, {method}, {len(in_float)} layers in float: drop {found.drop}")
        return Tuned(proto, found, method, tuple(in_float), tries)

    def passes(candidate: Tuned) -> bool:
        """Any try after the first is a choice, so it needs a margin for luck."""
        found = candidate.comparison
        margin = candidate.tries == 1 or found.drop.cautious <= judge.max_drop
        return margin and found.failure("int8", judge.max_drop) is None

    best = None
    for method, choose_range in METHODS.items():
        ranges[method] = {name: choose_range(seen) for name, seen in observed.items()}
        candidate = attempt(method)
        if passes(candidate) or monotonic() > judge.deadline:
            return candidate
        if not best or candidate.comparison.relative_error < best.comparison.relative_error:
            best = candidate
    assert best
    order = _most_sensitive_first(model, card, ranges[best.method], fit)
    failing, enough = 0, len(order)  # with every layer in float it would be no int8 file
    while enough - failing > 1 and monotonic() < judge.deadline:
        count = (failing + enough) // 2
        candidate = attempt(best.method, order[:count])
        failing, enough = (failing, count) if passes(candidate) else (count, enough)
        safer = candidate.comparison.drop.points < best.comparison.drop.points
        if passes(candidate) or (safer and not passes(best)):
            best = candidate
    return Tuned(best.proto, best.comparison, best.method, best.in_float, tries)


def _most_sensitive_first(
    model: ir.Model, card: Card, ranges: Mapping[str, Range], fit: Pixels
) -> list[str]:
    """Layers by the error that each causes when it alone is quantized, on calibration images."""
    count = min(len(fit), _PROBE_BATCHES * fit.rule.batch)
    images = fit.take(np.linspace(0, len(fit) - 1, count).astype(int))
    batches = np.array_split(images, -(-count // fit.rule.batch))
    expected, names = _run(ir.to_proto(model), card, batches), list(layers(model))
    errors = {}
    for name in track(names, "Finding the sensitive layers"):
        proto = quantize(model, ranges, set(names) - {name})
        errors[name] = relative_error(expected, _run(proto, card, batches))
    return sorted(names, key=lambda name: -errors[name])


def _run(proto: onnx.ModelProto, card: Card, batches: Iterable[np.ndarray]) -> np.ndarray:
    session = cpu_session(proto.SerializeToString(), usable_cores())
    return np.concatenate([session.run(None, feed(batch, card))[0] for batch in batches])
