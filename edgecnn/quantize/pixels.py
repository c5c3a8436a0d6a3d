"""The picture's bytes taken to the first layer without a detour through floats.

The mean cannot go into a padded convolution's bias, as the padding has to stand for it. One mean
for all channels is a zero point. Otherwise an integer sum subtracts them, in steps that cover every
pixel value.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ..graph.edit import constant, insert, producer, repeat, source
from ..graph.qdq import dequantize, quantize
from .ranges import LEVELS, covering
from .scales import Scale


class _Pixels(NamedTuple):
    """`value` is the uint8 `image`, rearranged by `to_planes`, less `mean`."""

    value: ir.Value
    image: ir.Value
    to_planes: ir.Node
    mean: np.ndarray

    def step_and_zero(self) -> tuple[float, int]:
        if np.ptp(self.mean) == 0:
            return 1.0, round(float(self.mean[0]))
        return covering(-self.mean.max(), LEVELS - self.mean.min())


def pixel_scales(rounded: Iterable[ir.Value]) -> dict[ir.Value, Scale]:
    """The scales of those tensors that are the picture itself."""
    return {
        found.value: Scale(*found.step_and_zero(), np.ones((1, len(found.mean), 1, 1)))
        for found in _find(rounded)
    }


def pixel_levels(rounded: Iterable[ir.Value]) -> dict[ir.Value, ir.Value]:
    """Add the nodes that give those tensors as integers."""
    return {found.value: _levels(found) for found in _find(rounded)}


def _find(values: Iterable[ir.Value]) -> Iterator[_Pixels]:
    for value in values:
        node, mean = value.producer(), np.zeros(1)
        if node and node.op_type == "Sub" and (fixed := constant(node.inputs[1])) is not None:
            node, mean = source(node).producer(), fixed
        if not node or node.op_type not in ("Transpose", "Reshape"):
            continue
        cast = source(node).producer()
        if not cast or cast.op_type != "Cast" or not source(cast).is_graph_input():
            continue
        image, shape = source(cast), list(value.shape or ())
        if image.dtype != ir.DataType.UINT8 or shape[1:2] != list(image.shape or ())[3:]:
            continue
        is_by_channel = len(shape) == 4 and mean.shape in ((1,), (1, shape[1], 1, 1))
        if is_by_channel and 0 <= mean.min() <= mean.max() <= LEVELS:
            yield _Pixels(value, image, node, np.resize(mean, shape[1]))  # type: ignore[arg-type]


def _levels(pixels: _Pixels) -> ir.Value:
    before, image, to_planes = producer(pixels.value), pixels.image, pixels.to_planes
    if np.ptp(pixels.mean) > 0:
        unit, width = pixels.mean.max() / LEVELS, list(image.shape or ())[2]
        # A whole row of means: broadcasting over three values at a time is several times slower.
        row = np.tile(LEVELS - np.rint(pixels.mean / unit), (width, 1)).astype(np.uint8)  # type: ignore[arg-type]
        terms = dequantize(before, image, 1, 0), dequantize(before, row, unit, LEVELS)
        image = quantize(
            before, insert(before, "Add", *terms, name="input/Add"), *pixels.step_and_zero()
        )
    planes = repeat(before, to_planes, image)
    planes.dtype = ir.DataType.UINT8
    return planes
