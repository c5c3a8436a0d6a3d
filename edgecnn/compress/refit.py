"""Least squares, layer by layer, from the compressed network's inputs to the original's outputs.

Each layer thereby also corrects what the layers before it got wrong. The fit runs inside the forward
pass: a layer is solved just before it is used, on all the batches so far.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import nn

from .statistics import Record

_MOST_UNKNOWNS = 2400
_PRIOR = 0.3  # the present weights count as this many samples for each unknown
_SOLVES = 4


class _Fit:
    """One layer's normal equations, for the change from its starting weights."""

    def __init__(self, part: Any) -> None:
        self.part, self.count = part, 0
        self.start = torch.cat([part.weight.detach().flatten(1), part.bias.detach()[:, None]], 1).T
        self.gram = torch.zeros(len(self.start), len(self.start), dtype=torch.float64)
        self.moments = torch.zeros(self.start.shape, dtype=torch.float64)

    def add(self, patches: torch.Tensor, targets: torch.Tensor) -> None:
        rows = nn.functional.pad(patches, (0, 1), value=1)
        self.gram += rows.T @ rows
        self.moments += rows.T @ (targets - rows @ self.start)
        self.count += len(rows)

    def solve(self) -> None:
        variances = (self.gram.diagonal() / self.count - (self.gram[-1] / self.count) ** 2).clamp(
            min=0
        )
        ridge = (_PRIOR * len(variances) + 1e-4 * self.count) * (variances + 0.1 * variances.mean())
        ridge[-1] = 1
        change = torch.linalg.solve(self.gram + torch.diag(ridge + 1e-12), self.moments)
        solution = (self.start + change.float()).T
        self.part.weight.copy_(solution[:, :-1].reshape(self.part.weight.shape))
        self.part.bias.copy_(solution[:, -1])


@torch.no_grad()
def refit(student: nn.Module, kept: Mapping[str, torch.Tensor], records: Sequence[Record]) -> None:
    """Refit the last factor of each layer in `kept`, which says which outputs the layer has."""
    parts: dict[str, Any] = {name: [*student.get_submodule(name).modules()][-1] for name in kept}
    fits = {
        name: _Fit(part)
        for name, part in parts.items()
        if part.weight[0].numel() <= _MOST_UNKNOWNS and part.bias is not None
    }

    def before(name: str, record: Record, solves: bool, part: nn.Module, inputs: Any) -> None:
        fits[name].add(record.patches(part, inputs[0]), record.targets[name][:, kept[name]])
        if solves:
            fits[name].solve()

    for number, record in enumerate(records, 1):
        # Early and often at first, so that most of the rows come through layers already refitted.
        solves = number in {len(records) >> halvings for halvings in range(_SOLVES)}
        with ExitStack() as stack:
            for name, fit in fits.items():
                stack.enter_context(
                    fit.part.register_forward_pre_hook(partial(before, name, record, solves))
                )
            student(record.images)
