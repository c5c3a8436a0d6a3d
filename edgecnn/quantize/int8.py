"""Static int8, as standard quantize and dequantize steps around float operators."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from ..graph.edit import source
from ..runtime.errors import CheckError
from ..support.progress import track
from .activations import round_activations
from .calibrate import Calibration
from .float_layers import errors_around, speed_candidates
from .float_sums import sums_worth_floats
from .importance import channel_importance
from .layers import Layer, find_layers
from .noise import Noise
from .pixels import pixel_levels, pixel_scales
from .placement import Placement, place
from .scales import Scale, choose_scales
from .sensitivity import Sensitivity
from .stages import Stages
from .weights import Job, quantize_layer


class Quantizer:
    """Makes int8 copies of one calibrated fp32 graph. Layers go by their nodes' names."""

    def __init__(self, model: ir.Model, seen: Calibration) -> None:
        self._model, self._seen = model, seen
        layers = find_layers(model.graph)
        for node in layers:
            if not np.isfinite(seen.of(node.outputs[0]).mean_square).all():
                raise CheckError(f"{seen.card.source.name}: {node.name} gives NaN or infinity")
        importance = channel_importance(model.graph, layers, seen)
        self._noise = Noise(seen, importance)
        self._sensitivity = Sensitivity(model, seen)
        self._float_sums: dict[frozenset[str], set[str]] = {}

    def quantize(self, in_float: Collection[str] = (), fitted: bool = True) -> ir.Model:
        """A copy with all weights in 8 bits, in which the layers `in_float` compute in float.

        Without `fitted` it is less accurate and sooner made, with the same size and speed.
        """
        model = self._model.clone()
        graph, seen = model.graph, self._seen
        placement, scales = self._plan(graph, in_float)
        jobs = [self._job(layer, placement, scales) for layer in find_layers(graph).values()]
        round_activations(graph, placement, scales, seen, pixel_levels(placement.rounded))
        stages = Stages(graph, seen.feeds()) if fitted else None
        for job in track(jobs, "Fitting the weights") if fitted else jobs:
            quantize_layer(job, stages, seen.targets[job.layer.name])
        common.RemoveUnusedNodesPass()(model)
        return model

    def perhaps_faster_in_float(self) -> list[tuple[str, ...]]:
        """Sets of small layers whose integer kernels may not make up for what they cost."""
        graph = self._model.graph
        return speed_candidates(place(graph, find_layers(graph), self._seen), self._seen)

    def errors(self, in_float: Collection[str]) -> dict[str, float]:
        """The error from rounding around each layer that is still in int8, the largest first."""
        return errors_around(*self._plan(self._model.graph, in_float), self._sensitivity)

    def _plan(
        self, graph: ir.Graph, in_float: Collection[str]
    ) -> tuple[Placement, dict[ir.Value, Scale]]:
        layers = {n: layer for n, layer in find_layers(graph).items() if layer.name not in in_float}
        if (key := frozenset(in_float)) not in self._float_sums:
            self._float_sums[key] = sums_worth_floats(graph, layers, self._noise, self._sensitivity)
        sums = [node for node in graph if node.name in self._float_sums[key]]
        placement = place(graph, layers, self._seen, sums)
        return placement, choose_scales(placement, self._noise, pixel_scales(placement.rounded))

    def _job(self, layer: Layer, placement: Placement, scales: dict[ir.Value, Scale]) -> Job:
        x, y = source(layer.node), placement.result(layer.node)
        if layer.node not in placement.layers:
            return Job(layer, None, None, self._noise.best_steps(x).sizes)
        writes = scales[y] if placement.writer(y) else None
        return Job(layer, scales[x], writes, scales[x].steps.sizes)
