"""Label files: a name on each line, alone or with its index or WordNet id; or JSON."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from ..runtime.errors import DataError, InputError
from .columns import find_column
from .dataset import fold, is_index
from .label_maps import INDEX_HEADERS, NAME_HEADERS, Labels, in_order, is_a_count, read_label_map
from .text import Row, read_lines, read_rows, tidy

T = TypeVar("T")
LabelsLike: TypeAlias = "str | Path | Sequence[str]"
_WORDNET = re.compile(r'"?(n\d{8})"?[\s,;|]+(.+)', re.IGNORECASE)
_NUMBERED = re.compile(r"([0-9]{1,9})(?:\s*[:=]\s*|[.)]?\s+(?:-\s+)?)(.+)")
_AMOUNT = re.compile(r"[0-9]+,[0-9]+\s*[^\s0-9].*")  # 1,00 EUR
_MOST_TITLES = 3  # lines above the labels, the header among them


def label_readings(labels: LabelsLike) -> list[Labels]:
    """Names and WordNet ids (often none) from a file, from ``"cat,dog"`` or from a list.

    A line such as ``name`` may be a header or a class. There is then a reading for each.
    """
    if not isinstance(labels, str | Path):
        return [(tuple(labels), ())]
    if isinstance(labels, str) and "," in labels and not (len(labels) < 250 and _is_file(labels)):
        return [(tuple(name.strip() for name in labels.split(",")), ())]
    return [(tuple(map(tidy, names)), ids) for names, ids in _read(Path(labels))]


def _read(path: Path) -> list[Labels]:
    lines = read_lines(path)
    text = "\n".join(lines).strip()
    if path.suffix.lower() == ".json" or re.match(r"""[\[{]\s*(["'{]|[0-9]+:)""", text):
        return [read_label_map(path, text)]
    if pairs := [match for line in lines if (match := _WORDNET.fullmatch(line.strip()))]:
        return [(tuple(m[2].strip('"') for m in pairs), tuple(m[1].lower() for m in pairs))]
    return [(names, ()) for names in _from_table(path, lines)]


def with_fitting_labels(labels: LabelsLike | None, attempt: Callable[[Any], T]) -> T:
    """`attempt(labels)`, where the model's number of outputs decides between two readings."""
    readings = [] if labels is None else label_readings(labels)
    if len(readings) < 2:
        return attempt(labels)
    try:
        return attempt(readings[0][0])
    except InputError:
        return attempt(readings[1][0])


def _is_file(name: str) -> bool:
    return Path(name).is_file()


def _from_table(path: Path, lines: list[str]) -> list[tuple[str, ...]]:
    rows = list(read_rows(path, lines))
    if len(rows) == 1:
        return [tuple(rows[0][1])]
    # Where there are no indices, a line is one name, commas and all.
    names = [cells[0] if len(cells) == 1 else lines[number - 1].strip() for number, cells in rows]
    is_amounts = path.suffix.lower() != ".csv" and any(map(_AMOUNT.fullmatch, names))
    if indexed := (None if is_amounts else _indexed(path, rows)) or _numbered(path, names):
        return [indexed]
    headers = [i for i, name in enumerate(names[:_MOST_TITLES]) if fold(name) in NAME_HEADERS]
    return [tuple(names[start + 1 :]) for start in (*headers[:1], -1)]


def _indexed(path: Path, rows: list[Row]) -> tuple[str, ...] | None:
    """The names in a table that has their indices in another column."""
    rows = _named_columns(rows)
    numbered = [i for i, (_, cells) in enumerate(rows) if cells[1:] and any(map(is_index, cells))]
    if not numbered or numbered[0] > _MOST_TITLES:
        return None
    for start in range(numbered[0], _MOST_TITLES + 1):  # a title may hold a number too
        table = [cells for _, cells in rows[start:]]
        for column in (0, 1) if all(len(cells) == 2 for cells in table) else ():
            if table[1:] and is_a_count([cells[column] for cells in table]):
                return in_order(path, [(c[column], c[1 - column]) for c in table])
    if len(numbered) < len(rows) / 2 or all(re.match("[0-9]", rows[i][1][1]) for i in numbered):
        return None  # names with a comma, or decimal numbers
    number, cells = next((row for row in rows[numbered[0] :] if len(row[1]) != 2), (0, []))
    if number:
        raise DataError(f"{path}, line {number}: expected an index and a name; got {cells}")
    column = 0 if is_index(rows[numbered[0]][1][0]) else 1
    return in_order(path, [(c[column], c[1 - column]) for _, c in rows[numbered[0] :]])


def _numbered(path: Path, names: list[str]) -> tuple[str, ...] | None:
    """The names in lines such as ``0 Cat``. In ``0 stars`` and ``2 stars``, the number stays."""
    matches = [_NUMBERED.fullmatch(name) for name in names]
    pairs = [(match[1], match[2]) for match in matches if match]
    titles = len(names) - len(pairs)
    if titles > _MOST_TITLES or len(pairs) < 2 or not all(matches[titles:]):
        return None
    is_distinct = len({name for _, name in pairs}) > 0.9 * len(pairs)  # ImageNet has two cranes
    return in_order(path, pairs) if is_distinct and is_a_count([n for n, _ in pairs]) else None


def _named_columns(rows: list[Row]) -> list[Row]:
    """Only the index and the name, where a header picks them out."""
    for place, (_, cells) in enumerate(rows[: _MOST_TITLES + 1]):
        index, name = find_column(cells, INDEX_HEADERS), find_column(cells, NAME_HEADERS)
        if index is not None and name is not None:
            return [(n, [c[i] for i in (index, name) if i < len(c)]) for n, c in rows[place + 1 :]]
    return rows
