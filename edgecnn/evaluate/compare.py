"""How far one model's outputs are from another's, and what that costs in accuracy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..runtime.errors import DataError
from ..runtime.result import to_probabilities
from .drop import Drop
from .estimate import Estimate
from .labels import accuracy, is_at_chance

_TINY = 1e-30  # keeps outputs that are all zero from dividing by it


@dataclass(frozen=True)
class Comparison:
    """A candidate against its reference. Agreement and accuracies are percentages.

    `estimate` is the drop without labels. `drop` is the same where there are none, or where the
    reference gets too few right for them to show a loss. `seen` is set if it trained on the images.
    """

    images: int
    largest_error: float
    relative_error: float
    cosine: float
    agreement: float
    reference_accuracy: float | None
    accuracy: float | None
    drop: Drop
    estimate: Drop
    seen: bool = False


class RunningComparison:
    """Takes two models' outputs by the batch, and keeps only a few numbers for each image."""

    def __init__(self, kind: str, labels: np.ndarray | None, seen: bool = False) -> None:
        """`kind` is that of both models' outputs. `labels` may go on past the images added."""
        self._kind, self._labels, self._seen = kind, labels, seen
        self._estimate, self._classes = Estimate(), 0
        self._largest_error = self._squared_error = self._squared_size = self._cosines = 0.0
        self._expected: list[int] = []
        self._answers: list[int] = []
        self.confidences: list[float] = []

    @property
    def expected(self) -> np.ndarray:
        """The reference's answer for each image."""
        return np.array(self._expected)

    @property
    def answers(self) -> np.ndarray:
        """The candidate's. `confidences` holds its probability for each."""
        return np.array(self._answers)

    @np.errstate(invalid="ignore", over="ignore")
    def add(self, reference: np.ndarray, candidate: np.ndarray) -> None:
        """Take two ``[images, outputs]`` arrays."""
        if not len(reference) or reference.shape != candidate.shape:
            shapes = f"{reference.shape} and {candidate.shape}"
            raise DataError(f"cannot compare outputs of shapes {shapes}")
        error = candidate - reference
        self._largest_error = float(np.maximum(self._largest_error, np.abs(error).max()))
        self._squared_error += float(_row_products(error, error).sum())
        sizes = _row_products(reference, reference)
        self._squared_size += float(sizes.sum())
        lengths = np.sqrt(sizes * _row_products(candidate, candidate))
        cosines = (_row_products(reference, candidate) + _TINY) / (lengths + _TINY)
        self._cosines += float(cosines.sum())
        expected, found = (to_probabilities(x, self._kind) for x in (reference, candidate))
        self._estimate.add(expected, found.argmax(1))
        self._classes = expected.shape[1]
        self._expected += expected.argmax(1).tolist()
        self._answers += found.argmax(1).tolist()
        self.confidences += found.max(1).tolist()

    def result(self) -> Comparison:
        """The comparison over the images so far."""
        expected, answers = self.expected, self.answers
        truth = None if self._labels is None else self._labels[: len(answers)]
        drop = estimate = Drop.of(self._estimate.losses(), estimated=True)
        if truth is not None and not is_at_chance(expected, truth, self._classes):
            drop = Drop.of(np.subtract(expected == truth, answers == truth, dtype=float))
        return Comparison(
            images=len(answers),
            largest_error=self._largest_error,
            relative_error=(self._squared_error / (self._squared_size + _TINY)) ** 0.5,
            cosine=self._cosines / len(answers),
            agreement=accuracy(answers, expected),
            reference_accuracy=None if truth is None else accuracy(expected, truth),
            accuracy=None if truth is None else accuracy(answers, truth),
            drop=drop,
            estimate=estimate,
            seen=self._seen,
        )


def compare(
    reference: np.ndarray, candidate: np.ndarray, kind: str, labels: np.ndarray | None = None
) -> Comparison:
    """Compare two whole arrays of the same `kind` of output."""
    running = RunningComparison(kind, labels)
    running.add(reference, candidate)
    return running.result()


def relative_error(reference: np.ndarray, candidate: np.ndarray) -> float:
    """The root mean square of the error, as a share of the reference's."""
    reference = reference.astype(np.float64)
    return float(np.linalg.norm(candidate - reference) / (np.linalg.norm(reference) + _TINY))


def _row_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second, dtype=np.float64)
