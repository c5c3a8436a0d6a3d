"""`edgecnn.inspect`."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import onnx
import onnx_ir as ir

from ..graph import profile as profiler
from ..graph.read import read_graph
from ..graph.shapes import fix_shapes, image_shape
from ..graph.summary import NodeSummary, load_graph, oldest_runtime, summarize
from ..measure.machine import Machine
from ..measure.target import Target
from ..networks.description import Description, sides
from ..runtime import second_graph
from ..runtime.card import Card
from ..runtime.errors import InputError, ModelError
from ..runtime.images import ImageLike
from ..runtime.preprocess import preprocess
from ..runtime.session import model_size, read_card
from ..support.outputs import PathLike, claim, output_file, temporary_folder
from ..support.quiet import quietly

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Inspection:
    """Figures are for one image. `layers` has a row for each node of the graph.

    `other_ms` is profiled time that belongs to none of them.
    """

    layers: tuple[NodeSummary, ...]
    parameters: int
    macs: int
    activation_bytes: int
    peak_activation_bytes: int
    card: Card | None
    file_bytes: int | None
    oldest_onnxruntime: str | None
    other_ms: float | None
    machine: Machine | None
    picture: Path | None


def inspect(
    model: PathLike | nn.Module,
    *,
    weights: PathLike | None = None,
    profile: bool = False,
    threads: int | None = None,
    image: ImageLike | None = None,
    out: PathLike = "activations.png",
    force: bool = False,
    **description: Unpack[Description],
) -> Inspection:
    """Describe a model or an ONNX file, layer by layer.

    Args:
        model: Any ONNX file, or anything else that `edgecnn.export` takes, trained or not.
        weights: A weights file for `model`.
        profile: Measure each layer's time on the CPU.
        threads: The threads to profile with.
        image: Draw the first filters, and each convolution's response to this picture.
        out: Where that drawing goes.
        force: Replace a file at `out` that edgecnn did not draw.
        description: Labels and preprocessing, where the weights do not bring them.
    """
    target = Target(threads=threads)
    is_file = isinstance(model, str | Path) and str(model).lower().endswith(".onnx")
    file = Path(str(model)) if is_file else None
    with ExitStack() as stack:
        if image is not None:
            from ..reporting.figures import (
                is_our_picture,  # matplotlib takes half a second to import
            )
            from ..reporting.maps import draw_maps

            out = output_file(out, ".png")
            outputs = stack.enter_context(
                claim([out], force=force, replaceable=is_our_picture, inputs=[image])
            )
        shape: list[int] = []
        if file:
            graph, card, parameters = load_graph(file), read_card(file), None
            if card is None:
                graph, shape = _measured(file, graph, description)
        else:
            from ..networks.source import graph_as_defined  # only this needs PyTorch

            graph, card, parameters = graph_as_defined(model, weights, description)
        layers, peak = summarize(graph)
        times = _profile(graph, file, target, shape[1:]) if profile else {}
        if image is not None:
            if card is None:
                raise InputError(
                    f"{file} has no model card, so a picture cannot be prepared for it"
                )
            # An int8 file's second graph has the layers as they were defined, with no regrouping.
            second = second_graph.unpack(file) if file else None
            drawn = ir.from_proto(onnx.load_from_string(second)) if second else graph
            outputs.write(Path(out), draw_maps(drawn, card, preprocess(image, card.preprocessing)))
    return Inspection(
        layers=tuple(replace(layer, milliseconds=times.get(layer.name)) for layer in layers),
        parameters=parameters or sum(layer.parameters for layer in layers),
        macs=sum(layer.macs for layer in layers),
        activation_bytes=sum(layer.activation_bytes for layer in layers),
        peak_activation_bytes=peak,
        card=card if file else None,
        file_bytes=model_size(file) if file else None,
        oldest_onnxruntime=oldest_runtime(graph) if file else None,
        other_ms=times.get(profiler.OTHER),
        machine=target.machine() if profile else None,
        picture=None if image is None else Path(out),
    )


def _measured(file: Path, graph: ir.Model, description: Description) -> tuple[ir.Model, list[int]]:
    """Another tool's graph with the shapes of a real run, if it runs, and its input's shape."""
    size, mean = description.get("size"), description.get("mean")
    shape = image_shape(graph, sides(size) if size else (), len(mean) if mean else 3, str(file))
    if shape is None:
        return graph, []
    measured = read_graph(file)
    try:
        with quietly():
            fix_shapes(measured, shape)
    except ModelError as error:
        if size:
            raise ModelError(f"{file}: it cannot run on an input of shape {shape}") from error
        return graph, shape  # it has operators that ONNX Runtime lacks
    return measured, shape


def _profile(
    graph: ir.Model, file: Path | None, target: Target, shape: list[int]
) -> dict[str, float]:
    with temporary_folder() as scratch:
        if file is None:
            ir.save(graph, file := scratch / "model.onnx", external_data="weights")
        return profiler.profile(file, graph, target, shape)
