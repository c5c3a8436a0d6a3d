"""Running a graph up to one layer after another, while the layers ahead are still being changed."""

from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np
import onnx_ir as ir

from ..graph.format import IR_VERSION
from ..runtime.cores import usable_cores
from ..runtime.session import cpu_session
from .calibrate import FITTING_BYTES

StageRewrite = Callable[[ir.Model], object]
_MOST_FLOAT_BYTES = FITTING_BYTES // 2  # a float layer's input is kept if it is no larger


class Stages:
    """Keeps, for every image, the tensors from which the rest of the graph can be computed.

    `rewrite` changes the copy of each stage before it runs.
    """

    def __init__(self, graph: ir.Graph, feeds: Iterable[np.ndarray], rewrite: StageRewrite) -> None:
        self._graph, self._rewrite = graph, rewrite
        self._kept = {graph.inputs[0]: list(feeds)}
        self._images = len(self._kept[graph.inputs[0]])

    def run_to(self, wanted: ir.Value) -> Iterator[np.ndarray]:
        """The contents of `wanted` for each image. What leads up to it must not change later."""
        if wanted in self._kept:
            yield from self._kept[wanted]
            return
        needed = _ancestors([wanted], self._kept)
        inputs = [value for value in self._kept if value in needed]
        # Floats are four times the size, and quick to compute again.
        reached = {value for value in needed if value.dtype == ir.DataType.UINT8} | {wanted}
        alive = _ancestors(self._graph.outputs, {*self._kept, *reached})
        outputs = [wanted, *((reached & alive) - {wanted, *inputs})]
        stage = ir.Model(
            ir.convenience.extract(self._graph, inputs, outputs), ir_version=IR_VERSION
        )
        self._rewrite(stage)
        session = cpu_session(ir.to_proto(stage).SerializeToString(), usable_cores())
        found: dict[ir.Value, list[np.ndarray]] = {value: [] for value in outputs}
        for image in range(self._images):
            arrays = session.run(None, {value.name: self._kept[value][image] for value in inputs})
            for value, array in zip(outputs, arrays, strict=True):
                if array.dtype == np.uint8 or array.nbytes * self._images <= _MOST_FLOAT_BYTES:
                    found[value].append(array.copy())
            yield arrays[0]
        self._kept |= {value: arrays for value, arrays in found.items() if arrays}
        alive = _ancestors(self._graph.outputs, self._kept)
        self._kept = {value: arrays for value, arrays in self._kept.items() if value in alive}


def _ancestors(values: Iterable[ir.Value], known: Collection[ir.Value]) -> set[ir.Value]:
    """`values`, and all that is computed on the way to them from the `known` ones."""
    found: set[ir.Value] = set()
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if value in found or value.is_initializer():
            continue
        found.add(value)
        if value not in known and (node := value.producer()):
            inner = ir.traversal.RecursiveGraphIterator
            branches = [
                a.value for a in node.attributes.values() if a.type == ir.AttributeType.GRAPH
            ]
            readers = [node, *(one for branch in branches for one in inner(branch))]
            waiting += [x for reader in readers for x in reader.inputs if x is not None]
    return found
