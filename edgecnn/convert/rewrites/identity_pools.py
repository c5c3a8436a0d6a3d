"""A 1x1 pooling with stride 1 returns its input. Adaptive pooling to the same size becomes one."""

import onnx_ir as ir

from ..edit import ints, pads, replace


def drop_identity_pools(graph: ir.Graph) -> None:
    for node in graph:
        if node.op_type not in ("AveragePool", "MaxPool") or pads(node):
            continue
        if node.inputs[0] and ints(node, "kernel_shape", 0) == ints(node, "strides", 1) == {1}:
            replace(node, node.inputs[0])
