"""The columns that every kind of table may have: the label and the split."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..runtime.errors import DataError, some
from .dataset import ROLES, Dataset, Splits, fold
from .text import Row, tidy

LABEL_HEADERS = ("label", "labels", "class", "class name", "category", "target", "digit", "y")


def find_column(header: list[str], names: Iterable[str]) -> int | None:
    folded = list(map(fold, header))
    return next((folded.index(name) for name in names if name in folded), None)


def required_cell(path: Path, row: Row, column: int, what: str) -> str:
    number, cells = row
    if column >= len(cells) or not cells[column]:
        raise DataError(f"{path}, line {number}: the {what} is missing")
    return cells[column]


def labels_in(path: Path, rows: list[Row], column: int) -> list[str]:
    return [tidy(required_cell(path, row, column, "label")) for row in rows]


def unclear_label(path: Path, header: list[str], columns: list[int]) -> DataError:
    names = [header[i] if header[i:] and header[i] else f"column {i + 1}" for i in columns]
    return DataError(
        f"{path}: cannot tell which column is the label, of {some(names)}. Head it 'label'."
    )


def in_splits(path: Path, header: list[str], rows: list[Row], dataset: Dataset) -> Splits:
    column = find_column(header, ["split"])
    if column is None:
        return Splits(dataset)
    roles = np.array(
        [ROLES.get(required_cell(path, row, column, "split").lower(), "") for row in rows]
    )
    if "" in roles:
        number = rows[roles.tolist().index("")][0]
        raise DataError(f"{path}, line {number}: the split must be train, val or test")
    return Splits(**{role: dataset.subset(roles == role) for role in set(roles.tolist())})
