"""What values each channel of each tensor takes on real images, without keeping the tensors."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import onnx_ir as ir

from ..data.pixels import Pixels
from ..graph.taps import feed, tap
from ..runtime.card import Card
from .layers import Layer, find_layers

# Fitting keeps a tensor or two of each image in memory, in bytes. The largest may take this much.
FITTING_BYTES = 320 << 20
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


@dataclass
class Targets:
    """For each image, some positions of a layer's output, and its ``[channels, positions]``."""

    positions: list[np.ndarray] = field(default_factory=list)
    outputs: list[np.ndarray] = field(default_factory=list)


@dataclass
class Calibration:
    """`tensors` and `targets` go by name. The targets are for the first `fitted` images."""

    tensors: dict[str, Observed]
    targets: dict[str, Targets]
    fitted: int
    images: Pixels
    card: Card

    def of(self, value: ir.Value) -> Observed:
        return self.tensors[str(value.name)]

    def feeds(self) -> Iterator[np.ndarray]:
        """The graph's input for each image that has targets."""
        for image in islice(_one_by_one(self.images), self.fitted):
            yield feed(image, self.card)["image"]


def calibrate(model: ir.Model, card: Card, images: Pixels) -> Calibration:
    """Run the images through the float graph once."""
    graph, random = model.graph, np.random.default_rng(0)
    values = [*graph.inputs, *(value for node in graph for value in node.outputs)]
    values = [value for value in values if value.dtype == ir.DataType.FLOAT]
    layers = list(find_layers(graph).values())
    found = Calibration({}, {layer.name: Targets() for layer in layers}, 0, images, card)
    for number, contents in enumerate(tap(model, values, card, _one_by_one(images))):
        arrays = {value: array for value, array in zip(values, contents, strict=True) if array.size}
        if not number:
            found.tensors = {
                str(value.name): Observed(array, _channel_axis(value), len(images))
                for value, array in arrays.items()
            }
            largest = max(array.size for array in arrays.values())
            found.fitted = min(len(images), max(FITTING_BYTES // largest, 1))
        for value, array in arrays.items():
            found.of(value).add(array)
        for layer in layers if number < found.fitted else ():
            seen, targets = found.of(layer.node.outputs[0]), found.targets[layer.name]
            count = min(math.ceil(_samples(layer, seen) / found.fitted), seen.positions)
            targets.positions.append(chosen := random.choice(seen.positions, count, replace=False))
            targets.outputs.append(seen.by_channel(arrays[layer.node.outputs[0]])[:, chosen])
    return found


def _samples(layer: Layer, output: Observed) -> int:
    """An error in a bias repeats at every position, so large maps get more samples too."""
    wanted = max(_SAMPLES_PER_WEIGHT * layer.weights[0].size, 2 * output.positions)
    return min(max(wanted, _FEWEST_SAMPLES), _MOST_SAMPLES)


def _channel_axis(value: ir.Value) -> int:
    """The last one around a matrix product, as in ConvNeXt. Elsewhere it follows the batch."""
    around = {node.op_type for node in (value.producer(), *value.consumers()) if node}
    return -1 if "MatMul" in around and "Conv" not in around else 1


def _one_by_one(images: Pixels) -> Iterator[np.ndarray]:
    return (image[None] for batch in images.batches("Calibrating") for image in batch)
