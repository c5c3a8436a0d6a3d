"""The model that files are made from and checked against: a PyTorch module or a foreign file."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import onnx_ir as ir
from torch import nn

from ..data.labels import with_fitting_labels
from ..graph.standardize import standardize
from ..runtime.card import Card
from ..runtime.errors import InputError, ModelError
from ..support.outputs import PathLike
from ..support.progress import say
from .description import Description, card_fields
from .foreign import ForeignModel
from .load import by_name, load_network
from .network import Network
from .trace import trace
from .weights import read_weights

type Source = Network | ForeignModel


def open_source(
    model: PathLike | nn.Module, weights: PathLike | None, description: Description
) -> Source:
    """Whatever a MODEL argument names."""

    def attempt(labels: Any) -> Source:
        described: Description = {**description, "labels": labels}
        if isinstance(model, nn.Module) or Path(model).suffix.lower() != ".onnx":
            return load_network(model, weights, described)
        if weights is not None:
            raise InputError(f"{model} holds weights already, so --weights does not apply")
        return ForeignModel(Path(model), described)

    return with_fitting_labels(description.get("labels"), attempt)


def checkpoint_beside(file: Path, card: Card) -> Path | None:
    """``NAME.safetensors``, if it holds the very network that ``NAME.onnx`` was made from."""
    checkpoint = file.with_suffix(".safetensors")
    is_own = checkpoint.is_file() and read_weights(checkpoint).origin == card.source
    return checkpoint if is_own and by_name(card.source.name) else None


def find_source(
    card: Card, against: PathLike | nn.Module | None, weights: PathLike | None
) -> Source | None:
    """The source of the file with this card: the one named, or else published weights that match.

    It is described by the card where that fits it.
    """
    model = against
    if against is None:
        model, weights = (
            (card.source.name, weights) if by_name(card.source.name) else (weights, None)
        )
    if model is None:
        return None
    is_named = against is not None or weights is not None or model != card.source.name
    fields = {key: value for key, value in card_fields(card).items() if key != "wordnet_ids"}
    if sides := card.source.original_sides:
        fields |= {"size": sides[:2], "resize": sides[2]}
    try:
        source = open_source(model, weights, cast(Description, fields))
    except ModelError as error:
        say(f"The file's card does not lead to its source: {error}")
        return open_source(model, weights, {}) if is_named else None  # it may describe itself
    sha256 = source.card.source.sha256
    if sides and isinstance(source, Network) and sha256 == card.source.sha256:
        return replace(source, card=replace(source.card, preprocessing=card.preprocessing))
    return source if is_named or sha256 in (card.source.sha256, card.source.original) else None


def fp32_graph(source: Source, input_kind: str) -> tuple[ir.Model, Card]:
    """The graph of the fp32 file, and the card that describes it."""
    card = replace(source.card, input=input_kind)
    return standardize(trace(source) if isinstance(source, Network) else source.graph(), card), card


def graph_as_defined(
    model: PathLike | nn.Module, weights: PathLike | None, description: Description
) -> tuple[ir.Model, Card, int]:
    """The graph without rewrites, its card, and the module's parameter count. Needs no weights."""

    def attempt(labels: Any) -> Network:
        return load_network(model, weights, {**description, "labels": labels}, untrained=True)

    network = with_fitting_labels(description.get("labels"), attempt)
    card = replace(network.card, input="float-nchw")
    graph = standardize(trace(network), card, rewritten=False)
    return graph, card, sum(parameter.numel() for parameter in network.module.parameters())
