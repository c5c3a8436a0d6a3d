"""Another tool's graph as a PyTorch trace would be: at our opset, with a float NCHW input."""

import numpy as np
import onnx
import onnx.inliner
import onnx_ir as ir
from onnx_ir.passes import common

from ..runtime.signature import InputForm
from .edit import add_constant, constant, insert
from .format import OPSET, SCOPE_END
from .integers import to_float, unfuse
from .rewrites import image_scalers, rewrite
from .shapes import forget_shapes

_OTHER_FLOATS = (ir.DataType.FLOAT16, ir.DataType.DOUBLE)


def adopt(model: ir.Model, output: str, form: InputForm, keep_integers: bool) -> ir.Model:
    """A graph with this one `output`, in fp32 but for the quantization that it is to keep.

    Its batch is still fixed if the original's was.
    """
    _keep_output(model, output)
    rewrite(model, image_scalers.RULES)
    unfuse(model)
    if not keep_integers:
        to_float(model)
    _to_fp32(model.graph)
    model = _at_our_opset(model)
    for node in model.graph:
        node.name = (node.name or "") + SCOPE_END
    _take_nchw(model.graph, form)
    return model


def free_batch(model: ir.Model, batch: int) -> ir.Model:
    """A copy in which each target shape that starts with the fixed `batch` has the actual one.

    The batch may be built in elsewhere too, so the caller has to check the copy's answers.
    """
    freed = model.clone()
    for node in freed.graph:
        target = constant(node.inputs[1]) if node.op_type == "Reshape" else None
        is_fixed = target is not None and len(target) and target[0] == batch
        if target is not None and is_fixed and constant(node.inputs[0]) is None:
            node.replace_input_with(
                1, add_constant(freed.graph, np.array([0, *target[1:]], np.int64))
            )
            node.attributes.pop("allowzero", None)
    return freed


def fix_batch_at_one(model: ir.Model) -> None:
    graph = model.graph
    graph.inputs[0].shape = ir.Shape([1, None, None, None])
    row = add_constant(graph, np.array([1, -1], np.int64))
    graph.append(node := ir.node("Reshape", [graph.outputs[0], row], name=""))
    graph.outputs[0] = node.outputs[0]


def has_half_floats(model: ir.Model) -> bool:
    tensors = map(ir.convenience.get_const_tensor, _values(model.graph))
    return any(tensor is not None and tensor.dtype == ir.DataType.FLOAT16 for tensor in tensors)


def _values(graph: ir.Graph) -> list[ir.Value]:
    return [*graph.initializers.values(), *(value for node in graph for value in node.outputs)]


def _keep_output(model: ir.Model, name: str) -> None:
    [output] = [value for value in model.graph.outputs if value.name == name]
    node = output.producer()
    scores = node.inputs[0] if node and node.op_type == "ZipMap" else output
    assert scores
    model.graph.outputs[:] = [scores]
    common.RemoveInitializersFromInputsPass()(model)
    common.RemoveUnusedNodesPass()(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)


def _to_fp32(graph: ir.Graph) -> None:
    for value in (*graph.inputs, *graph.initializers.values()):
        if value.dtype in _OTHER_FLOATS:
            if (array := constant(value)) is not None:
                value.const_value = ir.tensor(array.astype(np.float32), name=value.name)
            value.dtype = ir.DataType.FLOAT
    for node in graph:
        if node.op_type == "Cast" and node.attributes.get_int("to") in _OTHER_FLOATS:
            node.attributes["to"] = ir.AttrInt64("to", ir.DataType.FLOAT)
        for value in node.outputs:
            value.type = None
    forget_shapes(graph)
    graph.outputs[0].dtype = ir.DataType.FLOAT


def _at_our_opset(model: ir.Model) -> ir.Model:
    common.NameFixPass()(model)
    common.RemoveUnusedOpsetsPass()(model)
    model.ir_version = max(model.ir_version, 4)  # before that, weights had to be inputs too
    proto = ir.to_proto(model)
    # Operators that came later, such as Gelu, are spelled out as their standard defines them.
    operators = {node.op_type for node in model.graph if not node.domain}
    if later := [("", name) for name in operators if not onnx.defs.has(name, OPSET)]:
        proto = onnx.shape_inference.infer_shapes(proto)
        proto = onnx.inliner.inline_selected_functions(proto, later, inline_schema_functions=True)
    model = ir.from_proto(onnx.version_converter.convert_version(proto, OPSET))
    forget_shapes(model.graph)  # they hold the old batch size
    return model


def _take_nchw(graph: ir.Graph, form: InputForm) -> None:
    first, old = graph[0], graph.inputs[0]
    x = planar = ir.val("planar", ir.DataType.FLOAT)
    if not form.channels_first:
        x = insert(first, "Transpose", x, name="", perm=[0, 2, 3, 1])
    if len(form.shape) != 4:
        x = insert(first, "Reshape", x, np.array(form.shape, np.int64), name="")
    if form.dtype == np.uint8 and any(node.op_type != "Cast" for node in old.consumers()):
        x = insert(first, "Cast", insert(first, "Round", x, name=""), name="", to=old.dtype)
    old.replace_all_uses_with(x)
    graph.inputs[:] = [planar]
