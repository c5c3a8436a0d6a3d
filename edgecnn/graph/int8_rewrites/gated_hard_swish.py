"""HardSwish in integers, for which ONNX Runtime has no kernel.

    HardSwish(x)  =  x * clip(x / 6 + 1 / 2, 0, 1)

A 1x1 depthwise convolution computes the gate, and its rounding does the clipping. Where x is stored
divided by a factor for each channel, the gate's slopes take the factors, and the product has them.
"""

import numpy as np
import onnx_ir as ir

from ..edit import constant, insert, producer, repeat, source
from ..qdq import (
    dequantize,
    levels_behind,
    quantize,
    rounding_of,
    sides,
    stored_bias,
    stored_weights,
)

_WEIGHT = 127  # the larger it is, the finer are the steps in which the bias is stored
_LARGEST_BIAS = 2**30  # in steps, within int32


def gate_hard_swish(graph: ir.Graph) -> bool:
    changed = False
    for node in list(graph):
        if node.op_type != "HardSwish" or not sides(node.outputs[0]):
            continue
        x, factors = _before_product(source(node))
        y, inverses = _after_product(node.outputs[0])
        rounding, levels = rounding_of(y), levels_behind(x)
        if rounding and levels and np.allclose(factors * inverses, 1):
            product = _gated(node, producer(x), np.resize(factors, sides(node.outputs[0])[0]))
            rounding.replace_input_with(0, product)
            changed = True
    return changed


def _before_product(value: ir.Value) -> tuple[ir.Value, np.ndarray]:
    node = value.producer()
    factors = _factors(node)
    return (value, np.ones(1)) if node is None or factors is None else (source(node), factors)


def _after_product(value: ir.Value) -> tuple[ir.Value, np.ndarray]:
    readers = value.consumers()
    factors = _factors(readers[0]) if len(readers) == 1 else None
    return (value, np.ones(1)) if factors is None else (readers[0].outputs[0], factors)


def _factors(node: ir.Node | None) -> np.ndarray | None:
    """Those of a product with one constant for each channel."""
    array = constant(node.inputs[1]) if node and node.op_type == "Mul" else None
    return array.ravel() if array is not None and array.shape == (1, array.size, 1, 1) else None


def _gated(node: ir.Node, restoring: ir.Node, factors: np.ndarray) -> ir.Value:
    # The gate reads x in whole steps, so its weights and its bias can share one list of scales.
    slopes = factors * np.asarray(constant(restoring.inputs[1])) / 6 / _WEIGHT
    # A channel that is always near 0 has so fine a step that its gate is simply a half.
    least = 0.5 / _LARGEST_BIAS
    levels, slopes = np.where(slopes > least, _WEIGHT, 0).astype(np.int8), slopes.clip(least)
    weights = stored_weights(node, levels.reshape(-1, 1, 1, 1), slopes)
    bias = stored_bias(node, np.full(len(slopes), 0.5), slopes)
    x = repeat(node, restoring)
    steps = repeat(node, restoring, source(restoring), np.array(1, np.float32))
    ramp = insert(node, "Conv", steps, weights, bias, name=f"{node.name}/gate", group=len(slopes))
    gate = dequantize(node, quantize(node, ramp, 1 / 255, 0), 1 / 255, 0)
    product = insert(node, "Mul", x, gate, name=node.name)
    product.name, node.outputs[0].name = node.outputs[0].name, None
    return product
