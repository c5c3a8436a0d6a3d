"""Zip archives, unpacked for as long as the process lives."""

from __future__ import annotations

import zipfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from ..runtime.errors import DataError, first_line
from ..support.progress import track

MAX_BYTES, MAX_FILES = 32 << 30, 2_000_000
_PREFIX = "edgecnn-"


def unpacked(path: Path) -> Path:
    """A folder with the archive's contents. An archive that has not changed is unpacked once."""
    status = path.stat()
    try:
        return Path(_unpack(path.absolute(), status.st_mtime_ns, status.st_size).name, path.name)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise DataError(f"{path}: cannot unpack it ({first_line(error)})") from error


@cache
def _unpack(path: Path, *version: int) -> TemporaryDirectory[str]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_BYTES:
            raise ValueError("it is over the limit of 32 GiB or 2,000,000 files")
        scratch = TemporaryDirectory(prefix=_PREFIX)  # removes itself when the process ends
        Path(scratch.name, path.name).mkdir()
        for member in track(members, "Unpacking"):
            member.filename = member.filename.replace("\\", "/")  # as some Windows programs write
            with suppress(UnicodeError):  # macOS writes UTF-8 without the flag that says so
                member.filename = member.filename.encode("cp437").decode()
            archive.extract(member, Path(scratch.name, path.name))
    return scratch


def as_given(path: str | Path) -> str:
    """The path of an unpacked file as ``NAME.zip/...``, and any other as it is."""
    parts = Path(path).parts
    for place, part in enumerate(parts[1:]):
        if part.lower().endswith(".zip") and parts[place].startswith(_PREFIX):
            return str(Path(*parts[place + 1 :]))
    return str(path)
