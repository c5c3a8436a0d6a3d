"""16-bit samples as 8-bit ones. Sensors often fill only the lowest 10, 12 or 14 of those bits."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from PIL import Image

from . import png
from .errors import ImageError

_WHITE = 65535
_DARKEST = 1 << 14  # a real 16-bit picture has something brighter than a quarter of white
_BITS_PER_SAMPLE, _MAX_SAMPLE_VALUES = 258, (281, 341)  # TIFF's tags
# Pillow keeps the high byte of each colour sample. Told the other byte order, it keeps the low one.
_OTHER_ORDER = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B"}


def load_eight_bit(image: Image.Image, bit_depth: int | None) -> Image.Image:
    """Load `image`, and give it with 8 bits a sample. `bit_depth` is for one that declares none."""
    if image.mode == "F":
        raise ImageError("its pixels are floats of unknown range: save it with 8 or 16 bits")
    is_grey, tiles = image.mode.startswith("I"), getattr(image, "tile", None)
    if not is_grey and not (tiles and _is_wide(tiles[0])):
        image.load()
        return image
    content = _content(image) if tiles else b""
    white = _declared_white(image, content)
    samples = np.asarray(image) if is_grey else _colour_samples(content)
    narrow = Image.fromarray(narrowed(samples, bit_depth, white))
    if "transparency" in image.info:
        is_shown = np.atleast_3d(samples != image.info["transparency"]).any(2)
        narrow.putalpha(Image.fromarray(is_shown))
    return narrow


def narrowed(samples: np.ndarray, bit_depth: int | None, white: int | None = None) -> np.ndarray:
    """Samples as uint8, by the `white` that their file declares, or else by `bit_depth`."""
    colours = samples[..., :3] if samples.ndim == 3 else samples
    peak = int(colours.max())
    if samples.min() < 0 or peak > _WHITE:
        raise ImageError("its pixels have more than 16 bits: save it with 8 or 16")
    # Samples that pass a depth have been stretched from it to 16 bits, as PNG's standard asks.
    fitting = [top for top in (white, bit_depth and (1 << bit_depth) - 1) if top and peak <= top]
    if not fitting and peak < _DARKEST and (colours % 257).any():  # 257 stretches 8 bits to 16
        raise ImageError(
            f"its brightest sample is {peak:,} of 65,535, as in sensor data of fewer bits. Say how "
            "many with --bit-depth, or bit_depth= in Python: 16 if it is really that dark"
        )
    top = fitting[0] if fitting else _WHITE
    return ((np.arange(_WHITE + 1) * 255 + top // 2) // top).clip(max=255).astype(np.uint8)[samples]


def _is_wide(tile: Any) -> bool:
    arguments = _arguments(tile)
    return arguments[-1] == _WHITE if tile[0] == "ppm" else str(arguments[0])[-4:] in _OTHER_ORDER


def _arguments(tile: Any) -> tuple[Any, ...]:
    """A tile is a decoder's name, a box, an offset, and arguments that start with a raw mode."""
    return tile[3] if isinstance(tile[3], tuple) and tile[3] else (tile[3],)


def _retiled(tile: Any, decoder: str, *arguments: Any) -> Any:
    return getattr(tile, "_make", tuple)((decoder, *tile[1:3], arguments))  # named from Pillow 11


def _content(image: Any) -> bytes:
    image.fp.seek(0)
    return image.fp.read()


def _declared_white(image: Any, content: bytes) -> int | None:
    """The greatest sample that the file allows for. Many writers put 65,535 without a thought."""
    whites = []
    if image.format == "PNG":
        whites = [(1 << data[0]) - 1 for kind, data in png.chunks(content) if kind == b"sBIT"]
    elif image.format == "TIFF":
        whites = [int(np.max(image.tag_v2.get(tag, _WHITE))) for tag in _MAX_SAMPLE_VALUES]
        whites.append((1 << image.tag_v2[_BITS_PER_SAMPLE][0]) - 1)
    elif image.format == "PPM" and image.tile and image.tile[0][0] != "raw":
        return None if image.tile[0][3][-1] == _WHITE else _WHITE  # Pillow stretches the rest
    return min((white for white in whites if 0 < white < _WHITE), default=None)


def _colour_samples(content: bytes) -> np.ndarray:
    """All 16 bits of each, from one decode for the high bytes and one for the low."""
    high, low = (Image.open(io.BytesIO(content)) for _ in range(2))
    if high.format == "PPM":
        raw = [_retiled(high.tile[0], "raw", "RGB;16B")]
        high.tile, low.tile = raw, raw.copy()
    mode = _arguments(low.tile[0])[0]
    has_one_band = mode == "LA;16B"  # it has no other order, but as RGBA its green is the low byte
    other = "RGBA" if has_one_band else mode[:-4] + _OTHER_ORDER[mode[-4:]]
    low.tile = [_retiled(tile, tile[0], other, *_arguments(tile)[1:]) for tile in low.tile]
    low_bytes = np.asarray(low)[..., [1, 1, 1, 3]] if has_one_band else np.asarray(low)
    return np.asarray(high).astype(np.uint16) << 8 | low_bytes
