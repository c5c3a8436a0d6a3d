"""How distillation moves the weights: orthogonalized momentum for convolutions, Adam for the rest.

A factor's gradient lies mostly in a few directions. Giving every direction the same step (Muon,
by Keller Jordan) recovers far more than Adam in the few steps that a CPU affords.
`torch.optim.Muon` always multiplies in bfloat16, which most processors have to emulate.
"""

from typing import Any

import torch
from torch import nn

_MOMENTUM = 0.9  # Muon's 0.95 would average over much of a short run
_ADAM_BETAS = _MOMENTUM, 0.99
# Muon's coefficients, which bring the singular values near 1 in this many iterations.
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5
_FAINT = 0.5  # of a layer's typical channel; below it, a channel moves in proportion to its size


class Muon(torch.optim.Optimizer):
    """Each step moves a kernel by `lr` in the root mean square, computing in `dtype`."""

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for kernel in (kernel for kernel in group["params"] if kernel.grad is not None):
                state = self.state[kernel]
                state["momentum"] = momentum = (
                    state["momentum"] if state else torch.zeros_like(kernel)
                )
                ahead = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM)
                direction = orthogonalize(ahead.flatten(1).to(self._dtype))
                length = group["lr"] * max(direction.shape) ** 0.5
                kernel.sub_(direction.reshape(kernel.shape), alpha=length)


class _Damping(torch.optim.Optimizer):
    """Takes back part of each step for an output channel whose weights are faint.

    A batch norm behind such a channel may amplify it hundreds of times. ResNet-18's first layer has
    some, and steps of the usual size turn them into noise that distillation never recovers from.
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__(module.parameters(), {"lr": 0})
        for layer in module.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.weight.requires_grad:
                sizes = layer.weight.detach().flatten(1).norm(dim=1)
                kept = (sizes / (_FAINT * sizes.square().mean().sqrt() + 1e-30)).clamp(max=1)
                if kept.min() == 1:
                    continue
                for weights in layer.parameters():
                    share = kept.view(-1, *[1] * (weights.ndim - 1))
                    self.state[weights] = {"before": weights.detach().clone(), "kept": share}

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for weights, state in self.state.items():
            weights.copy_(state["before"].lerp_(weights, state["kept"]))


def relative_optimizers(module: nn.Module, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    """Factors differ in scale by orders of magnitude, so each moves by a share of its own size."""
    kernels: list[dict[str, Any]] = []
    others: list[dict[str, Any]] = []
    for weights in module.parameters():
        group = {"params": [weights], "scale": weights.detach().square().mean().sqrt().item()}
        (kernels if weights.ndim == 4 else others).append(group)
    adam = torch.optim.Adam(others, 0, _ADAM_BETAS, fused=True)
    return [*([Muon(kernels, dtype)] if kernels else []), adam, _Damping(module)]


def orthogonalize(matrix: torch.Tensor) -> torch.Tensor:
    """The same singular vectors with singular values near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    (a, b, c), matrix = _QUINTIC, matrix / (matrix.norm() + 1e-20)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
