"""What a layer costs in ONNX Runtime, fitted to timings of single layers on this machine."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from scipy.optimize import nnls

from ..graph.edit import add_constant
from ..graph.format import IR_VERSION, OPSET
from ..measure.latency import measure_latency
from ..measure.target import Target

_TYPES = {"fp32": np.float32, "fp16": np.float16, "int8": np.uint8}
_MOST_TIMED_WEIGHTS = 30_000_000  # a larger layer takes seconds to set up, and adds no knowledge
_SECONDS_PER_SHAPE = 0.02  # the fit averages over many shapes, so each can be rough
# Most of a lone layer's fixed cost is the call from Python, which a model pays only once.
_FIXED_COST_IN_A_MODEL = 1 / 8


class Shape(NamedTuple):
    """One convolution, or a dense layer as one with a single position. Fields may be arrays.

    `inputs` counts those of each output, so it is 1 if the layer `is_depthwise`.
    """

    inputs: Any
    outputs: Any
    kernel: tuple[int, int]
    size: tuple[int, int]
    is_depthwise: bool = False

    @property
    def weights(self) -> Any:
        return self.inputs * self.outputs * self.kernel[0] * self.kernel[1]

    def scaled(self, scale: float) -> Shape:
        height, width = (ceil(side * scale - 1e-6) for side in self.size)
        return self._replace(size=(height, width))

    def work(self) -> np.ndarray:
        """Arithmetic of each kind, patches read, outputs written, weights read, and the call."""
        area, patch = self.size[0] * self.size[1], self.inputs * self.kernel[0] * self.kernel[1]
        arithmetic = (0, self.weights * area) if self.is_depthwise else (self.weights * area, 0)
        terms = *arithmetic, patch * area, self.outputs * area, self.weights, 1.0
        return np.stack(np.broadcast_arrays(*terms), -1).astype(float)


class CostModel:
    """Milliseconds as a non-negative mix of `Shape.work`. A fit smooths out the timing noise."""

    def __init__(self, shapes: Sequence[Shape], precision: str, target: Target) -> None:
        shapes = [shape for shape in shapes if shape.weights <= _MOST_TIMED_WEIGHTS]
        idle = Shape(1, 1, (1, 1), (1, 1))
        calls = {shape: _single_layer(shape, precision, target) for shape in (*shapes, idle)}
        timed = measure_latency(calls, _SECONDS_PER_SHAPE)
        # Divided by its time, each row counts by its relative error.
        work = np.array([shape.work() / timed[shape].p50 for shape in shapes])
        units = work.max(0) + 1e-30  # a model may have no use for a depthwise layer
        self._rates = nnls(work / units, np.ones(len(work)))[0] / units
        self._rates[-1] = min(self._rates[-1], timed[idle].p50) * _FIXED_COST_IN_A_MODEL

    def milliseconds(self, shape: Shape) -> np.ndarray:
        return shape.work() @ self._rates


def _single_layer(shape: Shape, precision: str, target: Target) -> Callable[[], object]:
    """A call that runs one such layer in the layout that its kernel prefers."""
    dtype, dense = _TYPES[precision], shape.size == (1, 1) and not shape.is_depthwise
    groups = shape.outputs if shape.is_depthwise else 1
    sides = [size + kernel - 1 for size, kernel in zip(shape.size, shape.kernel, strict=True)]
    if dense:
        example = np.ones((1, shape.weights // shape.outputs), dtype)
        weight = np.ones(
            (example.shape[1], shape.outputs), np.int8 if precision == "int8" else dtype
        )
    else:
        channels_last, inputs = precision == "int8", groups * shape.inputs
        example = np.ones((1, *sides, inputs) if channels_last else (1, inputs, *sides), dtype)
        weight = np.ones(
            (shape.outputs, shape.inputs, *shape.kernel), np.int8 if channels_last else dtype
        )
    x = ir.val("x", ir.DataType.from_numpy(example.dtype), example.shape)
    graph = ir.Graph([x], [], nodes=[], opset_imports={"": OPSET}, name="layer")

    def step(op_type: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
        graph.append(node := ir.node(op_type, inputs, attributes))
        return node.outputs[0]

    w = add_constant(graph, weight)
    if precision == "int8":
        one, zero, signed = (
            add_constant(graph, np.array(*v)) for v in ((1, "f"), (0, "u1"), (0, "i1"))
        )
        rest = one, zero, w, one, signed, one, zero
        if dense:
            y = step("QLinearMatMul", x, *rest)
        else:  # ONNX Runtime cancels these two against its own change of layout
            y = step("QLinearConv", step("Transpose", x, perm=[0, 3, 1, 2]), *rest, group=groups)
            y = step("Transpose", y, perm=[0, 2, 3, 1])
    else:
        y = step("MatMul", x, w) if dense else step("Conv", x, w, group=groups)
    y.type = x.type
    graph.outputs.append(y)
    content = ir.to_proto(ir.Model(graph, ir_version=IR_VERSION)).SerializeToString()
    calls = target.traits.engine(content, target.threads).calls({"x": example})
    return calls.without_copies or calls.run
