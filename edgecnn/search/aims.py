"""From an aim, the speed-up that the cost model should predict, to a plan of cuts."""

import math
from collections.abc import Sequence

from ..compress.compressor import Compressor
from ..compress.costs import CostModel
from ..compress.plan import Plan, Planner, typical_shapes
from ..measure.target import Target
from .candidate import Candidate

# The shares of a search's time for the layers' statistics, and for comparing input sizes.
STUDYING, _SIZING = 0.1, 0.01
_BYTES_PER_WEIGHT = {"int8": 1, "fp16": 2, "fp32": 4}
_LEAST_OTHER_TIME = 0.03  # of the layers' time, for when the cost model explains more than all
_SIZE_MARGIN = 0.995  # biases and scales vary a little from plan to plan


class Aims:
    """`planners` has one for each input size, from the original's down."""

    def __init__(
        self, planners: Sequence[Planner], baseline: Candidate, max_bytes: int | None
    ) -> None:
        self._planners, self._baseline, self._max_bytes = planners, baseline, max_bytes
        self._per_weight = _BYTES_PER_WEIGHT[baseline.precision]
        self.learn_size(planners[0].original, baseline.bytes)

    def learn_size(self, plan: Plan, size: int) -> None:
        """Take from a real file the bytes that are not weights: card, scales and graph."""
        self._other_bytes = size - plan.weights * self._per_weight

    def plan(self, aim: float) -> Plan:
        """The plan with the least error among those for each input size."""
        layers_ms = self._planners[0].original.milliseconds
        other_ms = max((self._baseline.latency_ms or 0) - layers_ms, _LEAST_OTHER_TIME * layers_ms)
        room = _SIZE_MARGIN * (self._max_bytes or math.inf) - self._other_bytes

        def at_size(planner: Planner) -> Plan:
            milliseconds = (layers_ms + other_ms) / aim - other_ms * planner.scale**2
            # However much time is out of reach, a higher aim has to ask for a smaller network.
            return planner.plan(max(milliseconds, layers_ms / aim**3), room / self._per_weight)

        return min(map(at_size, self._planners), key=lambda plan: plan.error)


def make_planners(
    compressor: Compressor, precision: str, target: Target, seconds: float
) -> list[Planner]:
    """Time single layers on `target`, and study the network, for a search of `seconds`."""
    costs = CostModel(typical_shapes(compressor.layers), precision, target)
    spectra = compressor.study(STUDYING * seconds)
    return [
        Planner(compressor.layers, compressor.links, spectra, costs, scale, error)
        for scale, error in compressor.scales(_SIZING * seconds).items()
    ]
