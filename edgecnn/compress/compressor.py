"""One original network, studied once, from which students of any plan are made."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from time import monotonic

import numpy as np
import torch

from ..data.pixels import Pixels
from ..networks.edits import chain, describe
from ..networks.load import stamped
from ..networks.network import Network
from ..support.progress import track
from ..training.examples import image_inputs
from ..training.start import use_fastest_layout
from .distill import Lessons, Student, distill
from .factorize import Whitened
from .layers import Layer, find_layers, narrow_norm, with_replacements
from .plan import Plan, Spectra
from .prune import narrow, rank_channels
from .resolution import scale_errors, scaled
from .statistics import gather
from .teacher import Teacher

_ROWS = 40_000  # sampled places for each convolution, over all images
_MOST_BATCHES = 400
_IMAGES_PER_UNIT = 8
_RELEARNT = 0.1  # the share of the error from pruning dense units that outlasts distillation


class Compressor:
    """Works on its own copy of the network. Call `study` before anything that follows it here."""

    def __init__(self, network: Network, kind: str, pixels: Pixels, device: torch.device) -> None:
        self._network, self._pixels = network, pixels
        self._inputs = image_inputs(pixels, torch.device("cpu"))
        self._original = copy.deepcopy(network.module).eval().requires_grad_(False)
        example = self._inputs(np.arange(1))
        use_fastest_layout(self._original, example)
        self.layers, links = find_layers(self._original, example)
        # A dense layer's units each serve a few classes, so on few images most of them look idle.
        most_units = len(pixels) / _IMAGES_PER_UNIT
        self.links = [x for x in links if x.producer.is_conv or x.producer.outputs <= most_units]
        self._teacher = Teacher(self._original, kind, device, example)

    def study(self, seconds: float) -> dict[str, Spectra]:
        """Gather statistics for about `seconds`, and predict the error of every cut."""
        size, end = self._pixels.rule.batch, monotonic() + seconds
        order = np.random.default_rng(0).permutation(len(self._pixels))[: _MOST_BATCHES * size]

        def batches() -> Iterator[torch.Tensor]:
            for start in track(range(0, len(order), size), "Studying the layers"):
                if start and monotonic() > end:
                    return
                yield self._inputs(order[start : start + size])

        positions = max(4, min(200, 2 * _ROWS // min(len(order), 128 * size)))
        self._stats = gather(self._teacher, self.layers, batches(), positions)
        self._harm: dict[str, torch.Tensor] = {}
        self._orders: dict[str, torch.Tensor] = {}
        self._whitened: dict[str, tuple[object, Whitened]] = {}
        return {layer.name: self._spectra(layer) for layer in track(self.layers, "Ranking")}

    def scales(self, seconds: float) -> dict[float, float]:
        """The error that each smaller input causes, on as many images as take about `seconds`."""
        size, start = self._pixels.rule.batch, monotonic()
        order = np.random.default_rng(1).permutation(len(self._pixels))
        with torch.no_grad():
            self._teacher(self._inputs(order[:size]))
        count = min(max(int(seconds / 3 / (monotonic() - start)), 4), 32)
        starts = range(0, min(count * size, len(order)), size)
        return scale_errors(self._teacher, [self._inputs(order[i : i + size]) for i in starts])

    def _spectra(self, layer: Layer) -> Spectra:
        whitened, pruned = self._narrowed(layer, layer.channels, layer.outputs), None
        harm = whitened.harm()
        self._harm[layer.name] = harm.diagonal().clone()
        if any(link.consumer is layer for link in self.links):
            self._orders[layer.name], errors = rank_channels(layer, whitened.stats, harm)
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
        for layer in self.layers:
            choice = plan.choices[layer.name]
            reads[layer.name] = self._inputs_kept(layer, choice.inputs)
            outputs = kept[layer.name] = self._outputs_kept(layer, choice.outputs)
            if (
                choice.spatial
                or choice.channel
                or (choice.inputs, choice.outputs) != (layer.channels, layer.outputs)
            ):
                mean = layer.weight.flatten(1) @ self._stats[layer.name].mean.flatten() + layer.bias
                whitened = self._narrowed(layer, choice.inputs, choice.outputs)
                replacements[layer.name] = chain(
                    whitened.parts(choice.spatial, choice.channel, mean[outputs])
                )
        for link in self.links:
            if len(outputs := kept[link.producer.name]) < link.producer.outputs:
                for name in link.norms:
                    replacements[name] = narrow_norm(self._original.get_submodule(name), outputs)
        module = with_replacements(self._original, replacements).eval()
        use_fastest_layout(module, self._inputs(np.arange(1)))
        return Student(module, reads, tuple(replacements), plan.scale)

    @cached_property
    def _lessons(self) -> Lessons:
        later = self.layers[1:]
        hinted = [x for x in later if x.is_conv][-1:] + [x for x in later if not x.is_conv][:1]
        return Lessons(self._teacher, self._pixels, {x.name: self._harm[x.name] for x in hinted})

    def distill(self, student: Student, seconds: float) -> int:
        return distill(student, self._lessons, seconds)

    def as_network(self, student: Student) -> Network:
        """The student, with a card that says how to rebuild it."""
        card, origin = self._network.card, self._network.card.source
        edits = {name: describe(student.module.get_submodule(name)) for name in student.edited}
        rule = card.preprocessing
        source = replace(
            origin,
            edits={**origin.edits, **edits},
            original=origin.sha256,
            original_sides=(rule.height, rule.width, rule.shorter_side or 0),
        )
        card = replace(card, source=source, preprocessing=scaled(rule, student.scale))
        trained_on = np.append(self._network.trained_on, self._pixels.dataset.hashes())
        # Traced with channels last, global pooling turns into slow index arithmetic.
        module = copy.deepcopy(student.module).to(memory_format=torch.contiguous_format)
        return Network(module, stamped(card, module), trained_on)
