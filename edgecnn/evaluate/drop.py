"""The accuracy that a file loses, and how far the truth may lie from what some images show.

Each image has a loss: 1 if only the source is right, -1 if only the file is, and otherwise 0. An
estimated loss lies between 0 and 1. The drop is their mean.

The bounds are Gaffke's: a quantile of the mean under random weights, after adding one image with
the worst loss possible. That image stands for what a small sample has not met yet. For losses of 0
and 1 this is Clopper and Pearson's exact bound. The quantile is taken from three moments.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

_TAIL = 0.025  # on each side of a 95% interval


@dataclass(frozen=True)
class Drop:
    """Top-1 accuracy lost, in points, with a paired 95% interval. Estimated if without labels.

    `moments` holds the means of the images' losses, of their squares and of their cubes.
    """

    points: float
    low: float
    high: float
    standard_error: float
    estimated: bool
    images: int
    moments: tuple[float, ...]

    @classmethod
    def of(cls, losses: np.ndarray, estimated: bool = False) -> Drop:
        count, moments = len(losses), tuple(float(np.mean(losses**power)) for power in (1, 2, 3))
        mirrored = -moments[0], moments[1], -moments[2]
        low = 0 - _upper_bound(mirrored, count, _TAIL, worst=0 if estimated else 1)
        high = _upper_bound(moments, count, _TAIL)
        error = 100 * float(losses.std()) / math.sqrt(count)
        return cls(100 * moments[0], low, high, error, estimated, count, moments)

    def bound(self, risk: float, images: int | None = None) -> float:
        """The points that the true drop exceeds with a chance of `risk` at most.

        With `images`, the bound that so many images like these would give.
        """
        return _upper_bound(self.moments, images or self.images, risk)

    def __str__(self) -> str:
        mark = "~" if self.estimated else ""
        return f"{mark}{self.points:.2f} [{self.low:.2f}, {self.high:.2f}]"


def _upper_bound(moments: tuple[float, ...], count: int, risk: float, worst: float = 1) -> float:
    size = count + 1
    mean, square, cube = ((count * moments[i] + worst ** (i + 1)) / size for i in range(3))
    variance = (square - mean**2) / (size + 1)
    third = 2 * (cube - 3 * mean * square + 2 * mean**3) / ((size + 1) * (size + 2))
    if variance <= 0:
        return 100 * mean
    # Cornish and Fisher's correction for skew, where it widens the bound.
    z = NormalDist().inv_cdf(1 - risk)
    return 100 * min(
        worst, mean + z * math.sqrt(variance) + (z**2 - 1) / 6 * max(third, 0) / variance
    )
