"""Resizing as Pillow does it, with antialiasing, or as OpenCV does, without."""

from __future__ import annotations

import numpy as np
from PIL import Image

from .images import Decoded

Window = tuple[int, int, int, int]
SMOOTH = ("bilinear", "bicubic", "lanczos")
_MOST_RESIZED = 16_000_000  # pixels; a thin strip would grow far past this before its crop
_CUBIC = -0.75  # OpenCV's and PyTorch's parameter, where Pillow's is -0.5


def resample(decoded: Decoded, size: tuple[int, int], window: Window, method: str) -> Image.Image:
    """The `window` of the picture, were it resized to `size`."""
    image, (left, top, right, bottom) = decoded.image, window
    kept = right - left, bottom - top
    if image.size == size and decoded.area is None:
        return image if size == kept else image.crop(window)
    if method.startswith("opencv"):
        return _sampled(image, size, window, method)
    pillows = Image.Resampling[method.upper()]
    if method != "bilinear" and decoded.area is None and size[0] * size[1] <= _MOST_RESIZED:
        # Overshoot is clipped between Pillow's two passes, whose order follows the sizes.
        return image.resize(size, pillows).crop(window)
    # The same pixels, without making those that the crop would drop.
    x0, y0, x1, y1 = decoded.area or (0, 0, *image.size)
    x0, x1 = (x0 + edge * (x1 - x0) / size[0] for edge in (left, right))
    y0, y1 = (y0 + edge * (y1 - y0) / size[1] for edge in (top, bottom))
    return image.resize(kept, pillows, (x0, y0, x1, y1))


def _sampled(image: Image.Image, size: tuple[int, int], window: Window, method: str) -> Image.Image:
    left, top, right, bottom = window
    rows, row_weights = _taps(np.arange(top, bottom), image.height, size[1], method)
    columns, column_weights = _taps(np.arange(left, right), image.width, size[0], method)
    pixels = np.asarray(image).reshape(image.height, image.width, -1)
    total = np.zeros((bottom - top, right - left, pixels.shape[2]))
    for row, row_weight in zip(rows, row_weights, strict=True):
        lines = pixels.take(row, 0)
        for column, column_weight in zip(columns, column_weights, strict=True):
            total += np.outer(row_weight, column_weight)[..., None] * lines.take(column, 1)
    rounded = (total + 0.5).clip(0, 255).astype(np.uint8)
    return Image.fromarray(rounded[..., 0] if image.mode == "L" else rounded)


def _taps(places: np.ndarray, had: int, made: int, method: str) -> tuple[np.ndarray, np.ndarray]:
    """The pixels that each of `places` is made from, and their weights, as ``[taps, places]``."""
    step = 1 / (made / had)  # rounded as OpenCV rounds it
    if method == "opencv-nearest":
        return np.minimum((places * step).astype(int), had - 1)[None], np.ones((1, len(places)))
    centres, reach = (places + 0.5) * step - 0.5, 2 if method == "opencv-cubic" else 1
    taps = np.floor(centres).astype(int) + np.arange(1 - reach, 1 + reach)[:, None]
    x = np.abs(taps - centres)
    near, far = ((_CUBIC + 2) * x - (_CUBIC + 3)) * x * x + 1, _CUBIC * (((x - 5) * x + 8) * x - 4)
    return taps.clip(0, had - 1), 1 - x if reach == 1 else np.where(x < 1, near, far)
