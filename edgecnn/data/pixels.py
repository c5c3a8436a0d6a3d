"""A data set as one model sees it: in memory if it fits, decoded by the batch if not."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..runtime.card import Preprocessing
from ..runtime.cores import usable_cores
from ..runtime.errors import DataError, ImageError
from ..runtime.preprocess import preprocess
from ..support.parallel import ordered_map
from ..support.progress import track
from .dataset import Dataset

MEMORY_BYTES = 512 << 20  # 3,500 photos of 224 px, which leaves a laptop room for the model
_CHUNK = 8  # images for a thread at a time: enough to outweigh handing them over
_MOST_NAMED = 10  # unreadable images in one message


class Pixels:
    """Preprocessed uint8 images, each decoded when it is first asked for."""

    def __init__(self, dataset: Dataset, rule: Preprocessing, part_of: int = 0) -> None:
        """With `part_of`, they stay in memory only if so many images would fit."""
        self.dataset, self.rule, self.labels = dataset, rule, dataset.labels
        self._kept: np.ndarray | None = None
        self._is_kept = np.zeros(len(self), bool)
        self._other: Pixels | None = None
        if rule.shorter_side is None and not rule.digit and dataset.images.shape[1:] == rule.shape:
            self._kept, self._is_kept[:] = dataset.images, True
        elif max(len(self), part_of) * math.prod(rule.shape) <= MEMORY_BYTES:
            self._kept = np.empty((len(self), *rule.shape), np.uint8)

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
        if self._kept is None:
            return self._decode(indices)
        if len(new := indices[~self._is_kept[indices]]):
            self._kept[new] = self._decode(new)
            self._is_kept[new] = True
        return self._kept[indices]

    def preload(self) -> None:
        """Decode all the images now, if they fit in memory."""
        if self._kept is not None and not self._is_kept.all():
            for _ in self.batches("Decoding"):
                pass

    def first_batch(self) -> np.ndarray:
        return self.take(np.arange(min(len(self), self.rule.batch)))

    def prefetch(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """`take` for each batch of indices. Files are decoded while the last batch is in use."""
        if self.dataset.on_disk and not self._is_kept.all():
            return ordered_map(self.take, batches, 1)
        return map(self.take, batches)

    def batches(self, title: str) -> Iterator[np.ndarray]:
        """All images in order, behind a progress bar."""
        return map(self.take, track(in_batches(np.arange(len(self)), self.rule.batch), title))

    def _decode(self, indices: np.ndarray) -> np.ndarray:
        batch = np.empty((len(indices), *self.rule.shape), np.uint8)

        def decode(place: int) -> None:
            image = self.dataset.images[indices[place]]
            batch[place] = preprocess(image, self.rule, "rgb", self.dataset.bit_depth)

        # Small arrays spend their time in Python, where a second thread only gets in the way.
        for_each_image(decode, len(indices), threaded=self.dataset.on_disk)
        return batch


def in_batches(indices: np.ndarray, size: int) -> list[np.ndarray]:
    """`indices` in runs of `size`, of which the last may be shorter."""
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def for_each_image(
    read: Callable[[int], None], count: int, threaded: bool, title: str = ""
) -> None:
    """Call `read` for each of ``range(count)``, then name all the images that could not be read."""

    def work(chunk: np.ndarray) -> list[str]:
        problems = []
        for index in chunk.tolist():
            try:
                read(index)
            except ImageError as error:
                problems.append(str(error))
        return problems

    cores = usable_cores() if threaded and count > 1 else 1
    chunks = in_batches(np.arange(count), min(_CHUNK, math.ceil(count / cores)) or 1)
    done = ordered_map(work, chunks, cores) if cores > 1 else map(work, chunks)
    bad = [text for texts in (track(done, title, len(chunks)) if title else done) for text in texts]
    if bad:
        more = f"; and {len(bad) - _MOST_NAMED:,} more" if len(bad) > _MOST_NAMED else ""
        named = "; ".join(bad[:_MOST_NAMED])
        raise DataError(f"cannot read {len(bad):,} of the images: {named}{more}")
