"""Each node's shape, parameters, arithmetic, receptive field and memory, for one image."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes import common

from ..support.quiet import quietly
from .format import WEIGHTED
from .qdq import levels_behind
from .read import read_graph

_WINDOWED = ("Conv", "MaxPool", "AveragePool")
_GLOBAL = ("Gemm", "GlobalAveragePool", "GlobalMaxPool", "Flatten")
# Where integer operators have their factors and bias, among the scales and zero points.
_OPERANDS = {"QLinearConv": (0, 3, 8), "QLinearMatMul": (0, 3), "QGemm": (0, 3, 6)}
_OPERANDS |= {"ConvInteger": (0, 1), "MatMulInteger": (0, 1)}
_QUANTIZING = ("QuantizeLinear", "DequantizeLinear")
_UNPACKING = ("DequantizeLinear", "Cast", "Mul", "Reshape", "Transpose", "Tile", "Expand")
# From ONNX Runtime's compatibility table: the first release with each opset and IR version.
_RELEASES = [("1.10", 15, 8), ("1.11", 16, 8), ("1.12", 17, 8), ("1.14", 18, 8)]
_RELEASES += [("1.16", 19, 9), ("1.17", 20, 9), ("1.18", 21, 10)]


@dataclass(frozen=True)
class NodeSummary:
    """`receptive_field` is the height in pixels that one output sees; None once it sees all."""

    name: str
    operator: str
    shape: tuple[int, ...] | None
    precision: str
    parameters: int
    macs: int
    receptive_field: int | None
    activation_bytes: int
    milliseconds: float | None = None


def load_graph(path: Path) -> ir.Model:
    """Any ONNX file, with shapes wherever they can be inferred."""
    model = read_graph(path)
    with quietly(), suppress(ir.serde.SerdeError):  # as when it infers a map of scores
        common.ShapeInferencePass(strict_mode=False)(model)
    return model


def oldest_runtime(model: ir.Model) -> str:
    """The oldest ONNX Runtime whose opset and IR version cover the file's."""
    opset = model.opset_imports.get("", 0)
    fits = (
        name for name, most, ir_most in _RELEASES if opset <= most and model.ir_version <= ir_most
    )
    return next(fits, f"later than {_RELEASES[-1][0]}")


def stored(value: ir.Value | None) -> ir.TensorProtocol | None:
    """The constant behind `value`, through the steps that unpack it."""
    while value and (node := value.producer()) and node.op_type in _UNPACKING:
        if any(other and stored(other) is None for other in node.inputs[1:]):
            return None
        value = node.inputs[0]
    return ir.convenience.get_const_tensor(value) if value else None


def summarize(model: ir.Model) -> tuple[list[NodeSummary], int]:
    """A row for each node, and the most activation bytes alive at once in this order."""
    nodes = [n for n in model.graph if n.op_type not in _QUANTIZING and not _is_fixed(n)]
    fields: dict[ir.Value, tuple[float, int]] = {}  # size and stride
    last_reader = {
        _origin(value): i for i, node in enumerate(nodes) for value in node.inputs if value
    }
    alive = {value: _bytes(value) for value in model.graph.inputs}
    rows, peak = [], 0
    for index, node in enumerate(nodes):
        output = node.outputs[0]
        size, _ = fields[output] = _field(
            node, [fields.get(_origin(v), (1, 1)) for v in node.inputs if v]
        )
        alive[output] = _bytes(output)
        peak = max(peak, sum(alive.values()))
        weights = [tensor for tensor in map(stored, node.inputs) if tensor is not None]
        if learnt := _plain(node) in WEIGHTED:
            weights = [tensor for tensor in map(stored, _operands(node)) if tensor is not None]
        rows.append(
            NodeSummary(
                name=str(node.name),
                operator=node.op_type,
                shape=_shape(output),
                precision=_precision(node, weights if learnt else []),
                parameters=sum(t.size for t in weights if learnt or t.dtype.is_floating_point()),
                macs=_macs(node),
                receptive_field=int(size) if math.isfinite(size) else None,
                activation_bytes=alive[output],
            )
        )
        alive = {
            value: n for value, n in alive.items() if last_reader.get(value, len(nodes)) > index
        }
    return rows, peak


def int8_share(model: ir.Model) -> float:
    """The share of the layers' multiply-adds that are done on 8-bit integers."""
    # A product with constants on the left is a mean over positions, not a layer.
    means = {
        n.name for n in model.graph if n.op_type == "MatMul" and stored(n.inputs[0]) is not None
    }
    rows = [row for row in summarize(model)[0] if row.name not in means]
    integers = sum(row.macs for row in rows if row.precision in ("int8", "uint8"))
    return integers / max(sum(row.macs for row in rows), 1)


def _is_fixed(node: ir.Node) -> bool:
    return stored(node.outputs[0]) is not None


def _plain(node: ir.Node) -> str:
    """The operator, or the float one that it is the integer form of."""
    return re.sub("^QLinear|^Q(?=Gemm)|Integer$", "", node.op_type)


def _operands(node: ir.Node) -> list[ir.Value | None]:
    places = _OPERANDS.get(node.op_type)
    return [value for i, value in enumerate(node.inputs) if places is None or i in places]


def _origin(value: ir.Value) -> ir.Value:
    node = value.producer()
    return (
        _origin(node.inputs[0])
        if node and node.op_type in _QUANTIZING and node.inputs[0]
        else value
    )


def _shape(value: ir.Value | None) -> tuple[int, ...] | None:
    """Without the batch."""
    if value is None or value.shape is None:
        return None
    sizes = [size for size in value.shape[1:] if isinstance(size, int)]
    return tuple(sizes) if len(sizes) == len(value.shape[1:]) else None


def _is_quantized(value: ir.Value) -> bool:
    return {node.op_type for node in value.consumers()} == {"QuantizeLinear"}


def _bytes(value: ir.Value) -> int:
    shape = _shape(value)
    if shape is None or value.dtype is None or value.dtype == ir.DataType.STRING:
        return 0
    return math.prod(shape) * (1 if _is_quantized(value) else int(value.dtype.itemsize))


def _precision(node: ir.Node, weights: list[ir.TensorProtocol]) -> str:
    """What it computes in. A layer with a float input does so in float, whatever it stores."""
    output, x = node.outputs[0], node.inputs[0] if node.inputs else None
    dtype: ir.DataType | None
    if weights:
        while x and (moving := x.producer()) and moving.op_type in ("Transpose", "Reshape"):
            x = moving.inputs[0]
        reads_integers = node.op_type != _plain(node) or levels_behind(x) is not None
        dtype = weights[0].dtype if reads_integers else output.dtype or weights[0].dtype
    else:
        dtype = ir.DataType.INT8 if _is_quantized(output) else output.dtype
    name = dtype.name.lower() if dtype else "unknown"
    return {"float": "fp32", "float16": "fp16"}.get(name, name)


def _macs(node: ir.Node) -> int:
    outputs = math.prod(_shape(node.outputs[0]) or [0])
    if _plain(node) in ("Gemm", "MatMul"):
        return outputs * (_shape(node.inputs[0]) or [0])[-1]
    weights = stored(_operands(node)[1]) if _plain(node) == "Conv" else None
    return 0 if weights is None else outputs * math.prod(weights.shape.numpy()[1:])


def _field(node: ir.Node, inputs: list[tuple[float, int]]) -> tuple[float, int]:
    size, stride = max(inputs, default=(1, 1))
    if _plain(node) in _GLOBAL or len(_shape(node.outputs[0]) or ()) == 1:
        return math.inf, stride
    if _plain(node) not in _WINDOWED:
        return size, stride
    weights = stored(_operands(node)[1]) if _plain(node) == "Conv" else None
    kernel, step, dilation = (
        (node.attributes.get_ints(name) or [1])[0]
        for name in ("kernel_shape", "strides", "dilations")
    )
    kernel = kernel if weights is None else weights.shape.numpy()[2]
    return size + (kernel - 1) * dilation * stride, stride * step
