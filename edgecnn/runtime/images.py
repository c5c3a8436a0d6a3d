"""Any picture to an upright, opaque, 8-bit Pillow image in mode L or RGB."""

from __future__ import annotations

import io
import os
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image, UnidentifiedImageError

from . import png
from .depth import load_eight_bit, narrowed
from .errors import EdgeCNNError, ImageError, check_choice, first_line, missing_extra
from .layout import channels_come_first
from .profiles import to_srgb

ImageLike: TypeAlias = "str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray"
Box: TypeAlias = tuple[float, float, float, float]

# Pillow can open more, but some of its readers start other programs.
_FORMATS = ("PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
MAX_CAMERA_PIXELS = 250_000_000  # JPEG and HEIC
MAX_PIXELS = 89_000_000  # where Pillow starts to warn
MAX_STREAM_BYTES = 256 << 20
_SMALL_FILE = 1 << 16  # bytes; read in one call, and past that as the decoder asks for them
_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_LIGHT_INK = 192  # a drawing with nothing darker than this would vanish on white
# For each EXIF orientation, the turn that undoes it, and those that swap the picture's ends.
_TURNS = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))
_SWAPS_LEFT, _SWAPS_TOP = (2, 3, 6, 7), (3, 4, 7, 8)


class Decoded(NamedTuple):
    """`size` is the upright picture's own.

    If `image` is a reduced decode, the picture fills only its `area`, which ends inside a pixel. An
    RGB one still has its colour `profile` to be applied, which is quicker after the resize.
    """

    image: Image.Image
    size: tuple[int, int]
    area: Box | None = None
    profile: bytes | None = None


def decode(
    source: ImageLike,
    color: str | None = None,
    side: int | None = None,
    ink: bool = False,
    bit_depth: int | None = None,
) -> Decoded:
    """Read `source`, or raise an `ImageError` that names it. The caller's object is unchanged.

    Args:
        source: The picture.
        color: The channel order of a colour array.
        side: Allows a reduced decode, for a resize that leaves both sides at least this long.
        ink: Lay transparency on black, not white, if all that shows is light.
        bit_depth: Of 16-bit samples whose file declares none.
    """
    if isinstance(source, np.ndarray):
        image = _opaque(_from_array(source, color, bit_depth), ink)
        return Decoded(image, image.size)
    try:
        if isinstance(source, Image.Image):
            return _prepared(source, source.size, 1, ink, bit_depth)
        content = _content(source)
        if content and (plain := png.decode_plain(content)):
            return Decoded(_opaque(plain, ink) if plain.mode == "RGBA" else plain, plain.size)
        with open(source, "rb") if content is None else io.BytesIO(content) as file:  # type: ignore[arg-type]  # noqa: PTH123
            return _prepared(*_open(file, side), ink, bit_depth)
    except EdgeCNNError as error:
        raise ImageError(f"{image_name(source)}: {error}") from error
    except UnidentifiedImageError as error:
        raise ImageError(f"{image_name(source)}: not an image in a supported format") from error
    except Exception as error:  # Pillow's readers raise many types for a damaged file
        raise ImageError(f"{image_name(source)}: {first_line(error)}") from error


def image_name(source: object) -> str:
    """What to call `source` in a message."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return str(getattr(source, "name", None) or getattr(source, "filename", None) or "the image")


def _content(source: object) -> bytes | None:
    """All the bytes of `source`, or None if it is the path of a large file."""
    if isinstance(source, (str, os.PathLike)):
        descriptor = os.open(source, _READING)  # `open` takes as long as a small file's decode
        try:
            content = os.read(descriptor, _SMALL_FILE)
            return content if len(content) < _SMALL_FILE else None
        finally:
            os.close(descriptor)
    if isinstance(source, io.TextIOBase):
        raise ValueError("it is open as text; open it with mode 'rb'")
    if hasattr(source, "read"):
        source = read_stream(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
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


def _open(file: IO[bytes], side: int | None) -> tuple[Image.Image, tuple[int, int], int]:
    """The image, the picture's full size, and how many times smaller the image is."""
    head = file.read(32)
    file.seek(0)
    if not head:
        raise ValueError("it is empty")
    if head.startswith(b"\xff\xd8\xff"):
        from .jpeg import load_reduced
        from .jpeg_header import Jpeg

        whole = _within(Jpeg(file), MAX_CAMERA_PIXELS)
        image, scale = load_reduced(file, whole, side) if side else (whole, 1)
        return image, whole.size, scale
    if head[4:8] == b"ftyp" and any(brand in head for brand in _HEIC_BRANDS):
        try:
            from pillow_heif import open_heif  # registering it with Pillow would be global too
        except ImportError as error:
            raise missing_extra("The HEIC decoder", "heic") from error
        image = _within(open_heif(file), MAX_CAMERA_PIXELS).to_pillow()
    else:
        image = _within(Image.open(file, formats=_FORMATS), MAX_PIXELS)
    return image, image.size, 1


def _within(image: Any, limit: int) -> Any:
    width, height = image.size
    if width * height > limit:
        raise ValueError(f"{width} x {height} is over this format's limit of {limit:,} pixels")
    return image


def _prepared(
    stored: Image.Image, size: tuple[int, int], scale: int, ink: bool, bit_depth: int | None
) -> Decoded:
    if not all(size):
        raise ValueError("it has no pixels")
    image = load_eight_bit(stored, bit_depth)
    stored.load()  # a TIFF turns itself as it loads, and then drops its orientation
    bare = stored.format == "PNG" and not stored.info  # for a tiny one, the search is costly
    orientation: Any = None if bare else stored.getexif().get(0x0112)
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])
        size = size[::-1] if orientation > 4 else size
    image, profile = _opaque(image, ink), stored.info.get("icc_profile")
    if scale == 1:
        return Decoded(to_srgb(image, profile), image.size)
    width, height = (side / scale for side in size)
    left = image.width - width if orientation in _SWAPS_LEFT else 0
    top = image.height - height if orientation in _SWAPS_TOP else 0
    area = left, top, left + width, top + height
    if image.mode == "RGB":
        return Decoded(image, size, area, profile)
    return Decoded(to_srgb(image, profile), size, area)


def _from_array(array: np.ndarray, color: str | None, bit_depth: int | None) -> Image.Image:
    if array.dtype not in (np.uint8, np.uint16):
        raise ImageError(f"got a {array.dtype} array: pass uint8 pixels from 0 to 255")
    shape = array.shape
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and shape[2] <= 4)):
        is_planar = array.ndim == 3 and channels_come_first(shape)
        advice = "; array.transpose(1, 2, 0) moves them there" if is_planar else ""
        raise ImageError(
            f"got an array of shape {shape}: pass one image as [height, width] or "
            f"[height, width, channels], with the channels last{advice}"
        )
    if array.dtype == np.uint16:
        array = narrowed(array, bit_depth)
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


def _opaque(image: Image.Image, ink: bool) -> Image.Image:
    """In mode L, RGB or CMYK, which are those that a colour profile can be for."""
    if not image.has_transparency_data:
        return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")
    mode = "L" if image.mode in ("L", "LA") else "RGB"
    image = image.convert("RGBA")
    if not image.getbbox():  # nothing shows: screen grabs and cameras leave the channel unused
        return image.convert(mode)
    paper = Image.new("RGB", image.size, "white")
    paper.paste(image, mask=image)
    if ink and np.asarray(paper.convert("L")).min() >= _LIGHT_INK:
        paper = Image.new("RGB", image.size, "black")
        paper.paste(image, mask=image)
    return paper.convert(mode)
