"""Seeded samples and splits that keep each class's share."""

from __future__ import annotations

import numpy as np

from .dataset import Dataset


def _spread(labels: np.ndarray, seed: int) -> np.ndarray:
    """An order of the images in which every prefix holds each class in proportion."""
    random = np.random.default_rng(seed)
    shuffled = random.permutation(len(labels))
    order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    _, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    rank = np.arange(len(order)) - np.repeat(starts - random.random(len(starts)), counts)
    return order[np.argsort(rank / np.repeat(counts, counts), kind="stable")]


def _labels(dataset: Dataset) -> np.ndarray:
    return np.zeros(len(dataset), int) if dataset.labels is None else dataset.labels


def sample(dataset: Dataset, most: int, seed: int = 0) -> Dataset:
    """At most `most` of the images."""
    if len(dataset) <= most:
        return dataset
    return dataset.subset(np.sort(_spread(_labels(dataset), seed)[:most]))


def hold_out(
    dataset: Dataset, count: int, seed: int = 0, *, keep_classes: bool = False
) -> tuple[Dataset, Dataset]:
    """The rest, and `count` images set apart. With `keep_classes`, no class leaves entirely."""
    labels = _labels(dataset)
    order = _spread(labels, seed)
    if keep_classes:
        _, from_end = np.unique(labels[order][::-1], return_index=True)
        order = np.delete(order, len(order) - 1 - from_end)
    apart = np.isin(np.arange(len(dataset)), order[:count])
    return dataset.subset(~apart), dataset.subset(apart)


def without(dataset: Dataset, hashes: np.ndarray) -> Dataset:
    """The images whose content is not among `hashes`."""
    return dataset.subset(~np.isin(dataset.hashes(), hashes)) if len(hashes) else dataset
