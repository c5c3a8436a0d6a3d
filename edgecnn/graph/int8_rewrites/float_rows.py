"""The float steps between integer layers, done on whole rows of the picture with channels last.

That is the order in which ONNX Runtime keeps its integers, so nothing is transposed. A 1x1
convolution becomes a matrix product, the one integer kernel that can give floats. A value for each
channel is repeated along the row, since broadcasting over a few channels at a time is slow.
"""

from functools import partial

import numpy as np
import onnx_ir as ir

from ..edit import computed_inputs, constant, insert, is_pointwise, producer, repeat, source
from ..format import ELEMENTWISE
from ..qdq import (
    channels_first,
    channels_last,
    is_int8_conv,
    levels_behind,
    reshape,
    rounding_of,
    sides,
    weight_levels,
)

_FLOAT = ir.DataType.FLOAT


def compute_floats_in_rows(graph: ir.Graph) -> bool:
    rows: dict[ir.Value, ir.Value] = {}  # a float tensor's twin, as [batch, height, row]
    for node in list(graph):
        output = node.outputs[0]
        if not sides(output) or not (twin := _twin(node, rows)):
            continue
        channels, height, width = sides(output)
        planes = channels_first(node, twin, height, width, channels)
        planes.shape, planes.type = output.shape, output.type
        output.replace_all_uses_with(planes)
        if node.op_type != "QuantizeLinear":
            rows[planes] = twin
    return bool(rows)


def _twin(node: ir.Node, rows: dict[ir.Value, ir.Value]) -> ir.Value | None:
    """The node's result computed in rows, if it is a float step that follows integers."""
    inputs, output = computed_inputs(node), node.outputs[0]
    if is_int8_conv(node):
        return None if rounding_of(output) else _matrix_product(node)
    if node.op_type == "QuantizeLinear":
        return repeat(node, node, rows[inputs[0]]) if inputs[0] in rows else None
    from_integers = [levels_behind(value) is not None for value in inputs]
    has_integer_kernel = all(from_integers) and rounding_of(output) and len(inputs) > 1
    if has_integer_kernel or not all(map(sides, inputs)):
        return None
    if node.op_type == "GlobalAveragePool" and inputs[0] in rows:
        channels, height, width = sides(inputs[0])
        share = np.array([[1 / (height * width)]], np.float32)
        shares = insert(node, "Expand", share, np.array([1, height * width], np.int64))
        x = reshape(node, rows[inputs[0]], height * width, channels)
        return _named(node, insert(node, "MatMul", shares, x))
    is_ready = all(value in rows or levels_behind(value) is not None for value in inputs)
    # After a float convolution, the last product before the next rounding changes the order.
    is_last = node.op_type == "Mul" and rounding_of(output)
    if node.op_type not in ELEMENTWISE or not inputs or not (is_ready or is_last):
        return None
    if all(from_integers) and rounding_of(output) and node.op_type in ("LeakyRelu", "Sigmoid"):
        return None
    if not all(_is_by_channel(value, sides(output)) for value in node.inputs):
        return None
    operands = [_operand(node, value, rows) for value in node.inputs]
    return _named(node, repeat(node, node, *operands))


def _is_by_channel(value: ir.Value | None, full: tuple[int, ...]) -> bool:
    """Whether it is one number, one for each channel, or a whole tensor."""
    if (array := constant(value)) is not None:
        return array.size == 1 or array.shape in ((full[0], 1, 1), (1, full[0], 1, 1))
    return value is None or sides(value) in (full, (full[0], 1, 1))


def _operand(node: ir.Node, value: ir.Value | None, rows: dict[ir.Value, ir.Value]) -> object:
    array, width = constant(value), sides(node.outputs[0])[2]
    if value is None or (array is not None and array.size == 1):
        return None if array is None else array.reshape(())
    if array is None and value not in rows:
        channels, height, columns = sides(value)
        if levels := levels_behind(value):
            step = producer(value)
            rows[value] = repeat(
                step, step, channels_last(step, levels, height, columns * channels)
            )
        else:
            rows[value] = channels_last(node, value, height, columns * channels)
    x = rows[value] if array is None else array.reshape(1, 1, -1)
    if width > 1 and (array is not None or sides(value)[2] == 1):
        return insert(node, "Tile", x, np.array([1, 1, width], np.int64))
    return x


def _matrix_product(conv: ir.Node) -> ir.Value | None:
    weights, (channels, height, width) = weight_levels(conv), sides(conv.outputs[0])
    if not is_pointwise(conv, weights.shape[2:]):
        return None
    add = partial(insert, conv)
    x, stored, bias = (producer(source(conv, index)) for index in range(3))
    pixels = channels_last(conv, source(x))
    matrix = add("Transpose", reshape(conv, source(stored), weights.shape[1]))
    sums = add("MatMulInteger", pixels, matrix, x.inputs[2], name=conv.name)
    conv.name = None
    # ONNX Runtime fuses these steps, bias included, only if it finds a product of two scales.
    # It would fold that away, but it leaves a dequantization alone.
    step = add("DequantizeLinear", np.array(1, np.uint8), x.inputs[1])
    y = add("Mul", add("Cast", sums, to=_FLOAT), add("Mul", step, stored.inputs[1]))
    y = add("Add", y, add("Mul", add("Cast", bias.inputs[0], to=_FLOAT), bias.inputs[1]))
    twin = reshape(conv, y, height, width * channels)
    _hand_over(conv.outputs[0], twin)
    return twin


def _named(node: ir.Node, twin: ir.Value) -> ir.Value:
    """`twin` and its node take over the names, by which reports find a layer."""
    producer(twin).name, node.name = node.name, None
    _hand_over(node.outputs[0], twin)
    return twin


def _hand_over(old: ir.Value, new: ir.Value) -> None:
    new.name, old.name = old.name, new.name
