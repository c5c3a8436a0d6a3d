"""An int8 graph as the contents of a file: rewritten for its engine, and with nothing to spare."""

import base64
import hashlib
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np
import onnx
import onnx_ir as ir

from ..runtime import second_graph
from ..runtime.providers import OPENVINO
from .int8_rewrites import rewritten

_NAME_BYTES = 6  # of a hash: among 5,000 constants, two clash in one of 20 million files


def providers_in_file(provider: str) -> tuple[str, ...]:
    """Those that a file for `provider` has a graph for. The first is its main graph.

    What makes ONNX Runtime fast halves OpenVINO's speed, so OpenVINO always has its own.
    """
    return tuple(dict.fromkeys([provider, OPENVINO.name]))


def int8_file(models: Mapping[str, ir.Model], skipped: Collection[str] = ()) -> onnx.ModelProto:
    """The file, from a model for each of `providers_in_file`. They share what weights they can."""
    provider = next(iter(models))
    proto = compact(rewritten(models[provider], provider, skipped)[0])
    if provider != OPENVINO.name:
        shared = {tensor.name for tensor in proto.graph.initializer}
        second = compact(rewritten(models[OPENVINO.name], OPENVINO.name, skipped)[0], shared)
        nodes = [node.SerializeToString() for node in proto.graph.node]
        text = second_graph.pack(second.SerializeToString(), nodes)
        proto.metadata_props.add(key=second_graph.KEY, value=text)
    return proto


def compact(model: ir.Model, left_out: Collection[str] = ()) -> onnx.ModelProto:
    """`model`, which is used up, without inferred shapes, repeated constants or long names.

    Constants are named by their contents, and those in `left_out` are only referred to.
    """
    graph = model.graph
    named: dict[str, ir.Value] = {}
    for value in list(graph.initializers.values()):
        del graph.initializers[str(value.name)]
        first = named.setdefault(_name_of(value), value)
        if first is not value:
            value.replace_all_uses_with(first)
    for name, value in named.items():
        value.name = name
        if name not in left_out:
            graph.register_initializer(value)
    counts: Counter[str] = Counter()
    for node in graph:
        if node.op_type.endswith("uantizeLinear"):
            node.name = ""
        elif not node.name or node.name.startswith("node_"):  # which onnx_ir made up
            counts[node.op_type] += 1
            node.name = f"{node.op_type}@{counts[node.op_type]}"
    proto = ir.to_proto(model)
    proto.graph.ClearField("value_info")
    return proto


def _name_of(value: ir.Value) -> str:
    assert value.const_value is not None
    array = value.const_value.numpy()
    digest = hashlib.blake2b(f"{array.dtype}{array.shape}".encode(), digest_size=_NAME_BYTES)
    digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return base64.urlsafe_b64encode(digest.digest()).decode()
