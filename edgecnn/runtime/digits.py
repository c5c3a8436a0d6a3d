"""MNIST's own normalization: light ink on black, in a 20 px box, centred by mass in 28 x 28."""

from __future__ import annotations

import math

import numpy as np
from PIL import Image

from .errors import ImageError

_BOX, _SIDE = 20, 28
_FAINTEST = 8  # grey levels; anything fainter is blank paper
_GRAIN = 3  # ink stands out by this many times the paper's own median deviation
_NOISE = 8  # and its darkest point by this many, which the grain of a small picture never does
_SURE = 40  # grey levels that are no grain, however uneven the border is
_STRONG = 4  # the box goes around pixels with over a quarter of the strongest ink
_SPECK = 0.004  # the share of the ink that may lie outside the box, on each side
# A picture's product with these is its mass, and that mass's moments about the top and the left.
_MOMENTS = np.vstack([np.ones(_SIDE**2), *np.indices((_SIDE, _SIDE)).reshape(2, -1)]).astype("f")


def normalize_digit(image: Image.Image) -> np.ndarray:
    """A grey picture of one digit on a plain ground, as uint8 ``[28, 28]``."""
    pixels = image.tobytes()
    grey = np.ndarray(image.size[::-1], np.uint8, pixels)
    if (255 in pixels or 254 in pixels) and _is_in_place(image, grey):  # as MNIST's own are
        return grey
    ink = ink_on_plain_paper(grey)
    if not ink.any():
        raise ImageError("it is blank, with no digit to read")
    digit, canvas = _fit_box(ink), np.zeros((3 * _SIDE, 3 * _SIDE), np.uint8)
    top, left = (math.floor(1.5 * _SIDE - _centre(digit.sum(axis)) + 0.5) for axis in (1, 0))
    canvas[top : top + digit.shape[0], left : left + digit.shape[1]] = digit
    return canvas[_SIDE:-_SIDE, _SIDE:-_SIDE].copy()


def _is_in_place(image: Image.Image, grey: np.ndarray) -> bool:
    """Whether light ink on black has its size and place already, which spares most of the time."""
    box = image.getbbox() if grey.shape == (_SIDE, _SIDE) else None
    if box is None or max(box[2] - box[0], box[3] - box[1]) != _BOX:
        return False
    mass, down, across = _MOMENTS.dot(grey.ravel()).tolist()
    return max(abs(down / mass - _SIDE / 2), abs(across / mass - _SIDE / 2)) <= 0.5


def ink_on_plain_paper(grey: np.ndarray) -> np.ndarray:
    """How far each pixel stands out from the paper, which is what most of the border shows."""
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]]).astype(np.int16)
    paper, darkest, peak = _median(border), int(grey.min()), int(grey.max())
    grain = _median(abs(border - paper))  # uneven light shows on the border too
    if peak - paper < paper - darkest:
        grey, paper, peak = 255 - grey, 255 - paper, 255 - darkest
    if peak - paper < max(_FAINTEST, min(_NOISE * grain, _SURE)):
        return np.zeros_like(grey)
    floor = paper + min(_GRAIN * grain, (peak - paper) // 2)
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
