"""A 1x1 pooling with stride 1 returns its input. Adaptive pooling to the same size becomes one."""

from typing import Any

import onnx_ir as ir
from onnxscript.rewriter import RewriteRuleClassBase

from ..edit import ints, pads, producer


class DropIdentityPool(RewriteRuleClassBase):
    def __init__(self, op_type: str) -> None:
        super().__init__(f"DropIdentity{op_type}")
        self._op_type = op_type

    def pattern(self, op: Any, x: Any) -> Any:
        return getattr(op, self._op_type)(x, _outputs=["y"])

    def check(self, op: Any, y: ir.Value, **_: Any) -> Any:
        pool = producer(y)
        return ints(pool, "kernel_shape", 0) == ints(pool, "strides", 1) == {1} and not pads(pool)

    def rewrite(self, op: Any, x: ir.Value, **_: Any) -> ir.Value:
        return op.Identity(x)


RULES = [DropIdentityPool.rule(op_type) for op_type in ("AveragePool", "MaxPool")]
