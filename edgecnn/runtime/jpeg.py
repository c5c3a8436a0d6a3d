"""Large JPEGs at 1/2, 1/4 or 1/8 scale, where that hardly changes the resized picture."""

from __future__ import annotations

from typing import IO

import numpy as np
from PIL import Image

from .jpeg_header import Jpeg
from .profiles import transform

_LARGE = 2_000_000  # pixels; under this, a full decode is quick enough
_LEAST_SPARE = 2.8  # decoded pixels across each resized one, which is enough for most photos
# A reduced decode averages squares of pixels, and so moves the fine detail in them. On photos,
# text and noise, the mean error after resizing is about 0.19 * detail / spare ** 1.5 grey levels.
_ERROR_PER_DETAIL, _MOST_ERROR = 0.19, 0.49
_PROFILE_ERROR = 0.15  # what converting the colours after the resize adds to that
_ROWS = 48  # enough to measure the detail on


def load_reduced(file: IO[bytes], image: Jpeg, side: int) -> tuple[Image.Image, int]:
    """The picture that is open as `image`, and how many times smaller it was decoded.

    Both of its sides are going to be resized, with antialiasing, to at least `side`.
    """
    width, height = image.size
    if width * height < _LARGE:
        return image, 1
    allowed = _MOST_ERROR - (
        _PROFILE_ERROR if transform(image.info.get("icc_profile"), "RGB") else 0
    )
    for scale in (8, 4, 2):
        spare = min(width, height) / scale / side
        if spare >= _LEAST_SPARE:
            file.seek(0)
            reduced = Jpeg(file)
            reduced.draft(None, (width // scale, height // scale))
            if _ERROR_PER_DETAIL * _detail(reduced) / spare**1.5 <= allowed:
                return reduced, scale
    return image, 1


def _detail(image: Image.Image) -> float:
    """The mean difference between neighbouring pixels, across and down."""
    rows = np.asarray(image.resize((image.width, _ROWS), Image.Resampling.NEAREST), np.int16)
    columns = np.asarray(image.resize((_ROWS, image.height), Image.Resampling.NEAREST), np.int16)
    return float(np.abs(np.diff(rows, axis=1)).mean() + np.abs(np.diff(columns, axis=0)).mean()) / 2
