"""A picture to the network's pixels. Training, calibration and prediction all come through here."""

from __future__ import annotations

import numpy as np
from PIL import Image

from .card import Preprocessing
from .digits import normalize_digit
from .images import Decoded, ImageLike, decode

_FEWEST_DECODED = 320  # a digit may fill only a small part of its photo
_SPARE_PIXELS = 1.4  # with fewer, a reduced decode would do the smoothing that the resize should
_MOST_RESIZED = 16_000_000  # pixels; a thin strip would grow far past this before its crop
_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


def preprocess(source: ImageLike, rule: Preprocessing, color: str | None = None) -> np.ndarray:
    """Decode, resize and crop one picture to uint8 ``[height, width, channels]``."""
    return resize(decode_for(source, rule, color), rule)


def decode_for(source: ImageLike, rule: Preprocessing, color: str | None = None) -> Decoded:
    """Decode with enough pixels to spare for the resize to smooth as it would at full size."""
    side = max(_FEWEST_DECODED, _SPARE_PIXELS * (rule.shorter_side or max(rule.height, rule.width)))
    return decode(source, color, int(side), ink=rule.digit)


def resize(decoded: Decoded, rule: Preprocessing) -> np.ndarray:
    image, (width, height) = decoded
    if rule.channels == 1 and image.mode != "L":
        image = image.convert("L")
    if rule.digit:
        return normalize_digit(image)[..., None]
    wide, high = rule.width, rule.height
    if rule.shorter_side:  # rounded as torchvision rounds
        wide, high = (side * rule.shorter_side // min(width, height) for side in (width, height))
    left, top = round((wide - rule.width) / 2), round((high - rule.height) / 2)
    box, method = (left, top, left + rule.width, top + rule.height), _FILTERS[rule.interpolation]
    if image.size == (wide, high):
        image = image if image.size == (rule.width, rule.height) else image.crop(box)
    elif rule.interpolation == "bicubic" and wide * high <= _MOST_RESIZED:
        # Bicubic overshoot is clipped between Pillow's two passes, whose order follows the sizes.
        image = image.resize((wide, high), method).crop(box)
    else:  # the same pixels, without making those that the crop would drop
        x, y = (image.width, wide), (image.height, high)
        edges = (edge * had / made for edge, (had, made) in zip(box, (x, y, x, y), strict=True))
        image = image.resize((rule.width, rule.height), method, tuple(edges))  # type: ignore[arg-type]
    if rule.channels == 3 and image.mode == "L":
        image = image.convert("RGB")
    return np.asarray(image).reshape(rule.shape)


def normalize(pixels: np.ndarray, rule: Preprocessing, channels_first: bool = True) -> np.ndarray:
    """A uint8 NHWC batch as the float32 batch that a network takes: NCHW, or else NHWC."""
    mean, std = np.array([rule.mean, rule.std], np.float32)
    if channels_first:
        pixels, mean, std = pixels.transpose(0, 3, 1, 2), mean[:, None, None], std[:, None, None]
    return (pixels.astype(np.float32, order="C") / 255 - mean) / std
