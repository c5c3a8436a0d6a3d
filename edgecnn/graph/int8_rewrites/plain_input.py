"""A rounding right before the first layer, where the pixels are integers already.

It changes no value. OpenVINO runs a layer in int8 only if it sees such a step just ahead of it.
"""

from __future__ import annotations

import onnx_ir as ir

from ..edit import insert, producer, repeat, source
from ..qdq import levels_behind


def round_pixels_last(graph: ir.Graph) -> bool:
    changed = False
    for node in list(graph):
        levels = levels_behind(node.inputs[0]) if node.op_type == "Conv" else None
        moving = levels.producer() if levels else None
        if moving is None or moving.op_type not in ("Transpose", "Reshape"):
            continue
        step = producer(source(node))
        x = repeat(step, step, source(moving))
        x = repeat(step, moving, x)
        step.replace_input_with(0, insert(step, "QuantizeLinear", x, *step.inputs[1:]))
        changed = True
    return changed
