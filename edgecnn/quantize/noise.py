"""What rounding would do to each tensor of a graph, and the steps at which it does the least."""

import math
from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from .calibrate import Calibration
from .placement import ceiling
from .ranges import Steps, choose_steps

_ANY = (-math.inf, math.inf)
# What an activation gives lies in the first range. Past the second, its input makes no difference.
_ACTIVATIONS = {
    "HardSwish": (_ANY, (-3, math.inf)),
    "HardSigmoid": ((0, 1), _ANY),
    "Sigmoid": ((0, 1), (-8, 8)),
    "Tanh": ((-1, 1), (-4, 4)),
}
_SILU_FLOOR = -9  # x * sigmoid(x) is within 0.001 of 0 from here down


class Noise:
    """Tensors go by name, so this serves every copy of the graph."""

    def __init__(self, seen: Calibration, importance: Mapping[str, np.ndarray]) -> None:
        self.seen, self._importance = seen, importance
        self._best: dict[str | None, Steps] = {}

    def importance(self, value: ir.Value) -> np.ndarray:
        return self._importance[str(value.name)]

    def best_steps(self, value: ir.Value) -> Steps:
        """With a free choice for each channel."""
        if value.name not in self._best:
            tensor = self.seen.of(value)
            self._best[value.name] = choose_steps(
                tensor.lows, tensor.highs, self.importance(value), tensor.positions, _limits(value)
            )
        return self._best[value.name]

    def best_steps_for(self, value: ir.Value, factors: np.ndarray) -> Steps:
        """With steps in proportion to `factors`."""
        tensor, limits = self.seen.of(value), _limits(value)
        lows = (tensor.lows.clip(*limits) / factors).min(1, keepdims=True)
        highs = (tensor.highs.clip(*limits) / factors).max(1, keepdims=True)
        count, bounds = tensor.positions * tensor.channels, np.divide(limits, factors.min())
        shared = choose_steps(lows, highs, np.ones(1), count, tuple(bounds))
        return Steps(shared.sizes * factors, shared.zero)


def _limits(value: ir.Value) -> tuple[float, float]:
    node, readers = value.producer(), value.consumers()
    low, high = _ACTIVATIONS.get(node.op_type if node else "", (_ANY, _ANY))[0]
    if node and (top := ceiling(node)) is not None:
        low, high = 0, top
    if _feeds_only_silu(value):
        return max(low, _SILU_FLOOR), high
    if len(readers) == 1 and not value.is_graph_output():
        least, most = _ACTIVATIONS.get(readers[0].op_type, (_ANY, _ANY))[1]
        return max(low, least), min(high, most)
    return low, high


def _feeds_only_silu(value: ir.Value) -> bool:
    readers = {node.op_type: node for node in value.consumers()}
    return (
        len(value.consumers()) == 2
        and set(readers) == {"Sigmoid", "Mul"}
        and list(readers["Sigmoid"].outputs[0].consumers()) == [readers["Mul"]]
    )
