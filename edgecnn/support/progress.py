"""Progress on stderr. Silent unless the command line, or a caller, turns it on."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import track as _track

T = TypeVar("T")
_console: ContextVar[Console | None] = ContextVar("console", default=None)


@contextmanager
def show_progress(enabled: bool = True) -> Iterator[None]:
    """Show the steps and progress bars of whatever runs inside."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    token = _console.set(console if enabled else None)
    try:
        yield
    finally:
        _console.reset(token)


def say(message: str) -> None:
    """Report a step."""
    if console := _console.get():
        console.print(printable(message))


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """`items`, behind a progress bar if stderr is a terminal."""
    console = _console.get()
    if console is None or not console.is_terminal:
        return items
    return _track(items, description, total, console=console, transient=True)


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a name cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
