"""A finished file against its source: at several batch sizes and, on failure, layer by layer."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import onnx_ir as ir
from torch import nn

from ..analysis.divergence import first_divergence
from ..data.dataset import Dataset
from ..data.patterns import patterns
from ..data.pixels import Pixels
from ..data.roles import bundled_data, load_judges
from ..data.split import sample, without
from ..measure.compare import Comparison, compare, outputs_of
from ..networks.description import Description, card_fields
from ..networks.load import by_name
from ..networks.network import Network
from ..runtime.card import Card
from ..runtime.errors import InputError, ModelError
from ..runtime.predictor import Predictor
from ..support.files import PathLike
from ..support.progress import track
from .source import Source, fp32_graph, open_source

BATCH_SIZES = (1, 2, 7)
_SMALL_BATCHES = 14


@dataclass
class Parity:
    comparisons: dict[int, Comparison] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check_parity(
    predictor: Predictor,
    against: PathLike | nn.Module | None,
    weights: PathLike | None,
    data: PathLike | None,
    most: int | None,
    max_drop: float,
    suspect: bool,
) -> Parity:
    """All images go through at the largest batch size, and the first 14 at each smaller one."""
    card, parity = predictor.card, Parity()
    source = _source_for(card, against, weights)
    compressed = source.card.source.sha256 == card.source.original
    if not _made_from(card, source):
        parity.failures.append("Wrong source: the file was made from other weights.")
    if not compressed and _shapes(source.card) != _shapes(card):
        parity.failures.append("They diverge at once: their input sizes or their classes differ.")
        return parity
    dataset = _images(card, data, source, parity.notes)
    pixels = Pixels(sample(dataset, most or len(dataset)), card.preprocessing)
    expected = outputs_of(source, pixels.under(source.card.preprocessing), "Running the source")
    for size in BATCH_SIZES:
        whole = size == BATCH_SIZES[-1]
        count = len(pixels) if whole else min(len(pixels), _SMALL_BATCHES)
        outputs = _at_batch_size(predictor, pixels, count, size)
        labels = None if pixels.labels is None else pixels.labels[:count]
        found = parity.comparisons[size] = compare(expected[:count], outputs, card.output, labels)
        # One flip among a few images is many points, so only the whole set is held to the budget.
        budget = max_drop if whole else np.inf
        if failure := found.failure(None if compressed else card.precision, budget):
            parity.failures.append(f"At batch size {size}, {failure}.")
    if compressed:
        parity.notes.append("The file is compressed from this source, so only its drop is judged.")
    elif parity.failures or suspect:
        reference, _ = fp32_graph(source, card.input)
        few = pixels.take(np.arange(min(len(pixels), card.preprocessing.batch)))
        parity.failures.append(first_divergence(reference, ir.load(predictor.name), card, few))
    return parity


def _source_for(
    card: Card, against: PathLike | nn.Module | None, weights: PathLike | None
) -> Source:
    """The source, described by the file's card where that is the same model."""
    name = card.source.name
    if against is None and not by_name(name):
        if weights is None:
            raise InputError(f"the file was made from {name}; name that source with --against")
        against, weights = weights, None
    fields = {key: value for key, value in card_fields(card).items() if key != "wordnet_ids"}
    if sides := card.source.original_sides:
        fields |= {"size": sides[:2], "resize": sides[2]}
    model = name if against is None else against
    try:
        source = open_source(model, weights, cast(Description, fields))
    except ModelError:
        if against is None and weights is None:
            raise _unnamed(name) from None
        source = open_source(model, weights, {})  # another model, which may describe itself
    if against is None and weights is None and not _made_from(card, source):
        raise _unnamed(name)
    if sides and isinstance(source, Network) and source.card.source.sha256 == card.source.sha256:
        return replace(source, card=replace(source.card, preprocessing=card.preprocessing))
    return source


def _made_from(card: Card, source: Source) -> bool:
    return source.card.source.sha256 in (card.source.sha256, card.source.original)


def _unnamed(name: str) -> InputError:
    return InputError(
        f"the file was not made from weights that are published for {name}, or those cannot be "
        "loaded. Name its checkpoint with --against, or its weights with --weights."
    )


def _shapes(card: Card) -> object:
    return card.preprocessing.shape, len(card.labels)


def _images(card: Card, data: PathLike | None, source: Source, notes: list[str]) -> Dataset:
    if data is None and (data := bundled_data(card)):
        notes.append("Compared on the bundled MNIST digits, which also chose the weights' epoch.")
    if data is None:
        if card.precision == "int8":
            raise InputError("an int8 file can only be judged on real images: pass --data")
        notes.append("Compared on generated patterns. For real images and accuracy, pass --data.")
        return patterns()
    dataset = load_judges(data, card, "test", "val", "train")
    if seen := len(dataset) - len(without(dataset, source.trained_on)):
        notes.append(f"The source was trained on {seen:,} of these images, which flatters both.")
    return dataset


def _at_batch_size(predictor: Predictor, pixels: Pixels, count: int, size: int) -> np.ndarray:
    """Outputs for the first `count` images, in batches of exactly `size`."""
    sized, parts = Predictor(predictor.name, predictor.provider, max_batch=size), []
    for start in track(range(0, count, size), f"Batch size {size}"):
        batch = pixels.take(np.arange(start, start + size) % count)
        parts.append(sized.run(batch))
    return np.concatenate(parts)[:count]
