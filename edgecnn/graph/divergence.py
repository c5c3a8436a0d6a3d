"""Where two graphs of one model part ways."""

import numpy as np
import onnx_ir as ir

from ..evaluate.budget import TOLERANCES
from ..evaluate.compare import relative_error
from ..runtime.card import Card
from .edit import producer
from .taps import tap

_LARGEST_ROUNDING = 0.1  # even int8 adds less error than this at one node
_SATURATING = ("HardSwish", "HardSigmoid", "Sigmoid", "Tanh")
_TINY = 1e-30
_NOT_FINITE = 1e9  # stands for NaN and infinity, so that differences can be taken


def node_errors(
    reference: ir.Model, candidate: ir.Model, card: Card, pixels: np.ndarray
) -> dict[str, float]:
    """The relative error after each node, by the names that both graphs have.

    Conversion keeps the names. A node whose shape differs has an infinite error, but for the
    changes that an int8 graph makes.
    """
    theirs = {value.name: value for value in _computed(candidate)}
    shared = [value for value in _computed(reference) if value.name in theirs]
    is_int8 = any(node.op_type == "QuantizeLinear" for node in candidate.graph)
    if is_int8:  # its rounding cuts off what such an activation would ignore, which is no error
        shared = [v for v in shared if not any(n.op_type in _SATURATING for n in v.consumers())]
    twins = [theirs[value.name] for value in shared]
    [expected] = tap(reference, list(map(as_consumed, shared)), card, [pixels])
    [found] = tap(candidate, list(map(as_consumed, twins)), card, [pixels])
    if is_int8:
        found = [_in_float_terms(b, a) for a, b in zip(expected, found, strict=True)]
    return {
        _name(twin): relative_error(a, b) if a.shape == b.shape else np.inf
        for twin, a, b in zip(twins, expected, found, strict=True)
    }


def _name(value: ir.Value) -> str:
    """Its node's, unless that only reshapes the result of the layer whose name it has."""
    node = producer(value)
    return str(value.name if node.op_type == "Reshape" and "@" in str(node.name) else node.name)


def _in_float_terms(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """An int8 graph's tensor may have its channels last, more of them, and each one scaled."""
    if expected.ndim == 4 and not found.size % expected[:, 0].size:
        images, channels, *sides = expected.shape
        if found.shape[2:] != expected.shape[2:]:
            found = found.reshape(images, *sides, -1).transpose(0, 3, 1, 2)
        found = found[:, :channels]
    if found.shape != expected.shape or found.ndim < 2:
        return found
    others = (0, *range(2, found.ndim))
    sums = [(found * x).sum(others, float, keepdims=True) for x in (expected, found)]
    return found * np.maximum(sums[0], 0) / (sums[1] + _TINY)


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
    """`value` after its quantization, which also does the work of ReLU. This may add a node."""
    rounding = next((x for x in value.consumers() if x.op_type == "QuantizeLinear"), None)
    if rounding is None:
        return value
    # A step of its own, since the graph's may come only after a change of layout.
    inputs = [rounding.outputs[0], *rounding.inputs[1:]]
    rounding.append(step := ir.node("DequantizeLinear", inputs, dict(rounding.attributes)))
    return step.outputs[0]
