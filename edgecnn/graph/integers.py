"""Graphs that another tool has quantized: in standard operators, or in float arithmetic."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from .edit import constant, insert

Add = Callable[..., ir.Value]
# Fused operators, with how many tensors each takes. A scale and a zero point follow each tensor.
_FUSED = {
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul", "QGemm"), 2),
    **dict.fromkeys(("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"), 1),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), 1),
    "QLinearConcat": 0,  # any number
}


def unfuse(model: ir.Model) -> None:
    """Write each fused integer operator as a float one between Q/DQ steps, in place.

    Most of them are ONNX Runtime's own. It fuses the steps again as it loads the file.
    """
    for node in list(model.graph):
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            node.domain = ""
        elif node.op_type in _FUSED and not node.attributes.get_int("channels_last", 0):
            _replace(node, [_unfused(node, partial(insert, node, name=str(node.name)))])
    common.RemoveUnusedNodesPass()(model)


def to_float(model: ir.Model) -> None:
    """Do an unfused graph's sums in floats, in place. Fixed ranges still round as they did."""
    for node in list(model.graph):
        add: Add = partial(insert, node, name=str(node.name))
        inputs = [*node.inputs, None, None]
        if node.op_type == "QuantizeLinear":
            limits = np.iinfo(np.uint8 if inputs[2] is None else _fixed(inputs[2]).dtype)
            steps = add("Round", add("Div", inputs[0], _along(node, inputs[1])))
            shifted = add("Add", steps, _along(node, inputs[2]))
            _replace(node, [add("Clip", shifted, *(_float(x) for x in (limits.min, limits.max)))])
        elif node.op_type == "DequantizeLinear":
            scale, zero = (_along(node, value) for value in inputs[1:3])
            if (stored := constant(inputs[0])) is not None:
                _replace(node, [add("Identity", _float((stored - zero) * scale))])
            else:
                levels = add("Cast", inputs[0], to=ir.DataType.FLOAT)
                _replace(node, [add("Mul", add("Sub", levels, zero), scale)])
        elif node.op_type == "DynamicQuantizeLinear":  # with a scale of 1, and no rounding
            _replace(node, [add("Identity", x) for x in (inputs[0], _float(1), _float(0))])
        elif node.op_type in ("MatMulInteger", "ConvInteger"):
            is_conv = node.op_type == "ConvInteger"
            factors = (_centred(add, inputs[i], inputs[i + 2], is_conv) for i in (0, 1))
            _replace(node, [add(node.op_type.removesuffix("Integer"), *factors, **node.attributes)])
    common.RemoveUnusedNodesPass()(model)


def _unfused(node: ir.Node, add: Add) -> ir.Value:
    inputs, count = list(node.inputs), _FUSED[node.op_type]
    operator = node.op_type.removeprefix("QLinear").removeprefix("Q")
    tensors, rest = (
        (inputs[: 3 * count], inputs[3 * count :]) if count else (inputs[2:], inputs[:2])
    )
    bias, output = (rest[:1], rest[1:]) if operator == "Gemm" else (rest[2:], rest[:2])
    # Weights may have a scale for each output channel.
    axis = 0 if operator == "Conv" or node.attributes.get_int("transB") else 1
    floats = [
        add("DequantizeLinear", *tensors[i : i + 3], axis=axis) for i in range(0, len(tensors), 3)
    ]
    if bias and bias[0] is not None:
        scale = _float(_fixed(tensors[1]) * _fixed(tensors[4]))
        floats.append(add("DequantizeLinear", bias[0], scale, axis=0))
    attributes = {k: v for k, v in node.attributes.items() if k not in ("channels_last", "opset")}
    result = add(operator, *floats, **attributes)
    return add("QuantizeLinear", result, *output) if output and output[0] is not None else result


def _centred(add: Add, levels: Any, zero: ir.Value | None, is_conv: bool) -> ir.Value:
    """An integer factor as floats, less its zero point."""
    if (stored := constant(levels)) is None:
        terms = levels, _float(0) if zero is None else zero
        return add("Sub", *(add("Cast", term, to=ir.DataType.FLOAT) for term in terms))
    shape = (-1, *[1] * (stored.ndim - 1)) if is_conv else -1
    return add("Identity", _float(stored) - (0 if zero is None else _fixed(zero).reshape(shape)))


def _along(node: ir.Node, value: ir.Value | None) -> np.ndarray:
    """A scale or a zero point as floats, shaped to run along the node's axis."""
    array = _float(0 if value is None else _fixed(value))
    if array.size == 1:
        return array.reshape(())
    assert node.inputs[0]
    rank, axis = len(node.inputs[0].shape or [0] * 4), node.attributes.get_int("axis", 1)
    return array.reshape([-1 if i == axis % rank else 1 for i in range(rank)])


def _fixed(value: ir.Value | None) -> np.ndarray:
    array = constant(value)
    if array is None:
        raise ValueError("a scale or a zero point is computed as it runs")
    return array


def _float(values: Any) -> np.ndarray:
    return np.asarray(values, np.float32)


def _replace(node: ir.Node, values: list[ir.Value]) -> None:
    for old, new in zip(node.outputs, values, strict=True):
        old.replace_all_uses_with(new, replace_graph_outputs=True)
