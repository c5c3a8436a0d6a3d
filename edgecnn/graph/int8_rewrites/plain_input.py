"""The pixels dequantized before they are transposed, right after a rounding.

That changes no value. OpenVINO runs a layer in int8 only if it finds the two steps together, and it
then merges the transposition with its own change of layout.
"""

import onnx_ir as ir

from ..edit import insert, producer, repeat, source
from ..qdq import levels_behind


def dequantize_pixels_first(graph: ir.Graph) -> bool:
    changed = False
    for node in list(graph):
        levels = levels_behind(node.inputs[0]) if node.op_type == "Conv" else None
        moving = levels.producer() if levels else None
        if moving is None or moving.op_type not in ("Transpose", "Reshape"):
            continue
        step = producer(source(node))
        x = repeat(step, step, source(moving))
        if source(moving).is_graph_input():
            x = repeat(step, step, insert(step, "QuantizeLinear", x, *step.inputs[1:]))
        node.replace_input_with(0, repeat(step, moving, x))
        changed = True
    return changed
