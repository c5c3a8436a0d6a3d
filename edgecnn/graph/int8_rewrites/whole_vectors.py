"""Depthwise layers widened to a multiple of 16 channels, which their fast kernel requires.

The new channels start at the dense layer before, run through everything that treats channels one
by one, and end at the dense layer after, whose weights for them are 0.
"""

import numpy as np
import onnx_ir as ir

from ..edit import add_constant, computed_inputs, constant
from ..format import ELEMENTWISE
from ..qdq import is_int8_conv, replace_weights, sides, weight_levels

_VECTOR = 16
_BY_CHANNEL = (
    *ELEMENTWISE,
    *("QuantizeLinear", "DequantizeLinear", "MaxPool", "AveragePool", "GlobalAveragePool"),
)


def pad_depthwise_channels(graph: ir.Graph) -> bool:
    changed = False
    for node in graph:
        if _is_depthwise(node) and (channels := len(weight_levels(node))) % _VECTOR:
            tensors = _with_the_same_channels(node.outputs[0], channels)
            if tensors:
                _widen(graph, tensors, channels)
                changed = True
    return changed


def _is_depthwise(node: ir.Node) -> bool:
    groups = node.attributes.get_int("group", 1)
    return groups > 1 and is_int8_conv(node) and weight_levels(node).shape[:2] == (groups, 1)


def _with_the_same_channels(start: ir.Value, channels: int) -> list[ir.Value]:
    """All tensors that have to be widened with `start`, or none if one of them cannot be."""
    found = [start]
    for value in found:  # which grows
        writer = value.producer()
        if writer is None or value.is_graph_output() or sides(value)[:1] != (channels,):
            return []
        for node in (writer, *value.consumers()):
            if _is_depthwise(node):
                tied = [node.inputs[0], node.outputs[0]]
            elif node.op_type in _BY_CHANNEL and all(map(_can_widen, node.inputs)):
                tied = [*computed_inputs(node), *node.outputs]
            elif is_int8_conv(node) and node.attributes.get_int("group", 1) == 1:
                tied = []
            else:
                return []
            found += [other for other in tied if other and other not in found]
    return found


def _can_widen(value: ir.Value | None) -> bool:
    array = constant(value)
    return array is None or array.size == 1 or array.ndim >= 3


def _widen(graph: ir.Graph, tensors: list[ir.Value], channels: int) -> None:
    extra = -channels % _VECTOR
    repeated = np.minimum(np.arange(channels + extra), channels - 1)  # copies of the last channel
    nodes = {node: None for value in tensors for node in (value.producer(), *value.consumers())}
    for node in filter(None, nodes):
        if node.op_type != "Conv":
            for index, array in enumerate(map(constant, node.inputs)):
                if array is not None and array.ndim >= 3 and array.shape[-3] == channels > 1:
                    node.replace_input_with(index, add_constant(graph, array.take(repeated, -3)))
            continue
        if _is_depthwise(node):
            node.attributes["group"] = ir.AttrInt64("group", channels + extra)
        elif node.inputs[0] in tensors:
            replace_weights(node, np.pad(weight_levels(node), [(0, 0), (0, extra), (0, 0), (0, 0)]))
        if node.outputs[0] in tensors:
            replace_weights(node, weight_levels(node)[repeated], repeated)
    for value in tensors:
        value.shape = ir.Shape([None, channels + extra, *sides(value)[1:]])
