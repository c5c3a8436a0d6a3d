"""`edgecnn.inspect`."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import onnx_ir as ir

from ..analysis import profile as profiler
from ..analysis.layers import LayerSummary, load_graph, oldest_runtime, summarize
from ..measure.machine import Machine, this_machine
from ..measure.workload import read_card
from ..networks.description import Description
from ..runtime.card import Card
from ..runtime.errors import InputError, check_count
from ..runtime.images import ImageLike
from ..runtime.preprocess import preprocess
from ..runtime.session import MAX_THREADS
from ..support.files import PathLike, check_writable, write_atomically

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Inspection:
    """Figures are for one image. `other_ms` is profiled time that belongs to no layer."""

    layers: tuple[LayerSummary, ...]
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
        description: Labels and preprocessing, where the weights do not bring them.
    """
    if threads is not None:
        check_count("threads", threads, MAX_THREADS)
    if image is not None:
        check_writable(Path(out), ".png")
    file = (
        Path(model)
        if isinstance(model, str | Path) and str(model).lower().endswith(".onnx")
        else None
    )
    if file:
        graph, card, parameters = load_graph(file), read_card(file), None
    else:
        from ..convert.source import graph_as_defined  # only this needs PyTorch

        graph, card, parameters = graph_as_defined(model, weights, description)
    layers, peak = summarize(graph)
    times = _profile(graph, file, threads) if profile else {}
    if image is not None:
        from ..analysis.maps import draw_maps

        if card is None:
            raise InputError(f"{file} has no model card, so a picture cannot be prepared for it")
        if isinstance(image, str | Path) and Path(image).resolve() == Path(out).resolve():
            raise InputError(f"{out} would replace the picture; pass another --out")
        write_atomically(Path(out), draw_maps(graph, card, preprocess(image, card.preprocessing)))
    return Inspection(
        layers=tuple(replace(layer, milliseconds=times.get(layer.name)) for layer in layers),
        parameters=parameters or sum(layer.parameters for layer in layers),
        macs=sum(layer.macs for layer in layers),
        activation_bytes=sum(layer.activation_bytes for layer in layers),
        peak_activation_bytes=peak,
        card=card if file else None,
        file_bytes=file.stat().st_size if file else None,
        oldest_onnxruntime=oldest_runtime(graph) if file else None,
        other_ms=times.get(profiler.OTHER),
        machine=this_machine() if profile else None,
        picture=None if image is None else Path(out),
    )


def _profile(graph: ir.Model, file: Path | None, threads: int | None) -> dict[str, float]:
    with tempfile.TemporaryDirectory(prefix="edgecnn-") as scratch:
        if file is None:
            ir.save(graph, file := Path(scratch) / "model.onnx", external_data="weights")
        return profiler.profile(file, graph, threads)
