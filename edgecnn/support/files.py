"""Writing files so that a crash or a full disk never damages what was there."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from ..runtime.errors import InputError, first_line

PathLike: TypeAlias = "str | os.PathLike[str]"


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A scratch folder inside `folder`, from which a rename is atomic. Removed afterwards."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".edgecnn-", dir=folder) as scratch:
            yield Path(scratch)
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({first_line(error)})") from error


def publish(staged: Path, target: Path) -> None:
    """Put a finished file in its place, flushed to disk first."""
    with staged.open("rb+") as file:
        os.fsync(file.fileno())
    staged.replace(target)


def write_atomically(target: Path, content: bytes) -> None:
    """Replace `target` with all of `content`, or leave it as it was."""
    with staging(target.parent) as scratch:
        (scratch / target.name).write_bytes(content)
        publish(scratch / target.name, target)


def check_writable(target: Path, suffix: str) -> None:
    """Fail before the long work if its result could not be saved as `target`."""
    if target.suffix != suffix or target.is_dir():
        raise InputError(f"{target}: the output must be a file whose name ends in {suffix}")
    with staging(target.parent):
        pass
