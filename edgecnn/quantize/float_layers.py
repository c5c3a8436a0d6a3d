"""Layers that may do better in float: for speed, or because rounding around them is noisy."""

from __future__ import annotations

from collections.abc import Mapping

import onnx_ir as ir

from ..graph.edit import source
from ..graph.format import LEAST_INT8_SHARE
from ..support.progress import track
from .calibrate import Calibration
from .layers import Layer
from .placement import Placement, gate_of
from .scales import Scale
from .sensitivity import Sensitivity


def between_floats(placement: Placement, seen: Calibration) -> tuple[str, ...]:
    """Depthwise layers with float activations on both sides, and the layers of a float gate.

    Those with the least arithmetic for their size come first, and the file stays an int8 one.
    """

    def multiply_adds(layer: Layer) -> int:
        return layer.weights.size * seen.of(layer.node.outputs[0]).positions

    def is_between(layer: Layer) -> bool:
        readers = placement.result(layer.node).consumers()
        from_floats = placement.writer(source(layer.node)) is None
        return (
            layer.is_depthwise and from_floats and not any(map(placement.reads_integers, readers))
        )

    layers = list(placement.layers.values())
    found = [
        one for one in layers if is_between(one) or _makes_float_gate(one.node, placement, seen)
    ]
    found.sort(key=lambda layer: multiply_adds(layer) / seen.of(source(layer.node)).size)
    spare, chosen = (1 - LEAST_INT8_SHARE) * sum(map(multiply_adds, layers)), []
    for layer in found:
        if multiply_adds(layer) < spare:
            spare -= multiply_adds(layer)
            chosen.append(layer.name)
    return tuple(chosen)


def _makes_float_gate(node: ir.Node, placement: Placement, seen: Calibration) -> bool:
    """Whether its output leads, one value a channel, to the gate of a product done in float."""
    value = node.outputs[0]
    while value.name in seen.tensors and seen.of(value).positions == 1 and value.consumers():
        reader = value.consumers()[0]
        if gate_of(reader, seen) is value:
            return reader not in placement.integer
        value = reader.outputs[0]
    return False


def errors_around(
    placement: Placement, scales: Mapping[ir.Value, Scale], sensitivity: Sensitivity
) -> dict[str, float]:
    """For each int8 layer, the error from rounding what it reads and writes, the largest first."""
    found = {}
    for node, layer in track(placement.layers.items(), "Finding the sensitive layers"):
        written = placement.result(node)
        around = [source(node), *([written] if placement.writer(written) else [])]
        found[layer.name] = sensitivity.error(around, scales)
    return dict(sorted(found.items(), key=lambda item: -item[1]))
