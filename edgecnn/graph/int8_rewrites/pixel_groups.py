"""A convolution of RGB or grey pixels, made one of groups of four neighbouring pixels.

ONNX Runtime's fast integer convolution reads channels in fours. Given three it first copies out
every patch, which costs more than the arithmetic. Four RGB pixels in a row are twelve channels,
with no copy at all. Each filter is repeated at every place that it takes within a group.
"""

import math

import numpy as np
import onnx_ir as ir

from ..edit import ints, padding, pair, producer, source
from ..qdq import (
    channels_first,
    channels_last,
    is_int8_conv,
    replace_weights,
    rounding_of,
    sides,
    weight_levels,
)

_GROUP = 4


def group_pixels(graph: ir.Graph) -> bool:
    found = [node for node in graph if reads_pixels(node) and _fits(node)]
    for conv in found:
        _group(conv)
    return bool(found)


def reads_pixels(node: ir.Node) -> bool:
    """Whether it is an int8 convolution of one or three channels, whose weights have 7 bits."""
    is_plain = is_int8_conv(node) and node.attributes.get_int("group", 1) == 1
    return is_plain and sides(node.inputs[0])[:1] in ((1,), (3,)) and bool(sides(node.outputs[0]))


def _fits(conv: ir.Node) -> bool:
    stride, width, outputs = pair(conv, "strides")[1], *(sides(v)[2] for v in _ends(conv))
    is_whole = not (_GROUP % stride or width % _GROUP or outputs * stride % _GROUP)
    is_worth_it = stride > 1  # otherwise a group needs three times the arithmetic
    return (
        is_whole
        and is_worth_it
        and ints(conv, "dilations", 1) == {1}
        and bool(rounding_of(conv.outputs[0]))
    )


def _ends(conv: ir.Node) -> tuple[ir.Value, ir.Value]:
    return source(conv), conv.outputs[0]


def _group(conv: ir.Node) -> None:
    (channels, height, width), (filters, rows, columns) = map(sides, _ends(conv))
    weights, (down, stride) = weight_levels(conv), pair(conv, "strides")
    (top, bottom), (left, _) = padding(conv, (height, width), weights.shape[2:])
    copies, size = _GROUP // stride, weights.shape[3]
    before, groups = math.ceil(left / _GROUP), columns // copies
    starts = before * _GROUP - left + stride * np.arange(copies)  # in pixels, within a patch
    unpadded = before + width // _GROUP - groups + 1  # the patch that needs no padding after
    span = max(math.ceil((starts[-1] + size) / _GROUP), unpadded)

    wide = np.zeros((copies, filters, weights.shape[2], span * _GROUP, channels), np.int8)
    for copy, start in zip(wide, starts, strict=True):
        copy[:, :, start : start + size] = weights.transpose(0, 2, 3, 1)
    wide = wide.reshape(copies * filters, -1, span, _GROUP * channels).transpose(0, 3, 1, 2)
    replace_weights(conv, wide, np.tile(np.arange(filters), copies))
    conv.attributes.pop("auto_pad", None)
    conv.attributes["pads"] = ir.AttrInt64s("pads", [top, before, bottom, span - unpadded])
    conv.attributes["strides"] = ir.AttrInt64s("strides", [down, 1])
    conv.outputs[0].name = f"{conv.outputs[0].name}/grouped"

    restoring, shape = producer(source(conv)), (height, width // _GROUP, _GROUP * channels)
    pixels = channels_last(restoring, source(restoring), height, width * channels)
    restoring.replace_input_with(0, channels_first(restoring, pixels, *shape))
    rounding = rounding_of(conv.outputs[0])
    assert rounding and conv.graph
    uses, after = list(rounding.outputs[0].uses()), conv.graph.node(conv.graph.index(rounding) + 1)
    flat = channels_last(after, rounding.outputs[0], rows, columns * filters)
    planes = channels_first(after, flat, rows, columns, filters)
    for node, index in uses:
        node.replace_input_with(index, planes)
