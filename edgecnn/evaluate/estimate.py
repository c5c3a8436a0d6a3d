"""The drop without labels: what the source itself believes that each changed answer costs.

That needs probabilities that mean what they say. Label smoothing, which most modern networks are
trained with, makes them too timid, and the estimate too low. It shows in the easiest images, which
a calibrated source is all but sure of. So the probabilities are sharpened until it is.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..runtime.result import to_probabilities

# Never above 1, so that an overconfident source errs high. Under a half, it would be no smoothing
# that is undone, but an honest doubt.
_TEMPERATURES = np.linspace(1, 0.5, 11).tolist()
# VGG16 and ResNet-18 are surer than this of the easiest tenth of ImageNet's photos. Smoothed
# MobileNets and EfficientNets get there at 0.75 to 0.8, where their labels ask for 0.8 to 0.85.
_EASIEST, _SURE = 0.1, 0.995
_ENOUGH_IMAGES = 512  # to place that tenth


class Estimate:
    """Takes the source's probabilities by the batch, and keeps a few numbers for each image."""

    def __init__(self) -> None:
        self._images = 0
        self._confidences: list[np.ndarray] = []
        self._losses: list[np.ndarray] = []

    def add(self, probabilities: np.ndarray, answers: np.ndarray) -> None:
        """`answers` are the file's."""
        if self._images < _ENOUGH_IMAGES:
            first = probabilities[:_ENOUGH_IMAGES]
            self._confidences.append(np.array([one.max(1) for one in _sharpened(first)]))
        self._images += len(answers)
        if (changed := probabilities.argmax(1) != answers).any():
            rows, theirs = (
                probabilities[changed],
                (np.arange(np.count_nonzero(changed)), answers[changed]),
            )
            self._losses.append(np.array([one.max(1) - one[theirs] for one in _sharpened(rows)]))

    def losses(self) -> np.ndarray:
        """A loss for each image, in no order."""
        easiest = np.quantile(np.hstack(self._confidences), 1 - _EASIEST, axis=1)
        choice = next((i for i, sure in enumerate(easiest) if sure >= _SURE), -1)
        changed = np.hstack([np.empty(0), *(losses[choice] for losses in self._losses)])
        return np.pad(changed, (0, self._images - len(changed)))


def _sharpened(probabilities: np.ndarray) -> Iterator[np.ndarray]:
    """The probabilities at each temperature."""
    logits = np.log(probabilities.clip(min=np.finfo(np.float32).tiny))
    return (to_probabilities(logits / temperature, "logits") for temperature in _TEMPERATURES)
