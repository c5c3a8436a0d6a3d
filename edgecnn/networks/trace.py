"""A PyTorch module as an ONNX graph whose nodes are named after its submodules."""

import ast

import onnx_ir as ir
import torch

from ..graph.format import OPSET, SCOPE_END
from ..support.quiet import quietly
from .faults import export_failure
from .network import Network, evaluating


def trace(network: Network) -> ir.Model:
    """A float NCHW graph with a dynamic batch. It shares the module's weights."""
    height, width, channels = network.card.preprocessing.shape
    example = torch.zeros(2, channels, height, width)  # a batch of 1 would be taken for a constant
    try:
        with evaluating(network.module), quietly():
            program = torch.onnx.export(
                network.module,
                (example,),
                opset_version=OPSET,
                dynamic_shapes=({0: "batch"},),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise export_failure(network.card.source.name, error) from error
    assert program
    for node in program.model.graph:
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        node.name = (scopes[-2] if len(scopes) > 1 else "") + SCOPE_END
    return program.model
