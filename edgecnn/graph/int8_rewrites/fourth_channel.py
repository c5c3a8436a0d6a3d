"""An all-zero fourth channel for RGB pixels, so that the fast integer convolution can read them.

A 1x1 convolution that copies each byte to its new place is ONNX Runtime's quickest way to add the
channel. Pad on the last axis is slower than the copying of patches that it would save.
"""

import math

import numpy as np
import onnx_ir as ir

from ..edit import insert, producer, repeat, source
from ..qdq import (
    channels_first,
    channels_last,
    replace_weights,
    sides,
    stored_weights,
    weight_levels,
)
from .pixel_groups import reads_pixels

_PIXELS = 16  # copied at a time, which fills the kernel's 64 outputs


def add_fourth_channel(graph: ir.Graph) -> bool:
    found = [node for node in graph if reads_pixels(node) and sides(node.inputs[0])[0] == 3]
    for conv in found:
        restoring, (_, height, width) = producer(source(conv)), sides(conv.inputs[0])
        count = math.gcd(width, _PIXELS)
        pixels = channels_last(restoring, source(restoring), height, width * 3)
        groups = channels_first(restoring, pixels, height, width // count, count * 3)
        copying = np.kron(np.eye(count), np.eye(4, 3)).astype(np.int8)[:, :, None, None]
        weights = stored_weights(restoring, copying, np.ones(len(copying)))
        x = repeat(restoring, restoring, groups)
        x = insert(restoring, "Conv", x, weights, name="input/fourth channel")
        x = insert(restoring, "QuantizeLinear", x, *restoring.inputs[1:])
        x = channels_last(restoring, x, height, width * 4)
        restoring.replace_input_with(0, channels_first(restoring, x, height, width, 4))
        replace_weights(conv, np.pad(weight_levels(conv), [(0, 0), (0, 1), (0, 0), (0, 0)]))
    return bool(found)
