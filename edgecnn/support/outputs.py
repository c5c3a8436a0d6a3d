"""The one rule for what a command writes: refuse early, lock, replace atomically, clean up."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from ..runtime.errors import InputError, first_line

PathLike: TypeAlias = "str | os.PathLike[str]"
FORCE = "exists already. Pass --force to replace it, or another --out."
RESUME_OR_FORCE = "is from an unfinished run. Pass --resume to go on, or --force to start again."
_HEAD_BYTES = 512  # a page's title and a picture's metadata both lie within this
_scratch: ContextVar[Path | None] = ContextVar("scratch", default=None)


@dataclass(frozen=True)
class Outputs:
    """Claimed paths. `scratch` is a folder beside them, from which a rename is atomic."""

    scratch: Path

    def publish(self, staged: Path, target: Path) -> None:
        """Put a finished file or folder in its place. A file is flushed to disk first."""
        with _writing(target):
            if staged.is_file():
                with staged.open("rb+") as file:
                    os.fsync(file.fileno())
            staged.replace(target)

    def write(self, target: Path, content: bytes) -> None:
        """Replace `target` with all of `content`, or leave it as it was."""
        staged = self.scratch / target.name
        with _writing(target):
            staged.write_bytes(content)
        self.publish(staged, target)


@contextmanager
def claim(
    paths: Sequence[Path],
    *,
    force: bool = False,
    replaceable: Callable[[Path], bool] = lambda path: False,
    inputs: Iterable[object] = (),
    refusal: str = FORCE,
    wait: bool = False,
) -> Iterator[Outputs]:
    """Hold `paths`, which share a folder, for the length of a command's work.

    Args:
        paths: Everything that the command may write or remove.
        force: Allow replacing files that exist.
        replaceable: Says which existing paths the command may replace even without `force`.
        inputs: What the command reads, which it never replaces. Only paths among them count.
        refusal: What to say of an existing path, after its name.
        wait: If another run holds a path, wait for it. By default that is an error.
    """
    folder = paths[0].parent
    read = [Path(path) for path in inputs if isinstance(path, str | os.PathLike)]
    with ExitStack() as stack:
        with _writing(folder):
            stack.enter_context(_folder(folder))
            for path in paths:
                stack.enter_context(_lock(path, wait))
            for path in filter(os.path.lexists, paths):
                if any(path.resolve() == other.resolve() for other in read):
                    raise InputError(f"{path} would replace an input; choose another output")
                if not (force and not path.is_dir()) and not replaceable(path):
                    raise InputError(f"{path} {refusal}")
            # Named after what is locked, so the next run clears away what a killed one left.
            scratch = folder / f".{paths[0].name}.scratch"
            if scratch.exists():
                shutil.rmtree(scratch)
            scratch.mkdir()
        stack.callback(shutil.rmtree, scratch)
        stack.callback(_scratch.reset, _scratch.set(scratch))
        try:
            yield Outputs(scratch)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise _cannot_write(folder, error) from error


def output_file(out: PathLike, suffix: str) -> Path:
    """`out` as a path, or an `InputError` unless it names a file of this type."""
    if Path(out).suffix != suffix or Path(out).is_dir():
        raise InputError(f"{out}: the output must be a file whose name ends in {suffix}")
    return Path(out)


def is_signed(path: Path, signature: str) -> bool:
    """Whether the head of this file holds the text by which a command knows its own output."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return signature.encode() in file.read(_HEAD_BYTES)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A folder for passing files. It lies in the command's scratch folder, if there is one."""
    with tempfile.TemporaryDirectory(prefix="edgecnn-", dir=_scratch.get()) as name:
        yield Path(name)


@contextmanager
def _folder(folder: Path) -> Iterator[None]:
    """Make `folder`, and remove it again if nothing came to be written there."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        for path in made:
            if path.is_dir() and not any(path.iterdir()):
                path.rmdir()


@contextmanager
def _lock(path: Path, wait: bool) -> Iterator[None]:
    """The system lets go of the lock if the process dies, so it is never stale."""
    from filelock import FileLock, Timeout  # commands that write nothing need not import it

    file = path.with_name(f".{path.name}.lock")
    lock = FileLock(file, blocking=wait, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another run is writing {path}; wait, or pass another --out") from None
    try:
        yield
    finally:
        if os.name == "posix":  # on Windows, where an open file cannot go, filelock removes it
            file.unlink(missing_ok=True)
        lock.release()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _cannot_write(path, error) from error


def _cannot_write(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: cannot write there ({first_line(error)})")
