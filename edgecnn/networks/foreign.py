"""A float classifier that another framework wrote, as a source."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from ..data.hashes import TrainingImages
from ..graph.edit import add_constant, constant, insert
from ..graph.format import OPSET, SCOPE_END
from ..runtime.cores import usable_cores
from ..runtime.errors import ModelError, first_line
from ..runtime.layout import channels_come_first
from ..runtime.preprocess import normalize
from ..runtime.session import cpu_session, model_contents
from .description import Description, make_card


class ForeignModel:
    """Runs the original file as the reference, and offers its graph as a PyTorch trace would."""

    trained_on = TrainingImages()

    def __init__(self, path: Path, description: Description) -> None:
        self._path, self._session = path, cpu_session(path, usable_cores())
        inputs = self._session.get_inputs()
        kinds = [(spec.type, len(spec.shape)) for spec in inputs]
        if kinds not in ([("tensor(float)", 4)], [("tensor(float)", 3)]):
            raise ModelError(f"{path}: expected one float image input; got {kinds}")
        self._input = inputs[0]
        self._batch = self._input.shape[0] if isinstance(self._input.shape[0], int) else None
        self._channels_first, sides = _layout(self._input.shape, path)
        stated = {"size": sides} if all(isinstance(side, int) for side in sides) else {}
        card = make_card(path.name, stated, description)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        for name in sorted(model_contents(path).external_files):
            digest.update((path.parent / name).read_bytes())
        self.card = replace(card, source=replace(card.source, sha256=digest.hexdigest()))

    def run(self, pixels: np.ndarray) -> np.ndarray:
        """The original's first output for a uint8 NHWC batch."""
        batch = normalize(pixels, self.card.preprocessing, self._channels_first)
        if len(self._input.shape) == 3:
            batch = batch[:, 0]
        size, parts = self._batch or len(batch), []
        for start in range(0, len(batch), size):
            part = batch.take(range(start, start + size), 0, mode="wrap")
            try:
                parts.append(self._session.run(None, {self._input.name: part})[0].reshape(size, -1))
            except Exception as error:  # ONNX Runtime's exceptions share no narrower base
                raise ModelError(
                    f"{self._path}: it takes {self._input.shape}, and fails on {list(part.shape)}. "
                    "Check --size, and that --mean has one value for each channel."
                ) from error
        self.card.check_outputs(parts[0].shape[1], str(self._path))
        return np.concatenate(parts)[: len(pixels)]

    def graph(self) -> ir.Model:
        """The graph at our opset, with a float NCHW input and a dynamic batch."""
        try:
            model = ir.from_proto(
                onnx.version_converter.convert_version(onnx.load(self._path), OPSET)
            )
        except Exception as error:  # the converter raises several types from C++
            raise ModelError(
                f"{self._path}: cannot be brought to opset {OPSET} ({first_line(error)})"
            ) from error
        common.RemoveInitializersFromInputsPass()(model)
        graph = model.graph
        graph.outputs[:] = graph.outputs[:1]
        for node in graph:
            node.name = (node.name or "") + SCOPE_END
            for value in node.outputs:
                value.shape = None
            if node.op_type == "Reshape" and self._batch:
                _free_batch(graph, node, self._batch)
        self._take_nchw(graph)
        return model

    def _take_nchw(self, graph: ir.Graph) -> None:
        planar = ir.val("planar", ir.DataType.FLOAT)
        if len(self._input.shape) == 3:
            x = insert(graph[0], "Squeeze", planar, np.array([1]), name="")
        elif not self._channels_first:
            x = insert(graph[0], "Transpose", planar, name="", perm=[0, 2, 3, 1])
        else:
            x = planar
        graph.inputs[0].replace_all_uses_with(x)
        graph.inputs[:] = [planar]


def _layout(shape: list[Any], path: Path) -> tuple[bool, tuple[Any, ...]]:
    """Whether the channels come first, and the height and width."""
    if len(shape) == 3:
        return True, tuple(shape[1:])
    first = channels_come_first(shape[1:])
    if first is None:
        raise ModelError(f"{path}: cannot tell where the channels are in an input of {shape}")
    return first, tuple(shape[2:] if first else shape[1:3])


def _free_batch(graph: ir.Graph, reshape: ir.Node, batch: int) -> None:
    """A target shape that starts with the fixed batch size now copies the actual one."""
    target, data = constant(reshape.inputs[1]), reshape.inputs[0]
    if target is not None and len(target) and target[0] == batch and constant(data) is None:
        reshape.replace_input_with(1, add_constant(graph, np.array([0, *target[1:]], np.int64)))
        reshape.attributes.pop("allowzero", None)
