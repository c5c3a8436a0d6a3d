"""Per-channel normalization moved into the convolution that follows it.

    conv(x * s, W) + b  =  conv(x, W * s) + b
    conv(x - m, W) + b  =  conv(x, W) + (b - sum(W * m))      only without padding

Padding stands for zeros after the subtraction, so folding the mean would change the border.
"""

from typing import Any

import numpy as np
import onnx_ir as ir
from onnxscript.rewriter import RewriteRuleClassBase

from ..edit import constant, emit, has_fixed_weights, pads, producer, weights_and_bias


class FoldIntoConv(RewriteRuleClassBase):
    def __init__(self, op_type: str) -> None:
        super().__init__(f"Fold{op_type}IntoConv")
        self._op_type = op_type

    def pattern(self, op: Any, x: Any, values: Any) -> Any:
        normalized = getattr(op, self._op_type)(x, values)
        return op.Conv(normalized, _allow_other_inputs=True, _outputs=["y"])

    def check(self, op: Any, x: ir.Value, values: ir.Value, y: ir.Value) -> Any:
        conv, array = producer(y), constant(values)
        if array is None or not has_fixed_weights(conv) or (self._op_type == "Sub" and pads(conv)):
            return False
        channels, sizes = weights_and_bias(conv)[0].shape[1], list(x.shape or ())
        # With fewer channels in x, the step itself would broadcast.
        return array.shape == (1, channels, 1, 1) and len(sizes) == 4 and sizes[1] == channels

    def rewrite(self, op: Any, x: ir.Value, values: ir.Value, y: ir.Value) -> ir.Value:
        weights, bias = weights_and_bias(producer(y))
        products = weights * constant(values)
        if self._op_type == "Mul":
            weights = products
        else:
            bias = bias - products.sum((1, 2, 3), np.float64).astype(bias.dtype)
        return emit(op, "Conv", x, weights, bias, like=y, **producer(y).attributes)


# The scale is nearer to the convolution, so it goes first.
RULES = [FoldIntoConv.rule(op_type) for op_type in ("Mul", "Sub")]
