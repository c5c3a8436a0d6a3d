"""Shapes as a run shows them. Inference stops at unknown operators, and gets some pools wrong."""

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from ..runtime.errors import InputError, ModelError, first_line
from ..runtime.layout import channels_come_first
from .taps import tap_feeds


def forget_shapes(graph: ir.Graph) -> None:
    """Drop the shape of every value that is computed."""
    for node in graph:
        for value in node.outputs:
            value.shape = None


def measure_shapes(model: ir.Model, values: Sequence[ir.Value], shape: Sequence[int]) -> None:
    """Give `values` the shapes and types that they have for one input of this `shape`."""
    [image] = model.graph.inputs
    assert image.dtype
    forget_shapes(model.graph)
    feed = {str(image.name): np.zeros(shape, image.dtype.numpy())}
    try:
        [arrays] = tap_feeds(model, values, [feed], optimize=False)
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        raise ModelError(f"the graph does not run ({first_line(error)})") from error
    for value, array in zip(values, arrays, strict=True):
        if isinstance(array, np.ndarray) and array.dtype != object:
            value.shape, value.dtype = ir.Shape(array.shape), ir.DataType.from_numpy(array.dtype)


def image_shape(model: ir.Model, size: Sequence[int], channels: int, name: str) -> list[int] | None:
    """The input's shape for one picture, with `size` and `channels` for those that are open.

    It is None if the input is no picture.
    """
    inputs = [value for value in model.graph.inputs if not value.is_initializer()]
    if len(inputs) != 1 or inputs[0].shape is None or len(inputs[0].shape) not in (2, 3, 4):
        return None
    given = [x if isinstance(x, int) and x > 0 else None for x in inputs[0].shape]
    first = channels_come_first(given[-3:]) if len(given) > 2 else None
    has_batch = len(given) != 3 or first is None or given[0] is None
    batch, axes = ([given[0] or 1], given[1:]) if has_batch else ([], given)
    if None in axes and not size:
        if len(given) < 4:  # it may as well be text or sound
            return None
        raise InputError(f"{name}: its input has open sizes, so its cost needs --size")
    wanted = [channels, *size] if first is not False else [*size, channels]
    if len(axes) < 3:
        wanted = list(size) if len(axes) == 2 else [channels * math.prod(size)]
    return batch + [axis or wanted[i] for i, axis in enumerate(axes)]


def fix_shapes(model: ir.Model, shape: Sequence[int]) -> None:
    """Give every value of a graph with one input the shape that it has for an input of `shape`."""
    common.RemoveInitializersFromInputsPass()(model)
    model.ir_version = max(model.ir_version, 4)  # before that, weights had to be inputs too
    model.graph.inputs[0].shape = ir.Shape(shape)
    measure_shapes(
        model, [value for node in model.graph for value in node.outputs if value.name], shape
    )
