"""Where two graphs of one model part ways."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ..evaluate.budget import TOLERANCES
from ..evaluate.compare import relative_error
from ..runtime.card import Card
from .taps import tap

_LARGEST_ROUNDING = 0.1  # even int8 adds less error than this at one node
_NOT_FINITE = 1e9  # stands for NaN and infinity, so that differences can be taken


def node_errors(
    reference: ir.Model, candidate: ir.Model, card: Card, pixels: np.ndarray
) -> dict[str, float]:
    """The relative error after each node, by the names that both graphs have.

    Conversion keeps the names. A node whose shape differs has an infinite error.
    """
    theirs = {value.name: value for value in _computed(candidate)}
    shared = [value for value in _computed(reference) if value.name in theirs]
    twins = [theirs[value.name] for value in shared]
    [expected] = tap(reference, list(map(as_consumed, shared)), card, [pixels])
    [found] = tap(candidate, list(map(as_consumed, twins)), card, [pixels])
    return {
        str(node.name): relative_error(a, b) if a.shape == b.shape else np.inf
        for node, a, b in zip((twin.producer() for twin in twins), expected, found, strict=True)
        if node
    }


def first_divergence(
    reference: ir.Model, candidate: ir.Model, card: Card, pixels: np.ndarray
) -> str:
    """A sentence that names the node."""
    errors = node_errors(reference, candidate, card, pixels)
    # Rounding adds a little at every node; a fault adds a lot at one.
    steps = np.diff(
        np.nan_to_num(list(errors.values()), nan=_NOT_FINITE, posinf=_NOT_FINITE), prepend=0
    )
    beyond = np.flatnonzero(steps > min(TOLERANCES[card.precision], _LARGEST_ROUNDING))
    name = list(errors)[beyond[0] if len(beyond) else steps.argmax()]
    lead = "They first diverge" if len(beyond) else "No node stands out; the error grows most"
    return f"{lead} at {name}, where the relative error is {errors[name]:.2g}."


def _computed(model: ir.Model) -> list[ir.Value]:
    return [node.outputs[0] for node in model.graph if node.op_type != "Constant"]


def as_consumed(value: ir.Value) -> ir.Value:
    """`value` after its quantization, which in an int8 graph also does the work of ReLU."""
    for step in ("QuantizeLinear", "DequantizeLinear"):
        users = [node for node in value.consumers() if node.op_type == step]
        if not users:
            break
        value = users[0].outputs[0]
    return value
