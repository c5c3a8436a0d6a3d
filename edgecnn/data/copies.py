"""Which images show the same picture: saved twice, in another format, or at another size.

Equal pixels are found by their hash. A lossy format changes the pixels but hardly their averages
over an 8 x 8 grid, so files are also compared by such a thumbnail.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..runtime.images import decode
from .dataset import Dataset
from .hashes import hash_pixels, stored_hashes
from .pixels import for_each_image

_GRID = 8
# Two thumbnails show one picture if their distance, a root mean square, passes three tests.
_MOST_GREY_LEVELS = 2.0  # JPEG at quality 50 moves even a 16 px picture's thumbnail by less
_MOST_OF_CONTRAST = 0.25  # flat pictures are all near each other without being copies
_MOST_OF_CROWD = 0.3  # so are a fixed camera's frames, but there many others are just as near
_CROWD = 8  # the neighbour that shows how near other pictures are, past a picture's own copies
# Comparing all pairs would be quadratic. Random cuts part the thumbnails into small cells instead,
# and a pair that one round separates (one in five, for 50,000 pictures) meets in another.
_CELL, _ROUNDS = 512, 4


@dataclass(frozen=True)
class Identities:
    """For each image, the number of its picture, which copies share, and its pixels' hash."""

    pictures: np.ndarray
    hashes: np.ndarray


def identify(datasets: Sequence[Dataset]) -> list[Identities]:
    """Number the pictures of all `datasets` together. Unreadable images raise a `DataError`."""
    hashes, thumbnails = zip(*map(_fingerprints, datasets), strict=True)
    _, first, numbers = np.unique(np.concatenate(hashes), return_index=True, return_inverse=True)
    on_disk = np.concatenate([np.full(len(dataset), dataset.on_disk) for dataset in datasets])
    files = np.flatnonzero(on_disk[first])
    rows = np.cumsum(on_disk)[first[files]] - 1
    pairs = files[_lossy_copies(np.concatenate(thumbnails)[rows])]
    pictures = _merged(len(first), pairs)[numbers]
    parts = np.split(pictures, np.cumsum([len(dataset) for dataset in datasets])[:-1])
    return [Identities(*part) for part in zip(parts, hashes, strict=True)]


def _fingerprints(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Each image's hash, and each file's thumbnail. Arrays have no lossy format, and need none."""
    if not dataset.on_disk:
        return stored_hashes(dataset), np.empty((0, _GRID**2), np.float32)
    hashes = np.empty(len(dataset), np.uint64)
    thumbnails = np.empty((len(dataset), _GRID**2), np.float32)

    def read(index: int) -> None:
        image = decode(dataset.images[index], side=_GRID, bit_depth=dataset.bit_depth).image
        hashes[index] = hash_pixels(np.asarray(image))
        # Bilinear, since a box filter gives each whole pixel to one cell, which varies with size.
        small = image.convert("F").resize((_GRID, _GRID), Image.Resampling.BILINEAR)
        thumbnails[index] = np.asarray(small).ravel()

    for_each_image(read, len(dataset), threaded=True, title="Reading images")
    return hashes, thumbnails


def _lossy_copies(thumbnails: np.ndarray) -> np.ndarray:
    """``[pairs, 2]`` indices of thumbnails that show one picture."""
    random, pairs = np.random.default_rng(0), [np.empty((0, 2), int)]
    limits = np.minimum(_MOST_GREY_LEVELS, _MOST_OF_CONTRAST * thumbnails.std(1))
    for _ in range(_ROUNDS if len(thumbnails) > _CELL else 1):
        for cell in _cells(thumbnails, np.arange(len(thumbnails)), random):
            distances = _distances(thumbnails[cell])
            limit = limits[cell]
            if len(cell) > _CROWD:
                limit = np.minimum(
                    limit, _MOST_OF_CROWD * np.partition(distances, _CROWD)[:, _CROWD]
                )
            near = distances < np.minimum.outer(limit, limit)
            pairs.append(cell[np.argwhere(np.triu(near, 1))])
    return np.concatenate(pairs)


def _cells(
    thumbnails: np.ndarray, members: np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Halve `members` along random directions until each part is small."""
    if len(members) <= _CELL:
        yield members
        return
    order = np.argsort(thumbnails[members] @ random.normal(size=_GRID**2).astype(np.float32))
    for half in np.array_split(members[order], 2):
        yield from _cells(thumbnails, half, random)


def _distances(thumbnails: np.ndarray) -> np.ndarray:
    products = thumbnails.astype(np.float64) @ thumbnails.T.astype(np.float64)
    squares = np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
    return np.sqrt(squares.clip(min=0) / _GRID**2)


def _merged(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` numbers, the lowest that a chain of `pairs` joins it to."""
    lowest = np.arange(count)
    while (lowest[pairs[:, 0]] != lowest[pairs[:, 1]]).any():
        np.minimum.at(lowest, pairs, lowest[pairs].min(1, keepdims=True))
    return lowest
