"""Widths and ranks for every layer: the least predicted error for a predicted time and size.

Errors are taken to add up. Each layer and each link then minimizes ``error + price * time``, and
the price is found by bisection. A limit on size adds a second price.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from .costs import CostModel, Shape
from .layers import Layer, Link
from .separable import useful_ranks

# Once refitted, a cut convolution causes about this many times its predicted error, since errors at
# neighbouring places are alike. A dense layer's prediction holds as it is.
_COMPOUNDING = 2
# How many values to try. Widths are searched for each pair of layers in turn, so they get fewest.
_WIDTHS, _CHANNEL_RANKS, _SPATIAL_RANKS, _SEPARABLE_RANKS = 12, 24, 32, 48
_NARROWEST = 1 / 40  # of a layer's width; nothing useful survives below that
_MOST_TIMED_SHAPES = 48  # eight for each rate that the cost model fits
# Prices are bisected between these powers of ten. Time needs more steps, as plans aim at it.
_LOWEST_PRICE, _HIGHEST_PRICE, _TIME_STEPS, _SIZE_STEPS = -7.0, 3.0, 12, 9


@dataclass(frozen=True)
class Spectra:
    """A layer's predicted error by rank, and by the number of input channels kept."""

    channel: np.ndarray
    spatial: np.ndarray | None
    separable: np.ndarray | None
    pruned: np.ndarray | None


@dataclass(frozen=True)
class Cut:
    """A layer's widths and ranks. A rank of 0 means that it is not factorized that way.

    A layer with a `separable` rank has neither of the others.
    """

    layer: str
    inputs: int
    outputs: int
    spatial: int
    channel: int
    separable: int = 0


@dataclass(frozen=True)
class Plan:
    """A cut for each layer, the input's scale, and what they are predicted to give."""

    cuts: tuple[Cut, ...]
    scale: float = 1.0
    milliseconds: float = field(default=0.0, compare=False)
    weights: float = field(default=0.0, compare=False)
    error: float = field(default=0.0, compare=False)


def levels(count: int, most: int) -> np.ndarray:
    """About `most` widths below `count`, in steps that fill the processor's vectors."""
    step = 16 if count > 128 else 8 if count > 12 else 4
    wanted = np.geomspace(max(step, count * _NARROWEST), max(step, count), 2 * most)
    found = np.unique((wanted / step).round().astype(int) * step)
    return found[found < count]


def shapes(
    layer: Layer, inputs: int, outputs: int, spatial: object, channel: object
) -> list[Shape]:
    """The factors for a spatial and a channel rank, either of which may be None or an array."""
    (height, width), middle = layer.kernel, outputs if channel is None else channel
    if spatial is None:
        found = [Shape(inputs, middle, layer.kernel, layer.out_size)]
    elif not layer.is_conv:
        found = [Shape(width, spatial, (1, 1), (inputs, 1))]
        found.append(Shape(inputs * np.asarray(spatial), middle, (1, 1), layer.out_size))
    else:
        tall = layer.out_size[0], layer.in_size[1]
        found = [Shape(inputs, spatial, (height, 1), tall)]
        found.append(Shape(spatial, middle, (1, width), layer.out_size))
    return found if channel is None else [*found, Shape(channel, outputs, (1, 1), layer.out_size)]


def separable_shapes(layer: Layer, inputs: int, outputs: int, rank: object) -> list[Shape]:
    return [
        Shape(inputs, rank, (1, 1), layer.in_size),
        Shape(1, rank, layer.kernel, layer.out_size, is_depthwise=True),
        Shape(rank, outputs, (1, 1), layer.out_size),
    ]


def typical_shapes(layers: list[Layer]) -> list[Shape]:
    """A sample of the shapes that plans will hold, for the cost model to time."""
    random, found = np.random.default_rng(0), []
    for layer in layers:
        ranks = levels(layer.outputs, _WIDTHS)
        rank = int(random.choice([layer.outputs, *ranks[len(ranks) // 2 :]]))
        found += shapes(layer, layer.channels, layer.outputs, None, None)
        found += shapes(layer, layer.channels, layer.outputs, None, rank)
        if min(layer.kernel) > 1:
            found += shapes(layer, layer.channels, layer.outputs, rank, None)
            found += separable_shapes(layer, layer.channels, layer.outputs, rank)
    found = list(dict.fromkeys(found))
    return [found[i] for i in sorted(random.permutation(len(found))[:_MOST_TIMED_SHAPES])]


class Planner:
    def __init__(
        self,
        layers: list[Layer],
        links: list[Link],
        spectra: Mapping[str, Spectra],
        costs: CostModel,
        scale: float = 1.0,
        scale_error: float = 0.0,
    ) -> None:
        """`scale` shrinks the side of the input image, which by itself causes `scale_error`."""
        self.scale, self._scale_error = scale, scale_error
        self._layers, self._links, self._spectra, self._costs = layers, links, spectra, costs
        self._menu = cache(self._make_menu)
        self.original = self._at_prices(0, 0)
        total = sum(float(spectrum.channel[0]) for spectrum in spectra.values()) + 1e-30
        self._units = total / self.original.milliseconds, total / self.original.weights

    def plan(self, milliseconds: float, weights: float = np.inf) -> Plan:
        """The best plan within both limits, or the smallest there is."""

        def in_time(size_price: float) -> Plan:
            return _cheapest(
                lambda price: self._at_prices(price * self._units[0], size_price * self._units[1]),
                lambda plan: plan.milliseconds <= milliseconds,
                _TIME_STEPS,
            )

        return _cheapest(in_time, lambda plan: plan.weights <= weights, _SIZE_STEPS)

    def _at_prices(self, time_price: float, size_price: float) -> Plan:
        prices = np.array([1, time_price, size_price])
        widths = {layer: [layer.channels, layer.outputs] for layer in self._layers}

        def best(layer: Layer, inputs: int, outputs: int) -> tuple[float, np.ndarray]:
            menu = self._menu(layer, inputs, outputs)
            totals = menu[:, :3] @ prices
            return totals.min(), menu[totals.argmin()]

        pruning = {}
        for link in [*self._links, *reversed(self._links)]:
            first, second = link.producer, link.consumer
            errors = self._spectra[second.name].pruned
            assert errors is not None
            totals = {
                width: _compounding(second) * errors[width]
                + best(first, widths[first][0], width)[0]
                + best(second, width, widths[second][1])[0]
                for width in [first.outputs, *levels(first.outputs, _WIDTHS).tolist()]
            }
            widths[first][1] = widths[second][0] = min(totals, key=totals.__getitem__)
            pruning[link] = _compounding(second) * errors[widths[first][1]]
        rows = {layer: best(layer, *widths[layer])[1] for layer in self._layers}
        cuts = tuple(Cut(x.name, *widths[x], *map(int, row[3:])) for x, row in rows.items())
        error, milliseconds, weights = sum((row[:3] for row in rows.values()), np.zeros(3))
        error += sum(pruning.values()) + self._scale_error
        return Plan(cuts, self.scale, float(milliseconds), float(weights), float(error))

    def _make_menu(self, layer: Layer, inputs: int, outputs: int) -> np.ndarray:
        """A row for each way to cut the layer: error, time, weights, and a `Cut`'s ranks."""
        spectra, rows = self._spectra[layer.name], []

        def add(error: Any, factors: list[Shape], *ranks: object) -> None:
            time = sum(self._costs.milliseconds(shape.scaled(self.scale)) for shape in factors)
            weights = sum(shape.weights for shape in factors)
            columns: Any = _compounding(layer) * error, time, weights, *ranks
            rows.append(np.stack(np.broadcast_arrays(*columns), -1).reshape(-1, len(columns)))

        for spatial, channel in self._cuts(layer, inputs, outputs):
            factors = shapes(layer, inputs, outputs, spatial, channel)
            error = 0 if channel is None else spectra.channel[channel]
            if spatial is not None and spectra.spatial is not None:
                error = error + spectra.spatial[spatial]
            add(error, factors, *(0 if rank is None else rank for rank in (spatial, channel)), 0)
        if spectra.separable is not None:
            ranks = levels(useful_ranks(outputs, inputs, math.prod(layer.kernel)), _SEPARABLE_RANKS)
            factors = separable_shapes(layer, inputs, outputs, ranks)
            add(spectra.separable[ranks], factors, 0, 0, ranks)
        return np.concatenate(rows)

    def _cuts(
        self, layer: Layer, inputs: int, outputs: int
    ) -> Iterator[tuple[np.ndarray | None, np.ndarray | None]]:
        height, width = layer.kernel
        channel = levels(min(outputs, inputs * height * width), _CHANNEL_RANKS)
        yield None, None
        yield None, channel
        if self._spectra[layer.name].spatial is not None:
            most = min(inputs * height, outputs * width) if layer.is_conv else width
            spatial = levels(most, _SPATIAL_RANKS)
            yield spatial, None
            r, q = (grid.ravel() for grid in np.meshgrid(spatial, channel))
            yield r[r <= q * width], q[r <= q * width]


def _compounding(layer: Layer) -> float:
    return _COMPOUNDING if layer.is_conv else 1


def _cheapest(at: Callable[[float], Plan], fits: Callable[[Plan], bool], steps: int) -> Plan:
    """The plan at the lowest price at which it fits."""
    if fits(found := at(0)):
        return found
    low, high, found = _LOWEST_PRICE, _HIGHEST_PRICE, at(10**_HIGHEST_PRICE)
    for _ in range(steps):
        middle = (low + high) / 2
        if fits(plan := at(10**middle)):
            high, found = middle, plan
        else:
            low = middle
    return found
