"""Matching a data set's classes to a model's: by name or WordNet id, never by sort order."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..runtime.errors import DataError
from .dataset import Dataset, as_index, fold, is_index


def class_names(dataset: Dataset) -> tuple[str, ...]:
    """The labels for a new model trained on `dataset`, in natural order."""
    if dataset.labels is None:
        raise DataError(f"{dataset.name}: training needs labels, such as a folder for each class")
    if not dataset.classes:
        return tuple(map(str, range(dataset.labels.max() + 1)))
    if dataset.on_disk:
        spellings = {fold(name): name for name in reversed(dataset.classes)}
        return tuple(spellings[key] for key in sorted(spellings, key=_natural))
    return dataset.classes


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def match_classes(dataset: Dataset, labels: Sequence[str], ids: Sequence[str] = ()) -> Dataset:
    """`dataset`, with its labels as indices into a model's `labels`."""
    if dataset.labels is None:
        return dataset
    if not dataset.classes:
        if dataset.labels.max() >= len(labels):
            raise _unknown(dataset, [str(dataset.labels.max())], labels)
        return dataset
    found = _candidates(dataset, labels, ids)
    if twice := [name for name, indices in found.items() if len(indices) > 1]:
        raise DataError(
            f"{dataset.name}: the model has several classes called {some(twice)}. "
            "Name the class by its WordNet id or its index."
        )
    if unknown := [name for name, indices in found.items() if not indices]:
        raise _unknown(dataset, unknown, labels)
    table = np.array([min(found[name]) for name in dataset.classes])
    return replace(dataset, labels=table[dataset.labels], classes=())


def knows_classes(dataset: Dataset, labels: Sequence[str], ids: Sequence[str] = ()) -> bool:
    """Whether `dataset` has labels, and they are the model's by more than a coincidence."""
    if not dataset.classes:
        return dataset.labels is not None
    matched = [name for name, found in _candidates(dataset, labels, ids).items() if found]
    return len(matched) >= len(dataset.classes) / 2


def _candidates(dataset: Dataset, labels: Sequence[str], ids: Sequence[str]) -> dict[str, set[int]]:
    """The model's classes that each name could mean. A number is an index unless labels are too."""
    exact, folded = defaultdict(set), defaultdict(set)
    for index, name in (*enumerate(labels), *enumerate(ids)):
        exact[name].add(index)
        folded[fold(name)].add(index)
    by_number = not any(map(is_index, labels))
    found = {}
    for name in dataset.classes:
        found[name] = exact.get(name) or folded.get(fold(name)) or set()
        if not found[name] and by_number and is_index(name) and as_index(name) < len(labels):
            found[name] = {as_index(name)}
    return found


def _unknown(dataset: Dataset, names: Sequence[str], labels: Sequence[str]) -> DataError:
    return DataError(
        f"{dataset.name}: the model has no class {some(names)}. "
        f"Its {len(labels):,} classes are {some(labels)}."
    )


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more
