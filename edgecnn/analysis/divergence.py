"""The first layer at which a file parts from a fresh fp32 export of its source."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ..measure.compare import TOLERANCES, relative_error
from ..runtime.card import Card
from .taps import tap


def first_divergence(
    reference: ir.Model, candidate: ir.Model, card: Card, pixels: np.ndarray
) -> str:
    """A sentence that names the layer. Values are paired by name, which conversion keeps."""
    theirs = {value.name: _as_consumed(value) for value in _computed(candidate)}
    shared = [value for value in _computed(reference) if value.name in theirs]
    [expected] = tap(reference, shared, card, [pixels])
    [found] = tap(candidate, [theirs[value.name] for value in shared], card, [pixels])
    errors = np.array(
        [
            relative_error(a, b) if a.shape == b.shape else np.inf
            for a, b in zip(expected, found, strict=True)
        ]
    )
    # Rounding adds a little at every layer; a fault adds a lot at one.
    steps = np.diff(np.nan_to_num(errors, nan=1e9, posinf=1e9), prepend=0)
    beyond = np.flatnonzero(steps > min(TOLERANCES[card.precision], 0.1))
    index = beyond[0] if len(beyond) else steps.argmax()
    lead = "They first diverge" if len(beyond) else "No layer stands out; the error grows most"
    if expected[index].shape != found[index].shape:
        detail = f"its shape is {found[index].shape[1:]}, not {expected[index].shape[1:]}"
    else:
        detail = f"the relative error there is {errors[index]:.2g}"
    return f"{lead} at {shared[index].name}: {detail}."


def _computed(model: ir.Model) -> list[ir.Value]:
    return [node.outputs[0] for node in model.graph if node.op_type != "Constant"]


def _as_consumed(value: ir.Value) -> ir.Value:
    """`value` after its quantization, which in an int8 graph also does the work of ReLU."""
    for step in ("QuantizeLinear", "DequantizeLinear"):
        users = [node for node in value.consumers() if node.op_type == step]
        if not users:
            break
        value = users[0].outputs[0]
    return value
