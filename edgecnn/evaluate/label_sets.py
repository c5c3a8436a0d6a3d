"""The answers of a model with one sigmoid a class: a set of classes for each image."""

from __future__ import annotations

import numpy as np

from ..runtime.result import THRESHOLD
from .drop import Drop


class LabelSets:
    """Takes two models' probabilities by the batch, and keeps a few numbers for each image.

    Attributes:
        agrees: For each image, whether the two give the same set.
        counts: For each class: the images that show it, those that the candidate says do, and those
            where both hold.
    """

    def __init__(self, present: np.ndarray | None) -> None:
        """`present` has the true sets, if they are known. It may go on past the images added."""
        self.present = present
        self.agrees: list[bool] = []
        self.counts = np.zeros((3, 0 if present is None else present.shape[1]), int)
        self._estimates: list[float] = []
        self._mistakes: list[tuple[int, int]] = []

    def add(self, reference: np.ndarray, candidate: np.ndarray) -> None:
        expected, found = reference >= THRESHOLD, candidate >= THRESHOLD
        if self.present is not None:
            truth = self.present[len(self.agrees) :][: len(found)]
            self._mistakes += zip(
                *((x != truth).sum(1).tolist() for x in (expected, found)), strict=True
            )
            self.counts += [x.sum(0) for x in (truth, found, truth & found)]
        self.agrees += (expected == found).all(1).tolist()
        # What the reference believes that the changes cost: of the set, and of the best class.
        of_set = ((expected != found) * np.abs(2 * reference - 1)).sum(1)
        of_best = reference.max(1) - reference[np.arange(len(found)), candidate.argmax(1)]
        self._estimates += np.maximum(of_set, of_best).clip(max=1).tolist()

    def is_right(self) -> np.ndarray:
        """For each image, whether the reference's set is wholly right, and the candidate's."""
        return np.array(self._mistakes).T == 0

    def estimate(self) -> Drop:
        return Drop.of(np.array(self._estimates), estimated=True)

    def drop(self) -> Drop:
        """An image is lost if the candidate gets more classes wrong, and gained if it gets fewer.

        Of many classes few sets are wholly right, so counting only those would hide most losses.
        """
        return Drop.of(np.sign(np.diff(self._mistakes)[:, 0]).astype(float))
