"""A picture to the network's pixels. Training, calibration and prediction all come through here."""

from __future__ import annotations

import numpy as np
from PIL import Image

from .card import Preprocessing
from .digits import normalize_digit
from .images import Decoded, ImageLike, decode

_FEWEST_DECODED = 320  # a digit may fill only a small part of its photo
_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


def preprocess(source: ImageLike, rule: Preprocessing, color: str | None = None) -> np.ndarray:
    """Decode, resize and crop one picture to uint8 ``[height, width, channels]``."""
    return resize(decode_for(source, rule, color), rule)


def decode_for(source: ImageLike, rule: Preprocessing, color: str | None = None) -> Decoded:
    """Decode with enough pixels to spare for the resize to smooth as it would at full size."""
    side = max(_FEWEST_DECODED, 1.4 * (rule.shorter_side or max(rule.height, rule.width)))
    return decode(source, color, int(side), ink=rule.digit)


def resize(decoded: Decoded, rule: Preprocessing) -> np.ndarray:
    image, (width, height) = decoded
    if rule.channels == 1 and image.mode != "L":
        image = image.convert("L")
    if rule.digit:
        return normalize_digit(image)[..., None]
    left, top, right, bottom = _crop_box(width, height, rule)
    if image.size != decoded.size:
        left, right = (x / width * image.width for x in (left, right))
        top, bottom = (y / height * image.height for y in (top, bottom))
    size = rule.width, rule.height
    image = image.resize(size, _FILTERS[rule.interpolation], (left, top, right, bottom))
    if rule.channels == 3 and image.mode == "L":
        image = image.convert("RGB")
    return np.asarray(image).reshape(rule.shape)


def _crop_box(width: int, height: int, rule: Preprocessing) -> tuple[float, float, float, float]:
    """The part of the picture that survives a resize and a centre crop, rounded as torchvision's.

    Resampling only this box gives the same pixels without making those that the crop would drop.
    """
    if rule.shorter_side is None:
        return 0, 0, width, height
    wide, high = (side * rule.shorter_side // min(width, height) for side in (width, height))
    left, top = round((wide - rule.width) / 2), round((high - rule.height) / 2)
    return (
        left * width / wide,
        top * height / high,
        (left + rule.width) * width / wide,
        (top + rule.height) * height / high,
    )


def normalize(pixels: np.ndarray, rule: Preprocessing) -> np.ndarray:
    """A uint8 NHWC batch as the float32 NCHW batch that a PyTorch network takes."""
    mean, std = np.array([rule.mean, rule.std], np.float32)[:, :, None, None]
    return (pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255 - mean) / std
