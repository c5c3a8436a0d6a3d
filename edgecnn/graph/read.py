"""Any ONNX file as a graph to work on."""

from pathlib import Path

import onnx
import onnx_ir as ir

from ..runtime.errors import ModelError, first_line
from ..runtime.session import model_contents


def read_graph(path: Path) -> ir.Model:
    """The graph, in which every node has a name. Values that are no tensors lose their types."""
    model_contents(path)
    try:
        proto = onnx.load(path)
        for value in (*proto.graph.output, *proto.graph.value_info):
            if not value.type.HasField("tensor_type"):  # onnx-ir cannot hold a map of scores
                value.ClearField("type")
        model = ir.from_proto(proto)
    except Exception as error:  # protobuf's and onnx's errors share no narrower base
        raise ModelError(f"{path}: not an ONNX model ({first_line(error)})") from error
    if not model.graph.inputs or not len(model.graph):
        raise ModelError(f"{path}: the model computes nothing")
    for node in model.graph:
        node.name = node.name or node.outputs[0].name
    return model
