"""The one data set type, and its three roles."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..runtime.errors import DataError
from ..runtime.layout import channels_come_first

MAX_ARRAY_BYTES = 8 << 30
ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images, not yet decoded or resized, with or without labels.

    `images` is uint8 ``[count, height, width, channels]`` or an object array of paths. `labels`
    index `classes`; once those have been matched to a model's, they index its own classes.

    Attributes:
        seen: The model at hand was trained on all of them.
        present: Booleans as ``[count, classes]``, where the data says of each class whether an
            image shows it. `labels` then has the first that it does.
        doubt: Why these might not be the classes, which only a model's own labels could confirm.
        bit_depth: The bits that are used in 16-bit files that do not say.
        rows: For a subset, the place of each image in the whole.
    """

    name: str
    images: np.ndarray
    labels: np.ndarray | None = None
    classes: tuple[str, ...] = ()
    seen: bool = False
    present: np.ndarray | None = None
    doubt: str = ""
    bit_depth: int | None = None
    rows: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.images)

    @property
    def on_disk(self) -> bool:
        return self.images.dtype == object

    def subset(self, which: np.ndarray) -> Dataset:
        labels, present = (None if x is None else x[which] for x in (self.labels, self.present))
        rows = (np.arange(len(self)) if self.rows is None else self.rows)[which]
        return replace(self, images=self.images[which], labels=labels, present=present, rows=rows)

    @property
    def strata(self) -> np.ndarray:
        """What a split keeps in proportion: the labels, or else one class for all."""
        return np.zeros(len(self), int) if self.labels is None else self.labels

    def unlabelled(self) -> Dataset:
        return replace(self, labels=None, classes=(), present=None)


@dataclass(frozen=True)
class Splits:
    """Training images fit and calibrate, validation images choose, test images only report."""

    train: Dataset | None = None
    val: Dataset | None = None
    test: Dataset | None = None

    def by_role(self) -> dict[str, Dataset]:
        return {role: dataset for role, dataset in vars(self).items() if dataset}

    def first(self, *roles: str) -> Dataset:
        """The first of these splits that exists."""
        for role in roles:
            if dataset := getattr(self, role):
                return dataset
        found = self.first("train", "val", "test")
        raise DataError(f"{found.name}: there is no {' or '.join(roles)} split beside it")


def fold(name: str) -> str:
    """A name without the differences that people seldom mean: case, and what is between words."""
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<=\w)[\s/-]+(?=\w)", " ", name.replace("_", " "))


def natural(name: str) -> tuple[list[str], str]:
    """The key that sorts ``c2`` ahead of ``c10``."""
    parts = re.split(r"(\d+)", fold(name))
    return [part.zfill(20) if part.isdigit() else part for part in parts], name


def is_index(text: str) -> bool:
    """Whether `text` is a small whole number, as a spreadsheet might write one."""
    return re.fullmatch(r"[0-9]{1,9}([.,]0+)?", text) is not None


def as_index(text: str) -> int:
    return int(re.split("[.,]", text)[0])


def from_names(name: str, images: np.ndarray, names: Sequence[str]) -> Dataset:
    """A data set from one class name for each image. ``1.0`` is how a spreadsheet writes ``1``."""
    spelled = {label: label for label in names}
    if all(re.fullmatch(r"-?[0-9]{1,9}([.,][0-9]+)?([eE]\+0[0-9])?", label) for label in spelled):
        values = {label: float(label.replace(",", ".")) for label in spelled}
        if all(value.is_integer() for value in values.values()):
            spelled = {x: x if x.isdigit() else str(int(value)) for x, value in values.items()}
    classes = tuple(dict.fromkeys(spelled.values()))
    if all(map(is_index, classes)):
        classes = tuple(sorted(classes, key=as_index))
    index = {label: i for i, label in enumerate(classes)}
    return Dataset(name, images, np.array([index[spelled[label]] for label in names]), classes)


def from_sets(name: str, images: np.ndarray, present: np.ndarray, names: Sequence[str]) -> Dataset:
    """A data set from booleans that say which classes each image shows."""
    if not present.any():
        return Dataset(name, images)
    return Dataset(name, images, present.argmax(1), tuple(names), present=present)


def from_arrays(name: str, images: np.ndarray, labels: np.ndarray | None) -> Dataset:
    """A data set from arrays as other tools save them, or a `DataError` that says what is off."""
    images = _as_images(name, images)
    if labels is None:
        return Dataset(name, images)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim == 2 and len(labels) == len(images) and np.isin(labels, (0, 1)).all():
        return from_sets(name, images, labels.astype(bool), list(map(str, range(labels.shape[1]))))
    if labels.shape != (len(images),):
        raise DataError(f"{name}: {len(images):,} images, but labels of shape {labels.shape}")
    if labels.dtype.kind not in "US":
        if labels.dtype.kind not in "biuf" or not (
            np.isfinite(labels).all() and not (labels % 1).any()
        ):
            raise DataError(f"{name}: labels must be text or whole numbers")
        labels = labels.astype(np.int64)
    return from_names(name, images, labels.astype(str).tolist())


def _as_images(name: str, images: np.ndarray) -> np.ndarray:
    shape = images.shape
    if images.ndim == 3:
        images = images[..., None]
    elif images.ndim == 4 and channels_come_first(shape[1:], (1, 3, 4)):
        images = images.transpose(0, 2, 3, 1)
    if images.ndim != 4 or images.shape[3] not in (1, 3, 4) or not images.size:
        raise DataError(f"{name}: expected images as [count, height, width(, 3)]; got {shape}")
    if images.dtype.kind not in "iu" or images.min() < 0 or images.max() > 255:
        raise DataError(f"{name}: pixels must be integers from 0 to 255; got {images.dtype}")
    return np.ascontiguousarray(images, np.uint8)
