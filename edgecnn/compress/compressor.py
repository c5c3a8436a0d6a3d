"""One original network, studied once, from which students of any plan are made."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from time import monotonic

import numpy as np
import torch

from ..data.pixels import Pixels, in_batches
from ..networks.edits import chain, describe
from ..networks.network import Network
from ..support.progress import track
from ..training.distill import ReplayBuffer, Student, distill
from ..training.examples import image_batches
from ..training.start import use_fastest_layout
from ..training.teacher import Teacher
from .factorize import Whitened
from .layers import Layer, find_layers, narrow_norm, with_replacements
from .plan import Plan, Spectra
from .prune import narrow, rank_channels
from .resolution import scale_errors, scaled
from .stand_in import stand_in
from .statistics import gather

# Patches to sample for each convolution: some fifty for each row of the largest covariance. They
# are spread over the batches that a study usually has time for, within these limits for an image.
_PATCHES, _USUAL_BATCHES, _FEWEST_PLACES, _MOST_PLACES = 80_000, 128, 4, 200
_MOST_BATCHES = 400  # past this, the statistics no longer change a plan
# Batches for comparing input sizes, each of which costs about three passes over all the sizes.
_FEWEST_SCALE_BATCHES, _MOST_SCALE_BATCHES, _PASSES = 4, 32, 3
_IMAGES_PER_UNIT = 8  # a dense layer's units each serve a few classes, so on fewer they look idle
_RELEARNT = 0.1  # the share of the error from pruning dense units that outlasts distillation


class Compressor:
    """Works on its own copy of the network. Call `study` before anything that follows it here."""

    def __init__(self, network: Network, kind: str, pixels: Pixels, device: torch.device) -> None:
        self._network, self._pixels = network, pixels
        self._original = copy.deepcopy(network.module).eval().requires_grad_(False)
        example = self._example = next(self._inputs([np.arange(1)]))
        use_fastest_layout(self._original, example)
        self.layers, links = find_layers(self._original, example)
        most_units = len(pixels) / _IMAGES_PER_UNIT
        self.links = [x for x in links if x.producer.is_conv or x.producer.outputs <= most_units]
        self._teacher = Teacher(self._original, kind, device, example)

    def _inputs(self, batches: Iterable[np.ndarray]) -> Iterator[torch.Tensor]:
        return image_batches(self._pixels, torch.device("cpu"), batches)

    def study(self, seconds: float) -> dict[str, Spectra]:
        """Gather statistics for about `seconds`, and predict the error of every cut."""
        size, end = self._pixels.rule.batch, monotonic() + seconds
        order = np.random.default_rng(0).permutation(len(self._pixels))[: _MOST_BATCHES * size]

        def batches() -> Iterator[torch.Tensor]:
            for batch in self._inputs(track(in_batches(order, size), "Studying the layers")):
                yield batch
                if monotonic() > end:
                    return

        places = _PATCHES // min(len(order), _USUAL_BATCHES * size)
        positions = min(max(places, _FEWEST_PLACES), _MOST_PLACES)
        self._stats = gather(self._teacher, self.layers, batches(), positions)
        self._sensitivity: dict[str, torch.Tensor] = {}
        self._orders: dict[str, torch.Tensor] = {}
        self._whitened: dict[str, tuple[object, Whitened]] = {}
        return {layer.name: self._spectra(layer) for layer in track(self.layers, "Ranking")}

    def scales(self, seconds: float) -> dict[float, float]:
        """The error that each smaller input causes, on as many images as take about `seconds`."""
        order = np.random.default_rng(1).permutation(len(self._pixels))
        batches, start = in_batches(order, self._pixels.rule.batch), monotonic()
        with torch.no_grad():
            self._teacher(next(self._inputs(batches[:1])))
        affordable = int(seconds / _PASSES / (monotonic() - start))
        count = min(max(affordable, _FEWEST_SCALE_BATCHES), _MOST_SCALE_BATCHES)
        return scale_errors(self._teacher, list(self._inputs(batches[:count])))

    def _spectra(self, layer: Layer) -> Spectra:
        whitened, pruned = self._narrowed(layer, layer.channels, layer.outputs), None
        sensitivity = whitened.sensitivity()
        self._sensitivity[layer.name] = sensitivity.diagonal().clone()
        if any(link.consumer is layer for link in self.links):
            self._orders[layer.name], errors = rank_channels(layer, whitened.stats, sensitivity)
            pruned = errors.numpy() * (1 if layer.is_conv or layer.kernel[1] > 1 else _RELEARNT)
        spatial = whitened.spatial_errors().numpy() if min(layer.kernel) > 1 else None
        return Spectra(whitened.channel_errors().numpy(), spatial, pruned)

    def _inputs_kept(self, layer: Layer, count: int) -> torch.Tensor:
        return (
            self._orders[layer.name][:count].sort().values
            if count < layer.channels
            else torch.arange(count)
        )

    def _outputs_kept(self, layer: Layer, count: int) -> torch.Tensor:
        consumers = [link.consumer for link in self.links if link.producer is layer]
        return self._inputs_kept(consumers[0], count) if consumers else torch.arange(count)

    def _narrowed(self, layer: Layer, inputs: int, outputs: int) -> Whitened:
        """The last one for each layer is kept: a large dense layer's takes many seconds."""
        if self._whitened.get(layer.name, (None,))[0] != (inputs, outputs):
            kept = self._inputs_kept(layer, inputs), self._outputs_kept(layer, outputs)
            whitened = Whitened(layer, *narrow(layer, self._stats[layer.name], *kept))
            self._whitened[layer.name] = (inputs, outputs), whitened
        return self._whitened[layer.name][1]

    @torch.no_grad()
    def cut(self, plan: Plan) -> Student:
        """Prune and factorize as planned."""
        replacements, kept, reads = {}, {}, {}
        for layer, cut in zip(self.layers, plan.cuts, strict=True):
            reads[layer.name] = self._inputs_kept(layer, cut.inputs)
            outputs = kept[layer.name] = self._outputs_kept(layer, cut.outputs)
            if (
                cut.spatial
                or cut.channel
                or (cut.inputs, cut.outputs) != (layer.channels, layer.outputs)
            ):
                mean = layer.weight.flatten(1) @ self._stats[layer.name].mean.flatten() + layer.bias
                whitened = self._narrowed(layer, cut.inputs, cut.outputs)
                replacements[layer.name] = chain(
                    whitened.parts(cut.spatial, cut.channel, mean[outputs])
                )
        for link in self.links:
            if len(outputs := kept[link.producer.name]) < link.producer.outputs:
                for name in link.norms:
                    replacements[name] = narrow_norm(self._original.get_submodule(name), outputs)
        module = with_replacements(self._original, replacements).eval()
        use_fastest_layout(module, self._example)
        return Student(module, reads, tuple(replacements), plan.scale)

    @cached_property
    def _buffer(self) -> ReplayBuffer:
        later = self.layers[1:]
        hinted = [x for x in later if x.is_conv][-1:] + [x for x in later if not x.is_conv][:1]
        return ReplayBuffer(
            self._teacher, self._pixels, {x.name: self._sensitivity[x.name] for x in hinted}
        )

    def distill(self, student: Student, seconds: float) -> int:
        return distill(student, self._buffer, seconds)

    def as_network(self, student: Student) -> Network:
        """The student, with a card that says how to rebuild it."""
        card, origin = self._network.card, self._network.card.source
        edits = {name: describe(student.module.get_submodule(name)) for name in student.edited}
        source = replace(origin, edits={**origin.edits, **edits})
        own = replace(card, source=source, preprocessing=scaled(card.preprocessing, student.scale))
        return stand_in(student.module, own, card, self._network.trained_on)
