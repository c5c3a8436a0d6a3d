"""A PNG's chunks: the one that Pillow passes over, and a short cut for small, plain files."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from functools import lru_cache

from PIL import Image

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER_END = 33  # the signature and the IHDR chunk
_CHUNK_START = struct.Struct(">I4s")
_MODES = {0: "L", 2: "RGB", 6: "RGBA"}
_PLAIN = (b"pHYs", b"sRGB", b"gAMA", b"cHRM", b"tIME", b"bKGD")  # none changes what is read
_MOST_PIXELS = 256 * 256  # past this, opening it in the usual way costs nothing to speak of


def chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The type and the data of each chunk after the header."""
    position = _HEADER_END
    while position + 12 <= len(content):
        length, kind = _CHUNK_START.unpack_from(content, position)
        position += 12 + length
        yield kind, content[position - 4 - length : position - 4]


def decode_plain(content: bytes) -> Image.Image | None:
    """The picture, if `content` is a small, whole PNG of 8-bit pixels and nothing else.

    `Image.open` spends four times as long in Python on such a file as its decoder does on it.
    """
    header, pixels = _plain_header(content[:_HEADER_END]), b""
    if header is None:
        return None
    for kind, data in chunks(content):
        if kind == b"IDAT":
            pixels += data
        elif kind == b"IEND":
            return Image.frombytes(*header, pixels, "zip", header[0])
        elif kind not in _PLAIN:
            break
    return None


@lru_cache(64)
def _plain_header(header: bytes) -> tuple[str, tuple[int, int]] | None:
    if len(header) < _HEADER_END or not header.startswith(SIGNATURE + b"\0\0\0\rIHDR"):
        return None
    width, height, depth, colour, methods, checksum = struct.unpack(">IIBB3sI", header[16:])
    is_plain = depth == 8 and colour in _MODES and not any(methods)
    is_sound = checksum == zlib.crc32(header[12:-4]) and 0 < width * height <= _MOST_PIXELS
    return (_MODES[colour], (width, height)) if is_plain and is_sound else None
