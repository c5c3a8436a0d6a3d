"""No rounding between a convolution and the float steps after it.

ONNX Runtime needs that rounding. An engine that applies activations inside its convolutions, as
OpenVINO does, is both faster and more accurate without it.
"""

import onnx_ir as ir

from ..edit import constant
from ..qdq import is_int8_conv, rounding_of


def leave_unrounded(graph: ir.Graph) -> bool:
    changed = False
    for node in graph:
        rounding = rounding_of(node.outputs[0]) if is_int8_conv(node) else None
        if rounding is None or constant(rounding.inputs[2]) == 0:  # it may stand in for a ReLU
            continue
        steps = rounding.outputs[0].consumers()
        readers = [reader for step in steps for reader in step.outputs[0].consumers()]
        if all(map(_is_float_step, readers)):
            for step in steps:
                step.outputs[0].replace_all_uses_with(node.outputs[0])
            changed = True
    return changed


def _is_float_step(node: ir.Node) -> bool:
    """Whether it is an activation, or the product that gives a tensor back its factors."""
    if node.op_type == "Mul":
        return constant(node.inputs[1]) is not None or not rounding_of(node.outputs[0])
    return node.op_type in ("HardSwish", "HardSigmoid", "Sigmoid", "Tanh", "Div", "Mish", "Elu")
