"""Embedded colour profiles. Networks are given sRGB, and phones save Display P3."""

from __future__ import annotations

import io
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from PIL import Image

_LEVELS = range(0, 256, 51)  # 216 colours show whether a profile is only sRGB by another name


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """A picture in mode L, RGB or CMYK, converted from its `profile` to mode L or RGB."""
    if conversion := transform(profile, image.mode):
        return conversion.apply(image)
    return image.convert("RGB") if image.mode == "CMYK" else image


def transform(profile: object, mode: str) -> Any:
    """None if it would change nothing. As in browsers, so does a profile that cannot be used."""
    return _built(profile, mode) if isinstance(profile, bytes) else None


@lru_cache(16)
def _built(profile: bytes, mode: str) -> Any:
    from PIL import ImageCms  # most pictures have no profile, and need not wait for this

    try:
        source, srgb = io.BytesIO(profile), ImageCms.createProfile("sRGB")
        built = ImageCms.buildTransform(source, srgb, mode, "RGB")
    except ImageCms.PyCMSError:  # damaged, or left over from when a grey picture had colours
        return None
    colours = Image.fromarray(np.array([list(product(_LEVELS, repeat=3))], np.uint8)).convert(mode)
    change = np.asarray(built.apply(colours), int) - np.asarray(colours.convert("RGB"))
    return built if np.abs(change).max() > 1 else None
