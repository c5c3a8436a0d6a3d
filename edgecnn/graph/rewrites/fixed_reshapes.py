"""Reshape(x, [batch, a, b]) is Reshape(x, [-1, a, b]), with no shape arithmetic at run time."""

from typing import Any

import numpy as np
import onnx_ir as ir
from onnxscript.rewriter import RewriteRuleClassBase

from ..edit import constant, emit


class FixReshape(RewriteRuleClassBase):
    def pattern(self, op: Any, x: Any, shape: Any) -> Any:
        return op.Reshape(x, shape, _outputs=["y"])

    def check(self, op: Any, shape: ir.Value, y: ir.Value, **_: Any) -> Any:
        return constant(shape) is None and _sizes(y).count(-1) == 1 and 0 not in _sizes(y)

    def rewrite(self, op: Any, x: ir.Value, y: ir.Value, **_: Any) -> ir.Value:
        return emit(op, "Reshape", x, np.array(_sizes(y), np.int64), like=y)


def _sizes(value: ir.Value) -> list[int]:
    return [size if isinstance(size, int) else -1 for size in value.shape or ()]


RULES = [FixReshape.rule()]
