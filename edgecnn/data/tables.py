"""CSV files. Those here list image files, with a label or with a 0 or 1 for each class."""

from __future__ import annotations

from itertools import chain
from pathlib import Path

import numpy as np

from ..runtime.errors import DataError
from .columns import LABEL_HEADERS, find_column, in_splits, labels_in, required_cell, unclear_label
from .dataset import Dataset, Splits, from_names, from_sets
from .files import is_image_name
from .pixel_tables import has_pixels, pixel_table
from .text import Row, read_lines, read_rows

_TICKS = {"0": False, "1": True, "0.0": False, "1.0": True, "false": False, "true": True}
_NO_CLASS = "Unlabeled"  # Roboflow's column for the images that show none


def load_table(path: Path) -> Splits:
    """Read either kind of table. The header is the last row above the data, if there is one."""
    rows = read_rows(path, read_lines(path))
    header: list[str] = []
    for number, cells in rows:
        data = chain([(number, cells)], (row for row in rows if row[1] != header))
        if any(map(is_image_name, cells)):
            return _path_table(path, header, list(data))
        if has_pixels(cells):
            return pixel_table(path, header, len(cells), data)
        header = cells
    raise DataError(
        f"{path}: found no rows with an image's file name, or with a label and pixels. Columns "
        "are separated by commas, semicolons or tabs."
    )


def _path_table(path: Path, header: list[str], rows: list[Row]) -> Splits:
    file_column = next(i for i, cell in enumerate(rows[0][1]) if is_image_name(cell))
    header = header if len(header) >= len(rows[0][1]) or len(header) > 1 else []  # or a title
    for number, cells in rows:
        if header and len(cells) > len(header):
            raise DataError(f"{path}, line {number}: more cells than the header; quote the label")
    files = np.array([_image_path(path, row, file_column) for row in rows], object)
    used = {i for _, cells in rows for i, cell in enumerate(cells) if cell}
    # A column without a name, among others that have one, holds pandas's row numbers.
    unnamed = {i for i, name in enumerate(header) if not name}
    others = sorted(used - unnamed - {file_column, find_column(header, ["split"])})
    label_column = find_column(header, LABEL_HEADERS)
    if header and len(others) > 1 and (ticks := _ticks(rows, others)) is not None:
        names = [header[i] for i in others]
        is_class = ticks.any(0) & (np.array(names) != _NO_CLASS)
        classes = [name for name, kept in zip(names, is_class, strict=True) if kept]
        if label_column is None or (ticks.sum(1) == 1).all():  # a class may be called "label"
            return in_splits(
                path, header, rows, from_sets(str(path), files, ticks[:, is_class], classes)
            )
    if label_column is None and len(others) > 1:
        raise unclear_label(path, header, others)
    dataset = Dataset(str(path), files)
    if others or label_column is not None:
        column = others[0] if label_column is None else label_column
        dataset = from_names(str(path), files, labels_in(path, rows, column))
    return in_splits(path, header, rows, dataset)


def _ticks(rows: list[Row], columns: list[int]) -> np.ndarray | None:
    """These columns as booleans, if each has a 0 or a 1 in every row, for one class."""
    try:
        return np.array([[_TICKS[cells[i].lower()] for i in columns] for _, cells in rows])
    except (KeyError, IndexError):
        return None


def _image_path(path: Path, row: Row, column: int) -> str:
    file = path.parent / required_cell(path, row, column, "file name").replace("\\", "/")
    if not file.is_file():
        raise DataError(f"{path}, line {row[0]}: there is no file {file}")
    return str(file)
