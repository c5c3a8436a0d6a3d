"""Small graph edits that several transformations share."""

from collections.abc import Sequence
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


def insert(
    before: ir.Node, op_type: str, *inputs: Any, name: str | None = None, **attributes: Any
) -> ir.Value:
    """Put a new node ahead of `before`. Arrays among its inputs become initializers."""
    assert isinstance(before.graph, ir.Graph)
    values = [add_constant(before.graph, x) if isinstance(x, np.ndarray) else x for x in inputs]
    node = ir.node(op_type, values, attributes, name=name)
    before.prepend(node)
    return node.outputs[0]


def repeat(before: ir.Node, node: ir.Node, *inputs: Any) -> ir.Value:
    """Put a copy of `node` ahead of `before`, with these in place of its first inputs."""
    inputs += tuple(node.inputs[len(inputs) :])
    return insert(before, node.op_type, *inputs, name=None, **node.attributes)


def computed_inputs(node: ir.Node) -> list[ir.Value]:
    """Its inputs other than constants."""
    return [value for value in node.inputs if value is not None and constant(value) is None]


def source(node: ir.Node, index: int = 0) -> ir.Value:
    """An input that is known to be there."""
    value = node.inputs[index]
    assert value is not None
    return value


def emit(op: Any, op_type: str, *inputs: Any, like: ir.Value, **attributes: Any) -> ir.Value:
    """A node for a rewrite, named as the one behind `like`. Arrays become constants."""
    values = [op.Constant(value=ir.tensor(x)) if isinstance(x, np.ndarray) else x for x in inputs]
    output = getattr(op, op_type)(*values, **attributes)
    producer(output).name = producer(like).name
    return output


def producer(value: ir.Value) -> ir.Node:
    """The node behind a value that is known to be computed."""
    node = value.producer()
    assert node
    return node


def ints(node: ir.Node, name: str, default: int) -> set[int]:
    """The distinct values of an attribute that has one for each axis."""
    return set(node.attributes.get_ints(name) or [default])


def pads(node: ir.Node) -> bool:
    """Whether a convolution or a pooling reads past the edge of its input."""
    automatic = node.attributes.get_string("auto_pad", "NOTSET") not in ("NOTSET", "VALID")
    return automatic or ints(node, "pads", 0) != {0}


def is_pointwise(node: ir.Node, kernel: Sequence[int]) -> bool:
    """Whether a layer with this `kernel` is one matrix product at each position of its input."""
    is_plain = node.attributes.get_int("group", 1) == 1 and ints(node, "strides", 1) == {1}
    return is_plain and tuple(kernel) == (1, 1) and not pads(node)


def padding(conv: ir.Node, sides: Sequence[int], kernel: Sequence[int]) -> list[tuple[int, int]]:
    """What a 2-D convolution adds before and after each of its input's `sides`."""
    mode = conv.attributes.get_string("auto_pad", "NOTSET")
    if not mode.startswith("SAME"):
        top, left, bottom, right = conv.attributes.get_ints("pads") or [0] * 4
        return [(top, bottom), (left, right)]
    found = []
    for side, size, stride in zip(sides, kernel, pair(conv, "strides"), strict=True):
        total = max((side - 1) // stride * stride + size - side, 0)
        halves = total // 2, total - total // 2
        found.append(halves if mode == "SAME_UPPER" else halves[::-1])
    return found


def pair(conv: ir.Node, name: str) -> list[int]:
    """A 2-D convolution's strides or dilations."""
    return list(conv.attributes.get_ints(name) or (1, 1))


def has_fixed_weights(conv: ir.Node) -> bool:
    """Whether this is an ungrouped 2-D convolution whose weights and bias are constants."""
    weights, *bias = (constant(value) for value in conv.inputs[1:] if value is not None)
    is_plain = (
        weights is not None and weights.ndim == 4 and conv.attributes.get_int("group", 1) == 1
    )
    return is_plain and all(array is not None for array in bias)


def weights_and_bias(conv: ir.Node) -> tuple[np.ndarray, np.ndarray]:
    """Those of a convolution that `has_fixed_weights`. A missing bias is zeros."""
    weights, *bias = (np.asarray(constant(value)) for value in conv.inputs[1:] if value is not None)
    return weights, bias[0] if bias else np.zeros(len(weights), weights.dtype)
