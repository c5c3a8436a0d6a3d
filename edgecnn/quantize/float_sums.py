"""Which residual sums are worth computing in float.

Integer sums round at every block, and tie all tensors along a residual path to the same factors,
however different their channels are. In small depthwise networks that is most of the error, and
the tensors are small. In a ResNet it is less, and they are large.
"""

from collections.abc import Mapping

import onnx_ir as ir
from scipy.cluster.hierarchy import DisjointSet

from ..graph.edit import computed_inputs
from .layers import Layer
from .noise import Noise
from .placement import Placement, place
from .scales import choose_scales
from .sensitivity import Sensitivity

# Time, in multiply-adds: for a layer to write a value, and for a sum of two to be done in float.
_WRITING, _FLOAT_SUM = 100, 150
_EXCHANGE = 4  # 1% more time has to take this many percent off the squared error


def sums_worth_floats(
    graph: ir.Graph, layers: Mapping[ir.Node, Layer], noise: Noise, sensitivity: Sensitivity
) -> set[str]:
    """The names of the Add nodes on each residual path whose error falls by enough for its time."""
    seen = noise.seen
    integer = place(graph, layers, seen)
    sums = [node for node in graph if node.op_type == "Add" and node in integer.integer]
    if not sums:
        return set()
    tied, free = (
        choose_scales(one, noise, {}) for one in (integer, place(graph, layers, seen, sums))
    )
    error = sensitivity.error(free, free)
    time = sum(
        seen.of(node.outputs[0]).size * (layer.weights[0].size + _WRITING)
        for node, layer in layers.items()
    )
    chosen: set[str] = set()
    for path in _paths(integer):
        if nodes := [node for node in sums if integer.result(node) in path]:
            gain = sensitivity.error(path, tied) - sensitivity.error(path.intersection(free), free)
            cost = sum(seen.of(node.outputs[0]).size * _FLOAT_SUM for node in nodes)
            if gain * time > _EXCHANGE * cost * error:
                chosen |= {str(node.name) for node in nodes}
    return chosen


def _paths(placement: Placement) -> list[set[ir.Value]]:
    """The rounded tensors, grouped by the integer nodes that join them."""
    groups = DisjointSet(placement.rounded)
    for node in placement.integer:
        for value in computed_inputs(node):
            groups.merge(value, placement.result(node))
    return groups.subsets()
