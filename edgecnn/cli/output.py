"""Printing results. Names from users are shown as text, never as markup or control codes."""

import csv
import dataclasses
import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from rich.console import Console
from rich.table import Table

from ..runtime.errors import CheckError
from ..support.progress import printable, show_progress
from ..support.units import percent

if TYPE_CHECKING:
    from ..evaluate.labels import ClassResult

T = TypeVar("T")
_ANY_WIDTH = 100_000  # so that Rich never cuts a name or a number to fit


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


def present(work: Callable[[], T], show: Callable[[T], None], as_json: bool) -> T:
    """Do the work behind its progress, and print the result: a failed check's too."""
    printer: Callable[[Any], None] = print_json if as_json else show
    try:
        with show_progress():
            result = work()
    except CheckError as error:
        if error.report:
            printer(error.report)
        raise
    if os.environ.get("RANK", "0") == "0":  # under torchrun, one process speaks for all
        printer(result)
    return result


def verdict_words(verdict: str) -> str:
    """Only a file that is within its budget is ever called passed."""
    return {"within": "within: passed", "over": "over: FAILED"}.get(verdict, str(verdict))


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def print_error(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Aligned columns that are never cut or wrapped. All but the first `left` are figures."""
    table = Table(box=None, pad_edge=False)
    for place, header in enumerate(headers):
        table.add_column(header, justify="left" if place < left else "right")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    Console(width=_ANY_WIDTH, markup=False, highlight=False, emoji=False).print(table)


def print_classes(classes: Sequence["ClassResult"], counted: str) -> None:
    rows = ((one.label, one.images, percent(one.recall), percent(one.precision)) for one in classes)
    print_table(("Class", counted, "Recall", "Precision"), rows)


def print_csv(headers: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def safe(cell: str | float) -> str | float:
        if not isinstance(cell, str):
            return cell
        is_formula = cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{printable(cell)}" if is_formula else printable(cell)

    # Quoted, so that a spreadsheet that splits at semicolons does not start a cell inside a name.
    writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(safe, row) for row in (headers, *rows))
