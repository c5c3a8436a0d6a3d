"""A picture to the network's pixels. Training, calibration and prediction all come through here."""

from __future__ import annotations

import numpy as np
from PIL import Image

from .card import Preprocessing
from .digits import normalize_digit
from .images import ImageLike, decode

_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


def preprocess(source: ImageLike, rule: Preprocessing, color: str | None = None) -> np.ndarray:
    """Decode, resize and crop one picture to uint8 ``[height, width, channels]``."""
    image = decode(source, color)
    if rule.channels == 1:
        image = image.convert("L")
    if rule.digit:
        return normalize_digit(image)[..., None]
    image = image.resize(
        (rule.width, rule.height), _FILTERS[rule.interpolation], _crop_box(*image.size, rule)
    )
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
