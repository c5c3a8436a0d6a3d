"""Images to report on, and stand-ins for pictures that the public data sets lack."""

import io
from functools import cache

import numpy as np
from PIL import Image, ImageChops

from edgecnn.data.classes import match_classes
from edgecnn.data.load import load_data


def labelled(data, card):
    """The whole test split, or else validation, or else all, as the data set publishes it."""
    return match_classes(load_data(data).first("test", "val", "train"), card)


@cache
def _grain(size):
    noise = np.random.default_rng(0).normal(128, 5, size[::-1]).astype(np.uint8)
    return Image.fromarray(noise).convert("RGB")


def as_phone_photo(path, size=(4000, 3000)):
    """A JPEG of 12 megapixels: the photo enlarged, with grain that makes it as costly to decode."""
    with Image.open(path) as image:
        large = image.convert("RGB").resize(size, Image.Resampling.BICUBIC)
    with io.BytesIO() as content:
        ImageChops.add(large, _grain(size), offset=-128).save(content, "JPEG", quality=92)
        return content.getvalue()
