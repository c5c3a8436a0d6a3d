"""A model's raw output as probabilities and labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .card import MULTI_LABEL
from .errors import InputError, check_count

THRESHOLD = 0.5  # the probability from which a class with its own sigmoid counts as present
_TINY = 1e-30  # a quantized softmax can round every class to zero


def to_probabilities(outputs: np.ndarray, kind: str) -> np.ndarray:
    """``[batch, classes]`` probabilities. A single output is the score of the second class."""
    if kind in MULTI_LABEL:
        return outputs if kind == "multi-label" else (1 + np.tanh(outputs / 2)) / 2  # the sigmoid
    if outputs.shape[1] == 1:
        first = 1 - outputs if kind == "sigmoid" else np.zeros_like(outputs)
        outputs = np.hstack([first, outputs])
    if kind == "logits":
        outputs = np.exp(outputs - outputs.max(axis=1, keepdims=True))
    return outputs / np.maximum(outputs.sum(axis=1, keepdims=True), _TINY)


def check_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise InputError(f"the threshold is a probability, from 0 to 1; got {threshold}")


class Guess(NamedTuple):
    """One class and its probability."""

    label: str
    probability: float


class Result:
    """The answer for one image: `label`, its `index` and `probability`, and all `probabilities`.

    `known` is false for a picture that seems to show none of the classes, and None if the file
    cannot tell.
    """

    __slots__ = ("_labels", "index", "known", "label", "probabilities", "probability")

    def __init__(
        self,
        probabilities: np.ndarray,
        labels: Sequence[str],
        index: int,
        known: bool | None = None,
    ) -> None:
        self._labels = labels
        self.known = known
        self.probabilities = probabilities
        self.index = index
        self.label = labels[index]
        self.probability: float = probabilities.item(index)

    def top(self, count: int = 5) -> list[Guess]:
        """The `count` likeliest classes, best first."""
        check_count("top", count, 10**6)
        if count == 1:
            return [Guess(self.label, self.probability)]
        order = np.argsort(-self.probabilities, kind="stable")[:count]
        return [Guess(self._labels[i], float(self.probabilities[i])) for i in order]

    def labels(self, threshold: float = THRESHOLD) -> list[str]:
        """The classes whose probability is at least `threshold`, best first. There may be none."""
        check_threshold(threshold)
        count = int(np.count_nonzero(self.probabilities >= threshold))
        return [guess.label for guess in self.top(count)] if count else []

    def __repr__(self) -> str:
        fields = f"{self.label!r}, index={self.index}, probability={self.probability:.4f}"
        return (
            f"Result({fields})" if self.known is None else f"Result({fields}, known={self.known})"
        )
