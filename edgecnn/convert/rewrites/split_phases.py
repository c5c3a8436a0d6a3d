"""A narrow convolution before 2x2 average pooling, made four times as wide.

ONNX Runtime's kernels work on up to 32 filters at once, so six filters leave most of the vector
units idle. The four outputs under one pooling window come from the same (k+1) x (k+1) patch.
Place the k x k filter at each of the patch's four corners, and a convolution of stride 2 computes
all four as channels. The pooling is then a 1x1 convolution that averages them:

    pool(f(conv(x, W)))  =  conv1x1(f(conv(x, [W00, W01, W10, W11], stride 2)), [I I I I] / 4)

That is more arithmetic in less time, and only worth it for few and large filters.
"""

import numpy as np
import onnx_ir as ir

from ..edit import insert, ints, only_user, pads, replace, weights_and_bias

_MOST_FILTERS, _SMALLEST_KERNEL = 8, 5
_ELEMENTWISE = ("Relu", "LeakyRelu", "Tanh", "Sigmoid")


def split_phases(graph: ir.Graph) -> None:
    for conv in list(graph):
        activation = conv.op_type == "Conv" and only_user(conv, *_ELEMENTWISE)
        pool = activation and only_user(activation, "AveragePool")
        parameters = pool and weights_and_bias(conv)
        if not (activation and pool and parameters and _fits(conv, pool, parameters[0])):
            continue
        weights, bias = parameters
        corners = [((0, 0), (0, 0), (y, 1 - y), (x, 1 - x)) for y in (0, 1) for x in (0, 1)]
        wide = np.concatenate([np.pad(weights, corner) for corner in corners])
        average = np.tile(np.eye(len(weights), dtype=weights.dtype) / 4, 4)[:, :, None, None]
        inputs = conv.inputs[0], wide, np.tile(bias, 4)
        x = insert(pool, "Conv", *inputs, name=conv.name or "", strides=[2, 2])
        x = insert(pool, activation.op_type, x, name=activation.name or "", **activation.attributes)
        replace(pool, insert(pool, "Conv", x, average, name=pool.name or ""))


def _fits(conv: ir.Node, pool: ir.Node, weights: np.ndarray) -> bool:
    return (
        len(weights) <= _MOST_FILTERS
        and min(weights.shape[2:]) >= _SMALLEST_KERNEL
        and ints(conv, "strides", 1) == ints(conv, "dilations", 1) == {1}
        and ints(pool, "kernel_shape", 0) == ints(pool, "strides", 1) == {2}
        and pool.attributes.get_int("ceil_mode", 0) == 0
        and not (pads(conv) or pads(pool))
    )
