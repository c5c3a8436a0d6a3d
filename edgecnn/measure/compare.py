"""How far one model's outputs are from another's, and what that costs in accuracy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..data.pixels import Pixels
from ..runtime.errors import DataError, InputError
from ..runtime.result import to_probabilities

# The most that the error's root mean square may be, as a share of the outputs' own. The float
# limits are some ten times what rounding gives. int8 is judged by its drop, so its limit only has
# to catch a broken file whose answers happen to survive.
TOLERANCES = {"fp32": 1e-4, "fp16": 2e-2, "int8": 0.35}


@dataclass(frozen=True)
class Drop:
    """Top-1 accuracy lost, in points, with a paired 95% interval. Estimated if without labels."""

    points: float
    low: float
    high: float
    standard_error: float
    estimated: bool

    @property
    def cautious(self) -> float:
        """What a search holds to the budget: the best of many tries is partly the luckiest."""
        return self.points + self.standard_error

    def __str__(self) -> str:
        return f"{'~' * self.estimated}{self.points:.2f} [{self.low:.2f}, {self.high:.2f}]"


@dataclass(frozen=True)
class Comparison:
    """A candidate against its reference. Agreement and accuracies are percentages."""

    images: int
    largest_error: float
    relative_error: float
    cosine: float
    agreement: float
    reference_accuracy: float | None
    accuracy: float | None
    drop: Drop

    def failure(self, precision: str | None, max_drop: float) -> str | None:
        """Why the candidate is not good enough, if so. No `precision` means no tolerance."""
        if not np.isfinite(self.largest_error):
            return "the outputs hold NaN or infinity"
        if precision and self.relative_error > TOLERANCES[precision]:
            return (
                f"the outputs differ by {self.relative_error:.2g} of their size, and {precision} "
                f"allows {TOLERANCES[precision]:g}"
            )
        if self.drop.points > max_drop + 1e-9:
            kind = "estimated drop" if self.drop.estimated else "drop"
            return f"the {kind} is {self.drop.points:.2f} points, over the budget of {max_drop:g}"
        return None


class Runnable(Protocol):
    def run(self, pixels: np.ndarray) -> np.ndarray: ...


def outputs_of(model: Runnable, pixels: Pixels, title: str) -> np.ndarray:
    """The model's outputs for all the images."""
    return np.concatenate([model.run(batch) for batch in pixels.batches(title)])


def check_budget(max_drop: float) -> None:
    """Raise `InputError` unless `max_drop` is a number of points."""
    if not 0 <= max_drop <= 100:
        raise InputError(f"the largest drop must be from 0 to 100 points; got {max_drop}")


def relative_error(reference: np.ndarray, candidate: np.ndarray) -> float:
    """The root mean square of the error, as a share of the reference's."""
    reference = reference.astype(np.float64)
    return float(np.linalg.norm(candidate - reference) / (np.linalg.norm(reference) + 1e-30))


@np.errstate(invalid="ignore", over="ignore")
def compare(
    reference: np.ndarray, candidate: np.ndarray, kind: str, labels: np.ndarray | None = None
) -> Comparison:
    """Compare two ``[images, outputs]`` arrays of the same `kind` of output."""
    if not len(reference) or reference.shape != candidate.shape:
        raise DataError(f"cannot compare outputs of shapes {reference.shape} and {candidate.shape}")
    wide, other = reference.astype(np.float64), candidate.astype(np.float64)
    lengths = np.linalg.norm(wide, axis=1) * np.linalg.norm(other, axis=1)
    belief = to_probabilities(wide, kind)
    expected, answers = belief.argmax(1), to_probabilities(other, kind).argmax(1)
    if labels is None:
        rows = np.arange(len(belief))
        losses = belief[rows, expected] - belief[rows, answers]
    else:
        losses = (expected == labels).astype(float) - (answers == labels)
    return Comparison(
        images=len(reference),
        largest_error=float(np.abs(wide - other).max()),
        relative_error=relative_error(wide, other),
        cosine=float(np.mean(((wide * other).sum(1) + 1e-30) / (lengths + 1e-30))),
        agreement=_percent(expected == answers),
        reference_accuracy=None if labels is None else _percent(expected == labels),
        accuracy=None if labels is None else _percent(answers == labels),
        drop=_drop(losses, estimated=labels is None),
    )


def _percent(hits: np.ndarray) -> float:
    return 100 * float(hits.mean())


def _drop(losses: np.ndarray, estimated: bool) -> Drop:
    """The mean loss. Agresti and Min's pseudo-counts keep the interval open if nothing flips."""
    count = len(losses) + 2
    centre = losses.sum() / count
    variance = ((losses**2).sum() + (0.25 if estimated else 1)) / count - centre**2
    half = 1.96 * np.sqrt(variance / count)
    points, low, high = (100 * float(x) for x in (losses.mean(), centre - half, centre + half))
    error = 100 * float(losses.std() / np.sqrt(len(losses)))
    return Drop(points, min(low, points), max(high, points), error, estimated)
