"""Rewrites of an int8 graph that change its speed and, up to rounding, not its answers.

Each is in a file of its own, changes a graph in place, and says whether it found anything to do.
"""

from collections.abc import Callable, Collection

import onnx_ir as ir
from onnx_ir.passes import common

from ...runtime.providers import OPENVINO
from ...support.quiet import quietly
from ..shapes import forget_shapes
from .float_rows import compute_floats_in_rows
from .fourth_channel import add_fourth_channel
from .fused_activations import leave_unrounded
from .gated_hard_swish import gate_hard_swish
from .pixel_groups import group_pixels
from .plain_input import dequantize_pixels_first
from .whole_vectors import pad_depthwise_channels

Rewrite = Callable[[ir.Graph], bool]
_PADDING: dict[str, Rewrite] = {"whole vectors": pad_depthwise_channels}
# Whether these pay depends on the processor, so they are chosen by timing.
OPTIONAL: dict[str, Rewrite] = {
    "gated HardSwish": gate_hard_swish,
    **_PADDING,
    "pixel groups": group_pixels,
    "fourth channel": add_fourth_channel,
}
# What each engine gets, in order.
_FOR_ONNX_RUNTIME = {**OPTIONAL, "float rows": compute_floats_in_rows}
_FOR_OPENVINO = {
    "fused activations": leave_unrounded,
    "plain input": dequantize_pixels_first,
    **_PADDING,
}
# A value that is common in a channel may round the other way after these, which shifts its mean.
_ROUNDING_DIFFERENTLY = (gate_hard_swish, leave_unrounded)


def rewritten(
    model: ir.Model, provider: str, skipped: Collection[str] = ()
) -> tuple[ir.Model, tuple[str, ...]]:
    """A copy of `model` for this provider, and the names of the rewrites that changed it."""
    model, applied, shapes = model.clone(), [], [output.shape for output in model.graph.outputs]
    for name, apply in _chosen(provider, skipped).items():
        forget_shapes(model.graph)
        with quietly():
            common.ShapeInferencePass(strict_mode=False)(model)
        if apply(model.graph):
            common.RemoveUnusedNodesPass()(model)
            applied.append(name)
    for output, shape in zip(model.graph.outputs, shapes, strict=True):
        output.shape = shape  # inference loses the batch's name
    return model, tuple(applied)


def round_as_rewritten(model: ir.Model, provider: str, skipped: Collection[str] = ()) -> bool:
    """Apply in place just the rewrites that round differently, and say whether any changed it."""
    rewrites = [one for one in _chosen(provider, skipped).values() if one in _ROUNDING_DIFFERENTLY]
    changes = [apply(model.graph) for apply in rewrites]
    common.RemoveUnusedNodesPass()(model)
    return any(changes)


def _chosen(provider: str, skipped: Collection[str]) -> dict[str, Rewrite]:
    rewrites = _FOR_OPENVINO if provider == OPENVINO.name else _FOR_ONNX_RUNTIME
    return {name: apply for name, apply in rewrites.items() if name not in skipped}
