"""A step for each channel, from kernels that take one scale for a whole tensor.

A tensor is stored divided by a factor for each channel. The layer that writes it has the division
in its weights, and the layer that reads it the multiplication, so both are free. Sums, pools and
ReLUs work on the divided values as they are, which ties their channels to the same factors.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..graph.edit import computed_inputs, source
from .calibrate import Calibration
from .noise import Noise
from .placement import AVERAGING, MOVING, Placement, ceiling, gate_of
from .ranges import LEVELS, Steps, covering

# Agreeing on factors settles in this many rounds, with a maximum softened to this power's mean.
_ROUNDS, _SHARPNESS = 100, 16
_TINY = 1e-30


@dataclass(frozen=True)
class Scale:
    """Channel c holds ``(level - zero) * step * factors[c]``. `factors` has the tensor's rank."""

    step: float
    zero: int
    factors: np.ndarray

    @property
    def steps(self) -> Steps:
        return Steps(self.step * self.factors.ravel(), self.zero)


def choose_scales(
    placement: Placement, noise: Noise, fixed: Mapping[ir.Value, Scale]
) -> dict[ir.Value, Scale]:
    """The scale of each rounded tensor. Those in `fixed` are given, and have no factors."""
    seen = noise.seen
    ties, is_pinned = _tie_channels(placement, seen, fixed)
    wishes = {
        value: noise.best_steps(value)
        for value in placement.rounded
        if not _follows(placement, value) and not is_pinned[ties[value]].all()
    }
    factors = _agree(wishes, ties, noise, len(is_pinned))
    factors[is_pinned] = 1
    found = dict(fixed)
    for value in placement.rounded:
        if value in fixed:
            continue
        tensor, own, writer = seen.of(value), factors[ties[value]], placement.writer(value)
        if writer and writer.op_type in MOVING:
            step, zero = found[source(writer)].step, found[source(writer)].zero
        else:
            wish = wishes.get(value) or noise.best_steps_for(value, own)
            step, zero = covering((wish.lows / own).min(), (wish.highs / own).max())
        if (top := _ceiling(placement, value)) is not None:
            step = min(step, top / LEVELS / own.max())
        shape = np.ones(len(tensor.shape), int)
        shape[tensor.axis if len(shape) > 1 else slice(None)] = tensor.channels
        found[value] = Scale(step, zero, own.reshape(shape))
    return found


def _agree(
    wishes: Mapping[ir.Value, Steps],
    ties: Mapping[ir.Value, np.ndarray],
    noise: Noise,
    count: int,
) -> np.ndarray:
    """The factors with the least noise in all, where each tensor gets at least the steps it asks.

    A tensor with one wide channel can widen that factor, at the cost of the same channel in all
    tied tensors, or its own step, at the cost of its other channels. The problem is convex.
    """
    if not wishes:
        return np.ones(count)
    owner = np.concatenate([np.full(len(ties[v]), number) for number, v in enumerate(wishes)])
    tie = np.concatenate([ties[value] for value in wishes])
    asked = np.concatenate([wish.sizes for wish in wishes.values()])
    weight = np.concatenate([noise.importance(value) for value in wishes])
    steps = np.sqrt(np.bincount(owner, weight * asked**2) / np.bincount(owner, weight))
    for _ in range(_ROUNDS):
        factors = np.zeros(count)
        np.maximum.at(factors, tie, needs := asked / steps[owner])
        cost = weight * (steps[owner] * factors[tie]) ** 2
        # Each tensor answers for the noise of the factors that it sets. Where that is more than
        # its own noise, a wider step pays.
        blame = (needs / factors[tie]) ** _SHARPNESS
        blame *= (np.bincount(tie, cost) / (np.bincount(tie, blame) + _TINY))[tie]
        excess = np.bincount(owner, blame) / np.bincount(owner, cost)
        steps *= excess.clip(1e-3, 1e3) ** (1 / (_SHARPNESS + 2))
    factors = np.zeros(count)
    np.maximum.at(factors, tie, asked / steps[owner])
    for number, (value, wish) in enumerate(wishes.items()):
        top = ceiling(node) if (node := value.producer()) else None
        if top is not None and math.isfinite(top):  # ReLU6 cannot give way to another tensor
            factors[ties[value]] = np.minimum(wish.sizes, top / LEVELS) / steps[number]
    return factors


def _tie_channels(
    placement: Placement, seen: Calibration, fixed: Mapping[ir.Value, Scale]
) -> tuple[dict[ir.Value, np.ndarray], np.ndarray]:
    """The number of each channel's factor, and whether each factor has to be 1."""
    ids, count = {}, 1  # channels that are tied to number 0 can have no factor
    for value in placement.rounded:
        ids[value] = count + np.arange(seen.of(value).channels)
        count += len(ids[value])
    links = [np.zeros((2, 1), int), *(np.array([ids[value], 0 * ids[value]]) for value in fixed)]
    for node in placement.integer:
        links += map(np.array, _links(node, placement, seen, ids))
    first, second = np.concatenate(links, axis=1)
    pairs = coo_array((np.ones(len(first)), (first, second)), (count, count))
    total, numbers = connected_components(pairs, directed=False)
    return {value: numbers[own] for value, own in ids.items()}, np.arange(total) == numbers[0]


def _links(
    node: ir.Node, placement: Placement, seen: Calibration, ids: Mapping[ir.Value, np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of channels that have to share a factor for `node` to work on their integers."""
    gate, outputs = gate_of(node, seen), [placement.result(node), *node.outputs[1:]]
    inputs = [value for value in computed_inputs(node) if value is not gate]
    x, y, pinned = seen.of(inputs[0]), seen.of(outputs[0]), [gate] if gate else []
    keeps_channels = all(seen.of(value).axis == y.axis == 1 for value in inputs)
    if node.op_type in ("Flatten", "Reshape") and y.shape == (1, x.channels * x.positions):
        is_flat = x.axis == 1 and x.shape[0] == 1
        if is_flat:
            yield np.repeat(ids[inputs[0]], x.positions), ids[outputs[0]]
        pinned += [] if is_flat else inputs + outputs
    elif not keeps_channels or (node.op_type in MOVING and node.op_type != "MaxPool"):
        pinned += inputs + outputs
    elif node.op_type == "Concat" and node.attributes.get_int("axis", 0) % len(y.shape) == 1:
        yield np.concatenate([ids[value] for value in inputs]), ids[outputs[0]]
    else:
        yield from ((ids[value], ids[outputs[0]]) for value in inputs)
    yield from ((ids[value], 0 * ids[value]) for value in pinned)


def _follows(placement: Placement, value: ir.Value) -> bool:
    """Whether it takes the factors of the tensor that it is made from, with no say in them."""
    writer = placement.writer(value)
    return writer is not None and writer.op_type in (*MOVING, *AVERAGING)


def _ceiling(placement: Placement, value: ir.Value) -> float | None:
    node = value.producer()
    return ceiling(node) if node and node in placement.absorbed else None
