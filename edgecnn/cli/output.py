"""Printing results. Names from users are shown as text, never as markup or control codes."""

import csv
import dataclasses
import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from ..runtime.errors import CheckError
from ..support.progress import printable, show_progress


def plain(value: Any) -> Any:
    """`value` in JSON's own types. NaN and infinity become null."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def print_json(value: Any) -> None:
    print(json.dumps(plain(value), indent=2))


@contextmanager
def reporting(show: Callable[[Any], None], as_json: bool) -> Iterator[Callable[[Any], None]]:
    """Show progress, and give the printer for the result. It prints a failed check's too."""
    printer = print_json if as_json else show
    try:
        with show_progress():
            yield printer
    except CheckError as error:
        if error.report:
            printer(error.report)
        raise


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def print_error(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Aligned columns that are never cut or wrapped. All but the first `left` are figures."""
    cells = [[printable(str(cell)) for cell in row] for row in (headers, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (c + gaps[i] if i < left else gaps[i] + c for i, c in enumerate(row))
        print("  ".join(padded).rstrip())


def print_csv(headers: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def safe(cell: str | float) -> str | float:
        if not isinstance(cell, str):
            return cell
        return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)

    # Quoted, so that a spreadsheet that splits at semicolons does not start a cell inside a name.
    writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(safe, row) for row in (headers, *rows))
