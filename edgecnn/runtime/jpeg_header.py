"""Opening a JPEG of any size, so that the caller's own limit can apply.

Pillow refuses a phone's 200 megapixels as it reads the header. Its limit is a global setting that
belongs to the app, so Pillow is shown a header for one pixel, and is then told the real size.
"""

from __future__ import annotations

import io
import struct
from typing import IO, Any

from PIL.JpegImagePlugin import JpegImageFile

# The second bytes of markers (ITU-T T.81, table B.1): those that start a frame or a scan, and
# those that no length follows.
_FRAMES, _SCAN = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}, 0xDA
_BARE = {0x00, 0x01, 0xFF, *range(0xD0, 0xDA)}
_SIDES = struct.Struct(">xHH")  # how a frame begins: its bit depth, its height and its width


class Jpeg(JpegImageFile):
    """Call it with a file that is at its start."""

    def _open(self) -> None:
        file = self.fp
        assert file
        header, frame = _header(file)
        height, width = _SIDES.unpack_from(header, frame)
        header[frame + 1 : frame + _SIDES.size] = _SIDES.pack(1, 1)[1:]
        self.fp = io.BytesIO(header)
        super()._open()
        if self.size != (1, 1):
            raise ValueError("it is a JPEG with two sizes")
        self.fp, self._size = file, (width, height)
        (tile,) = self.tile
        make: Any = getattr(tile, "_make", tuple)  # a tile has named fields from Pillow 11
        self.tile = [make((tile[0], tile[1] and (0, 0, width, height), *tile[2:]))]


def _header(file: IO[bytes]) -> tuple[bytearray, int]:
    """All that comes before the compressed pixels, and where in it the frame begins."""
    frame = 0
    while len(start := file.read(4)) == 4:
        if start[0] != 0xFF or start[1] in _BARE:
            file.seek(-3, io.SEEK_CUR)  # padding, or junk that decoders pass over
            continue
        if start[1] in _FRAMES:
            frame = frame or file.tell()
        end = file.seek(max(0, int.from_bytes(start[2:], "big") - 2), io.SEEK_CUR)
        if start[1] == _SCAN and frame:
            file.seek(0)
            return bytearray(file.read(end)), frame
    raise ValueError("it is a JPEG that ends before its pixels")
