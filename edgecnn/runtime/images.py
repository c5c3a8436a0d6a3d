"""Any picture to an upright, opaque, 8-bit Pillow image in mode L or RGB."""

from __future__ import annotations

import io
import os
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from .errors import ImageError, check_choice, first_line

ImageLike: TypeAlias = "str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray"

# Pillow can open more, but some of its readers start other programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")


def decode(source: ImageLike, color: str | None = None) -> Image.Image:
    """Read `source`, or raise an `ImageError` that names it. The caller's object is unchanged."""
    if isinstance(source, np.ndarray):
        return _opaque(_from_array(source, color))
    try:
        with ExitStack() as stack:
            image = source if isinstance(source, Image.Image) else _open(source, stack)
            image.load()
            return _opaque(_eight_bit(ImageOps.exif_transpose(image)))
    except ImageError:
        raise
    except UnidentifiedImageError as error:
        raise ImageError(f"{_name(source)}: not an image ({', '.join(FORMATS)})") from error
    except Exception as error:  # Pillow's readers raise many types for a damaged file
        raise ImageError(f"{_name(source)}: {first_line(error)}") from error


def _name(source: object) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return str(getattr(source, "name", None) or getattr(source, "filename", None) or "the image")


def _open(source: object, stack: ExitStack) -> Image.Image:
    file: IO[bytes]
    if isinstance(source, str | os.PathLike):
        file = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
    elif isinstance(source, bytes | bytearray | memoryview):
        file = io.BytesIO(source)
    elif hasattr(source, "read"):
        file = io.BytesIO(source.read())
    else:
        raise ImageError(
            f"cannot read a {type(source).__name__} as an image: pass a path, bytes, an open file, "
            "a PIL image or a uint8 array"
        )
    return Image.open(file, formats=FORMATS)


def _from_array(array: np.ndarray, color: str | None) -> Image.Image:
    if array.dtype != np.uint8:
        raise ImageError(f"got a {array.dtype} array: pass uint8 pixels from 0 to 255")
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ImageError(
            f"got an array of shape {array.shape}: pass one image as [height, width] or "
            "[height, width, channels], with 1, 3 or 4 channels last"
        )
    if array.ndim == 2:
        return Image.fromarray(array)
    if color is None:
        raise ImageError(
            "a colour array needs its channel order: pass color='rgb', or color='bgr' for OpenCV"
        )
    check_choice("color", color, ("rgb", "bgr"))
    alpha = "A" if array.shape[2] == 4 else ""
    pixels = np.ascontiguousarray(array).data
    return Image.frombytes("RGB" + alpha, array.shape[1::-1], pixels, "raw", color.upper() + alpha)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale 16-bit grey down, where Pillow's own conversion would clip it to white."""
    if image.mode == "F":
        raise ValueError("its pixels are floats of unknown range: save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        wide = np.asarray(image).astype(np.int32)
        if wide.min() < 0 or wide.max() > 65535:
            raise ValueError("its pixels have more than 16 bits: save it with 8 or 16")
        return Image.fromarray(((wide + 128) // 257).astype(np.uint8))
    return image


def _opaque(image: Image.Image) -> Image.Image:
    """Lay a transparent picture on white, as viewers do."""
    if image.has_transparency_data:
        image = image.convert("RGBA")
        paper = Image.new("RGB", image.size, "white")
        paper.paste(image, mask=image)
        return paper
    return image if image.mode in ("L", "RGB") else image.convert("RGB")
