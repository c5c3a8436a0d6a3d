"""Per-channel normalization moved into the convolution that follows it.

    conv(x * s, W) + b  =  conv(x, W * s) + b
    conv(x - m, W) + b  =  conv(x, W) + (b - sum(W * m))      only without padding

Padding stands for zeros after the subtraction, so folding the mean would change the border.
"""

import numpy as np
import onnx_ir as ir

from ..edit import constant, insert, only_user, pads, replace, weights_and_bias


def fold_normalization(graph: ir.Graph) -> None:
    for conv in graph:
        while conv.op_type == "Conv" and (folded := _fold_one(conv)):
            conv = folded


def _fold_one(conv: ir.Node) -> ir.Node | None:
    step = conv.inputs[0] and conv.inputs[0].producer()
    if not step or step.op_type not in ("Mul", "Sub") or only_user(step, "Conv") is not conv:
        return None
    values, parameters = constant(step.inputs[1]), weights_and_bias(conv)
    if values is None or parameters is None or (step.op_type == "Sub" and pads(conv)):
        return None
    weights, bias = parameters
    x = step.inputs[0]
    if values.shape != (1, weights.shape[1], 1, 1) or not x or not x.shape:
        return None
    if len(x.shape) != 4 or x.shape[1] != weights.shape[1]:  # the step itself would broadcast
        return None
    if step.op_type == "Mul":
        weights = weights * values
    else:
        bias = bias - (weights * values).sum((1, 2, 3), np.float64).astype(bias.dtype)
    output = insert(conv, "Conv", x, weights, bias, name=conv.name or "", **conv.attributes)
    replace(conv, output)
    assert conv.graph
    conv.graph.remove([conv, step], safe=True)
    return output.producer()
