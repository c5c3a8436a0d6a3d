"""A source and the images on which files are compared with it, batch by batch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from ..data.dataset import Dataset
from ..data.pixels import Pixels, in_batches
from ..runtime.card import Card
from ..runtime.errors import CheckError, DataError
from ..runtime.result import to_probabilities
from ..support.progress import track
from .compare import RunningComparison

# The source's outputs are kept for the next file up to this many bytes, and past it computed again.
_MOST_KEPT = 128 << 20
# In one batch. Comparing makes a dozen copies of them, which adds up with thousands of classes.
_MOST_OUTPUTS = 1 << 20


class Model(Protocol):
    """A source or a predictor."""

    @property
    def card(self) -> Card: ...

    def run(self, pixels: np.ndarray) -> np.ndarray: ...


class AsProbabilities:
    """A model whose outputs are probabilities in the order of `labels`, which must be its own."""

    def __init__(self, model: Model, labels: tuple[str, ...]) -> None:
        self._model, place = model, {label: i for i, label in enumerate(model.card.labels)}
        self._order = slice(None) if labels == model.card.labels else [place[x] for x in labels]
        kind = "multi-label" if model.card.is_multi_label else "probabilities"
        self.card = replace(model.card, labels=labels, wordnet_ids=(), output=kind)

    def run(self, pixels: np.ndarray) -> np.ndarray:
        return to_probabilities(self._model.run(pixels), self._model.card.output)[:, self._order]


class Reference:
    """`kind` is that of the outputs. Images go through in batches of at most `batch`.

    Without `is_reused`, only one file will be compared, so the source's outputs are not kept.
    """

    def __init__(
        self, source: Model, dataset: Dataset, kind: str, batch: int = 0, is_reused: bool = True
    ) -> None:
        self.source, self.kind, self._is_reused = source, kind, is_reused
        self.pixels = Pixels(dataset, source.card.preprocessing)
        most = max(1, _MOST_OUTPUTS // len(source.card.labels))
        batch = min(batch or self.pixels.rule.batch, most)
        self._batches = in_batches(np.arange(len(dataset)), batch)
        self._kept: list[np.ndarray] = []

    def check_labels(self, running: RunningComparison) -> None:
        """Raise `DataError` if the source's answers so far show that the labels are not its own."""
        if cause := running.mismatch(self.source.card.labels):
            raise DataError(f"{self.pixels.dataset.name}: {cause}")

    def compare(self, model: Model, title: str, most: int | None = None) -> RunningComparison:
        """Run `model` on the first `most` images, or on all."""
        dataset = self.pixels.dataset
        running = RunningComparison(self.kind, dataset.labels, dataset.seen, dataset.present)
        self.extend(running, model, title, most)
        return running

    def extend(
        self, running: RunningComparison, model: Model, title: str, most: int | None = None
    ) -> None:
        """Go on with a comparison, from the first image that it has not had."""
        pixels = self.pixels.under(model.card.preprocessing)
        for indices, expected in self._outputs(title, len(running.confidences), most):
            found = model.run(pixels.take(indices))
            running.add(expected, _in_the_form_of(expected, self.kind, found, model.card.output))

    def _outputs(
        self, title: str, start: int, end: int | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The indices and the source's outputs for each batch that begins in this range."""
        end = end or len(self.pixels)
        numbers = [i for i, indices in enumerate(self._batches) if start <= indices[0] < end]
        for number in track(numbers, title):
            indices = self._batches[number]
            if number < len(self._kept):
                yield indices, self._kept[number]
                continue
            outputs = self.source.run(self.pixels.take(indices))
            if not np.isfinite(outputs).all():
                raise CheckError(
                    f"{self.source.card.source.name}: its own outputs hold NaN or infinity"
                )
            kept_bytes = indices[-1] * outputs[0].nbytes
            if self._is_reused and number == len(self._kept) and kept_bytes < _MOST_KEPT:
                self._kept.append(outputs)
            yield indices, outputs


def _in_the_form_of(expected: np.ndarray, wanted: str, found: np.ndarray, kind: str) -> np.ndarray:
    """A student's logits as the `wanted` kind of output, and as one score if that is `expected`."""
    if kind != "logits":
        return found
    is_one = expected.shape[1] == 1 and found.shape[1] == 2
    if wanted == "logits":
        return np.diff(found) if is_one else found
    return to_probabilities(found, kind)[:, 1 if is_one else 0 :]
