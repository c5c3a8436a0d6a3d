"""Matching a data set's classes to a model's: by name or WordNet id, never by sort order."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..runtime.card import Card
from ..runtime.errors import DataError, some
from ..support.progress import say
from .dataset import Dataset, as_index, fold, is_index, natural


def class_names(dataset: Dataset) -> tuple[str, ...]:
    """The labels for a new model trained on `dataset`. Files and numbers come in natural order."""
    if dataset.labels is None:
        raise DataError(f"{dataset.name}: training needs labels, such as a folder for each class")
    if dataset.doubt:
        raise DataError(dataset.doubt)
    names = dataset.classes
    if all(re.fullmatch("-?[0-9]+", name) for name in names):
        return tuple(sorted(names, key=int))
    return tuple(sorted(names, key=natural)) if dataset.on_disk else names


def match_classes(dataset: Dataset, card: Card, splits: Iterable[Dataset] = ()) -> Dataset:
    """`dataset`, with its labels as indices into the card's.

    A name means the same in all the data's `splits`, so they are matched together.
    """
    if dataset.labels is None or not dataset.classes:
        return dataset
    names = [name for split in (dataset, *splits) for name in split.classes]
    found = candidates(list(dict.fromkeys(names)), card.labels, card.wordnet_ids)
    if twice := [name for name in dataset.classes if len(found[name]) > 1]:
        raise DataError(
            f"{dataset.name}: the model has several classes called {some(twice)}. "
            "Name the class exactly, or by its WordNet id or its index."
        )
    if unknown := [name for name in dataset.classes if not found[name]]:
        alike = [name for name in found if name != unknown[0] and fold(name) == fold(unknown[0])]
        advice = f" The data also has {some(alike)}: if that is the same class, spell it alike."
        raise DataError(
            f"{dataset.name}: the model has no class {some(unknown)}. Its {len(card.labels):,} "
            f"classes are {some(card.labels)}.{advice if alike else ''}"
        )
    table, present = np.array([min(found[name]) for name in dataset.classes]), None
    if dataset.present is not None and card.is_multi_label:
        present = np.zeros((len(dataset), len(card.labels)), bool)
        present[:, table] = dataset.present
    elif dataset.present is not None:
        dataset = _with_one_class_each(dataset, dataset.present.sum(1))
    return replace(dataset, labels=table[dataset.strata], classes=(), present=present)


def knows_classes(dataset: Dataset, card: Card) -> bool:
    """Whether the classes of `dataset` are the model's by more than a coincidence."""
    found = candidates(dataset.classes, card.labels, card.wordnet_ids)
    folded = set(map(fold, card.labels))  # a class that is spelled in two ways is the model's too
    matched = [name for name, indices in found.items() if indices or fold(name) in folded]
    return len(matched) >= len(dataset.classes) / 2


def matches_all(dataset: Dataset, card: Card) -> bool:
    """Whether each image has one class, and each class is exactly one of the model's."""
    found = candidates(dataset.classes, card.labels, card.wordnet_ids)
    return dataset.present is None and all(len(indices) == 1 for indices in found.values())


def candidates(
    names: Sequence[str], labels: Sequence[str], ids: Sequence[str] = ()
) -> dict[str, set[int]]:
    """The model's classes that each of the data's `names` could mean."""
    exact, folded = defaultdict(set), defaultdict(set)
    for index, name in (*enumerate(labels), *enumerate(ids)):
        exact[name].add(index)
        folded[_loosely(name)].add(index)
    spellings = Counter(map(_loosely, names))
    found = {
        name: exact.get(name)
        or (folded[_loosely(name)] if spellings[_loosely(name)] == 1 else set())
        for name in names
    }
    numbers = {name: as_index(name) for name in names if is_index(name)}
    if not all(found[name] for name in numbers) and _are_indices(numbers, found, len(labels)):
        found |= {name: {number} for name, number in numbers.items() if number < len(labels)}
    return found


def _loosely(name: str) -> str:
    return str(as_index(name)) if is_index(name) else fold(name)


def _are_indices(numbers: dict[str, int], found: dict[str, set[int]], classes: int) -> bool:
    """Whether numbers, not all of which name a class, count the model's classes instead."""
    if set(numbers.values()) == set(range(classes)):
        return True
    return all(found[name] <= {number} for name, number in numbers.items())


def _with_one_class_each(dataset: Dataset, counts: np.ndarray) -> Dataset:
    if several := np.count_nonzero(counts > 1):
        raise DataError(
            f"{dataset.name}: {several:,} images have several labels, and the model picks one. If "
            "it was trained with a sigmoid for each class, pass --output multi-label-logits."
        )
    if not counts.all():
        say(f"Leaving out {np.count_nonzero(counts == 0):,} images of {dataset.name} with no class")
    return dataset.subset(counts == 1)
