"""How distillation moves the weights: orthogonalized momentum for convolutions, Adam for the rest.

A factor's gradient lies mostly in a few directions. Giving every direction the same step (Muon,
by Keller Jordan) recovers far more than Adam in the few steps that a CPU affords.
`torch.optim.Muon` always multiplies in bfloat16, which most processors have to emulate.
"""

from __future__ import annotations

import torch
from torch import nn

_MOMENTUM = 0.9
_QUINTIC = 3.4445, -4.775, 2.0315


class Steps:
    """Factors differ in scale by orders of magnitude, so each moves by a share of its own size."""

    def __init__(self, module: nn.Module, dtype: torch.dtype) -> None:
        self._module, self._dtype = module, dtype
        sizes = {p: p.detach().square().mean().sqrt().item() for p in module.parameters()}
        self._kernels = [(p, torch.zeros_like(p), size) for p, size in sizes.items() if p.ndim == 4]
        groups = [{"params": [p], "size": size} for p, size in sizes.items() if p.ndim != 4]
        self._adam = torch.optim.Adam(groups, 0, (_MOMENTUM, 0.99), fused=True)

    @torch.no_grad()
    def take(self, share: float) -> None:
        """Use up the gradients."""
        for kernel, momentum, size in self._kernels:
            if kernel.grad is not None:
                ahead = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM)
                direction = orthogonalize(ahead.flatten(1).to(self._dtype))
                length = share * size * max(direction.shape) ** 0.5
                kernel.sub_(direction.reshape(kernel.shape), alpha=length)
        for group in self._adam.param_groups:
            group["lr"] = share * group["size"]
        self._adam.step()
        self._module.zero_grad()


def orthogonalize(matrix: torch.Tensor) -> torch.Tensor:
    """The same singular vectors with singular values near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    (a, b, c), matrix = _QUINTIC, matrix / (matrix.norm() + 1e-20)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
