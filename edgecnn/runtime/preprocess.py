"""A picture to the network's pixels. Training, calibration and prediction all come through here."""

from __future__ import annotations

import numpy as np
from PIL import Image

from .card import Preprocessing
from .digits import normalize_digit
from .errors import ImageError
from .images import Decoded, ImageLike, decode, image_name
from .paper import lift_ink
from .profiles import to_srgb
from .resample import SMOOTH, resample

_DIGIT_SIDE = 256  # a digit may fill only a small part of its photo


def preprocess(
    source: ImageLike, rule: Preprocessing, color: str | None = None, bit_depth: int | None = None
) -> np.ndarray:
    """Decode, resize and crop one picture to uint8 ``[height, width, channels]``, RGB or grey."""
    decoded = decode_for(source, rule, color, bit_depth)
    try:
        return resize(decoded, rule)
    except ImageError as error:
        raise ImageError(f"{image_name(source)}: {error}") from error


def decode_for(
    source: ImageLike, rule: Preprocessing, color: str | None = None, bit_depth: int | None = None
) -> Decoded:
    """Decode no more pixels than the resize needs. Without antialiasing, it needs them all."""
    side = _DIGIT_SIDE if rule.digit else rule.shorter_side or max(rule.height, rule.width)
    is_smooth = rule.interpolation in SMOOTH
    return decode(
        source, color, side if is_smooth else None, rule.digit, bit_depth or rule.bit_depth
    )


def resize(decoded: Decoded, rule: Preprocessing) -> np.ndarray:
    image, profile = decoded.image, decoded.profile
    if image.mode != "L" and rule.channels == 1 and (rule.digit or not profile):
        decoded = decoded._replace(image=(image := image.convert("L")))
    if rule.digit:
        return normalize_digit(lift_ink(image))[..., None]
    if rule.shorter_side or decoded.size != (rule.width, rule.height):
        image = _cropped(decoded, rule) if rule.pad is None else _fitted(decoded, rule)
    image, mode = to_srgb(image, profile), "L" if rule.channels == 1 else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    if rule.pad is not None:
        canvas = Image.new(mode, (rule.width, rule.height), (rule.pad,) * rule.channels)
        canvas.paste(image, ((rule.width - image.width) // 2, (rule.height - image.height) // 2))
        image = canvas
    return np.ndarray(rule.shape, np.uint8, image.tobytes())


def _cropped(decoded: Decoded, rule: Preprocessing) -> Image.Image:
    wide, high = rule.width, rule.height
    if rule.shorter_side:  # rounded as torchvision rounds
        sides = (1, 1) if rule.squash else decoded.size
        wide, high = (side * rule.shorter_side // min(sides) for side in sides)
    rounded = int if rule.crop_rounding == "down" else round
    left, top = rounded((wide - rule.width) / 2), rounded((high - rule.height) / 2)
    window = left, top, left + rule.width, top + rule.height
    return resample(decoded, (wide, high), window, rule.interpolation)


def _fitted(decoded: Decoded, rule: Preprocessing) -> Image.Image:
    """The whole picture, as large as fits into the input."""
    scale = min(rule.width / decoded.size[0], rule.height / decoded.size[1])
    wide, high = (max(1, round(side * scale)) for side in decoded.size)
    return resample(decoded, (wide, high), (0, 0, wide, high), rule.interpolation)


def normalize(pixels: np.ndarray, rule: Preprocessing, channels_first: bool = True) -> np.ndarray:
    """A uint8 NHWC batch as the float32 batch that a network takes: NCHW, or else NHWC."""
    mean, std = np.array([rule.mean, rule.std], np.float32)
    if rule.bgr:
        pixels = pixels[..., ::-1]
    if channels_first:
        pixels, mean, std = pixels.transpose(0, 3, 1, 2), mean[:, None, None], std[:, None, None]
    return (pixels.astype(np.float32, order="C") / 255 - mean) / std
