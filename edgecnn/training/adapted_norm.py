"""Batch normalization moved to new images without changing what the network computes.

In training, a norm divides by each batch's statistics. On a narrow set of images those differ from
the ones that it has stored, so the very first step would scramble the pretrained features.
"""

from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

from ..networks.network import evaluating


@torch.no_grad()
def adapt_norms(module: nn.Module, images: torch.Tensor) -> None:
    """Give each norm that learns the statistics of `images`, and a scale and shift that undo it."""
    norms = [
        part
        for part in module.modules()
        if isinstance(part, nn.BatchNorm2d) and part.affine and part.track_running_stats
    ]
    if learning := [norm for norm in norms if norm.weight.requires_grad]:
        with evaluating(module), ExitStack() as hooks:
            for norm in learning:
                hooks.enter_context(norm.register_forward_pre_hook(_adapt))
            module(images)


def _adapt(norm: Any, inputs: tuple[torch.Tensor]) -> None:
    variance, mean = torch.var_mean(inputs[0], (0, 2, 3), correction=0)
    slope = norm.weight * (norm.running_var + norm.eps).rsqrt()
    norm.bias += slope * (mean - norm.running_mean)
    norm.weight.copy_(slope * (variance + norm.eps).sqrt())
    norm.running_mean.copy_(mean)
    norm.running_var.copy_(variance)
