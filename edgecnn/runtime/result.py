"""A model's raw output as probabilities and labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .errors import check_count


def to_probabilities(outputs: np.ndarray, kind: str) -> np.ndarray:
    """``[batch, classes]`` probabilities. A single output is the score of the second class."""
    if outputs.shape[1] == 1:
        first = 1 - outputs if kind == "sigmoid" else np.zeros_like(outputs)
        outputs = np.hstack([first, outputs])
    if kind != "logits":
        return outputs
    powers = np.exp(outputs - outputs.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


class Guess(NamedTuple):
    """One class and its probability."""

    label: str
    probability: float


class Result:
    """The answer for one image: `label`, its `index` and `probability`, and all `probabilities`."""

    __slots__ = ("_labels", "index", "label", "probabilities", "probability")

    def __init__(self, probabilities: np.ndarray, labels: Sequence[str]) -> None:
        self._labels = labels
        self.probabilities = probabilities
        self.index = int(probabilities.argmax())
        self.label = labels[self.index]
        self.probability = float(probabilities[self.index])

    def top(self, count: int = 5) -> list[Guess]:
        """The `count` likeliest classes, best first."""
        check_count("top", count, 10**6)
        if count == 1:
            return [Guess(self.label, self.probability)]
        order = np.argsort(-self.probabilities, kind="stable")[:count]
        return [Guess(self._labels[i], float(self.probabilities[i])) for i in order]

    def __repr__(self) -> str:
        return f"Result({self.label!r}, index={self.index}, probability={self.probability:.4f})"
