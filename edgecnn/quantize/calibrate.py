"""What values each channel of each tensor takes on real images, without keeping the tensors."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import onnx_ir as ir

from ..data.pixels import Pixels
from ..graph.taps import feed, tap
from ..runtime.card import Card
from .layers import Layer, find_layers

# Fitting keeps a tensor or two of each image in memory, in bytes. The largest may take this much.
FITTING_BYTES = 320 << 20
_FEWEST_IMAGES = 16  # however large they are, since fewer say little about a channel's range
# A layer is fitted to this many of its outputs for each weight in a patch, within these limits.
_SAMPLES_PER_WEIGHT, _FEWEST_SAMPLES, _MOST_SAMPLES = 16, 2048, 16384
# Past this, images share a row of extremes, so that memory stops growing with their number.
_MOST_ROWS = 1024


class Observed:
    """One tensor. `lows` and `highs` are ``[images, channels]``, and `shape` is for one image."""

    def __init__(self, example: np.ndarray, axis: int, images: int) -> None:
        self.shape, self.size, self.axis = example.shape, example.size, axis
        self.channels = example.shape[axis] if example.ndim > 1 else 1
        self.lows = np.full((min(images, _MOST_ROWS), self.channels), np.inf, np.float32)
        self.highs = -self.lows
        self._sums, self._count = np.zeros((2, self.channels)), 0

    @property
    def positions(self) -> int:
        return self.size // self.channels

    @property
    def mean_square(self) -> np.ndarray:
        return self._sums[1] / (self._count * self.positions)

    @property
    def variance(self) -> np.ndarray:
        mean = self._sums[0] / (self._count * self.positions)
        return np.maximum(self.mean_square - mean**2, 0)

    def by_channel(self, array: np.ndarray) -> np.ndarray:
        """``[channels, positions]``."""
        return (np.moveaxis(array, self.axis, 0) if array.ndim > 1 else array).reshape(
            self.channels, -1
        )

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, array: np.ndarray) -> None:
        values, row = self.by_channel(array), self._count % _MOST_ROWS
        np.minimum(self.lows[row], values.min(1), out=self.lows[row])
        np.maximum(self.highs[row], values.max(1), out=self.highs[row])
        self._sums += np.einsum("cp->c", values), np.einsum("cp,cp->c", values, values)
        self._count += 1


@dataclass(frozen=True)
class Targets:
    """A layer's ``[channels, images, count]`` outputs, at ``[images, count]`` positions."""

    positions: np.ndarray
    outputs: np.ndarray


@dataclass(frozen=True)
class Calibration:
    """From the first `count` of the `images`. `tensors` and `targets` go by name."""

    tensors: dict[str, Observed]
    targets: dict[str, Targets]
    images: Pixels
    count: int
    card: Card

    def of(self, value: ir.Value) -> Observed:
        return self.tensors[str(value.name)]

    def feeds(self) -> Iterator[np.ndarray]:
        """The graph's input for each image."""
        for image in islice(_one_by_one(self.images), self.count):
            yield feed(image, self.card)["image"]


def calibrate(model: ir.Model, card: Card, images: Pixels) -> Calibration:
    """Run the images through the float graph once: all, or as many as fitting has room for."""
    graph, random = model.graph, np.random.default_rng(0)
    values = [*graph.inputs, *(value for node in graph for value in node.outputs)]
    values = [value for value in values if value.dtype == ir.DataType.FLOAT]
    layers = list(find_layers(graph).values())
    with closing(tap(model, values, card, _one_by_one(images))) as runs:
        first = next(runs)
        room = FITTING_BYTES // max(array.size for array in first)
        count = min(len(images), max(room, _FEWEST_IMAGES))
        tensors = {
            value: Observed(array, _channel_axis(value), count)
            for value, array in zip(values, first, strict=True)
            if array.size
        }
        targets = {x.name: _targets(x, tensors[x.node.outputs[0]], count, random) for x in layers}
        for image, contents in enumerate(chain([first], islice(runs, count - 1))):
            arrays = dict(zip(values, contents, strict=True))
            for value, tensor in tensors.items():
                tensor.add(arrays[value])
            for layer in layers:
                output, found = layer.node.outputs[0], targets[layer.name]
                channels = tensors[output].by_channel(arrays[output])
                found.outputs[:, image] = channels[:, found.positions[image]]
    named = {str(value.name): tensor for value, tensor in tensors.items()}
    return Calibration(named, targets, images, count, card)


def _targets(layer: Layer, output: Observed, images: int, random: np.random.Generator) -> Targets:
    # An error in a bias repeats at every position, so large maps get more samples too.
    wanted = max(_SAMPLES_PER_WEIGHT * layer.weights[0].size, 2 * output.positions, _FEWEST_SAMPLES)
    count = min(math.ceil(min(wanted, _MOST_SAMPLES) / images), output.positions)
    positions = [random.choice(output.positions, count, replace=False) for _ in range(images)]
    return Targets(np.array(positions), np.empty((output.channels, images, count), np.float32))


def _channel_axis(value: ir.Value) -> int:
    """The last one around a matrix product, as in ConvNeXt. Elsewhere it follows the batch."""
    around = {node.op_type for node in (value.producer(), *value.consumers()) if node}
    return -1 if "MatMul" in around and "Conv" not in around else 1


def _one_by_one(images: Pixels) -> Iterator[np.ndarray]:
    return (image[None] for batch in images.batches("Calibrating") for image in batch)
