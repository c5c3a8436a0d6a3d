"""Quantize and dequantize steps around the nodes that compute on integers."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from ..graph.edit import insert, source
from ..graph.qdq import dequantize, quantize
from .calibrate import Calibration
from .placement import Placement, gate_of
from .scales import Scale


def round_activations(
    graph: ir.Graph,
    placement: Placement,
    scales: Mapping[ir.Value, Scale],
    seen: Calibration,
    levels: Mapping[ir.Value, ir.Value],
) -> None:
    """Add the steps in place. `levels` has the integers of tensors that already have them.

    The layers still need the factors folded into their weights.
    """
    # Only a convolution that ends the graph rounds its output.
    output = graph.outputs[0]
    if output in scales:
        graph.append(end := ir.node("Identity", [output]))
        graph.outputs[0], last = end.outputs[0], end.outputs[0]
        last.type, last.shape, last.name, output.name = output.type, output.shape, output.name, None
    order = {node: number for number, node in enumerate(graph)}
    gates = {node: node.inputs.index(gate) for node in graph if (gate := gate_of(node, seen))}
    writers = {value: placement.writer(value) for value in scales}
    for value, scale in scales.items():
        uses, writer = sorted(value.uses(), key=lambda use: order.get(use.node, 0)), writers[value]
        if not uses:
            continue
        first, step = uses[0].node, (scale.step, scale.zero)
        if value in levels:
            rounded = levels[value]
        elif writer and writer.op_type != "HardSwish":
            rounded = quantize(first, _absorb(value, writer), *step)
        else:
            rounded = quantize(first, _divided(first, _absorb(value, writer), scale, gates), *step)
        real = None
        for node, index in uses:
            if placement.reads_integers(node):
                x = dequantize(node, rounded, *step)
                # Its float form needs the real values. A rewrite gives it an integer one.
                x = _times(node, x, scale.factors) if node.op_type == "HardSwish" else x
                node.replace_input_with(index, x)
            elif writer:
                real = real or _times(node, dequantize(node, rounded, *step), scale.factors)
                node.replace_input_with(index, real)


def _absorb(value: ir.Value, writer: ir.Node | None) -> ir.Value:
    """The writer's output, which takes the name of an activation that rounding stands in for."""
    if writer is None or value.producer() is writer:
        return value
    name, value.name = value.name, f"{value.name}:absorbed"
    writer.outputs[0].name = name
    return writer.outputs[0]


def _divided(
    before: ir.Node, value: ir.Value, scale: Scale, gates: Mapping[ir.Node, int]
) -> ir.Value:
    """A float tensor over its factors. In a product with a gate, the small gate is divided."""
    node = value.producer()
    if node is None or node not in gates:
        return _times(before, value, 1 / scale.factors)
    gate = _times(before, source(node, gates[node]), 1 / scale.factors)
    return insert(before, "Mul", source(node, 1 - gates[node]), gate, name=f"{node.name}/divided")


def _times(before: ir.Node, value: ir.Value, factors: np.ndarray) -> ir.Value:
    if (factors == 1).all():
        return value
    product = insert(before, "Mul", value, factors.astype(np.float32))
    product.dtype = ir.DataType.FLOAT
    return product
