"""Label files: a name on each line, optionally after its index or WordNet id; or JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path

from ..runtime.errors import DataError, first_line
from .dataset import as_index, fold, is_index
from .tables import LABEL_HEADERS, find_column
from .text import Row, read_lines, read_rows

Labels = tuple[tuple[str, ...], tuple[str, ...]]
_WORDNET = re.compile(r"(n\d{8})[\s,;|]+(.+)", re.IGNORECASE)


def parse_labels(labels: str | Path | Sequence[str]) -> Labels:
    """Names and WordNet ids (often none) from a file, from ``"cat,dog"`` or from a list."""
    if not isinstance(labels, str | Path):
        return tuple(labels), ()
    if isinstance(labels, str) and "," in labels and not (len(labels) < 250 and _is_file(labels)):
        return tuple(name.strip() for name in labels.split(",")), ()
    path = Path(labels)
    lines = read_lines(path)
    if path.suffix.lower() == ".json":
        return _from_json(path, "\n".join(lines)), ()
    pairs = [match for line in lines if (match := _WORDNET.fullmatch(line.strip()))]
    if pairs:
        return tuple(m[2].strip('"') for m in pairs), tuple(m[1].lower() for m in pairs)
    return _from_table(path, lines), ()


def _is_file(name: str) -> bool:
    return Path(name).is_file()


def _from_table(path: Path, lines: list[str]) -> tuple[str, ...]:
    rows = list(read_rows(path, lines))
    if len(rows) == 1:
        return tuple(rows[0][1])
    rows = _named_columns(rows)
    start = next((i for i, (_, cells) in enumerate(rows) if _has_index(cells)), None)
    if start is not None and start < 4:
        column = 0 if is_index(rows[start][1][0]) else 1
        for number, cells in rows[start:]:
            if len(cells) != 2 or not is_index(cells[column]):
                raise DataError(f"{path}, line {number}: expected an index and a name")
        return _in_order(path, [(as_index(c[column]), c[1 - column]) for _, c in rows[start:]])
    # A line is one name, commas and all.
    names = [cells[0] if len(cells) == 1 else lines[number - 1].strip() for number, cells in rows]
    headers = [i for i, name in enumerate(names[:3]) if fold(name) in ("name", *LABEL_HEADERS[:4])]
    return tuple(names[headers[-1] + 1 :] if headers else names)


def _has_index(cells: list[str]) -> bool:
    return len(cells) > 1 and (is_index(cells[0]) or (len(cells) == 2 and is_index(cells[1])))


def _named_columns(rows: list[Row]) -> list[Row]:
    """Only the index and the name, where a header picks them out of more columns."""
    for place, (_, cells) in enumerate(rows[:4]):
        header = list(map(fold, cells))
        index = find_column(header, ("index", "id"))
        name = find_column(header, ("name", *LABEL_HEADERS[:5]))
        if index is not None and name is not None and len(header) > 2:
            return [(n, [c[i] for i in (index, name) if i < len(c)]) for n, c in rows[place:]]
    return rows


def _from_json(path: Path, text: str) -> tuple[str, ...]:
    try:
        content = json.loads(text)
        if isinstance(content, list):
            return tuple(map(str, content))
        if all(isinstance(value, int) for value in content.values()):
            pairs = [(index, name) for name, index in content.items()]
        else:
            pairs = [(int(index), name) for index, name in content.items()]
    except (ValueError, AttributeError, RecursionError) as error:
        raise DataError(
            f"{path}: not a JSON list or map of labels ({first_line(error)})"
        ) from error
    return _in_order(path, pairs)


def _in_order(path: Path, pairs: list[tuple[int, str]]) -> tuple[str, ...]:
    if sorted(index for index, _ in pairs) != list(range(len(pairs))):
        raise DataError(f"{path}: the indices must run from 0 to {len(pairs) - 1}, each once")
    return tuple(name for _, name in sorted(pairs))
