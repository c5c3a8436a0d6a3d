"""A new order of the channels, such as RGB to BGR, moved into the convolution that follows."""

from typing import Any

import numpy as np
import onnx_ir as ir
from onnxscript.rewriter import RewriteRuleClassBase

from ..edit import constant, emit, has_fixed_weights, producer, weights_and_bias


class FoldChannelOrder(RewriteRuleClassBase):
    def pattern(self, op: Any, x: Any, order: Any) -> Any:
        return op.Conv(op.Gather(x, order, axis=1), _allow_other_inputs=True, _outputs=["y"])

    def check(self, op: Any, x: ir.Value, order: ir.Value, y: ir.Value) -> Any:
        found, sizes = constant(order), list(x.shape or ())
        if found is None or found.ndim != 1 or sizes[1:2] != [len(found)]:
            return False
        return sorted(found.tolist()) == list(range(len(found))) and has_fixed_weights(producer(y))

    def rewrite(self, op: Any, x: ir.Value, order: ir.Value, y: ir.Value) -> ir.Value:
        weights, bias = weights_and_bias(producer(y))
        weights = weights.take(np.argsort(np.asarray(constant(order))), axis=1)
        return emit(op, "Conv", x, weights, bias, like=y, **producer(y).attributes)


RULES = [FoldChannelOrder.rule()]
