"""The fp32 graph of a model file: the source's, behind the standard input, rewritten for speed."""

from collections import Counter

import numpy as np
import onnx_ir as ir
import onnxscript.optimizer
from onnx_ir.passes import common

from ..runtime.card import Card
from ..runtime.errors import ModelError
from ..support.quiet import quietly
from .edit import insert
from .format import IR_VERSION, OPSET, SCOPE_END
from .rewrites import ceil_pools, rewrite
from .shapes import forget_shapes, measure_shapes

_INPUT_SCOPE = "input" + SCOPE_END
_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")


def standardize(model: ir.Model, card: Card, *, rewritten: bool = True) -> ir.Model:
    """Change a float NCHW graph in place. The same source always gives the same names."""
    with quietly():
        _attach_input(model.graph, card)
        _attach_output(model.graph)
        common.NameFixPass()(model)
        _pad_ceil_pools(model)
        onnxscript.optimizer.optimize_ir(model)
        if rewritten:
            rewrite(model)
        _rename(model.graph)
        common.ShapeInferencePass()(model)
    if foreign := {node.op_type for node in model.graph.all_nodes() if node.domain}:
        raise ModelError(f"{card.source.name}: it needs non-standard operators: {sorted(foreign)}")
    _forget_origins(model)
    return model


def last_step(graph: ir.Graph) -> ir.Node:
    node = graph.outputs[0].producer()
    while node and node.op_type in _RESHAPES and node.inputs[0]:
        node = node.inputs[0].producer()
    if node is None:
        raise ModelError("the model computes nothing")
    return node


def _batch(graph: ir.Graph) -> int | str:
    shape = graph.inputs[0].shape
    return 1 if shape and shape[0] == 1 else "batch"


def _attach_input(graph: ir.Graph, card: Card) -> None:
    height, width, channels = card.preprocessing.shape
    batch = _batch(graph)
    planar, first = ir.Shape([batch, channels, height, width]), graph[0]
    if card.input == "float-nchw":
        x = image = ir.val("image", ir.DataType.FLOAT, planar)
    else:
        image = ir.val("image", ir.DataType.UINT8, [batch, height, width, channels])
        rule = np.array([card.preprocessing.mean, card.preprocessing.std]) * 255
        rule = rule[:, ::-1] if card.preprocessing.bgr else rule  # the file's own input is RGB
        mean, std = rule.astype(np.float32).reshape(2, 1, channels, 1, 1)
        # The cast comes first because the CUDA provider has no uint8 arithmetic.
        x = insert(first, "Cast", image, name=_INPUT_SCOPE, to=ir.DataType.FLOAT)
        if channels == 1:
            x = insert(first, "Reshape", x, np.array([-1, 1, height, width]), name=_INPUT_SCOPE)
        else:
            x = insert(first, "Transpose", x, name=_INPUT_SCOPE, perm=[0, 3, 1, 2])
        for op_type, values in (("Sub", mean), ("Mul", 1 / std)):
            x.shape, x.dtype = planar, ir.DataType.FLOAT
            x = insert(first, op_type, x, values, name=_INPUT_SCOPE)
        if card.preprocessing.bgr:  # last, where it folds into a convolution
            x.shape, x.dtype = planar, ir.DataType.FLOAT
            x = insert(first, "Gather", x, np.array([2, 1, 0], np.int64), name=_INPUT_SCOPE, axis=1)
    graph.inputs[0].replace_all_uses_with(x)
    graph.inputs[:] = [image]


def _pad_ceil_pools(model: ir.Model) -> None:
    """This comes before any shape is inferred, since those after such a pool may be wrong."""
    if pooled := [n.inputs[0] for n in model.graph if ceil_pools.rounds_up(n) and n.inputs[0]]:
        [image] = model.graph.inputs
        computed = [value for value in pooled if value is not image]
        if computed:
            measure_shapes(model, computed, [1, *map(int, list(image.shape or ())[1:])])  # type: ignore[arg-type]
        rewrite(model, ceil_pools.RULES)
        forget_shapes(model.graph)
        common.ShapeInferencePass(strict_mode=False)(model)


def _attach_output(graph: ir.Graph) -> None:
    """One ``[batch, outputs]`` array, whatever axes of length 1 the source adds or drops."""
    output = graph.outputs[0]
    if output.shape is None or len(output.shape) != 2:
        graph.append(node := ir.node("Flatten", [output], name=None))
        graph.outputs[0] = node.outputs[0]


def _rename(graph: ir.Graph) -> None:
    """Name each node, and its result, ``module/Operator``, which is what messages call it."""
    counts: Counter[str] = Counter()
    for node in graph:
        scope, mark, _ = (node.name or "").partition(SCOPE_END)
        base = f"{scope}/{node.op_type}" if scope and mark else node.op_type
        counts[base] += 1
        node.name = base if counts[base] == 1 else f"{base}#{counts[base]}"
        for index, value in enumerate(node.outputs):
            value.name = f"{node.name}:{index}" if index else node.name
    graph.inputs[0].name, graph.outputs[0].name = "image", "logits"


def _forget_origins(model: ir.Model) -> None:
    """Drop the exporters' notes, which hold stack traces with the user's paths."""
    graph = model.graph
    nodes = list(graph.all_nodes())
    values = [*graph.inputs, *graph.initializers.values(), *(v for n in nodes for v in n.outputs)]
    parts: list[ir.Model | ir.Graph | ir.Node | ir.Value] = [model, graph, *nodes, *values]
    for part in parts:
        part.metadata_props.clear()
        part.doc_string = None
    model.ir_version, model.producer_name, model.producer_version = IR_VERSION, "edgecnn", None
    graph.name = "classifier"
    graph.opset_imports.clear()
    graph.opset_imports[""] = OPSET
    if (shape := graph.outputs[0].shape) is not None:
        graph.outputs[0].shape = ir.Shape([_batch(graph), shape[1]])
