"""Each layer's float weights replaced by fitted integers, from the first layer to the last."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ..graph.edit import add_constant, insert, producer, source
from ..graph.qdq import stored_bias, stored_weights
from .calibrate import Targets
from .layers import Layer
from .rounding import Rounded, Samples, Width, round_weights
from .scales import Scale
from .stages import Stages


@dataclass(frozen=True)
class Job:
    """One layer to quantize.

    Attributes:
        reads: Its input's scale, or None if it computes in float.
        writes: Its output's scale, or None if that is float.
        units: For each input channel, the size of a step. In float, that of a step it might have.
    """

    layer: Layer
    reads: Scale | None
    writes: Scale | None
    units: np.ndarray


def round_layer(job: Job, samples: Samples | None) -> Rounded:
    """Without `samples`, weights go to the nearest level."""
    layer = job.layer
    weights = layer.matrices() * layer.along_patch(job.units.astype(np.float32))
    bias = None if layer.bias is None else layer.bias.reshape(layer.groups, -1)
    return round_weights(weights, bias, _width(job), samples)


def store_layer(job: Job, rounded: Rounded) -> None:
    """Change the layer's node in place."""
    layer = job.layer
    inputs = _for_integers(job, job.reads, rounded) if job.reads else _for_floats(job, rounded)
    layer.node.resize_inputs(1 + len(inputs))
    for index, value in enumerate(inputs, 1):
        layer.node.replace_input_with(index, value)
    if layer.node.op_type == "Gemm":
        layer.node.attributes["transB"] = ir.AttrInt64("transB", 1)


def _width(job: Job) -> Width:
    if job.reads is None or job.layer.is_depthwise:
        return Width.FULL
    # With an odd number of channels, the pairs depend on how an engine lays out a patch.
    return Width.HALF if job.layer.weights.shape[1] % 2 else Width.PAIRED


def gather_samples(job: Job, stages: Stages, targets: Targets) -> Samples:
    """Inputs in steps, from the graph as quantized so far, and the float graph's outputs."""
    layer, x = job.layer, source(job.layer.node)
    zero = job.reads.zero if job.reads else 0
    arrays = stages.run_to(source(producer(x)) if job.reads else x)
    pairs = zip(arrays, targets.positions, strict=True)
    patches = np.concatenate([layer.patches(*pair, zero) for pair in pairs], axis=1)
    if job.reads:
        patches = np.subtract(patches, zero, dtype=np.int16)
    else:
        patches /= layer.along_patch(job.units)
    return patches, targets.outputs.reshape(layer.groups, -1, targets.positions.size)


def _for_integers(job: Job, reads: Scale, rounded: Rounded) -> list[ir.Value]:
    node, factors = job.layer.node, job.writes.factors.ravel() if job.writes else 1
    products = rounded.scales.ravel() / factors  # what one step of the integer sum is worth
    axis = 1 if node.op_type == "MatMul" else 0
    levels = _as_stored(job.layer, job.layer.from_matrices(rounded.levels))
    weights = stored_weights(node, levels, products / reads.step, axis)
    if job.layer.bias is None:
        return [weights]
    return [weights, stored_bias(node, rounded.bias.ravel() / factors, products)]


def _for_floats(job: Job, rounded: Rounded) -> list[ir.Value]:
    """Engines fold a cast and products as they load, but would dequantize on every run."""
    layer, node = job.layer, job.layer.node
    by_output = rounded.scales.reshape(-1, 1, 1, 1)
    by_input = 1 / job.units.reshape(layer.groups, -1, 1, 1).astype(np.float32)
    if layer.groups > 1:
        by_input = by_input.repeat(len(layer.weights) // layer.groups, axis=0)
    levels = _as_stored(layer, layer.from_matrices(rounded.levels))
    weights = insert(node, "Cast", levels, to=ir.DataType.FLOAT)
    for factors in (by_output, by_input):
        weights = insert(node, "Mul", weights, _as_stored(layer, factors))
    assert isinstance(node.graph, ir.Graph)
    bias = [] if layer.bias is None else [add_constant(node.graph, rounded.bias.ravel())]
    return [weights, *bias]


def _as_stored(layer: Layer, array: np.ndarray) -> np.ndarray:
    """An array with the axes of `Layer.weights`, in those that the node takes."""
    if layer.node.op_type == "Conv":
        return array
    return array[:, :, 0, 0].T if layer.node.op_type == "MatMul" else array[:, :, 0, 0]
