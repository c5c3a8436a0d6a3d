"""How far one model's outputs are from another's, and what that costs in accuracy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..runtime.card import MULTI_LABEL
from ..runtime.errors import DataError
from ..runtime.result import to_probabilities
from .drop import Drop
from .estimate import Estimate
from .label_sets import LabelSets
from .labels import ClassResult, class_results, counted_results, find_mismatch, is_at_chance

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

    def __init__(
        self,
        kind: str,
        labels: np.ndarray | None,
        seen: bool = False,
        present: np.ndarray | None = None,
    ) -> None:
        """`kind` is that of both models' outputs. The labels may go on past the images added."""
        self._kind, self._labels, self._seen, self._present = kind, labels, seen, present
        self._estimate, self._classes = Estimate(), 0
        self._sets = LabelSets(present) if kind in MULTI_LABEL else None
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
        if self._sets:
            self._sets.add(expected, found)
        else:
            self._estimate.add(expected, found.argmax(1))
        self._classes = expected.shape[1]
        self._expected += expected.argmax(1).tolist()
        self._answers += found.argmax(1).tolist()
        self.confidences += found.max(1).tolist()

    def result(self) -> Comparison:
        """The comparison over the images so far."""
        expected, answers, sets, is_right = self.expected, self.answers, self._sets, self.is_right()
        drop = estimate = (
            sets.estimate() if sets else Drop.of(self._estimate.losses(), estimated=True)
        )
        singles = self._with_one_label()
        if is_right is not None and not (singles and is_at_chance(*singles, self._classes)):
            if not sets:
                drop = Drop.of(np.subtract(*is_right, dtype=float))
            elif self._present is not None:  # a class folder does not say what else a picture shows
                drop = sets.drop()
        accuracies = (None, None) if is_right is None else (100 * is_right.mean(1)).tolist()
        return Comparison(
            images=len(answers),
            largest_error=self._largest_error,
            relative_error=(self._squared_error / (self._squared_size + _TINY)) ** 0.5,
            cosine=self._cosines / len(answers),
            agreement=100 * float(np.mean(sets.agrees if sets else answers == expected)),
            reference_accuracy=accuracies[0],
            accuracy=accuracies[1],
            drop=drop,
            estimate=estimate,
            seen=self._seen,
        )

    def is_right(self) -> np.ndarray | None:
        """For each image, whether the reference is right, and in a second row the candidate."""
        if self._sets and self._present is not None:
            return self._sets.is_right()
        if self._labels is None:
            return None
        return np.array([self._expected, self._answers]) == self._labels[: len(self._answers)]

    def by_class(self, names: Sequence[str]) -> tuple[ClassResult, ...]:
        """The candidate's results, if there are labels."""
        if self._sets and self._present is not None:
            return counted_results(names, *self._sets.counts.tolist())
        if self._labels is None:
            return ()
        return class_results(self.answers, self._labels[: len(self._answers)], names)

    def mismatch(self, names: Sequence[str]) -> str | None:
        """Why the labels cannot be the reference's, if its answers show that."""
        singles = self._with_one_label()
        return find_mismatch(*singles, names) if singles else None

    def _with_one_label(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The reference's best class and the label, for the images that have exactly one."""
        if self._labels is None:
            return None
        rows = np.arange(len(self._expected))
        if self._present is not None:
            rows = np.flatnonzero(self._present[rows].sum(1) == 1)
        return (self.expected[rows], self._labels[rows]) if len(rows) else None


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
