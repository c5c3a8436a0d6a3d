"""IDX, the format of MNIST and its relatives, packed with gzip or not."""

from __future__ import annotations

import gzip
import math
import re
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..runtime.errors import DataError, first_line
from .dataset import MAX_ARRAY_BYTES, ROLES, Splits, from_arrays

_NAME = re.compile(r"(?:(.*)[-_])?(train|val|test|t10k)[-_](images|labels)[-._]idx\d-ubyte(\.gz)?")


def read_idx(path: Path) -> np.ndarray:
    """One array. Memory follows what the file holds, whatever its header promises."""
    try:
        with path.open("rb") as raw:
            # By content, since browsers unpack a download and keep its name.
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            zero, kind, rank = struct.unpack(">HBB", file.read(4))
            if (zero, kind) != (0, 8) or not 1 <= rank <= 4:
                raise ValueError("not an IDX file of unsigned bytes")
            shape = struct.unpack(f">{rank}I", file.read(4 * rank))
            size, content = math.prod(shape), bytearray()
            if size > MAX_ARRAY_BYTES:
                raise ValueError(f"its header promises {size:,} bytes, and the limit is 8 GiB")
            while len(content) <= size and (chunk := file.read(1 << 20)):
                content += chunk
            if len(content) != size:
                held = "more" if len(content) > size else f"{len(content):,}"
                raise ValueError(f"its header promises {size:,} bytes, and it holds {held}")
            return np.frombuffer(content, np.uint8).reshape(shape)
    except struct.error as error:
        raise DataError(f"{path}: it ends inside its IDX header") from error
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DataError(f"{path}: {first_line(error)}") from error


def find_idx(folder: Path) -> list[Path]:
    """The IDX files in `folder`, or in torchvision's ``raw/`` or ``NAME/raw/`` under it."""
    for pattern in ("*", "raw/*", "*/raw/*"):
        paths = (path for path in folder.glob(pattern) if _NAME.fullmatch(path.name.lower()))
        if found := sorted(p for p in paths if p.is_file() and not p.name.startswith(".")):
            return found
    return []


def load_idx(paths: Iterable[Path]) -> Splits:
    """Pair image files with label files by their names."""
    files, families = {}, set()
    for path in sorted(paths, reverse=True):  # an unpacked copy wins over its archive
        match = _NAME.fullmatch(path.name.lower())
        assert match
        families.add(path.parent / (match[1] or ""))
        files[ROLES[match[2]], match[3]] = path
    if len(families) > 1:
        raise DataError(f"found several data sets; name one: {sorted(map(str, families))}")
    splits = {}
    for role in sorted({role for role, _ in files}):
        images, labels = files.get((role, "images")), files.get((role, "labels"))
        if images is None:
            raise DataError(f"{labels}: there is no images file beside it")
        arrays = read_idx(images), read_idx(labels) if labels else None
        splits[role] = from_arrays(str(images), *arrays)
    return Splits(**splits)
