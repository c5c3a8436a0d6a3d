"""Text files as editors and spreadsheets save them."""

from __future__ import annotations

import csv
import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..runtime.errors import DataError, first_line

MAX_TEXT_BYTES = 1 << 30
Row = tuple[int, list[str]]


def read_lines(path: Path) -> list[str]:
    """The lines of a file in UTF-8, or in UTF-16 or UTF-32 as Windows programs write them."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise DataError(f"{path}: a text file may have 1 GiB at most")
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content)).splitlines()
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: not Unicode text; save it as UTF-8") from error
    except OSError as error:
        raise DataError(f"{path}: {first_line(error)}") from error


def read_rows(path: Path, lines: list[str]) -> Iterator[Row]:
    """Each row with its line number, trimmed, without empty rows and comments."""
    try:
        separator = max(",;\t|", key=lambda candidate: _fit(lines, candidate))
        yield from _split(lines, separator)
    except csv.Error as error:
        raise DataError(f"{path}: {first_line(error)}") from error


def _split(lines: list[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = list(map(str.strip, row))
        while cells and not cells[-1]:
            cells.pop()
        if cells and not cells[0].startswith("# "):
            yield reader.line_num, cells


def _fit(lines: list[str], separator: str) -> tuple[int, int]:
    """How many of the first rows split into the same number of columns, and that number."""
    widths = Counter(len(cells) for _, cells in islice(_split(lines, separator), 50))
    return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0))
