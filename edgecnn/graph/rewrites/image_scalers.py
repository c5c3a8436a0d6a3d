"""ImageScaler, which Core ML's converter writes and ONNX has dropped, as a product and a sum."""

from typing import Any

import numpy as np
import onnx_ir as ir
from onnxscript.rewriter import RewriteRuleClassBase

from ..edit import emit, producer


class SpellOutImageScaler(RewriteRuleClassBase):
    def pattern(self, op: Any, x: Any) -> Any:
        return op.ImageScaler(x, _outputs=["y"])

    def rewrite(self, op: Any, x: ir.Value, y: ir.Value) -> ir.Value:
        given = producer(y).attributes
        scale = np.array(given.get_float("scale", 1.0), np.float32)
        bias = np.array(given.get_floats("bias") or [0], np.float32).reshape(1, -1, 1, 1)
        return emit(op, "Add", emit(op, "Mul", x, scale, like=y), bias, like=y)


RULES = [SpellOutImageScaler.rule()]
