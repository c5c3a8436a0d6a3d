"""What a data set's pictures are like, from a few of them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from ..runtime.images import decode
from .dataset import Dataset
from .pixels import for_each_image
from .split import favouring_rare

_PICTURES = 200  # enough to meet colour, even if only one class in a hundred has it
_DECODED_SIDE = 256  # about what training decodes, so that it takes as long
_GREY_LEVELS = 2  # between channels; JPEG leaves this much in a grey picture


@dataclass(frozen=True)
class Survey:
    """`side` is that of a square with a typical picture's pixels. It takes `seconds` to read."""

    side: float
    is_grey: bool
    seconds: float


def survey(dataset: Dataset, bit_depth: int | None = None) -> Survey:
    images = dataset.images[favouring_rare(dataset.strata)[:_PICTURES]]
    sides, colours, seconds = np.empty((3, len(images)))

    def read(index: int) -> None:
        start = perf_counter()
        decoded = decode(images[index], "rgb", _DECODED_SIDE, bit_depth=bit_depth)
        seconds[index], sides[index] = perf_counter() - start, math.sqrt(math.prod(decoded.size))
        planes = np.atleast_3d(np.asarray(decoded.image, np.int16))
        colours[index] = np.abs(planes - planes[..., :1]).max()

    for_each_image(read, len(images), dataset.on_disk)
    is_grey = bool(colours.max() <= _GREY_LEVELS)
    return Survey(float(np.median(sides)), is_grey, float(np.median(seconds)))
