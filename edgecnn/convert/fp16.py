"""fp16 for GPUs, with its ranges checked here because the CPU provider computes it in fp32."""

from __future__ import annotations

from collections.abc import Mapping

import onnx
import onnx_ir as ir
from onnx_ir.passes import common
from onnxruntime.transformers.float16 import convert_float_to_float16

from .calibrate import Observed, min_max
from .edit import constant
from .trace import quietly

# Half of fp16's largest number, to leave room for images brighter than those seen.
LIMIT = 65504 / 2


def peaks(model: ir.Model, observed: Mapping[str, Observed]) -> dict[str, float]:
    """The largest magnitude that each node reads or writes, weights included."""

    def peak(value: ir.Value | None) -> float:
        if value is not None and value.name in observed:
            return max(map(abs, min_max(observed[value.name])))
        array = constant(value)
        if array is None or array.dtype.kind != "f" or not array.size:
            return 0
        return float(max(array.max(), -array.min()))

    return {str(n.name): max(map(peak, (*n.inputs, *n.outputs))) for n in model.graph}


def halve(model: ir.Model, in_fp32: list[str]) -> onnx.ModelProto:
    """An fp16 copy of `model` with the same input and output types, but for the named nodes."""
    with quietly():
        proto = convert_float_to_float16(
            ir.to_proto(model),
            keep_io_types=True,
            disable_shape_infer=True,
            node_block_list=in_fp32,
        )
    halved = ir.from_proto(proto)
    _skip_round_trips(halved.graph)
    common.RemoveUnusedNodesPass()(halved)
    common.TopologicalSortPass()(halved)
    return ir.to_proto(halved)


def _skip_round_trips(graph: ir.Graph) -> None:
    """The converter casts to fp16 and back between two fp32 nodes, which would overflow there."""
    for widening in graph:
        narrowing = _is_cast(widening, ir.DataType.FLOAT) and widening.inputs[0]
        before = narrowing.producer() if narrowing else None
        if before and _is_cast(before, ir.DataType.FLOAT16) and before.inputs[0]:
            if widening.outputs[0].is_graph_output() or before.inputs[0].dtype != ir.DataType.FLOAT:
                widening.replace_input_with(0, before.inputs[0])
            else:
                widening.outputs[0].replace_all_uses_with(before.inputs[0])


def _is_cast(node: ir.Node, to: ir.DataType) -> bool:
    return node.op_type == "Cast" and node.attributes.get_int("to") == to
