"""Layers that may do better in float: for speed, or because rounding around them is noisy."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, takewhile

import onnx_ir as ir

from ..graph.edit import source
from ..graph.format import LEAST_INT8_SHARE
from ..support.progress import track
from .calibrate import Calibration
from .layers import Layer
from .placement import Placement, gate_of
from .scales import Scale
from .sensitivity import Sensitivity

_NARROW = 32  # output channels, where the integer kernels compute 64 at a time


def speed_candidates(placement: Placement, seen: Calibration) -> list[tuple[str, ...]]:
    """Sets of layers that may be faster in float. With all of them, it is still an int8 file.

    One set has the depthwise layers with float activations on both sides, and the layers of float
    gates. The other has the first layers, while they are too narrow to fill an integer kernel.
    """

    def multiply_adds(layer: Layer) -> int:
        return layer.weights.size * seen.of(layer.node.outputs[0]).positions

    layers = list(placement.layers.values())
    between = [
        layer
        for layer in layers
        if _is_between_floats(layer, placement) or _makes_float_gate(layer.node, placement, seen)
    ]
    between.sort(key=lambda layer: multiply_adds(layer) / seen.of(source(layer.node)).size)
    narrow = list(takewhile(lambda layer: len(layer.weights) <= _NARROW, layers))
    spare, found = (1 - LEAST_INT8_SHARE) * sum(map(multiply_adds, layers)), []
    for candidates in (between, narrow):
        totals = accumulate(map(multiply_adds, candidates))
        chosen = [layer for layer, total in zip(candidates, totals, strict=True) if total < spare]
        spare -= sum(map(multiply_adds, chosen))
        found.append(tuple(layer.name for layer in chosen))
    return list(filter(None, found))


def network_starts(layers: Sequence[Layer], seen: Calibration) -> list[tuple[str, ...]]:
    """Ever longer runs of the first layers. Each ends where the feature map is smaller than ever.

    Such a run in float needs one conversion to integers, and of few values. Float layers here and
    there need two each.
    """
    ends: dict[int, int] = {}  # for each size of map, the last layer to read one
    for number, layer in enumerate(layers[1:], 1):
        read = seen.of(source(layer.node))
        if read.positions > 1 and read.size <= min(ends, default=read.size):
            ends[read.size] = number
    return [tuple(layer.name for layer in layers[:end]) for end in ends.values()]


def _is_between_floats(layer: Layer, placement: Placement) -> bool:
    readers = placement.result(layer.node).consumers()
    from_floats = placement.writer(source(layer.node)) is None
    return layer.is_depthwise and from_floats and not any(map(placement.reads_integers, readers))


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
