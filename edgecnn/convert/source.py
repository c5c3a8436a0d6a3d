"""The model that files are made from and checked against: a PyTorch module or a foreign file."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx_ir as ir
from torch import nn

from ..networks.description import Description
from ..networks.load import load_network
from ..networks.network import Network
from ..runtime.card import Card
from ..runtime.errors import InputError, ModelError
from ..support.files import PathLike
from .foreign import ForeignModel
from .graph import output_kind, standardize
from .trace import trace

Source: TypeAlias = Network | ForeignModel


def open_source(
    model: PathLike | nn.Module, weights: PathLike | None, description: Description
) -> Source:
    """Whatever a MODEL argument names."""
    if isinstance(model, nn.Module) or Path(model).suffix.lower() != ".onnx":
        return load_network(model, weights, description)
    if weights is not None:
        raise InputError(f"{model} holds weights already, so --weights does not apply")
    return ForeignModel(Path(model), description)


def fp32_graph(source: Source, input_kind: str) -> tuple[ir.Model, Card]:
    """The graph of the fp32 file, and the card that describes it."""
    card = replace(source.card, input=input_kind)
    count = source.run(np.zeros((2, *card.preprocessing.shape), np.uint8)).shape[1]
    model = standardize(trace(source) if isinstance(source, Network) else source.graph(), card)
    kind = output_kind(model)
    if (kind == "sigmoid" and count > 1) or (kind == "probabilities" and count == 1):
        raise ModelError(
            f"{card.source.name}: it ends in a {'sigmoid' if count > 1 else 'softmax'} over "
            f"{count} outputs, which does not choose one class"
        )
    return model, replace(card, output=kind)


def graph_as_defined(
    model: PathLike | nn.Module, weights: PathLike | None, description: Description
) -> tuple[ir.Model, Card, int]:
    """The graph without rewrites, its card, and the module's parameter count. Needs no weights."""
    network = load_network(model, weights, description, untrained=True)
    card = replace(network.card, input="float-nchw")
    graph = standardize(trace(network), card, rewritten=False)
    return graph, card, sum(parameter.numel() for parameter in network.module.parameters())
