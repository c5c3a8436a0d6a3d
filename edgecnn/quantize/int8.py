"""Static int8, as standard quantize and dequantize steps around float operators."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from ..graph.edit import source
from ..graph.int8_rewrites import round_as_rewritten
from ..runtime.errors import CheckError
from ..runtime.providers import CPU
from ..support.progress import track
from .activations import round_activations
from .calibrate import Calibration
from .float_layers import errors_around, network_starts, speed_candidates
from .float_sums import sums_worth_floats
from .importance import channel_importance
from .layers import Layer, find_layers
from .noise import Noise
from .pixels import pixel_levels, pixel_scales
from .placement import Placement, place
from .rounding import Rounded, corrected_bias
from .scales import Scale, choose_scales
from .sensitivity import Sensitivity
from .stages import StageRewrite, Stages
from .weights import Job, gather_samples, round_layer, store_layer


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

    def draft(self, in_float: Collection[str] = ()) -> ir.Model:
        """A copy with the speed of a fitted one, sooner made and less accurate."""
        model, jobs = self._with_rounded_activations(in_float)
        for job in jobs:
            store_layer(job, round_layer(job, None))
        common.RemoveUnusedNodesPass()(model)
        return model

    def quantize(
        self,
        in_float: Collection[str] = (),
        providers: Sequence[str] = (CPU.name,),
        skipped_rewrites: Collection[str] = (),
        is_draft: bool = False,
    ) -> dict[str, ir.Model]:
        """For each provider, a copy with all weights in 8 bits. Layers `in_float` compute in float.

        Each is fitted to what it computes once it is rewritten for its provider. The weights are
        the first one's in all of them, so a file need not hold them twice. With `is_draft`, they
        need only make a file of the right size and speed.
        """
        rewrites = {
            provider: partial(round_as_rewritten, provider=provider, skipped=skipped_rewrites)
            for provider in providers
        }

        def rounds_alike(model: ir.Model) -> bool:
            return not any(rewrite(model.clone()) for rewrite in rewrites.values())

        if is_draft and rounds_alike(draft := self.draft(in_float)):
            return dict.fromkeys(providers, draft)
        weights: dict[str, Rounded] = {}
        first = self._fit(in_float, rewrites[providers[0]], weights)
        models = dict.fromkeys(providers, first)
        if not rounds_alike(first):
            models |= {one: self._fit(in_float, rewrites[one], weights) for one in providers[1:]}
        return models

    def perhaps_faster_in_float(self) -> list[tuple[str, ...]]:
        """Sets of small layers whose integer kernels may not make up for what they cost."""
        graph = self._model.graph
        return speed_candidates(place(graph, find_layers(graph), self._seen), self._seen)

    def starts(self) -> list[tuple[str, ...]]:
        """Ever longer runs of the first layers, after which converting to integers is cheap."""
        return network_starts(list(find_layers(self._model.graph).values()), self._seen)

    def errors(self, in_float: Collection[str]) -> dict[str, float]:
        """The error from rounding around each layer that is still in int8, the largest first."""
        return errors_around(*self._plan(self._model.graph, in_float), self._sensitivity)

    def _fit(
        self, in_float: Collection[str], rewrite: StageRewrite, weights: dict[str, Rounded]
    ) -> ir.Model:
        """A layer that is in `weights` gets only a new bias. The others are added there."""
        model, jobs = self._with_rounded_activations(in_float)
        stages = Stages(model.graph, self._seen.feeds(), rewrite)
        for job in track(jobs, "Fitting the biases" if weights else "Fitting the weights"):
            samples = gather_samples(job, stages, self._seen.targets[job.layer.name])
            if known := weights.get(job.layer.name):
                rounded = replace(known, bias=corrected_bias(known.levels, known.scales, samples))
            else:
                rounded = weights[job.layer.name] = round_layer(job, samples)
            store_layer(job, rounded)
        common.RemoveUnusedNodesPass()(model)
        return model

    def _with_rounded_activations(self, in_float: Collection[str]) -> tuple[ir.Model, list[Job]]:
        """A copy whose layers have yet to be quantized."""
        model = self._model.clone()
        graph = model.graph
        placement, scales = self._plan(graph, in_float)
        jobs = [self._job(layer, placement, scales) for layer in find_layers(graph).values()]
        round_activations(graph, placement, scales, self._seen, pixel_levels(placement.rounded))
        return model, jobs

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
