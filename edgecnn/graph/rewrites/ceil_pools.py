"""A pooling that rounds its size up, as one that rounds down and is padded at the end.

ONNX's shape inference and older runtimes disagree with PyTorch about `ceil_mode`: on whether a last
window that starts in the padding counts, and on what an average that hangs over the edge divides
by. Explicit padding leaves them nothing to decide.
"""

from typing import Any

import numpy as np
import onnx_ir as ir
from onnxscript.rewriter import RewriteRuleClassBase

from ..edit import emit, producer

POOLS = ("AveragePool", "MaxPool")


def rounds_up(node: ir.Node) -> bool:
    return node.op_type in POOLS and bool(node.attributes.get_int("ceil_mode", 0))


class PadCeilPool(RewriteRuleClassBase):
    def __init__(self, op_type: str) -> None:
        super().__init__(f"PadCeil{op_type}")
        self._op_type = op_type

    def pattern(self, op: Any, x: Any) -> Any:
        return getattr(op, self._op_type)(x, _outputs=["y"])

    def check(self, op: Any, x: ir.Value, y: ir.Value) -> Any:
        pool, sizes = producer(y), list(x.shape or ())[2:]
        is_explicit = pool.attributes.get_string("auto_pad", "NOTSET") in ("NOTSET", "VALID")
        has_sizes = bool(sizes) and all(isinstance(size, int) for size in sizes)
        return rounds_up(pool) and is_explicit and has_sizes

    def rewrite(self, op: Any, x: ir.Value, y: ir.Value) -> ir.Value:
        given, sizes = producer(y).attributes, np.array(list(x.shape or ())[2:])
        ones = [1] * len(sizes)
        kernel, strides, dilations = (
            np.array(given.get_ints(name) or ones)
            for name in ("kernel_shape", "strides", "dilations")
        )
        before, after = np.reshape(given.get_ints("pads") or [0] * 2 * len(sizes), (2, -1))
        room = before + sizes + after - ((kernel - 1) * dilations + 1)
        last_start = -(-room // strides) * strides
        overhang = np.where(last_start < before + sizes, last_start - room, 0)
        attributes: dict[str, Any] = {
            name: value for name, value in given.items() if name not in ("ceil_mode", "auto_pad")
        }
        if overhang.any() and given.get_int("count_include_pad") == 1:
            # The padding counts as zeros, and the overhang does not count at all.
            if before.any() or after.any():
                x = emit(op, "Pad", x, np.array([0, 0, *before, 0, 0, *after], np.int64), like=y)
            attributes["count_include_pad"], before, after = 0, 0 * before, 0 * after
        attributes["pads"] = [*before.tolist(), *(after + overhang).tolist()]
        return emit(op, self._op_type, x, like=y, **attributes)


RULES = [PadCeilPool.rule(op_type) for op_type in POOLS]
