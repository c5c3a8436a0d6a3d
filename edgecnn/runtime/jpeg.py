"""Large JPEGs at 1/2, 1/4 or 1/8 scale, where that hardly changes the resized picture."""

from __future__ import annotations

from typing import IO

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

_LARGE = 2_000_000  # pixels; under this, a full decode is quick enough
_LEAST_SPARE = 2.8  # decoded pixels across each resized one, which is enough for most photos
# A reduced decode averages squares of pixels, and so moves the fine detail in them. On photos,
# text and noise, the mean error after resizing is about 0.2 * detail / spare ** 1.5 grey levels.
_ERROR_PER_DETAIL, _MOST_ERROR = 0.21, 0.48
_ROWS = 48  # enough to measure the detail on


def load_reduced(file: IO[bytes], image: JpegImageFile, side: int) -> tuple[Image.Image, int]:
    """The picture that is open as `image`, and how many times smaller it was decoded.

    Both of its sides are going to be resized, with antialiasing, to at least `side`.
    """
    width, height = image.size
    for scale in (8, 4, 2) if width * height >= _LARGE else ():
        spare = min(width, height) / scale / side
        if spare >= _LEAST_SPARE:
            file.seek(0)
            reduced = JpegImageFile(file)
            reduced.draft(None, (width // scale, height // scale))
            if _ERROR_PER_DETAIL * _detail(reduced) / spare**1.5 <= _MOST_ERROR:
                return reduced, scale
    return image, 1


def _detail(image: Image.Image) -> float:
    """The mean difference between neighbouring pixels, across or down, whichever is greater."""
    rows = np.asarray(image.resize((image.width, _ROWS), Image.Resampling.NEAREST), np.int16)
    columns = np.asarray(image.resize((_ROWS, image.height), Image.Resampling.NEAREST), np.int16)
    return float(max(np.abs(np.diff(rows, axis=1)).mean(), np.abs(np.diff(columns, axis=0)).mean()))
