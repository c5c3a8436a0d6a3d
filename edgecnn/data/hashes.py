"""Hashes by which a picture is known again, and a checkpoint's memory of its training images."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..runtime.errors import DataError, first_line
from .dataset import Dataset


def hash_bytes(content: bytes) -> int:
    """64 bits, with which two of a million pictures collide once in thirty million sets."""
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little")


def hash_pixels(pixels: np.ndarray) -> int:
    """The same for a picture in any lossless format, and for grey stored as RGB."""
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] == 3 and all(np.array_equal(pixels[..., 0], pixels[..., i]) for i in (1, 2)):
        pixels = pixels[..., :1]
    return hash_bytes(str(pixels.shape).encode() + pixels.tobytes())


def stored_hashes(dataset: Dataset) -> np.ndarray:
    """A hash of each image as it is stored, which needs no decoding."""
    hashes = (
        map(hash_bytes, _contents(dataset)) if dataset.on_disk else map(hash_pixels, dataset.images)
    )
    return np.fromiter(hashes, np.uint64, len(dataset))


def _contents(dataset: Dataset) -> Iterator[bytes]:
    try:
        for image in dataset.images:
            yield Path(image).read_bytes() if dataset.on_disk else image.tobytes()
    except OSError as error:
        raise DataError(f"{error.filename}: {first_line(error)}") from error


@dataclass(frozen=True, eq=False)
class TrainingImages:
    """The images that a model was fitted to.

    `hashes` holds those of each file and of its pixels: the first outlasts a change of decoder, and
    the second a change of format. `checksums` holds the CRC-32 that edgecnn 0.1.0 stored instead.
    """

    hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    checksums: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint32))

    def __bool__(self) -> bool:
        return bool(len(self.hashes) or len(self.checksums))

    def extended(self, hashes: np.ndarray) -> TrainingImages:
        return TrainingImages(np.union1d(self.hashes, hashes), self.checksums)

    def among(self, dataset: Dataset) -> np.ndarray:
        """Which images of `dataset` are stored exactly as one of these was."""
        found = np.zeros(len(dataset), bool)
        if len(self.hashes):
            found |= np.isin(stored_hashes(dataset), self.hashes)
        if len(self.checksums):
            checksums = np.fromiter(map(zlib.crc32, _contents(dataset)), np.uint32, len(dataset))
            found |= np.isin(checksums, self.checksums)
        return found
