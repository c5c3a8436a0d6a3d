"""MNIST's own normalization: light ink on black, in a 20 px box, centred by mass in 28 x 28."""

from __future__ import annotations

import math

import numpy as np
from PIL import Image

_BOX, _SIDE = 20, 28
_FAINTEST = 8  # grey levels; anything fainter is blank paper
_GRAIN = 3  # ink stands out by this many times the paper's own median deviation
_STRONG = 4  # the box goes around pixels with over a quarter of the strongest ink
_SPECK = 0.004  # the share of the ink that may lie outside the box, on each side


def normalize_digit(image: Image.Image) -> np.ndarray:
    """A grey picture of one digit, in any polarity, size and position, as uint8 ``[28, 28]``."""
    canvas = np.zeros((3 * _SIDE, 3 * _SIDE), np.uint8)
    ink = _ink(np.asarray(image))
    if ink is not None:
        digit = _fit_box(ink)
        top, left = (math.floor(1.5 * _SIDE - _centre(digit.sum(axis)) + 0.5) for axis in (1, 0))
        canvas[top : top + digit.shape[0], left : left + digit.shape[1]] = digit
    return canvas[_SIDE:-_SIDE, _SIDE:-_SIDE].copy()


def _ink(grey: np.ndarray) -> np.ndarray | None:
    """How far each pixel stands out from the paper, which is what most of the border shows."""
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]]).astype(np.int16)
    paper = _median(border)
    if int(grey.max()) - paper < paper - int(grey.min()):
        grey, border, paper = 255 - grey, 255 - border, 255 - paper
    peak = int(grey.max())
    if peak - paper < _FAINTEST:
        return None
    # Grain and uneven light show on the border too.
    floor = paper + min(_GRAIN * _median(abs(border - paper)), (peak - paper) // 2)
    return np.maximum(grey, floor) - np.uint8(floor)


def _fit_box(ink: np.ndarray) -> np.ndarray:
    strong = ink > ink.max() // _STRONG
    (top, bottom), (left, right) = (_extent(np.count_nonzero(strong, axis)) for axis in (1, 0))
    longer = max(bottom - top, right - left)
    if _BOX - 2 <= longer <= _BOX:  # resampling would only blur it; keep its soft edge too
        digit = ink[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1]
    else:
        size = [
            max(1, (2 * _BOX * n + longer) // (2 * longer)) for n in (right - left, bottom - top)
        ]
        box = Image.fromarray(ink[top:bottom, left:right])
        digit = np.asarray(box.resize((size[0], size[1]), Image.Resampling.BICUBIC))
    return digit.astype(np.int32) * 255 // max(int(digit.max()), 1)


def _extent(counts: np.ndarray) -> tuple[int, int]:
    total = counts.cumsum()
    spare = int(_SPECK * total[-1])
    return int(total.searchsorted(spare, "right")), int(total.searchsorted(total[-1] - spare)) + 1


def _centre(mass: np.ndarray) -> float:
    return float(mass @ np.arange(len(mass))) / max(int(mass.sum()), 1)


def _median(values: np.ndarray) -> int:
    return int(np.partition(values, len(values) // 2)[len(values) // 2])
