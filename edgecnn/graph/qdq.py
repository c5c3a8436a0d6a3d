"""Writing and reading the quantize and dequantize steps of an int8 graph."""

import numpy as np
import onnx_ir as ir

from .edit import add_constant, constant, insert, producer, source

_TO_PLANES = (0, 3, 1, 2)


def quantize(before: ir.Node, x: ir.Value, step: float, zero: int) -> ir.Value:
    """`x` as uint8 levels."""
    levels = insert(before, "QuantizeLinear", x, np.array(step, "f"), np.array(zero, np.uint8))
    levels.dtype = ir.DataType.UINT8
    return levels


def dequantize(before: ir.Node, levels: ir.Value | np.ndarray, step: float, zero: int) -> ir.Value:
    """uint8 `levels` as floats."""
    x = insert(before, "DequantizeLinear", levels, np.array(step, "f"), np.array(zero, np.uint8))
    x.dtype = ir.DataType.FLOAT
    return x


def stored_weights(
    layer: ir.Node, levels: np.ndarray, scales: np.ndarray, axis: int = 0
) -> ir.Value:
    """int8 weights with a scale for each output, which run along `axis`."""
    zeros = np.zeros(len(scales), np.int8)
    return insert(layer, "DequantizeLinear", levels, scales.astype("f"), zeros, axis=axis)


def stored_bias(layer: ir.Node, bias: np.ndarray, scales: np.ndarray) -> ir.Value:
    """`bias` in int32. `scales` must be the weights' times the input's."""
    limits = np.iinfo(np.int32)
    levels = np.rint(np.divide(bias, scales, dtype=float)).clip(limits.min, limits.max)
    return insert(layer, "DequantizeLinear", levels.astype(np.int32), scales.astype("f"), axis=0)


def levels_behind(value: ir.Value | None) -> ir.Value | None:
    """The integers that `value` is dequantized from, if it is."""
    node = value.producer() if value else None
    return node.inputs[0] if node and node.op_type == "DequantizeLinear" else None


def rounding_of(value: ir.Value) -> ir.Node | None:
    """The step that quantizes `value`, if nothing else reads it."""
    readers = value.consumers()
    return readers[0] if [node.op_type for node in readers] == ["QuantizeLinear"] else None


def is_int8_conv(node: ir.Node) -> bool:
    """Whether it is a 2-D convolution of integers by fixed integers, with a bias."""
    if node.op_type != "Conv" or len(node.inputs) != 3:
        return False
    x, weights, bias = map(levels_behind, node.inputs)
    return x is not None and np.ndim(constant(weights)) == 4 and constant(bias) is not None  # type: ignore[arg-type]


def weight_levels(conv: ir.Node) -> np.ndarray:
    """The integer weights of an int8 convolution."""
    return np.asarray(constant(levels_behind(conv.inputs[1])))


def replace_weights(conv: ir.Node, levels: np.ndarray, outputs: np.ndarray | None = None) -> None:
    """Give an int8 convolution other integer weights.

    With `outputs`, each new output takes the scale and the bias of the old one with that number.
    """
    assert isinstance(conv.graph, ir.Graph)
    for step in (producer(source(conv, index)) for index in (1, 2)):
        for index, value in enumerate(step.inputs):
            if index == 0 and step.outputs[0] is conv.inputs[1]:
                step.replace_input_with(0, add_constant(conv.graph, levels))
            elif outputs is not None:
                array = np.asarray(constant(value))[outputs]
                step.replace_input_with(index, add_constant(conv.graph, array))
    conv.attributes.pop("kernel_shape", None)


def channels_last(before: ir.Node, planes: ir.Value, *shape: int) -> ir.Value:
    """An NCHW tensor's values in NHWC order, and in this shape after the batch if one is given.

    ONNX Runtime keeps integers in that order, so there this costs nothing.
    """
    moved = planes.producer()
    if moved and moved.op_type == "Transpose" and moved.attributes.get_ints("perm") == _TO_PLANES:
        rows = source(moved)
    else:
        rows = insert(before, "Transpose", planes, perm=[0, 2, 3, 1])
    return reshape(before, rows, *shape) if shape else rows


def channels_first(before: ir.Node, rows: ir.Value, *shape: int) -> ir.Value:
    """The inverse, for a tensor with this height, width and number of channels."""
    return insert(before, "Transpose", reshape(before, rows, *shape), perm=_TO_PLANES)


def reshape(before: ir.Node, x: ir.Value, *shape: int) -> ir.Value:
    """It keeps the first axis by name, so that engines see equal sizes and work in place."""
    if (earlier := x.producer()) and earlier.op_type == "Reshape":
        x = source(earlier)
    return insert(before, "Reshape", x, np.array([0, *shape], np.int64))


def sides(value: ir.Value | None) -> tuple[int, ...]:
    """The channels, height and width of an NCHW tensor, or nothing if they are not known."""
    sizes = list(value.shape or ())[1:] if value else []
    known = tuple(size for size in sizes if isinstance(size, int))
    return known if len(known) == len(sizes) == 3 else ()
