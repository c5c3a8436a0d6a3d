"""The error in the model's outputs when only some tensors are rounded, on calibration images.

That error is steady on a few images, where a count of changed answers is not, and it leaves the
validation images to judge.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from itertools import islice

import numpy as np
import onnx_ir as ir

from ..graph.edit import insert
from ..graph.standardize import last_step
from ..graph.taps import tap_feeds
from .calibrate import Calibration
from .scales import Scale

_BATCHES = 6  # 24 photos, which tell errors apart that differ by half


class Sensitivity:
    def __init__(self, model: ir.Model, seen: Calibration) -> None:
        self._model, self._seen = model, seen

    def error(self, values: Iterable[ir.Value], scales: Mapping[ir.Value, Scale]) -> float:
        """The mean squared error when these tensors are rounded, in an otherwise float graph.

        What all images share is left out, as biases take it up. So is what all classes share.
        """
        model, rounded = self._model.clone(), {value.name: scales[value] for value in values}
        readers: dict[ir.Value, ir.Value] = {}
        for node in list(model.graph):
            for index, value in enumerate(node.inputs):
                if value is not None and value.name in rounded:
                    if value not in readers:
                        readers[value] = _simulated(node, value, rounded[value.name])
                    node.replace_input_with(index, readers[value])
        errors = self._logits(model) - self._expected
        for axis in (axis for axis, length in enumerate(errors.shape) if length > 1):
            errors -= errors.mean(axis, keepdims=True)
        return float(np.mean(errors**2))

    @cached_property
    def _feeds(self) -> list[dict[str, np.ndarray]]:
        count = _BATCHES * self._seen.images.rule.batch
        return [{"image": image} for image in islice(self._seen.feeds(), count)]

    @cached_property
    def _expected(self) -> np.ndarray:
        return self._logits(self._model)

    def _logits(self, model: ir.Model) -> np.ndarray:
        last = last_step(model.graph)
        logits = last.inputs[0] if last.op_type in ("Softmax", "Sigmoid") else None
        found = tap_feeds(model, [logits or model.graph.outputs[0]], self._feeds)
        return np.array([array.ravel() for [array] in found], float)


def _simulated(before: ir.Node, value: ir.Value, scale: Scale) -> ir.Value:
    add, steps = partial(insert, before), (scale.step * scale.factors).astype(np.float32)
    limits = (np.array(level - scale.zero, np.float32) for level in (0, 255))
    return add("Mul", add("Clip", add("Round", add("Div", value, steps)), *limits), steps)
