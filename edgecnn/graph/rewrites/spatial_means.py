"""A mean over height and width is GlobalAveragePool, which has int8 and blocked-layout kernels."""

from typing import Any

import onnx_ir as ir
from onnxscript.rewriter import RewriteRuleClassBase

from ..edit import constant, emit, producer


class PoolSpatialMean(RewriteRuleClassBase):
    def pattern(self, op: Any, x: Any, axes: Any) -> Any:
        return op.ReduceMean(x, axes, _outputs=["y"])

    def check(self, op: Any, x: ir.Value, axes: ir.Value, **_: Any) -> Any:
        found = constant(axes)
        return len(x.shape or ()) == 4 and found is not None and set(found % 4) == {2, 3}

    def rewrite(self, op: Any, x: ir.Value, y: ir.Value, **_: Any) -> ir.Value:
        pooled = emit(op, "GlobalAveragePool", x, like=y)
        keeps_axes = producer(y).attributes.get_int("keepdims", 1)
        return pooled if keeps_axes else emit(op, "Flatten", pooled, like=y)


RULES = [PoolSpatialMean.rule()]
