"""Reshape(x, [batch, a, b]) is Reshape(x, [-1, a, b]), with no shape arithmetic at run time."""

import numpy as np
import onnx_ir as ir

from ..edit import constant, insert, replace


def fix_reshapes(graph: ir.Graph) -> None:
    for node in graph:
        shape = node.outputs[0].shape
        if node.op_type != "Reshape" or shape is None or constant(node.inputs[1]) is not None:
            continue
        sizes = [size if isinstance(size, int) else -1 for size in shape]
        if sizes.count(-1) == 1 and 0 not in sizes:
            target = np.array(sizes, np.int64)
            replace(node, insert(node, "Reshape", node.inputs[0], target, name=node.name or ""))
