"""The one data set type, and its three roles."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..runtime.errors import DataError
from ..runtime.layout import channels_come_first

MAX_CLASSES = 100_000
MAX_ARRAY_BYTES = 8 << 30
ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images, not yet decoded or resized, with or without labels.

    `images` is uint8 ``[count, height, width, channels]`` or an object array of paths. `labels`
    index `classes`; where `classes` is empty, they index the model's own classes. `seen` is set
    if the model at hand was trained on all of them.
    """

    name: str
    images: np.ndarray
    labels: np.ndarray | None = None
    classes: tuple[str, ...] = ()
    seen: bool = False

    def __len__(self) -> int:
        return len(self.images)

    @property
    def on_disk(self) -> bool:
        return self.images.dtype == object

    def subset(self, which: np.ndarray) -> Dataset:
        labels = None if self.labels is None else self.labels[which]
        return replace(self, images=self.images[which], labels=labels)

    @property
    def strata(self) -> np.ndarray:
        """What a split keeps in proportion: the labels, or else one class for all."""
        return np.zeros(len(self), int) if self.labels is None else self.labels

    def unlabelled(self) -> Dataset:
        return replace(self, labels=None, classes=())


@dataclass(frozen=True)
class Splits:
    """Training images fit and calibrate, validation images choose, test images only report."""

    train: Dataset | None = None
    val: Dataset | None = None
    test: Dataset | None = None

    def first(self, *roles: str) -> Dataset:
        """The first of these splits that exists."""
        for role in roles:
            if dataset := getattr(self, role):
                return dataset
        found = self.first("train", "val", "test")
        raise DataError(f"{found.name}: there is no {' or '.join(roles)} split beside it")


def fold(name: str) -> str:
    """A class name without the differences that people do not mean: case, spacing, separators."""
    return re.sub(r"[\s_/-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip() or name


def is_index(text: str) -> bool:
    """Whether `text` is a small whole number, as a spreadsheet might write one."""
    return re.fullmatch(r"[0-9]{1,9}([.,]0+)?", text) is not None


def as_index(text: str) -> int:
    return int(re.split("[.,]", text)[0])


def from_names(name: str, images: np.ndarray, names: Sequence[str]) -> Dataset:
    """A data set from one class name for each image."""
    classes = tuple(dict.fromkeys(names))
    index = {label: i for i, label in enumerate(classes)}
    return Dataset(name, images, np.array([index[label] for label in names]), classes)


def from_arrays(name: str, images: np.ndarray, labels: np.ndarray | None) -> Dataset:
    """A data set from arrays as other tools save them, or a `DataError` that says what is off."""
    images = _as_images(name, images)
    if labels is None:
        return Dataset(name, images)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.shape != (len(images),):
        raise DataError(f"{name}: {len(images):,} images, but labels of shape {labels.shape}")
    if labels.dtype.kind in "US":
        return from_names(name, images, labels.astype(str).tolist())
    return Dataset(name, images, as_indices(name, labels))


def as_indices(name: str, labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind not in "biuf" or not np.isin(labels, np.arange(MAX_CLASSES)).all():
        raise DataError(f"{name}: numeric labels must be class indices below {MAX_CLASSES:,}")
    return labels.astype(np.int64)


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
