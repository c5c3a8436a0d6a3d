"""The range of each channel of one tensor, chosen by the error that it would cause.

A narrow range rounds finely, but new images overshoot it. That is mostly so in late layers, where
a channel may fire only for a class that calibration never saw. So several ways to leave room are
tried, and each is charged for its rounding, and for what it would clip of the one image that
stretches each channel most, had it not seen that image.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

LEVELS = 255
# Room beyond the largest value seen, in multiples of its lead over a typical high value.
_HEADROOMS = (0, 0.2, 0.6, 1.5)
_TYPICAL = 0.05  # a typical high value is one that this share of the images exceed
# A channel whose rounding causes little error gets a wider range, until it causes this share of
# what the average channel does, in root mean square.
_FLOORS = (0.15, 0.5, 1.5, 4)
# Clipping hits several neighbouring values, and the very ones that decide the answer. Weights
# from 8 to 25 gave the least error on four ImageNet networks.
_CLIPPING_WEIGHT = 20
# Those that are tried: closely spaced near the ends, where one more level is a large share.
_ZERO_POINTS = np.array([1, 2, 3, 4, 6, 8, 12, *range(16, LEVELS, 8), 250, 254])
_SMALLEST_STEP = 1e-12  # for a tensor that is always 0


@dataclass(frozen=True)
class Steps:
    """Channel c holds ``(level - zero) * sizes[c]``, for levels from 0 to 255."""

    sizes: np.ndarray
    zero: int

    @property
    def lows(self) -> np.ndarray:
        return -self.zero * self.sizes

    @property
    def highs(self) -> np.ndarray:
        return (LEVELS - self.zero) * self.sizes

    def noise(self, importance: np.ndarray) -> float:
        """Rounding to steps of size s errs by s * s / 12 in the mean square."""
        return float((importance * self.sizes**2).sum() / 12)


def choose_steps(
    lows: np.ndarray,
    highs: np.ndarray,
    importance: np.ndarray,
    positions: int,
    limits: tuple[float, float] = (-math.inf, math.inf),
) -> Steps:
    """The best steps for a tensor with these extremes, which are ``[images, channels]``.

    Values outside `limits` cannot occur, or make no difference to what reads them.
    """
    # How far each image reaches below and above 0, the farthest first.
    bounds = np.array([-limits[0], limits[1]])[:, None]
    reach = np.clip(np.array([-lows, highs], float).transpose(1, 0, 2), 0, bounds)
    reach = -np.sort(-reach, axis=0)
    if len(reach) == 1:  # one image says nothing of how images differ
        reach = np.concatenate([reach, reach / 2])
    images = len(reach)
    typical = reach[min(max(round(_TYPICAL * images), 2), images - 1)]

    def steps_from(farthest: np.ndarray, headroom: float, floor: float) -> Steps:
        below, above = np.minimum(farthest + headroom * (farthest - typical), bounds)
        return _covering(below, above, importance, floor)

    def error(choice: tuple[float, float]) -> float:
        without = steps_from(reach[1], *choice)
        clipped = np.maximum(reach[0] - [-without.lows, without.highs], 0)
        clipping = (importance * clipped**2).sum() / (images * positions)
        return steps_from(reach[0], *choice).noise(importance) + _CLIPPING_WEIGHT * clipping

    return steps_from(reach[0], *min(product(_HEADROOMS, _FLOORS), key=error))


def covering(low: float, high: float) -> tuple[float, int]:
    """The finest step, and its zero point, that covers this range and 0."""
    zeros = np.arange(LEVELS + 1)
    sizes = _sizes(np.array([max(-low, 0)]), np.array([max(high, 0)]), zeros)[:, 0]
    return float(sizes.min()), int(sizes.argmin())


def _covering(below: np.ndarray, above: np.ndarray, importance: np.ndarray, floor: float) -> Steps:
    """The steps with the least noise that reach so far, with one zero point for all channels."""
    zeros = _ZERO_POINTS if below.any() else np.array([0])
    sizes = _sizes(below, above, zeros)
    affordable = floor * np.sqrt((importance * sizes**2).mean(1, keepdims=True) / importance)
    sizes = np.maximum(sizes, np.minimum(affordable, sizes.max(1, keepdims=True)))
    best = (importance * sizes**2).sum(1).argmin()
    return Steps(sizes[best], int(zeros[best]))


def _sizes(below: np.ndarray, above: np.ndarray, zeros: np.ndarray) -> np.ndarray:
    """``[zero points, channels]``. A side with no levels makes any reach there very costly."""
    under, over = (np.maximum(count, _SMALLEST_STEP)[:, None] for count in (zeros, LEVELS - zeros))
    return np.maximum(np.maximum(below / under, above / over), _SMALLEST_STEP)
