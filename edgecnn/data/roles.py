"""Giving each image one role in an export: it fits, it judges, or it only reports."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..runtime.card import KEY, Card
from ..runtime.errors import DataError
from ..runtime.wire import read_contents
from ..support import zoo
from ..support.files import PathLike
from .classes import knows_classes, match_classes
from .dataset import Dataset
from .load import load_data
from .split import hold_out, sample, without


@dataclass(frozen=True)
class Roles:
    """Disjoint sets. `seen` is set if the model was trained on the images that judge it."""

    fit: Dataset
    judge: Dataset
    test: Dataset | None
    seen: bool
    notes: tuple[str, ...]


def bundled_data(card: Card) -> Path | None:
    """The bundled digits, if `card` is that of the bundled weights."""
    bundled = Card.from_json(read_contents(zoo.LENET5_FILE).metadata[KEY], "lenet5")
    return zoo.DIGITS if bundled.source.sha256 == card.source.sha256 else None


def load_judges(source: PathLike, card: Card, *roles: str) -> Dataset:
    """The first of these splits of `source`, with the model's class indices as labels."""
    return match_classes(load_data(source).first(*roles), card.labels, card.wordnet_ids)


def assign_roles(
    data: PathLike,
    val: PathLike | None,
    card: Card,
    trained_on: np.ndarray,
    most_fit: int,
    most_judged: int,
    share: float = 0.5,
) -> Roles:
    """Use the splits that are given, and set apart at least `share` to judge if none does."""
    splits, notes = load_data(data), []
    pool = splits.first("train", "val", "test")
    labelled = knows_classes(pool, card.labels, card.wordnet_ids)
    if not labelled and pool.labels is not None:
        notes.append(f"The classes in {pool.name} are not the model's, so its labels are not used.")

    def matched(dataset: Dataset) -> Dataset:
        if labelled or dataset.labels is None or pool.labels is None:
            return match_classes(dataset, card.labels, card.wordnet_ids)
        return replace(dataset, labels=None, classes=())

    test = matched(splits.test) if splits.test and splits.test is not pool else None
    if val is not None:
        fit, judge = pool, load_judges(val, card, "val", "test", "train")
    elif splits.val and splits.val is not pool:
        fit, judge = pool, matched(splits.val)
    else:
        fit, judge = _split(matched(pool), trained_on, most_fit, most_judged, share)
    fresh = without(judge, trained_on)
    if not fresh:
        notes.append("The model was trained on the checking images, so their accuracy flatters it.")
    judge = sample(fresh or judge, most_judged)
    fit = without(sample(fit, most_fit + len(judge)), judge.hashes())
    if not fit or not judge:
        raise DataError(f"{pool.name}: too few distinct images to fit on some and check on others")
    fit = replace(sample(fit, most_fit), labels=None, classes=())
    return Roles(fit, judge, test and sample(test, most_judged), not fresh, tuple(notes))


def _split(
    pool: Dataset, trained_on: np.ndarray, most_fit: int, most_judged: int, share: float
) -> tuple[Dataset, Dataset]:
    """Judge on what training left out; failing that, on a share and whatever fitting can spare."""
    known = np.isin(pool.hashes(), trained_on) if len(trained_on) else np.zeros(len(pool), bool)
    if known.any() and not known.all():
        return pool.subset(known), pool.subset(~known)
    return hold_out(pool, min(most_judged, max(int(len(pool) * share), len(pool) - most_fit, 1)))
