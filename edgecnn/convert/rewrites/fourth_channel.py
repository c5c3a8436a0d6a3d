"""An all-zero fourth input channel, for int8 only.

ONNX Runtime's fast integer convolution reads channels in fours. Given RGB it first copies out every
patch, which costs more than the arithmetic. Multiplying each pixel by a 3 x 4 identity matrix is
its quickest way to add a channel; Pad on the last axis is slower than the copy that it would save.
"""

import numpy as np
import onnx_ir as ir

from ..edit import add_constant, constant, insert, only_user, weights_and_bias


def add_fourth_channel(graph: ir.Graph) -> dict[str, str]:
    """Rewrite Cast, Transpose, Sub, Conv. Returns the new input's name, mapped to the old one's."""
    cast = graph[0]
    transpose = cast.op_type == "Cast" and only_user(cast, "Transpose")
    subtract = transpose and only_user(transpose, "Sub")
    conv = subtract and only_user(subtract, "Conv")
    parameters = conv and weights_and_bias(conv)
    mean, shape = constant(subtract.inputs[1]) if subtract else None, graph.inputs[0].shape
    if (
        not (subtract and conv and parameters and shape)
        or mean is None
        or mean.shape != (1, 3, 1, 1)
    ):
        return {}
    # A whole row of means: broadcasting over four values at a time is several times slower.
    row = np.tile(np.append(-mean, np.float32(0)), (1, 1, int(str(shape[2])), 1))
    x = cast.outputs[0]
    for op_type, inputs, attributes in (
        ("MatMul", [np.eye(3, 4, dtype=np.float32)], {}),
        ("Add", [row], {}),
        ("Transpose", [], {"perm": [0, 3, 1, 2]}),
    ):
        x = insert(conv, op_type, x, *inputs, name=f"input/padded/{op_type}", **attributes)
        x.name, x.dtype = f"input/padded/{op_type}", ir.DataType.FLOAT
    conv.replace_input_with(0, x)
    conv.replace_input_with(
        1, add_constant(graph, np.pad(parameters[0], [(0, 0), (0, 1), (0, 0), (0, 0)]))
    )
    return {str(x.name): str(subtract.outputs[0].name)}
