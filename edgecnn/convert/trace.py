"""A PyTorch module as an ONNX graph whose nodes are named after its layers."""

from __future__ import annotations

import ast
import contextlib
import io
import logging
import warnings
from collections.abc import Iterator

import onnx_ir as ir
import torch

from ..networks.network import Network, evaluating
from ..runtime.errors import ModelError, first_line

# The newest that ONNX Runtime 1.17 loads, and for which its CUDA provider has every kernel.
OPSET, IR_VERSION = 18, 8
# Ends the layer's part of a node name, to which graph passes add numbers of their own.
LAYER_END = "|"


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
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise ModelError(
            f"{network.card.source.name}: PyTorch cannot export it "
            f"({first_line(error.__cause__ or error)})"
        ) from error
    assert program
    for node in program.model.graph:
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        node.name = (scopes[-2] if len(scopes) > 1 else "") + LAYER_END
    return program.model


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hold back the converters' remarks about their own internals. Failures still raise."""
    level = logging.root.manager.disable
    guard = logging.NullHandler()  # or a library's first message would configure the root logger
    logging.root.addHandler(guard)
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)
        logging.root.removeHandler(guard)
