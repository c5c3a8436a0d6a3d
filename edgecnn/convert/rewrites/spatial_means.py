"""A mean over height and width is GlobalAveragePool, which has int8 and blocked-layout kernels."""

import onnx_ir as ir

from ..edit import constant, insert, replace


def pool_spatial_means(graph: ir.Graph) -> None:
    for node in graph:
        if node.op_type != "ReduceMean" or len(node.inputs) != 2:
            continue
        x, axes, name = node.inputs[0], constant(node.inputs[1]), node.name or ""
        if x and x.shape and len(x.shape) == 4 and axes is not None and set(axes % 4) == {2, 3}:
            pooled = insert(node, "GlobalAveragePool", x, name=name)
            keeps = node.attributes.get_int("keepdims", 1)
            replace(node, pooled if keeps else insert(node, "Flatten", pooled, name=name))
