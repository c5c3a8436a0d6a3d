"""A data set as one model sees it: in memory if it fits, decoded by the batch if not."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ..runtime.card import Preprocessing
from ..runtime.cores import usable_cores
from ..runtime.errors import DataError, ImageError
from ..runtime.preprocess import preprocess
from ..support.parallel import ordered_map
from ..support.progress import track
from .dataset import Dataset

MEMORY_BYTES = 512 << 20
_CHUNK = 8


class Pixels:
    """Preprocessed uint8 images. Every image is read once up front, so bad ones are named early."""

    def __init__(self, dataset: Dataset, rule: Preprocessing, part_of: int = 0) -> None:
        """With `part_of`, they stay in memory only if so many images would fit."""
        self.dataset, self.rule, self.labels = dataset, rule, dataset.labels
        self._array: np.ndarray | None = None
        self._other: Pixels | None = None
        unchanged = rule.shorter_side is None and not rule.digit
        if unchanged and dataset.images.shape[1:] == rule.shape:
            self._array = dataset.images
            return
        fits = max(len(self), part_of) * math.prod(rule.shape) <= MEMORY_BYTES
        array = np.empty((len(self), *rule.shape), np.uint8) if fits else None
        self._decode(np.arange(len(self)), array, "Reading images")
        self._array = array

    def __len__(self) -> int:
        return len(self.dataset)

    def under(self, rule: Preprocessing) -> Pixels:
        """The same images for a model with this preprocessing. The last such set is kept."""
        if rule == self.rule:
            return self
        if self._other is None or self._other.rule != rule:
            self._other = Pixels(self.dataset, rule)
        return self._other

    def take(self, indices: np.ndarray) -> np.ndarray:
        """A new ``[len(indices), height, width, channels]`` array."""
        if self._array is not None:
            return self._array[indices]
        batch = np.empty((len(indices), *self.rule.shape), np.uint8)
        self._decode(indices, batch)
        return batch

    def batches(self, title: str) -> Iterator[np.ndarray]:
        """All images in order, behind a progress bar."""
        size = self.rule.batch
        for start in track(range(0, len(self), size), title):
            yield self.take(np.arange(start, min(start + size, len(self))))

    def _decode(self, indices: np.ndarray, into: np.ndarray | None, title: str = "") -> None:
        def work(start: int) -> list[str]:
            problems = []
            for place, index in enumerate(indices[start : start + _CHUNK], start):
                try:
                    pixels = preprocess(self.dataset.images[index], self.rule, "rgb")
                except ImageError as error:
                    problems.append(str(error))
                else:
                    if into is not None:
                        into[place] = pixels
            return problems

        starts = range(0, len(indices), _CHUNK)
        # Small arrays spend their time in Python, where a second thread only gets in the way.
        chunks = ordered_map(work, starts, usable_cores()) if self.dataset.on_disk else None
        done = chunks or map(work, starts)
        bad = [
            text for texts in (track(done, title, len(starts)) if title else done) for text in texts
        ]
        if bad:
            more = f"; and {len(bad) - 10:,} more" if len(bad) > 10 else ""
            raise DataError(f"cannot read {len(bad):,} of the images: {'; '.join(bad[:10])}{more}")
