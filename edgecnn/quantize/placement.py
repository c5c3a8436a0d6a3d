"""Which tensors are rounded to 8 bits, and which nodes compute on the integers.

Every rounding costs accuracy and time, so a tensor is rounded only for a kernel that needs it.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import onnx_ir as ir

from ..graph.edit import computed_inputs, constant, source
from .calibrate import Calibration
from .layers import Layer

# These only pick or move values, so their output keeps the scale of their input.
MOVING = ("MaxPool", "Reshape", "Flatten", "Transpose", "Split", "Slice")
AVERAGING = ("AveragePool", "GlobalAveragePool")
_ONE_INPUT = (*MOVING, *AVERAGING, "Relu", "LeakyRelu")


@dataclass
class Placement:
    """Where the integers are.

    Attributes:
        layers: Those that compute in int8.
        integer: The other nodes that read and write integers.
        rounded: The tensors that are stored in 8 bits, in the graph's order.
        absorbed: A ReLU or ReLU6 that the rounding of its output stands in for, by saturating.
    """

    layers: Mapping[ir.Node, Layer]
    integer: set[ir.Node] = field(default_factory=set)
    rounded: dict[ir.Value, None] = field(default_factory=dict)
    absorbed: set[ir.Node] = field(default_factory=set)

    def reads_integers(self, node: ir.Node) -> bool:
        return node in self.layers or node in self.integer

    def writer(self, value: ir.Value) -> ir.Node | None:
        """The node that gives `value` as integers, or None if it is computed in float."""
        node = value.producer()
        if node in self.absorbed and node:
            node = source(node).producer()
        return node if node and value in self.rounded and self.reads_integers(node) else None

    def result(self, node: ir.Node) -> ir.Value:
        """The node's output, or that of the activation that it has absorbed."""
        readers = node.outputs[0].consumers()
        return (readers[0] if readers and readers[0] in self.absorbed else node).outputs[0]


def place(
    graph: ir.Graph,
    layers: Mapping[ir.Node, Layer],
    seen: Calibration,
    in_float: Collection[ir.Node] = (),
) -> Placement:
    """The placement that runs `layers` in int8, and keeps the other nodes of `in_float` out."""
    able = {node for node in graph if node not in in_float and _has_integer_form(node, seen)}
    wanted, found = _wanted(graph, layers, able), Placement(layers)
    feeding = {source(node) for node in layers}
    found.rounded |= dict.fromkeys(feeding.intersection(graph.inputs))
    for node in graph:
        if node in found.absorbed:
            continue
        inputs, outputs = computed_inputs(node), list(node.outputs)
        if node in layers:
            # A convolution's kernel always rounds. A matrix product can give floats instead.
            must_round = not layers[node].is_dense
            rounds = must_round or (node.op_type != "MatMul" and outputs[0] in wanted)
        else:
            gate = gate_of(node, seen)
            has_integers = all(value in found.rounded or value is gate for value in inputs)
            rounds = node in able and has_integers and not wanted.isdisjoint(outputs)
            if rounds:
                found.integer.add(node)
                found.rounded |= dict.fromkeys(inputs)
        if rounds and (activation := _absorbable(node)):
            found.absorbed.add(activation)
            outputs = list(activation.outputs)
        found.rounded |= dict.fromkeys(v for v in outputs if rounds or v in feeding)
    return found


def gate_of(node: ir.Node, seen: Calibration) -> ir.Value | None:
    """The factor of a Mul that has one value for each channel, as in squeeze-and-excitation."""
    inputs = computed_inputs(node)
    if node.op_type != "Mul" or [value.name in seen.tensors for value in inputs] != [True, True]:
        return None
    small, large = sorted(inputs, key=lambda value: seen.of(value).positions)
    one, other = seen.of(small), seen.of(large)
    is_gate = one.shape == (*other.shape[:2], 1, 1) != other.shape and len(other.shape) == 4
    return small if is_gate and one.axis == other.axis == 1 else None


def ceiling(node: ir.Node) -> float | None:
    """The upper limit of a node that clips at 0 from below, or None for any other node."""
    if node.op_type == "Relu":
        return math.inf
    if node.op_type != "Clip" or len(computed_inputs(node)) != 1:
        return None
    low, high = map(constant, (*node.inputs, None, None)[1:3])
    if low is None or low != 0:
        return None
    return math.inf if high is None else float(high) if high > 0 else None


def _has_integer_form(node: ir.Node, seen: Calibration) -> bool:
    inputs = computed_inputs(node)
    if not inputs or any(value.name not in seen.tensors for value in (*inputs, *node.outputs)):
        return False
    if node.op_type in ("Add", "Concat"):
        shapes = {seen.of(value).shape for value in inputs}
        return len(inputs) == len(node.inputs) and (node.op_type == "Concat" or len(shapes) == 1)
    if node.op_type == "HardSwish":  # as a product with a gate, which a convolution can compute
        tensor = seen.of(inputs[0])
        return len(tensor.shape) == 4 and tensor.axis == 1
    if node.op_type == "Mul":
        return gate_of(node, seen) is not None
    return node.op_type in _ONE_INPUT and inputs == [node.inputs[0]]


def _wanted(graph: ir.Graph, layers: Collection[ir.Node], able: set[ir.Node]) -> set[ir.Value]:
    """The tensors from which integers could flow on into an int8 layer."""
    wanted: set[ir.Value] = set()
    for node in reversed(graph):
        passes_on = node in able or ceiling(node) is not None
        if node in layers or (passes_on and any(value in wanted for value in node.outputs)):
            wanted.update(computed_inputs(node))
    return wanted


def _absorbable(node: ir.Node) -> ir.Node | None:
    output = node.outputs[0]
    readers = output.consumers()
    if node.op_type in MOVING or output.is_graph_output() or len(readers) != 1:
        return None
    return readers[0] if ceiling(readers[0]) is not None else None
