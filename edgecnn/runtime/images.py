"""Any picture to an upright, opaque, 8-bit Pillow image in mode L or RGB."""

from __future__ import annotations

import io
import os
from contextlib import ExitStack
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image, UnidentifiedImageError

from .errors import EdgeCNNError, ImageError, check_choice, first_line, missing_extra
from .layout import channels_come_first

ImageLike: TypeAlias = "str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray"

# Pillow can open more, but some of its readers start other programs.
_FORMATS = ("PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
MAX_CAMERA_PIXELS = 250_000_000  # JPEG and HEIC
MAX_PIXELS = 89_000_000  # where Pillow starts to warn
MAX_STREAM_BYTES = 256 << 20
_LARGE_JPEG = 2_000_000  # pixels; under this, a full decode is quick enough
_LIGHT_INK = 192  # a drawing with nothing darker than this would vanish on white
_TURNS = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))


class Decoded(NamedTuple):
    """`size` is the upright picture's own; `image` may be a reduced decode of it."""

    image: Image.Image
    size: tuple[int, int]


def decode(source: ImageLike, color: str | None, side: int, *, ink: bool = False) -> Decoded:
    """Read `source`, or raise an `ImageError` that names it. The caller's object is unchanged.

    A large JPEG is decoded at 1/2, 1/4 or 1/8 scale, as far as both sides stay at least `side`.
    Transparency is laid on white, or with `ink` on black if all that shows is light.
    """
    if isinstance(source, np.ndarray):
        image = _opaque(_from_array(source, color), ink)
        return Decoded(image, image.size)
    try:
        with ExitStack() as stack:
            image = source if isinstance(source, Image.Image) else _open(source, stack)
            size = image.size
            if not all(size):
                raise ValueError("it has no pixels")
            if image is not source and size[0] * size[1] >= _LARGE_JPEG:
                image.draft(None, (side, side))
            reduced = image.size != size
            image.load()
            bare = image.format == "PNG" and not image.info  # for a tiny one, the search is costly
            orientation: Any = None if bare else image.getexif().get(0x0112)
            if orientation in _TURNS:
                image = image.transpose(_TURNS[orientation])
                size = size[::-1] if orientation > 4 else size
            return Decoded(_opaque(_eight_bit(image), ink), size if reduced else image.size)
    except EdgeCNNError as error:
        raise ImageError(f"{_name(source)}: {error}") from error
    except UnidentifiedImageError as error:
        raise ImageError(f"{_name(source)}: not an image in a supported format") from error
    except Exception as error:  # Pillow's readers raise many types for a damaged file
        raise ImageError(f"{_name(source)}: {first_line(error)}") from error


def _name(source: object) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return str(getattr(source, "name", None) or getattr(source, "filename", None) or "the image")


def _open(source: object, stack: ExitStack) -> Image.Image:
    file = _as_file(source, stack)
    head = file.read(32)
    file.seek(0)
    if not head:
        raise ValueError("it is empty")
    if head.startswith(b"\xff\xd8\xff"):
        # Image.open would refuse a phone's 200 megapixels, and its limit is a global setting.
        from PIL.JpegImagePlugin import JpegImageFile

        return _within(JpegImageFile(file), MAX_CAMERA_PIXELS)
    if head[4:8] == b"ftyp" and any(brand in head for brand in _HEIC_BRANDS):
        try:
            from pillow_heif import open_heif  # registering it with Pillow would be global too
        except ImportError as error:
            raise missing_extra("The HEIC decoder", "heic") from error
        return _within(open_heif(file), MAX_CAMERA_PIXELS).to_pillow()
    return _within(Image.open(file, formats=_FORMATS), MAX_PIXELS)


def _within(image: Any, limit: int) -> Any:
    width, height = image.size
    if width * height > limit:
        raise ValueError(f"{width} x {height} is over this format's limit of {limit:,} pixels")
    return image


def _as_file(source: object, stack: ExitStack) -> IO[bytes]:
    if isinstance(source, str | os.PathLike):
        return stack.enter_context(open(source, "rb"))  # noqa: PTH123
    if isinstance(source, io.TextIOBase):
        raise ValueError("it is open as text; open it with mode 'rb'")
    if hasattr(source, "read"):
        source = read_stream(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    raise ValueError(
        f"got a {type(source).__name__}; pass a path, bytes, an open file, a PIL image or a "
        "uint8 array"
    )


def read_stream(stream: Any) -> bytearray:
    """The rest of an open file, up to the limit."""
    content = bytearray()
    while chunk := stream.read(1 << 20):
        content += chunk
        if len(content) > MAX_STREAM_BYTES:
            raise ImageError("a stream may have 256 MiB at most")
    return content


def _from_array(array: np.ndarray, color: str | None) -> Image.Image:
    if array.dtype != np.uint8:
        raise ImageError(f"got a {array.dtype} array: pass uint8 pixels from 0 to 255")
    shape = array.shape
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and shape[2] <= 4)):
        is_planar = array.ndim == 3 and channels_come_first(shape)
        advice = "; array.transpose(1, 2, 0) moves them there" if is_planar else ""
        raise ImageError(
            f"got an array of shape {shape}: pass one image as [height, width] or "
            f"[height, width, channels], with the channels last{advice}"
        )
    if array.ndim == 2 or shape[2] <= 2:
        return Image.fromarray(array[..., 0] if shape[2:] == (1,) else array)
    if color is None:
        raise ImageError(
            "a colour array needs its channel order: pass color='rgb', or color='bgr' for OpenCV"
        )
    check_choice("color", color, ("rgb", "bgr"))
    alpha = "A" if shape[2] == 4 else ""
    pixels = np.ascontiguousarray(array).data
    return Image.frombytes("RGB" + alpha, shape[1::-1], pixels, "raw", color.upper() + alpha)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale 16-bit grey down, where Pillow's own conversion would clip it to white."""
    if image.mode == "F":
        raise ValueError("its pixels are floats of unknown range: save it with 8 or 16 bits")
    if not image.mode.startswith("I"):
        return image
    wide = np.asarray(image).astype(np.int32)
    if wide.min() < 0 or wide.max() > 65535:
        raise ValueError("its pixels have more than 16 bits: save it with 8 or 16")
    narrow = Image.fromarray(((wide + 128) // 257).astype(np.uint8))
    if "transparency" in image.info:
        narrow.putalpha(Image.fromarray(wide != image.info["transparency"]))
    return narrow


def _opaque(image: Image.Image, ink: bool) -> Image.Image:
    if not image.has_transparency_data:
        return image if image.mode in ("L", "RGB") else image.convert("RGB")
    image = image.convert("RGBA")
    paper = Image.new("RGB", image.size, "white")
    paper.paste(image, mask=image)
    if ink and np.asarray(paper.convert("L")).min() >= _LIGHT_INK:
        paper = Image.new("RGB", image.size, "black")
        paper.paste(image, mask=image)
    return paper
