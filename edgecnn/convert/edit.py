"""Small graph edits that several transformations share."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir


def constant(value: ir.Value | None) -> np.ndarray | None:
    """The contents of `value`, if they are fixed."""
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def add_constant(graph: ir.Graph, array: np.ndarray) -> ir.Value:
    """A new initializer."""
    number = len(graph.initializers)
    while (name := f"constant_{number}") in graph.initializers:
        number += 1
    tensor = ir.tensor(np.asarray(array, order="C"), name=name)
    value = ir.val(name, tensor.dtype, np.shape(array), const_value=tensor)
    graph.register_initializer(value)
    return value


def insert(before: ir.Node, op_type: str, *inputs: Any, name: str, **attributes: Any) -> ir.Value:
    """Put a new node ahead of `before`. Arrays among its inputs become initializers."""
    assert isinstance(before.graph, ir.Graph)
    values = [add_constant(before.graph, x) if isinstance(x, np.ndarray) else x for x in inputs]
    node = ir.node(op_type, values, attributes, name=name)
    before.prepend(node)
    return node.outputs[0]


def replace(node: ir.Node, value: ir.Value) -> None:
    """Let the users of `node` read `value`. The node stays until unused ones are removed."""
    node.outputs[0].replace_all_uses_with(value, replace_graph_outputs=True)


def only_user(node: ir.Node, *op_types: str) -> ir.Node | None:
    """The node that alone reads the output of `node`, as its first input, if of these types."""
    output = node.outputs[0]
    uses = list(output.uses())
    if len(uses) != 1 or output.is_graph_output() or uses[0].idx:
        return None
    return uses[0].node if uses[0].node.op_type in op_types else None


def ints(node: ir.Node, name: str, default: int) -> set[int]:
    """The distinct values of an attribute that has one for each axis."""
    return set(node.attributes.get_ints(name) or [default])


def pads(node: ir.Node) -> bool:
    """Whether a convolution or a pooling reads past the edge of its input."""
    automatic = node.attributes.get_string("auto_pad", "NOTSET") not in ("NOTSET", "VALID")
    return automatic or ints(node, "pads", 0) != {0}


def weights_and_bias(conv: ir.Node) -> tuple[np.ndarray, np.ndarray] | None:
    """Those of an ungrouped 2-D convolution, if they are fixed."""
    weights = constant(conv.inputs[1])
    if weights is None or weights.ndim != 4 or conv.attributes.get_int("group", 1) != 1:
        return None
    has_bias = len(conv.inputs) > 2 and conv.inputs[2] is not None
    bias = constant(conv.inputs[2]) if has_bias else np.zeros(len(weights), weights.dtype)
    return None if bias is None else (weights, bias)
