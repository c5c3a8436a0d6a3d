"""The one policy for what each picture may do.

Training images fit and calibrate, validation images choose, and test images only report. A picture
has one role, which its copies share, and it counts once in any figure. A picture that the source
was trained on does not judge it while there are others.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..runtime.card import Card
from ..runtime.errors import DataError, some
from ..runtime.session import read_card
from ..support import zoo
from .classes import knows_classes, match_classes, matches_all
from .copies import identify
from .dataset import Dataset, Splits
from .hashes import TrainingImages, stored_hashes
from .split import hold_out, stratified_order

ALL = sys.maxsize
_ROOM_FOR_COPIES = 2  # of a huge set, only this many times the need is read


@dataclass(frozen=True)
class Quota:
    """How many images a command wants in each role.

    Attributes:
        validation_share: The least part of the training images to set apart, if none validate.
        learns_labels: Set for training. Each class then keeps a training image, and a validation
            split that is given is used whole.
    """

    validation_share: float
    most_validation: int
    most_training: int = ALL
    most_test: int = ALL
    learns_labels: bool = False


@dataclass(frozen=True)
class Roles:
    """Disjoint sets. The validation images are shuffled, so any first few are a fair sample.

    `training_hashes` is what a checkpoint remembers of the training images.
    """

    training: Dataset
    validation: Dataset
    test: Dataset | None
    training_hashes: np.ndarray
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Rows:
    """Some rows of a data set, with each one's picture, its hash, and if the source saw it."""

    whole: Dataset
    rows: np.ndarray
    pictures: np.ndarray
    hashes: np.ndarray
    seen: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray) -> _Rows:
        columns = self.rows, self.pictures, self.hashes, self.seen
        return _Rows(self.whole, *(column[which] for column in columns))

    @property
    def strata(self) -> np.ndarray:
        return self.whole.strata[self.rows]

    def dataset(self) -> Dataset:
        return replace(self.whole.subset(self.rows), seen=bool(self.seen.all()))

    def without(self, other: _Rows | None) -> _Rows:
        return self[~np.isin(self.pictures, other.pictures)] if other else self

    def distinct(self) -> _Rows:
        return self[np.sort(np.unique(self.pictures, return_index=True)[1])]

    def judges(self) -> _Rows:
        """Each picture once, without those that the source trained on unless that leaves none."""
        return (self[~self.seen] or self).distinct()


def bundled_data(card: Card) -> Path | None:
    """The bundled digits, if `card` is that of the bundled weights."""
    bundled = read_card(zoo.LENET5_FILE)
    return zoo.DIGITS if bundled and bundled.source.sha256 == card.source.sha256 else None


def assign_roles(
    data: Splits,
    val: Splits | None,
    card: Card,
    trained_on: TrainingImages,
    quota: Quota,
    seed: int = 0,
) -> Roles:
    """Keep to the splits that are given, and set validation images apart if there are none.

    A picture that lies in several splits goes to `val` before the test split, to the test split
    before any other, and to validation as far as the training images can spare it.
    """
    notes: list[str] = []
    most_validation = ALL if quota.learns_labels else quota.most_validation
    most = {
        "training": quota.most_training + quota.most_validation,
        "validation": most_validation,
        "test": quota.most_test,
    }
    given = _given(data, val, card, quota.learns_labels, notes)
    drawn = [_draw(dataset, most[role], trained_on) for role, dataset in given.items()]
    known = dict(zip(given, _recognize(drawn, trained_on, notes), strict=True))
    test = known.get("test")
    if val and test:
        test = test.without(known["validation"])
        if lost := len(known["test"]) - len(test):
            notes.append(f"--val holds {lost:,} of the test images, so those choose instead.")
    pool = known["training"].without(test)
    validation = _set_apart(known.get("validation", pool).without(test).judges(), pool, quota, seed)
    validation = validation[hold_out(validation.strata, most_validation, seed)]
    validation = validation[np.random.default_rng(seed).permutation(len(validation))]
    training = pool.without(validation)
    if not training or not validation:
        name = pool.whole.name
        raise DataError(f"{name}: too few distinct images to fit on some and check on others")
    if len(training) > quota.most_training:
        training = training.distinct()
        training = training[stratified_order(training.strata)[: quota.most_training]]
    notes += _gaps(pool, validation, card)
    fitted = training.dataset()
    return Roles(
        fitted,
        validation.dataset(),
        _reporting(test, quota.most_test, notes) if test else None,
        np.union1d(training.hashes, stored_hashes(fitted) if fitted.on_disk else training.hashes),
        tuple(notes),
    )


def reporting_images(
    data: Splits, card: Card, trained_on: TrainingImages, most: int = ALL
) -> tuple[Dataset, list[str]]:
    """For a command that chooses nothing: the test split, or else validation, or else all."""
    notes: list[str] = []
    dataset = _for_model(data.first("test", "val", "train"), card, data.by_role().values())
    [known] = _recognize([_draw(dataset, most, trained_on)], trained_on, notes)
    return _reporting(known, most, notes), notes


def _given(
    data: Splits, val: Splits | None, card: Card, learns_labels: bool, notes: list[str]
) -> dict[str, Dataset]:
    """The splits by role, with the model's class indices as their labels."""
    pool = data.first("train", "val", "test")
    given = {"training": pool}
    for role, split in (("validation", data.val), ("test", data.test)):
        if split and split is not pool:
            given[role] = split
    if pool.labels is not None and not learns_labels:
        if not knows_classes(pool, card):
            notes.append(f"The classes in {pool.name} are not the model's, so labels are not used.")
            given = {role: one.unlabelled() for role, one in given.items()}
        elif (val or "validation" in given) and not matches_all(pool, card):
            given["training"] = pool.unlabelled()
    if val:
        given["validation"] = val.first("val", "train", "test")
    splits = [*data.by_role().values(), *given.values()]
    return {role: _for_model(one, card, splits) for role, one in given.items()}


def _for_model(dataset: Dataset, card: Card, splits: Iterable[Dataset]) -> Dataset:
    return replace(match_classes(dataset, card, splits), bit_depth=card.preprocessing.bit_depth)


def _draw(dataset: Dataset, most: int, trained_on: TrainingImages) -> Dataset:
    """Enough images for `most` pictures, with as many as possible that the source has not seen."""
    most *= _ROOM_FOR_COPIES
    if len(dataset) <= most:
        return dataset
    order = hold_out(dataset.strata, len(dataset))
    order = order[np.argsort(trained_on.among(dataset)[order], kind="stable")]
    return dataset.subset(np.sort(order[:most]))


def _recognize(
    datasets: list[Dataset], trained_on: TrainingImages, notes: list[str]
) -> list[_Rows]:
    identities = identify(datasets)
    pictures = np.concatenate([found.pictures for found in identities])
    if copies := len(pictures) - len(np.unique(pictures)):
        notes.append(
            f"Copies of other images: {copies:,} of {len(pictures):,}. A picture and its copies "
            "have one role, and count once in a figure."
        )
    seen = np.concatenate(
        [
            found.pictures[trained_on.among(dataset) | np.isin(found.hashes, trained_on.hashes)]
            for dataset, found in zip(datasets, identities, strict=True)
        ]
    )
    return [
        _Rows(
            dataset,
            np.arange(len(dataset)),
            found.pictures,
            found.hashes,
            np.isin(found.pictures, seen),
        )
        for dataset, found in zip(datasets, identities, strict=True)
    ]


def _set_apart(wanted: _Rows, pool: _Rows, quota: Quota, seed: int) -> _Rows:
    """`wanted`, but of the pictures that are in `pool` too, only as many as it can spare."""
    pictures = len(np.unique(pool.pictures))
    share = max(int(quota.validation_share * pictures), pictures - quota.most_training, 1)
    spare = min(share, quota.most_validation)
    if quota.learns_labels:
        spare = max(spare, len(np.unique(pool.strata)))
    is_shared = np.isin(wanted.pictures, pool.pictures)
    taken = hold_out(wanted.strata[is_shared], spare, seed, quota.learns_labels)
    return wanted[np.union1d(np.flatnonzero(~is_shared), np.flatnonzero(is_shared)[taken])]


def _reporting(rows: _Rows, most: int, notes: list[str]) -> Dataset:
    if rows.seen.all():
        notes.append(_flattery(rows))
    elif seen := np.count_nonzero(rows.seen):
        notes.append(f"Left out {seen:,} images of {rows.whole.name} that trained the source.")
    judges = rows.judges()
    return judges[stratified_order(judges.strata)[:most]].dataset()


def _flattery(rows: _Rows) -> str:
    return f"The source was trained on the images of {rows.whole.name}, so they flatter it."


def _gaps(pool: _Rows, validation: _Rows, card: Card) -> list[str]:
    """What the validation images cannot show."""
    notes = [_flattery(validation)] if validation.seen.all() else []
    if validation.whole.labels is not None:
        classes = np.arange(len(card.labels)) if pool.whole.labels is None else pool.strata
        if absent := [card.labels[index] for index in np.setdiff1d(classes, validation.strata)]:
            notes.append(f"These classes are too rare to be validated: {some(absent)}.")
    return notes
