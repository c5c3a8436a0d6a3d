"""A table with a label and a square of grey pixels on each row, as Kaggle's MNIST."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..runtime.errors import DataError
from .columns import LABEL_HEADERS, find_column, in_splits, labels_in, unclear_label
from .dataset import Dataset, Splits, as_index, from_names, is_index, natural
from .text import Row

_FEWEST_PIXELS = 64  # 8 x 8; a narrower table of numbers is something else
_NUMBER = re.compile(r"-?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?")
_BYTES = {f"{value}{end}": value for value in range(256) for end in ("", ".0", ",0", ".00", ",00")}


def has_pixels(cells: list[str]) -> bool:
    """Whether this is a row of data. pandas heads columns that have no names with their numbers."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    steps = np.diff([as_index(cell) for cell in cells[2:-1] if is_index(cell)])
    return len(numbers) >= _FEWEST_PIXELS and set(steps) != {1}


def pixel_table(path: Path, header: list[str], width: int, rows: Iterable[Row]) -> Splits:
    header = header if len(header) >= _FEWEST_PIXELS else []  # or it is a title
    width = len(header) or width
    side = math.isqrt(width)
    spare = width - side * side
    columns = _other_columns(path, header, width, spare)
    kept, pixels = [], bytearray()
    for number, cells in rows:
        if len(cells) != width:
            raise DataError(f"{path}, line {number}: {len(cells)} columns, where {width} were due")
        kept.append((number, [cells.pop(i) for i in reversed(columns)][::-1]))
        pixels += _pixels(path, number, cells)
    titles = [header[i] for i in columns] if header else []
    label = _label_among(path, header, columns, kept) if columns else None
    flat = np.frombuffer(pixels, np.uint8).reshape(len(kept), -1)
    if len(columns) > spare:
        end = [_pixels(path, number, [cells[0 if label else 1]])[0] for number, cells in kept]
        flat = np.insert(flat, 0 if label else flat.shape[1], end, axis=1)
    skipped = [columns[label or 0]] if len(columns) > spare else columns
    names = [name for i, name in enumerate(header) if i not in skipped]
    if len(set(map(_kind, names))) == 1:  # a spreadsheet sorts pixel10 ahead of pixel2
        flat = flat[:, sorted(range(len(names)), key=lambda i: natural(names[i]))]
    dataset = Dataset(str(path), np.ascontiguousarray(flat).reshape(-1, side, side, 1))
    if label is not None:
        dataset = from_names(str(path), dataset.images, labels_in(path, kept, label))
    return in_splits(path, titles, kept, dataset)


def _other_columns(path: Path, header: list[str], width: int, spare: int) -> list[int]:
    """The `spare` columns that hold no pixels. If no header marks the one, either end may be it."""
    if spare == 1 and (label := find_column(header, LABEL_HEADERS)) is not None:
        return [label]
    usual = Counter(map(_kind, header)).most_common(1)[0][0] if header else None
    named = [i for i, name in enumerate(header) if _kind(name) != usual]
    if len(named) == spare:
        return named
    if spare == 1:
        return [0, width - 1]
    raise DataError(f"{path}: {width} columns are not a label and a square of grey pixels")


def _kind(name: str) -> str:
    return re.sub("[0-9]+", "#", name)


def _pixels(path: Path, number: int, cells: list[str]) -> bytes:
    try:
        return bytes(map(_BYTES.__getitem__, cells))
    except KeyError as error:
        raise DataError(f"{path}, line {number}: {error} is no pixel from 0 to 255") from error


def _label_among(path: Path, header: list[str], columns: list[int], rows: list[Row]) -> int:
    """Which of a pixel table's other `columns` is the label: by its name, or else by its values."""
    if header and (named := find_column([header[i] for i in columns], LABEL_HEADERS)) is not None:
        return named
    values = [{cells[i] for _, cells in rows} for i in range(len(columns))]
    # A row's number never repeats. A corner pixel is the same in nearly all rows, or leaves gaps.
    tests = [
        lambda found: any(value not in _BYTES for value in found) and len(found) < len(rows),
        lambda found: _has_no_gaps(found) and (1 < len(found) < len(rows) or not header),
        lambda found: len(found) > 1 and min(map(len, values)) == 1,
    ]
    for is_label in tests:
        if len(likely := [i for i, found in enumerate(values) if is_label(found)]) == 1:
            return likely[0]
        if likely:
            break
    raise unclear_label(path, header, columns)


def _has_no_gaps(values: set[str]) -> bool:
    """Whether these are two or more numbers that count up from 0 or 1."""
    numbers = sorted({_BYTES.get(value, -1) for value in values})
    return len(numbers) > 1 and numbers[0] in (0, 1) and set(np.diff(numbers)) == {1}
