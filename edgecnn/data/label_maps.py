"""Labels as a list or a map, in JSON or as Python prints one."""

from __future__ import annotations

import ast
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..runtime.errors import DataError, first_line
from .dataset import as_index, fold, is_index

Labels = tuple[tuple[str, ...], tuple[str, ...]]
INDEX_HEADERS = ("index", "idx", "id", "class id", "label id")
NAME_HEADERS = ("name", "names", "class name", "label", "labels", "class", "classes", "category")
# Where a larger file keeps them, such as Hugging Face's config.json.
_ENTRIES = ("id2label", "label2id", "class names", "label names", "categories", *NAME_HEADERS)


def read_label_map(path: Path, text: str) -> Labels:
    """Names in the order of their indices, and Keras's WordNet ids if they are there."""
    try:
        content = json.loads(text) if path.suffix.lower() == ".json" else ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError) as error:
        raise DataError(f"{path}: not valid JSON ({first_line(error)})") from error
    content = _unwrapped(content)
    if isinstance(content, list):
        pairs = [(_field(item, INDEX_HEADERS, i), item) for i, item in enumerate(content)]
    elif isinstance(content, dict):
        values = list(content.values())
        are_indices = all(type(value) is int for value in values) and is_a_count(values)
        is_by_name = are_indices or sum(is_index(str(key)) for key in content) <= len(content) / 2
        pairs = [pair[::-1] if is_by_name else pair for pair in content.items()]
    else:
        raise DataError(f"{path}: expected a list or a map of labels")
    items = [_field(item, NAME_HEADERS, item) for item in in_order(path, pairs)]
    if all(isinstance(item, list) and list(map(type, item)) == [str, str] for item in items):
        return tuple(name for _, name in items), tuple(wordnet for wordnet, _ in items)
    if wrong := [item for item in items if not isinstance(item, str | int | float)]:
        raise DataError(f"{path}: expected a class name; got {str(wrong[0])[:60]}")
    return tuple(map(str, items)), ()


def is_a_count(indices: Sequence[object]) -> bool:
    """Whether these are the numbers from 0 up, each once, in any order."""
    numbers = {as_index(str(index)) for index in indices if is_index(str(index))}
    return numbers == set(range(len(indices)))


def in_order(path: Path, pairs: Sequence[tuple[Any, Any]]) -> tuple[Any, ...]:
    """The names of these pairs of an index and a name."""
    if wrong := [pair for pair in pairs if not is_index(str(pair[0]))]:
        raise DataError(f"{path}: expected an index and a name; got {str(wrong[0])[:60]}")
    if not is_a_count([index for index, _ in pairs]):
        raise DataError(f"{path}: the indices must run from 0 to {len(pairs) - 1}, each once")
    return tuple(name for _, name in sorted(pairs, key=lambda pair: as_index(str(pair[0]))))


def _unwrapped(content: Any) -> Any:
    """The list or map under a known key, or under the only key that has one."""
    while isinstance(content, dict):
        inner = {
            key: value
            for key, value in content.items()
            if isinstance(value, list | dict) and not is_index(str(key))
        }
        found = _field(inner, _ENTRIES, next(iter(inner.values())) if len(inner) == 1 else None)
        if found is None:
            break
        content = found
    return content


def _field(item: Any, names: Sequence[str], default: Any) -> Any:
    fields = (
        {fold(str(key)): value for key, value in item.items()} if isinstance(item, dict) else {}
    )
    return next((fields[name] for name in names if name in fields), default)
