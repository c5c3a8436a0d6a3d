"""A narrow convolution before 2x2 average pooling, made four times as wide.

ONNX Runtime's kernels work on up to 32 filters at once, so six filters leave most of the vector
units idle. The four outputs under one pooling window come from the same (k+1) x (k+1) patch.
Place the k x k filter at each of the patch's four corners, and a convolution of stride 2 computes
all four as channels. The pooling is then a 1x1 convolution that averages them:

    pool(f(conv(x, W)))  =  conv1x1(f(conv(x, [W00, W01, W10, W11], stride 2)), [I I I I] / 4)

That is more arithmetic in less time, and only worth it for few and large filters.
"""

from typing import Any

import numpy as np
import onnx_ir as ir
from onnxscript.rewriter import RewriteRuleClassBase

from ..edit import emit, has_fixed_weights, ints, pads, producer, weights_and_bias

# Four times eight filters fill the kernel, and 5 x 5 grows least, by 44%, on becoming 6 x 6.
_MOST_FILTERS, _SMALLEST_KERNEL = 8, 5


class SplitPhases(RewriteRuleClassBase):
    def __init__(self, activation: str) -> None:
        super().__init__(f"SplitPhasesAround{activation}")
        self._activation = activation

    def pattern(self, op: Any, x: Any) -> Any:
        convolved = op.Conv(x, _allow_other_inputs=True, _outputs=["convolved"])
        activated = getattr(op, self._activation)(convolved, _outputs=["activated"])
        return op.AveragePool(activated, _outputs=["pooled"])

    def check(self, op: Any, convolved: ir.Value, pooled: ir.Value, **_: Any) -> Any:
        conv, pool = producer(convolved), producer(pooled)
        if not has_fixed_weights(conv):
            return False
        filters, _channels, *kernel = weights_and_bias(conv)[0].shape
        return (
            filters <= _MOST_FILTERS
            and min(kernel) >= _SMALLEST_KERNEL
            and ints(conv, "strides", 1) == ints(conv, "dilations", 1) == {1}
            and ints(pool, "kernel_shape", 0) == ints(pool, "strides", 1) == {2}
            and pool.attributes.get_int("ceil_mode", 0) == 0
            and not (pads(conv) or pads(pool))
        )

    def rewrite(
        self, op: Any, x: ir.Value, convolved: ir.Value, activated: ir.Value, pooled: ir.Value
    ) -> ir.Value:
        weights, bias = weights_and_bias(producer(convolved))
        corners = [((0, 0), (0, 0), (i, 1 - i), (j, 1 - j)) for i in (0, 1) for j in (0, 1)]
        wide = np.concatenate([np.pad(weights, corner) for corner in corners])
        average = np.tile(np.eye(len(weights), dtype=weights.dtype) / 4, 4)[:, :, None, None]
        x = emit(op, "Conv", x, wide, np.tile(bias, 4), like=convolved, strides=[2, 2])
        x = emit(op, self._activation, x, like=activated, **producer(activated).attributes)
        return emit(op, "Conv", x, average, like=pooled)


RULES = [SplitPhases.rule(name) for name in ("Relu", "LeakyRelu", "Tanh", "Sigmoid")]
