"""One original network, studied once, from which students of any plan are made."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from time import monotonic

import numpy as np
import torch

from ..data.pixels import Pixels, in_batches
from ..networks.edits import chain, describe
from ..networks.network import Network
from ..networks.stages import split_into_stages
from ..runtime.errors import first_line
from ..support.progress import say, track
from ..training.distill import FEW_IMAGES, PLENTY_OF_IMAGES, ReplayBuffer, Student, distill
from ..training.examples import image_batches
from ..training.refit import Stage, refit
from ..training.start import use_fastest_layout
from ..training.teacher import Teacher, shrink
from .factorize import Whitened
from .layers import Layer, find_layers, narrow_norm, with_replacements
from .plan import Cut, Plan, Spectra
from .prune import narrow, rank_channels
from .resolution import scale_errors, scaled
from .separable import separable_errors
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
_WEIGHTS_PER_IMAGE = 50  # a layer or a network with more would learn the images by heart
_WORTH_POOLING = 1_000_000  # weights; the planner leaves out reshaping, which slows a small layer
_REFIT_SHARE = 0.8  # of the training time, where images are few
_VIEWS_PER_IMAGE = 8  # more are too like the earlier ones to be worth their memory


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
        # The layers whose inputs are feature maps, or the last of those flattened.
        later = self.layers[1:]
        self._readers = [x for x in later if x.is_conv] + [x for x in later if not x.is_conv][:1]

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
        spatial = separable = None
        if min(layer.kernel) > 1:
            spatial = whitened.spatial_errors().numpy()
            separable = separable_errors(whitened.weight, whitened.stats, spatial)
        elif not layer.is_conv and layer.kernel[1] > 1 and layer.weight.numel() >= _WORTH_POOLING:
            spatial = whitened.spatial_errors().numpy()
        return Spectra(whitened.channel_errors().numpy(), spatial, separable, pruned)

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
    def cut(self, plan: Plan, is_draft: bool = False) -> Student:
        """Prune and factorize as planned. A draft has the right shapes, and rough weights."""
        replacements, kept, reads, sensitivity = {}, {}, {}, {}
        for layer, cut in zip(self.layers, plan.cuts, strict=True):
            reads[layer.name] = self._inputs_kept(layer, cut.inputs)
            outputs = kept[layer.name] = self._outputs_kept(layer, cut.outputs)
            whitened = self._narrowed(layer, cut.inputs, cut.outputs)
            if layer in self._readers:
                sensitivity[layer.name] = whitened.sensitivity()
            if cut != Cut(layer.name, layer.channels, layer.outputs, 0, 0):
                mean = layer.weight.flatten(1) @ self._stats[layer.name].mean.flatten() + layer.bias
                replacements[layer.name] = chain(
                    whitened.separable_parts(cut.separable, mean[outputs], is_draft)
                    if cut.separable
                    else whitened.parts(cut.spatial, cut.channel, mean[outputs])
                )
        for link in self.links:
            if len(outputs := kept[link.producer.name]) < link.producer.outputs:
                for name in link.norms:
                    replacements[name] = narrow_norm(self._original.get_submodule(name), outputs)
        module = with_replacements(self._original, replacements).eval()
        use_fastest_layout(module, self._example)
        return Student(module, reads, sensitivity, tuple(replacements), plan.scale)

    @cached_property
    def _buffer(self) -> ReplayBuffer:
        hinted = [x for x in self._readers if x.is_conv][-1:]
        hinted += [x for x in self._readers if not x.is_conv]
        return ReplayBuffer(
            self._teacher, self._pixels, {x.name: self._sensitivity[x.name] for x in hinted}
        )

    def distill(self, student: Student, seconds: float) -> int:
        """Train in place for about `seconds`, and return the number of steps."""
        end, module = monotonic() + seconds, student.module.to(self._teacher.device)
        most = _WEIGHTS_PER_IMAGE * len(self._pixels)
        for weights in module.parameters():  # a convolution gets many examples from each image
            weights.requires_grad_(weights.ndim != 2 or weights.numel() <= most)
        if sum(weights.numel() for weights in module.parameters()) <= most:
            steps = distill(student, self._buffer, PLENTY_OF_IMAGES, seconds)
        else:
            steps = self._refit(student, _REFIT_SHARE * seconds)
            steps += distill(student, self._buffer, FEW_IMAGES, end - monotonic())
        module.cpu().requires_grad_(False)
        return steps

    def _refit(self, student: Student, seconds: float) -> int:
        if not self._teacher_stages:
            return 0
        ours = split_into_stages(student.module, [layer.name for layer in self.layers])
        stages = [
            Stage(
                theirs, ours[x.name], student.kept[x.name], x.channels, student.sensitivity[x.name]
            )
            for x, theirs in self._teacher_stages
        ]
        buffer, most_views = self._buffer, _VIEWS_PER_IMAGE * len(self._pixels)
        views = (one for batch in buffer.fresh for one in shrink(batch, student.scale).split(1))
        held_out = shrink(buffer.held_out, student.scale)
        return refit(stages, self._teacher, held_out, views, most_views, seconds)

    @cached_property
    def _teacher_stages(self) -> list[tuple[Layer, torch.nn.Module]]:
        """Each with the layer that reads it, up to the first dense one."""
        layers = {layer.name: layer for layer in self.layers}
        try:
            stages = split_into_stages(self._teacher.module, layers)
        except Exception as error:  # the user's own code, which may branch on a tensor
            say(f"The model cannot be refitted in stages, only as a whole ({first_line(error)})")
            return []
        found = [(layers[name], stage) for name, stage in stages.items()]
        return list(takewhile(lambda pair: pair[0] in self._readers, found))

    def as_network(self, student: Student) -> Network:
        """The student, with a card that says how to rebuild it."""
        card, origin = self._network.card, self._network.card.source
        edits = {name: describe(student.module.get_submodule(name)) for name in student.edited}
        source = replace(origin, edits={**origin.edits, **edits})
        own = replace(card, source=source, preprocessing=scaled(card.preprocessing, student.scale))
        return stand_in(student.module, own, card, self._network.trained_on)
