"""fp16 for GPUs, with its ranges checked here because the CPU provider computes it in fp32.

ONNX Runtime's own converter makes several copies of each weight, which takes VGG16 past 4 GB, and
casts to fp16 and back between two fp32 nodes, where the value overflows after all.
"""

from collections.abc import Collection, Mapping
from functools import cache

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from ..graph.distance import is_part_of_distance
from ..graph.edit import add_constant, constant
from .calibrate import Observed

# Half of fp16's largest number, to leave room for images brighter than those seen.
_LIMIT = 65504 / 2
_FLOAT, _HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16
# Operators with an input or attribute that has to be fp32.
_ALWAYS_FP32 = ("Resize", "Range", "Constant", "ConstantOfShape")


def peaks(model: ir.Model, observed: Mapping[str, Observed]) -> dict[str, float]:
    """The largest magnitude that each node reads or writes, weights included."""

    def peak(value: ir.Value | None) -> float:
        if value is not None and value.name in observed:
            seen = observed[str(value.name)]
            return float(np.maximum(seen.highs.max(), -seen.lows.min()))
        array = constant(value)
        if array is None or array.dtype.kind != "f" or not array.size:
            return 0
        return float(max(array.max(), -array.min()))

    return {str(n.name): max(map(peak, (*n.inputs, *n.outputs))) for n in model.graph}


def at_risk(found: Mapping[str, float]) -> list[str]:
    """The nodes, among these `peaks`, that have to stay in fp32."""
    return [name for name, peak in found.items() if not peak < _LIMIT]


def halve(model: ir.Model, in_fp32: Collection[str]) -> onnx.ModelProto:
    """An fp16 copy of `model` with the same input and output types, but for the named nodes."""
    halved = model.clone()
    graph = halved.graph
    graph.outputs[0].name = "logits_before_cast"

    @cache
    def as_type(value: ir.Value, dtype: ir.DataType) -> ir.Value:
        if value.dtype == dtype:
            return value
        if (array := constant(value)) is not None:
            return add_constant(graph, array.astype(np.float16))
        name = f"{value.name}:{dtype.name.lower()}"
        output = ir.val(name, dtype, value.shape)
        graph.append(ir.node("Cast", [value], {"to": dtype}, outputs=[output], name=name))
        return output

    for node in list(graph):
        # A foreign picture's distance is far larger than any that calibration saw.
        must_stay = node.op_type in _ALWAYS_FP32 or is_part_of_distance(node)
        dtype = _FLOAT if node.name in in_fp32 or must_stay else _HALF
        for index, value in enumerate(node.inputs):
            if value is not None and value.dtype in (_FLOAT, _HALF) and not _is_packed(value):
                node.replace_input_with(index, as_type(value, dtype))
        for value in node.outputs:
            if value.dtype == _FLOAT:
                value.type = ir.TensorType(dtype)
                if node.op_type == "Cast":
                    node.attributes["to"] = ir.AttrInt64("to", dtype)
    graph.outputs[0] = as_type(graph.outputs[0], _FLOAT)
    graph.outputs[0].name = "logits"
    common.TopologicalSortPass()(halved)
    common.RemoveUnusedNodesPass()(halved)
    return ir.to_proto(halved)


def _is_packed(value: ir.Value) -> bool:
    """Whether it is a constant that is stored in fp16 already."""
    return value.dtype == _HALF and constant(value) is not None
