"""How much the model's outputs suffer from noise in each channel of each tensor.

A channel's importance is the squared error of the outputs for noise of variance 1 at all of its
positions. It is passed back through the graph as a gradient would be, with all noise taken as
independent. That compares the channels of neighbouring tensors well, but not distant ones.
"""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from ..graph.edit import computed_inputs
from .calibrate import Calibration
from .layers import Layer

_TINY = 1e-30
_STEADY = 1e-5  # a variance below this share is float rounding, as in a dead channel
_AVERAGES = ("GlobalAveragePool", "AveragePool", "ReduceMean")


@np.errstate(invalid="ignore", over="ignore")
def channel_importance(
    graph: ir.Graph, layers: Mapping[ir.Node, Layer], seen: Calibration
) -> dict[str, np.ndarray]:
    """For each calibrated tensor, by name."""
    found = {name: np.zeros(tensor.channels) for name, tensor in seen.tensors.items()}
    found[str(graph.outputs[0].name)] += 1
    for node in reversed(graph):
        outputs = [value for value in node.outputs if value.name in found]
        inputs = [value for value in computed_inputs(node) if value.name in found]
        for output in outputs:
            after = found[str(output.name)]
            for index, value in enumerate(inputs):
                if node in layers:
                    before = _through_layer(layers[node], after)
                else:
                    before = _through(node, inputs, index, output, after, seen)
                before = before if np.isfinite(before).all() else after  # as around a mask
                total = found[str(value.name)]
                total += before if before.shape == total.shape else before.sum() / len(total)
    return {name: values + _TINY for name, values in found.items()}


def _through_layer(layer: Layer, after: np.ndarray) -> np.ndarray:
    weights = layer.weights.reshape(layer.groups, -1, *layer.weights.shape[1:])
    after = np.resize(after, len(layer.weights)).reshape(layer.groups, -1)
    share = (after / (after.max() + _TINY)).astype(np.float32)  # so the weights need no wider copy
    return after.max() * np.einsum("go,gochw,gochw->gc", share, weights, weights).ravel()


def _through(
    node: ir.Node,
    inputs: list[ir.Value],
    index: int,
    output: ir.Value,
    after: np.ndarray,
    seen: Calibration,
) -> np.ndarray:
    x, y = seen.of(inputs[index]), seen.of(output)
    if node.op_type == "Concat" and sum(seen.of(v).channels for v in inputs) == y.channels:
        start = sum(seen.of(value).channels for value in inputs[:index])
        return after[start : start + x.channels]
    if node.op_type in ("Flatten", "Reshape") and y.channels == x.channels * x.positions:
        return after.reshape(x.channels, -1).sum(1)
    if node.op_type in _AVERAGES:
        return after * y.positions / x.positions
    if node.op_type == "Mul" and len(inputs) == 2:
        other = seen.of(inputs[1 - index]).mean_square
        return after * (other if other.shape == after.shape else other.mean())
    if len(inputs) == 1 and (x.shape, x.axis) == (y.shape, y.axis):
        # An activation passes on about as much of the noise as it does of the signal.
        least = _STEADY * (x.mean_square + x.variance.mean()) + _TINY
        return after * y.variance / (x.variance + least)
    return after
