"""An all-zero fourth input channel, for int8 only.

ONNX Runtime's fast integer convolution reads channels in fours. Given RGB it first copies out every
patch, which costs more than the arithmetic. Multiplying each pixel by a 3 x 4 identity matrix is
its quickest way to add a channel; Pad on the last axis is slower than the copy that it would save.
"""

from typing import Any

import numpy as np
import onnx_ir as ir
from onnxscript.rewriter import RewriteRuleClassBase

from ..edit import constant, emit, has_fixed_weights, producer, weights_and_bias

# The convolution's new input. Apart from the zeros, it holds the values of the old one.
PADDED = "input/padded/Transpose"


class AddFourthChannel(RewriteRuleClassBase):
    def pattern(self, op: Any, image: Any, mean: Any) -> Any:
        planar = op.Transpose(op.Cast(image, _outputs=["pixels"]), perm=[0, 3, 1, 2])
        return op.Conv(op.Sub(planar, mean), _allow_other_inputs=True, _outputs=["y"])

    def check(self, op: Any, image: ir.Value, mean: ir.Value, y: ir.Value, **_: Any) -> Any:
        is_rgb = (means := constant(mean)) is not None and means.shape == (1, 3, 1, 1)
        return image.is_graph_input() and is_rgb and has_fixed_weights(producer(y))

    def rewrite(self, op: Any, image: Any, pixels: ir.Value, mean: Any, y: ir.Value) -> ir.Value:
        # A whole row of means: broadcasting over four values at a time is several times slower.
        row = np.tile(
            np.pad(-np.asarray(constant(mean)).ravel(), (0, 1)), (1, 1, image.shape[2], 1)
        )
        x = emit(op, "Cast", image, like=pixels, to=ir.DataType.FLOAT)
        x.name, x.dtype = pixels.name, ir.DataType.FLOAT
        for op_type, inputs, attributes in (
            ("MatMul", [np.eye(3, 4, dtype=np.float32)], {}),
            ("Add", [row], {}),
            ("Transpose", [], {"perm": [0, 3, 1, 2]}),
        ):
            x = emit(op, op_type, x, *inputs, like=y, **attributes)
            x.name = producer(x).name = f"input/padded/{op_type}"
            x.dtype = ir.DataType.FLOAT
        weights, bias = weights_and_bias(producer(y))
        weights = np.pad(weights, [(0, 0), (0, 1), (0, 0), (0, 0)])
        return emit(op, "Conv", x, weights, bias, like=y, **producer(y).attributes)


RULES = [AddFourthChannel.rule()]
