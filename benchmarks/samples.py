"""Images to report on, and stand-ins for pictures that the public data sets lack."""

import sys
from functools import cache
from itertools import cycle, product
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops

from edgecnn.data.classes import match_classes
from edgecnn.data.load import load_data

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.helpers import display_p3, encoded, in_display_p3

_TILE = 200  # pixels, which every small photo covers


def labelled(data, card):
    """The whole test split, or else validation, or else all, as the data set publishes it."""
    return match_classes(load_data(data).first("test", "val", "train"), card)


@cache
def _grain(size):
    noise = np.random.default_rng(0).normal(128, 5, size[::-1]).astype(np.uint8)
    return Image.fromarray(noise).convert("RGB")


def as_phone_photo(path, size=(4032, 3024), p3=False):
    """A JPEG of 12 megapixels: the photo enlarged, with grain that makes it as costly to decode."""
    with Image.open(path) as image:
        large = image.convert("RGB").resize(size, Image.Resampling.BICUBIC)
    return _as_jpeg(ImageChops.add(large, _grain(size), offset=-128), p3)


def as_mosaic(paths, size, zoom, p3=False):
    """A JPEG with fine detail all over: small photos side by side, each enlarged by `zoom`."""
    width, height = (side // zoom for side in size)
    mosaic, photos = Image.new("RGB", (width, height)), cycle(paths)
    for corner in product(range(0, width, _TILE), range(0, height, _TILE)):
        with Image.open(next(photos)) as image:
            mosaic.paste(image.convert("RGB"), corner)
    return _as_jpeg(mosaic.resize(size, Image.Resampling.BICUBIC), p3)


def _as_jpeg(image, p3):
    if p3:
        return encoded(in_display_p3(image), "JPEG", quality=92, icc_profile=display_p3())
    return encoded(image, "JPEG", quality=92)
