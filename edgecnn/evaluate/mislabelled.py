"""The pictures whose labels a model disputes, when it has not learnt those labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data.archives import as_given
from ..data.dataset import Dataset
from ..data.pixels import Pixels
from ..runtime.result import to_probabilities
from .reference import Model

_LEAST_ODDS = 9  # of the other class over the label; closer calls are mostly hard pictures


@dataclass(frozen=True)
class Suspect:
    """`image` is a path, or else a place in its data set, counted from 0."""

    image: str
    label: str
    looks_like: str
    probability: float
    label_probability: float


def probabilities(model: Model, dataset: Dataset) -> np.ndarray:
    """``[images, classes]``."""
    card, rows = model.card, [np.empty((0, len(model.card.labels)), np.float32)]
    for batch in Pixels(dataset, card.preprocessing).batches("Measuring"):
        rows.append(to_probabilities(model.run(batch), card.output))
    return np.concatenate(rows)


def suspects(dataset: Dataset, probabilities: np.ndarray, labels: Sequence[str]) -> list[Suspect]:
    """From ``[images, classes]`` probabilities."""
    own, best = probabilities[np.arange(len(dataset)), dataset.strata], probabilities.argmax(1)
    return [
        Suspect(
            _name(dataset, index),
            labels[dataset.strata[index]],
            labels[best[index]],
            float(probabilities[index].max()),
            float(own[index]),
        )
        for index in np.flatnonzero(probabilities.max(1) > _LEAST_ODDS * own).tolist()
    ]


def _name(dataset: Dataset, index: int) -> str:
    if dataset.on_disk:
        return as_given(dataset.images[index])
    return f"{dataset.name}, image {index if dataset.rows is None else dataset.rows[index]}"
