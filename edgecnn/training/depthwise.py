"""Depthwise layers that stay fixed while the layers around them learn.

On a CPU, PyTorch takes longer over their gradients than over all the rest of a mobile network. With
fixed weights, the one gradient that is left is itself a depthwise convolution, which is quick.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional


@contextmanager
def fixed_depthwise(module: nn.Module) -> Iterator[None]:
    """For layers with no bias, an odd kernel, and half of that as their padding."""
    layers: list[Any] = [x for x in module.modules() if isinstance(x, nn.Conv2d) and x.groups > 1]
    for layer in layers:
        layer.requires_grad_(False)
        layer.forward = partial(_FixedDepthwise.apply, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


class _FixedDepthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, layer: Any, x: torch.Tensor) -> torch.Tensor:
        context.layer, context.shape = layer, x.shape
        kernel = layer.weight.to(x.dtype)
        return functional.conv2d(x, kernel, None, layer.stride, layer.padding, 1, layer.groups)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[None, torch.Tensor]:
        layer = context.layer
        if layer.stride != (1, 1):  # the places that the stride skipped get no gradient
            like: dict[str, Any] = {"dtype": gradient.dtype, "device": gradient.device}
            spread = torch.empty(context.shape, memory_format=torch.channels_last, **like).zero_()
            spread[:, :, :: layer.stride[0], :: layer.stride[1]] = gradient
            gradient = spread
        kernel = layer.weight.flip(2, 3).to(gradient.dtype)
        return None, functional.conv2d(gradient, kernel, None, 1, layer.padding, 1, layer.groups)
