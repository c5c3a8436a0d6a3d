"""Seeded samples and splits that keep each class's share."""

from __future__ import annotations

import numpy as np

from .dataset import Dataset


def stratified_order(labels: np.ndarray, seed: int = 0) -> np.ndarray:
    """An order of the images in which every prefix holds each class in proportion."""
    return _interleaved(labels, seed, 1)


def favouring_rare(labels: np.ndarray, seed: int = 0) -> np.ndarray:
    """One in which the classes take turns, so that a prefix leaves out only from the largest."""
    return _interleaved(labels, seed, 0)


def _interleaved(labels: np.ndarray, seed: int, power: int) -> np.ndarray:
    """Each class comes up as often as its size to this `power`, until it runs out."""
    random = np.random.default_rng(seed)
    shuffled = random.permutation(len(labels))
    order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    _, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    rank = np.arange(len(order)) - np.repeat(starts - random.random(len(starts)), counts)
    return order[np.argsort(rank / np.repeat(counts, counts) ** power, kind="stable")]


def sample(dataset: Dataset, most: int, seed: int = 0) -> Dataset:
    """At most `most` of the images."""
    if len(dataset) <= most:
        return dataset
    return dataset.subset(np.sort(stratified_order(dataset.strata, seed)[:most]))


def hold_out(
    labels: np.ndarray, count: int, seed: int = 0, keep_classes: bool = False
) -> np.ndarray:
    """The indices of `count` images: one of each class first, and then in proportion.

    With `keep_classes`, the last image of each class is never among them.
    """
    order = stratified_order(labels, seed)
    if keep_classes:
        _, from_end = np.unique(labels[order][::-1], return_index=True)
        order = np.delete(order, len(order) - 1 - from_end)
    firsts = np.sort(np.unique(labels[order], return_index=True)[1])
    return np.concatenate([order[firsts], np.delete(order, firsts)])[:count]
