"""Static int8: uint8 activations and per-channel weights, as Q/DQ pairs."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common
from onnxruntime.quantization import CalibrationMethod, QDQQuantizer, QuantType
from onnxruntime.quantization.calibrate import TensorsData
from onnxruntime.quantization.quant_utils import add_infer_metadata

from ..graph.format import WEIGHTED
from ..graph.rewrites import fourth_channel, rewrite
from ..graph.standardize import last_step
from ..support.quiet import quietly
from .calibrate import Range

# Operators with an integer kernel. A Q/DQ pair around any other only adds time and error.
_INTEGER = (
    *WEIGHTED,
    *("Relu", "Clip", "LeakyRelu", "Sigmoid", "Add", "Mul", "Concat"),
    *("MaxPool", "AveragePool", "GlobalAveragePool", "Reshape", "Flatten", "Transpose"),
)


def layers(model: ir.Model) -> dict[str, list[str]]:
    """Each convolution or dense layer by name, with the nodes that share its precision.

    Those are its own and the ones after it, up to the next layer. Normalization ahead of the
    first, and a final softmax or sigmoid, belong to none.
    """
    found: dict[str, list[str]] = {}
    last, current = last_step(model.graph), []
    for node in model.graph:
        if node is last and node.op_type in ("Softmax", "Sigmoid"):
            break
        if node.op_type in WEIGHTED:
            current = found[str(node.name)] = []
        current.append(str(node.name))
    return found


def quantize(
    model: ir.Model, ranges: Mapping[str, Range], in_float: Collection[str] = ()
) -> onnx.ModelProto:
    """A quantized copy of `model`, but for the `layers` named in `in_float`."""
    chosen = {name for key, names in layers(model).items() if key not in in_float for name in names}
    first = next((node for node in model.graph if node.op_type in WEIGHTED), None)
    if first and first.name in chosen and (image := first.inputs[0]) and image.name in ranges:
        ranges = {**ranges, fourth_channel.PADDED: ranges[str(image.name)]}
        rewrite(model := model.clone(), fourth_channel.RULES)
    proto = ir.to_proto(model)
    add_infer_metadata(proto)  # the shapes are there; without this it copies the model to add them
    arrays = {name: tuple(np.array(x, np.float32) for x in pair) for name, pair in ranges.items()}
    with quietly():
        quantizer = QDQQuantizer(
            proto,
            per_channel=True,
            # x86 without VNNI adds pairs of products in 16 bits, which 8-bit weights saturate.
            reduce_range=True,
            weight_qType=QuantType.QInt8,
            activation_qType=QuantType.QUInt8,
            tensors_range=TensorsData(CalibrationMethod.MinMax, arrays),
            nodes_to_quantize=[],
            nodes_to_exclude=[node.name for node in model.graph if node.name not in chosen],
            op_types_to_quantize=list(_INTEGER),
            extra_options={},
        )
        quantized = ir.from_proto(quantizer.quantize_model())
    _keep_logits_in_float(quantized, model)
    common.RemoveUnusedNodesPass()(quantized)
    common.RemoveUnusedOpsetsPass()(quantized)
    common.TopologicalSortPass()(quantized)
    quantized.metadata_props.clear()
    quantized.producer_name, quantized.producer_version = model.producer_name, None
    return ir.to_proto(quantized)


def _keep_logits_in_float(quantized: ir.Model, original: ir.Model) -> None:
    """Rounding the last dense layer's output to 256 levels would make ties between classes."""
    last: ir.Node | None = last_step(original.graph)
    if last and last.op_type in ("Softmax", "LogSoftmax", "Sigmoid") and last.inputs[0]:
        last = last.inputs[0].producer()
    if last is None or last.op_type != "Gemm":
        return
    exact = quantized.graph.node(str(last.name)).outputs[0]
    for rounding in exact.consumers():
        if rounding.op_type == "QuantizeLinear":
            [restoring] = rounding.outputs[0].consumers()
            rounded = restoring.outputs[0]
            exact.name, rounded.name = last.outputs[0].name, "rounded"
            exact.type, exact.shape = rounded.type or exact.type, last.outputs[0].shape
            rounded.replace_all_uses_with(exact, replace_graph_outputs=True)
