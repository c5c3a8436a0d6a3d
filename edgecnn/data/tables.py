"""CSV files: paths and labels, or a label and pixels as in Kaggle's MNIST."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np

from ..runtime.errors import DataError
from .dataset import ROLES, Dataset, Splits, as_index, as_indices, fold, from_names, is_index
from .folders import is_image_name
from .text import Row, read_lines, read_rows

LABEL_HEADERS = ("label", "labels", "class", "class name", "category", "target", "digit", "y")
_FEWEST_PIXELS = 64  # 8 x 8; a narrower table of numbers is something else


def load_table(path: Path) -> Splits:
    """Read either kind of table. The header is the last row above the data, if there is one."""
    rows = read_rows(path, read_lines(path))
    header: list[str] = []
    for number, cells in rows:
        data = chain([(number, cells)], rows)
        if len(cells) >= _FEWEST_PIXELS and all(map(is_index, cells[1:-1])):
            if cells[1:-1] not in _counting(len(cells) - 2):  # pandas numbers unnamed columns
                return Splits(_pixel_table(path, header, len(cells), data))
        elif any(map(is_image_name, cells)):
            return _path_table(path, header, list(data))
        header = list(map(fold, cells))
    raise DataError(f"{path}: found no rows with an image's file name, or with a label and pixels")


def _counting(count: int) -> list[list[str]]:
    return [[str(i + start) for i in range(count)] for start in (0, 1)]


def find_column(header: list[str], names: Iterable[str]) -> int | None:
    return next((header.index(name) for name in names if name in header), None)


def _cell(path: Path, row: Row, column: int, what: str) -> str:
    number, cells = row
    if column >= len(cells) or not cells[column]:
        raise DataError(f"{path}, line {number}: the {what} is missing")
    return cells[column]


def _labelled(path: Path, images: np.ndarray, names: list[str]) -> Dataset:
    if not names:
        return Dataset(str(path), images)
    if all(map(is_index, names)):
        indices = np.array(list(map(as_index, names)))
        return Dataset(str(path), images, as_indices(str(path), indices))
    return from_names(str(path), images, names)


def _path_table(path: Path, header: list[str], rows: list[Row]) -> Splits:
    file_column = next(i for i, cell in enumerate(rows[0][1]) if is_image_name(cell))
    width = max(len(cells) for _, cells in rows)
    split_column, label_column = find_column(header, ["split"]), find_column(header, LABEL_HEADERS)
    used = {i for _, cells in rows for i, cell in enumerate(cells) if cell}
    others = sorted(used - {file_column, split_column})
    if label_column is None and len(others) > 1:
        raise DataError(
            f"{path}: cannot tell which of {width} columns is the label; head it 'label'"
        )
    if label_column is None and others:
        label_column = others[0]
    for number, cells in rows:
        if len(header) > max(file_column, label_column or 0) and len(cells) > len(header):
            raise DataError(f"{path}, line {number}: more cells than the header; quote the label")
    files = np.array([_image_path(path, row, file_column) for row in rows], object)
    names = [] if label_column is None else [_cell(path, r, label_column, "label") for r in rows]
    dataset = _labelled(path, files, names)
    if split_column is None:
        return Splits(dataset)
    roles = np.array([_role(path, row, split_column) for row in rows])
    return Splits(**{role: dataset.subset(roles == role) for role in set(roles.tolist())})


def _image_path(path: Path, row: Row, column: int) -> str:
    file = path.parent / _cell(path, row, column, "file name").replace("\\", "/")
    if not file.is_file():
        raise DataError(f"{path}, line {row[0]}: there is no file {file}")
    return str(file)


def _role(path: Path, row: Row, column: int) -> str:
    role = ROLES.get(_cell(path, row, column, "split").lower())
    if role is None:
        raise DataError(f"{path}, line {row[0]}: the split must be train, val or test")
    return role


def _pixel_table(path: Path, header: list[str], width: int, rows: Iterable[Row]) -> Dataset:
    side = math.isqrt(width)
    if width - side * side > 1:
        raise DataError(f"{path}: {width} columns are not a label and a square of grey pixels")
    label_column = (find_column(header, LABEL_HEADERS) or 0) if width > side * side else None
    names, pixels = [], bytearray()
    for number, cells in rows:
        if len(cells) != width:
            raise DataError(f"{path}, line {number}: {len(cells)} columns, where {width} were due")
        if label_column is not None:
            names.append(_cell(path, (number, cells), label_column, "label"))
            del cells[label_column]
        try:
            pixels += bytes(_BYTES[cell] for cell in cells)
        except KeyError as error:
            raise DataError(f"{path}, line {number}: {error} is no pixel from 0 to 255") from error
    return _labelled(path, np.frombuffer(pixels, np.uint8).reshape(-1, side, side, 1), names)


_BYTES = {f"{value}{end}": value for value in range(256) for end in ("", ".0", ",0", ".00", ",00")}
