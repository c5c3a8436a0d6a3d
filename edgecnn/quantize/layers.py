"""Convolutions and dense layers, all seen as matrices that multiply patches of their input."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from numpy.lib.stride_tricks import sliding_window_view

from ..graph.edit import computed_inputs, constant, is_pointwise, padding, pair


@dataclass(frozen=True)
class Layer:
    """A node with fixed float weights.

    Attributes:
        weights: ``[outputs, inputs of one group, height, width]``, even for a dense layer.
        bias: None only for a MatMul, which has no place for one.
    """

    node: ir.Node
    weights: np.ndarray
    bias: np.ndarray | None

    @property
    def name(self) -> str:
        return str(self.node.name)

    @property
    def groups(self) -> int:
        return self.node.attributes.get_int("group", 1)

    @property
    def is_depthwise(self) -> bool:
        return self.groups == len(self.weights) > 1 and self.weights.shape[1] == 1

    @property
    def is_dense(self) -> bool:
        """Whether it is one matrix product at each position, as a 1x1 convolution is too."""
        return is_pointwise(self.node, self.weights.shape[2:])

    def matrices(self) -> np.ndarray:
        """``[groups, outputs, patch]``. Channels vary fastest in a patch, as in integer kernels."""
        return self.weights.transpose(0, 2, 3, 1).reshape(self.groups, -1, self.weights[0].size)

    def from_matrices(self, matrices: np.ndarray) -> np.ndarray:
        """The inverse of `matrices`."""
        outputs, channels, *kernel = self.weights.shape
        return matrices.reshape(outputs, *kernel, channels).transpose(0, 3, 1, 2)

    def along_patch(self, by_channel: np.ndarray) -> np.ndarray:
        """A value for each input channel, as ``[groups, 1, patch]``."""
        taps = self.weights[0, 0].size
        return np.tile(by_channel.reshape(self.groups, 1, -1), taps)

    def patches(self, x: np.ndarray, positions: np.ndarray, zero: int) -> np.ndarray:
        """What one image's outputs at these `positions` read, as ``[groups, positions, patch]``.

        `zero` is the value that stands for 0, and so for the padding.
        """
        if self.node.op_type != "Conv":
            return x.reshape(1, -1, x.shape[-1])[:, positions]
        kernel, (down, across) = self.weights.shape[2:], pair(self.node, "dilations")
        border = padding(self.node, x.shape[2:], kernel)
        if np.any(border):
            x = np.pad(x, [(0, 0), (0, 0), *border], constant_values=zero)
        spans = (kernel[0] - 1) * down + 1, (kernel[1] - 1) * across + 1
        tall, wide = pair(self.node, "strides")
        windows = sliding_window_view(x, spans, (2, 3))[:, :, ::tall, ::wide, ::down, ::across]
        images, rows, columns = np.unravel_index(positions, (len(x), *windows.shape[2:4]))
        taken = windows[images, :, rows, columns].reshape(len(positions), self.groups, -1, *kernel)
        return taken.transpose(1, 0, 3, 4, 2).reshape(self.groups, len(positions), -1)


def find_layers(graph: ir.Graph) -> dict[ir.Node, Layer]:
    """Those that can be quantized, in the order in which they run."""
    return {node: layer for node in graph if (layer := _as_layer(node))}


def _as_layer(node: ir.Node) -> Layer | None:
    if len(node.inputs) < 2 or computed_inputs(node) != [node.inputs[0]]:
        return None
    weights, bias = map(constant, (*node.inputs, None)[1:3])
    if weights is None or weights.dtype != np.float32 or not weights.size:
        return None
    options = node.attributes
    if node.op_type == "MatMul" and weights.ndim == 2:
        return Layer(node, weights.T[:, :, None, None], None)
    if node.op_type == "Gemm":
        is_plain = options.get_float("alpha", 1.0) == options.get_float("beta", 1.0) == 1
        is_one_row = bias is None or bias.shape[:-1] in ((), (1,))
        if not (is_plain and is_one_row) or options.get_int("transA"):
            return None
        weights = (weights if options.get_int("transB") else weights.T)[:, :, None, None]
    elif node.op_type != "Conv" or weights.ndim != 4:
        return None
    zeros = np.zeros(len(weights), np.float32)
    return Layer(node, weights, zeros if bias is None else zeros + bias.ravel())
