"""The checks of a finished file: its probe, its source at several batch sizes, and the labels."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..data.dataset import Dataset
from ..data.pixels import Pixels
from ..evaluate.budget import NOT_FINITE, Budget, Ruling, Verdict, numerical_fault
from ..evaluate.compare import Comparison, RunningComparison
from ..evaluate.labels import ClassResult
from ..evaluate.reference import AsProbabilities, Model, Reference
from ..runtime.card import Card, lowest
from ..runtime.errors import InputError
from ..runtime.predictor import Predictor
from .target import Target

# One image has its own code path, two show a frozen batch, and seven fill no vector evenly.
_SMALL_BATCHES, _LARGEST_BATCH = (1, 2), 7
_WHOLE_BATCHES = 14  # images that every one of those sizes divides


class Gate:
    """Collects a ruling from each check that is run.

    Attributes:
        comparisons: With the source, by batch size.
        diverges: Whether file and source are meant to be one network, node for node, and are not.
    """

    def __init__(self, file: Predictor, budget: Budget, target: Target) -> None:
        self._file, self._budget, self._target = file, budget, target
        self.rulings: list[Ruling] = []
        self.notes: list[str] = []
        self.comparisons: dict[int, Comparison] = {}
        self.classes: tuple[ClassResult, ...] = ()
        self.accuracy: float | None = None
        self.images, self.diverges = 0, False
        check = self.self_check = file.self_check()
        if not check.passed:
            self._fail(
                f"the self-check is off by {check.error:.3g}; the card allows {check.tolerance:.3g}"
            )

    @property
    def verdict(self) -> Verdict | None:
        """The worst of the rulings, if there are any."""
        found = {ruling.verdict for ruling in self.rulings}
        return next(
            (x for x in (Verdict.OVER, Verdict.CANNOT_TELL, Verdict.WITHIN) if x in found), None
        )

    def reasons(self, verdict: Verdict) -> list[str]:
        """A sentence for each ruling with this verdict."""
        reasons = (
            ruling.reason.rstrip(".") for ruling in self.rulings if ruling.verdict == verdict
        )
        return [f"{reason[0].upper()}{reason[1:]}." for reason in reasons]

    def check_against(self, source: Model, dataset: Dataset) -> None:
        """All images go through at the largest batch size, and the first 14 at each smaller one."""
        card, theirs, should_match = self._file.card, source.card, False
        if isinstance(source, Predictor):  # any file may stand as the one to keep up with
            if sorted(theirs.labels) != sorted(card.labels):
                raise InputError(f"{source.name} has other labels than {self._file.name}")
            if theirs.is_multi_label != card.is_multi_label:
                raise InputError(f"only one of {source.name} and {self._file.name} is multi-label")
            should_match = _meaning(card) == _meaning(theirs)
        elif theirs.source.sha256 != card.source.original:
            if theirs.source.sha256 != card.source.sha256:
                self._fail("wrong source: the file was made from other weights")
            if _shapes(theirs) != _shapes(card):
                return self._fail("they diverge at once: their input sizes or their classes differ")
            should_match = True
        if not should_match:
            self.notes.append("The two are different networks, so only the drop is judged.")
        self._compare(source, dataset, should_match)

    def check_alone(self, dataset: Dataset) -> None:
        """Score the file on labelled images, with no source."""
        card = self._file.card
        running = RunningComparison(card.output, dataset.labels, present=dataset.present)
        for batch in Pixels(dataset, card.preprocessing).batches("Running the file"):
            outputs = self._file.run(batch)
            if not np.isfinite(outputs).all():
                return self._fail(NOT_FINITE)
            running.add(outputs, outputs)
        if cause := running.mismatch(card.labels):
            self._fail(cause)
        self._score(running, dataset)

    def _compare(self, source: Model, dataset: Dataset, should_match: bool) -> None:
        card, kind = self._file.card, (self._file if should_match else source).card.output
        precision = lowest(card.precision, source.card.precision) if should_match else None
        must_convert = isinstance(source, Predictor) and (
            (source.card.labels, source.card.output) != (card.labels, card.output)
        )
        if must_convert:
            source = AsProbabilities(source, card.labels)
            kind = source.card.output

        def at_batch(size: int) -> Model:
            model = _InFullBatches(self._file.name, replace(self._target, batch=size))
            return AsProbabilities(model, card.labels) if must_convert else model

        few = Reference(source, dataset.subset(np.arange(len(dataset))[:_WHOLE_BATCHES]), kind)
        for size in _SMALL_BATCHES:
            self.comparisons[size] = few.compare(at_batch(size), f"Batch size {size}").result()
            # One flip among a few images is many points, so only the whole set has a budget.
            if fault := numerical_fault(self.comparisons[size], precision):
                self._fail(f"at batch size {size}, {fault}")
        batch = max(1, card.preprocessing.batch // _WHOLE_BATCHES) * _WHOLE_BATCHES
        reference = Reference(source, dataset, kind, batch, is_reused=False)
        whole = reference.compare(at_batch(_LARGEST_BATCH), f"Batch size {_LARGEST_BATCH}")
        if not self.rulings:  # the wrong source would explain a score at chance
            reference.check_labels(whole)
        found = self.comparisons[_LARGEST_BATCH] = whole.result()
        self.rulings.append(self._budget.judge(found, precision))
        self.diverges = should_match and self.verdict == Verdict.OVER
        self._score(whole, dataset)

    def _score(self, running: RunningComparison, dataset: Dataset) -> None:
        self.images, self.classes = len(dataset), running.by_class(self._file.card.labels)
        if (is_right := running.is_right()) is not None:
            self.accuracy = 100 * float(is_right[1].mean())
            if self._budget.min_accuracy is not None:
                self.rulings.append(self._budget.judge_accuracy(is_right[1], dataset.seen))

    def _fail(self, reason: str) -> None:
        self.rulings.append(Ruling(Verdict.OVER, reason))


class _InFullBatches:
    """A file that only ever gets batches of one size. A short one is filled up with repeats."""

    def __init__(self, file: str, target: Target) -> None:
        self._predictor, self._size = target.open(file), target.batch
        self.card = self._predictor.card

    def run(self, pixels: np.ndarray) -> np.ndarray:
        indices = np.arange(len(pixels) + -len(pixels) % self._size) % len(pixels)
        return self._predictor.run(pixels[indices])[: len(pixels)]


def _meaning(card: Card) -> object:
    return card.source.sha256, card.labels, card.preprocessing


def _shapes(card: Card) -> object:
    return card.preprocessing.shape, len(card.labels)
