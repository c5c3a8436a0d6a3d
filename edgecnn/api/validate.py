"""`edgecnn.validate`."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.dataset import Dataset
from ..data.hashes import TrainingImages
from ..data.load import load_data
from ..data.patterns import patterns
from ..data.pixels import Pixels
from ..data.roles import ALL, bundled_data, reporting_images
from ..evaluate.budget import Budget, Verdict, stored_max_drop
from ..evaluate.compare import Comparison
from ..evaluate.labels import ClassResult
from ..measure.gate import Gate
from ..measure.target import Target
from ..runtime.card import Card
from ..runtime.errors import InputError, check_count
from ..runtime.predictor import Predictor
from ..runtime.probe import SelfCheck
from ..runtime.session import read_card
from ..support.extras import has_export, require_export
from ..support.outputs import PathLike

if TYPE_CHECKING:
    from torch import nn

    from ..networks.source import Source


@dataclass(frozen=True)
class Validation:
    """`passed` is set if nothing failed and nothing is in doubt.

    Attributes:
        verdict: None if the file passed its self-check, and no limit could be judged.
        failures: Why the verdict is over.
        doubts: Why it cannot be told. `images_needed` is how many would tell.
        comparisons: With the source, by batch size. Empty if there was no source.
        accuracy: The file's own, in percent, if there are labels. `classes` has it by class.
    """

    file: Path
    provider: str
    precision: str
    passed: bool
    verdict: Verdict | None
    max_drop: float
    self_check: SelfCheck
    failures: tuple[str, ...]
    doubts: tuple[str, ...]
    images_needed: int | None
    notes: tuple[str, ...]
    comparisons: dict[int, Comparison]
    images: int
    accuracy: float | None
    classes: tuple[ClassResult, ...]


def validate(
    file: PathLike,
    *,
    against: PathLike | nn.Module | None = None,
    weights: PathLike | None = None,
    data: PathLike | None = None,
    provider: str = "cpu",
    max_drop: float | None = None,
    min_accuracy: float | None = None,
    images: int | None = None,
    bit_depth: int | None = None,
) -> Validation:
    """Check a model file: by its own probe, against its source, and against labels.

    Args:
        file: The model file.
        against: The source, or another model file, which needs no PyTorch. By default, the
            checkpoint that `fit` wrote beside it, or the zoo or library model that the card names.
        weights: A weights file for the source.
        data: Images to compare on: their test split, or else validation, or else all.
        provider: Where to run the file.
        max_drop: The top-1 accuracy that the file may lose, in points. By default, what it was
            exported with.
        min_accuracy: The least top-1 accuracy on the labels of `data`, in percent.
        images: The most images to use. By default, all.
        bit_depth: The bits that are used in 16-bit pictures that do not say.
    """
    if images is not None:
        check_count("images", images, 10**9)
    target = Target(provider)
    predictor = target.open_for_accuracy(file)
    card = predictor.card
    if bit_depth is not None:
        card = replace(card, preprocessing=replace(card.preprocessing, bit_depth=bit_depth))
    budget = Budget(stored_max_drop(file) if max_drop is None else max_drop, min_accuracy)
    gate, source = Gate(predictor, budget, target), _source(Path(file), card, against, weights)
    if source is None and (max_drop is not None or (has_export() and min_accuracy is None)):
        raise InputError(
            f"the file's source ({card.source.name}, with its own weights) is not at hand. Name "
            "its checkpoint or another model file with --against, or its weights with --weights."
        )
    dataset, notes = _images(card, source, data, images or ALL, min_accuracy is not None)
    has_labels = dataset is not None and dataset.labels is not None
    if min_accuracy is not None and not has_labels:
        raise InputError("--min-accuracy needs labelled images: pass them with --data")
    if source and dataset:
        gate.check_against(source, dataset)
    elif dataset and has_labels:
        gate.check_alone(dataset)
        notes.append("Nothing was compared with a source. --against takes one, or an fp32 file.")
    else:
        unused = ", and --data has no labels to score" if data else ""
        notes.append(f"PyTorch is not installed, so only the card's self-check ran{unused}.")
    failures = gate.reasons(Verdict.OVER)
    if gate.diverges and source and dataset:
        failures += _divergence(predictor, source, dataset)
    return Validation(
        file=Path(file),
        provider=provider,
        precision=card.precision,
        passed=gate.verdict in (Verdict.WITHIN, None),
        verdict=gate.verdict,
        max_drop=budget.max_drop,
        self_check=gate.self_check,
        failures=tuple(failures),
        doubts=tuple(gate.reasons(Verdict.CANNOT_TELL)),
        images_needed=max(filter(None, (one.images_needed for one in gate.rulings)), default=None),
        notes=(*notes, *gate.notes),
        comparisons=gate.comparisons,
        images=gate.images,
        accuracy=gate.accuracy,
        classes=gate.classes,
    )


def _source(
    file: Path, card: Card, against: PathLike | nn.Module | None, weights: PathLike | None
) -> Source | Predictor | None:
    named = str(against) if isinstance(against, str | os.PathLike) and weights is None else ""
    if named.lower().endswith(".onnx") and read_card(named):
        return Target().open_for_accuracy(named)
    if against is None and weights is None and not has_export():
        return None
    require_export()
    from ..networks.source import checkpoint_beside, find_source

    if against is None and weights is None:
        against = checkpoint_beside(file, card)
    return find_source(card, against, weights)


def _images(
    card: Card,
    source: Source | Predictor | None,
    data: PathLike | None,
    most: int,
    wants_labels: bool,
) -> tuple[Dataset | None, list[str]]:
    notes = []
    if data is None and (source or wants_labels) and (data := bundled_data(card)):
        notes.append("Checked on the bundled MNIST digits, which also chose the weights' epoch.")
    if data is not None:
        trained_on = TrainingImages() if isinstance(source, Predictor | None) else source.trained_on
        dataset, more = reporting_images(load_data(data), card, trained_on, most)
        return dataset, notes + more
    if source is None:
        return None, []
    if "int8" in (card.precision, source.card.precision):
        raise InputError("an int8 file can only be judged on real images: pass --data")
    images = patterns(card.preprocessing)
    return images, [f"Compared on {images.name}. For real images and accuracy, pass --data."]


def _divergence(file: Predictor, source: Source | Predictor, dataset: Dataset) -> list[str]:
    """A sentence on where the two graphs part, if the packages to look inside them are here."""
    if not has_export():
        return []
    from ..graph.divergence import first_divergence
    from ..graph.summary import load_graph

    if isinstance(source, Predictor):
        if source.card.input != file.card.input:
            return []
        reference = load_graph(Path(source.name))
    else:
        from ..networks.source import fp32_graph

        reference, _ = fp32_graph(source, file.card.input)
    few = Pixels(dataset, file.card.preprocessing).first_batch()
    return [first_divergence(reference, load_graph(Path(file.name)), file.card, few)]
