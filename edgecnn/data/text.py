"""Text files as editors and spreadsheets save them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..runtime.errors import DataError, first_line

MAX_TEXT_BYTES = 1 << 30
Row = tuple[int, list[str]]
_SEPARATORS = "\t;|,"  # where several would do, commas are the likeliest to be part of the text
_SAMPLE_ROWS = 20


def read_lines(path: Path) -> list[str]:
    """The lines of a file in UTF-8."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise DataError(f"{path}: a text file may have 1 GiB at most")
        text = path.read_text("utf-8-sig")
        if "\0" in text:
            raise UnicodeError
    except UnicodeError as error:
        raise DataError(f"{path}: its encoding is not UTF-8; save it as UTF-8") from error
    except OSError as error:
        raise DataError(f"{path}: {first_line(error)}") from error
    return text.split("\n")


def read_rows(path: Path, lines: list[str]) -> Iterator[Row]:
    """Each row with its line number, trimmed, without empty rows and comments."""
    reader = csv.reader(
        (f"{line}\n" for line in lines), delimiter=_separator(lines), skipinitialspace=True
    )
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            while cells and not cells[-1]:
                cells.pop()
            if cells and not cells[0].startswith("# "):
                yield reader.line_num, cells
    except csv.Error as error:
        raise DataError(f"{path}, line {reader.line_num}: {first_line(error)}") from error


def tidy(name: str) -> str:
    """`name` with one plain space wherever it has any, such as a line break or a no-break space."""
    return " ".join(name.split())


def _separator(lines: list[str]) -> str:
    """That of the rows in the middle, away from titles. A table of one column has none to find."""
    rows = [line for line in lines if re.search(rf"[^\s{_SEPARATORS}] *[{_SEPARATORS}]", line)]
    middle, sniffer = len(rows) // 2, csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    for reach in (_SAMPLE_ROWS // 2, 0):  # in a short file, only the middle row is surely no title
        sample = "\n".join(rows[max(middle - reach, 0) : middle + reach + 1])
        # Given quotation marks it would judge by those alone, and it takes apostrophes for them.
        with suppress(csv.Error):
            return sniffer.sniff(re.sub(r'"[^"]*"|["\']', "x", sample), _SEPARATORS).delimiter
    return ","
