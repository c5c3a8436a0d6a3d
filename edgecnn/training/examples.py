"""What the loop trains on: images, or features that were computed from them once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ..data.pixels import Pixels
from ..networks.network import evaluating
from ..support.progress import track
from .team import Team


@dataclass(frozen=True)
class Examples:
    """`inputs` makes a new batch, on the device, from indices into `labels`."""

    inputs: Callable[[np.ndarray], torch.Tensor]
    labels: torch.Tensor
    batch: int

    def __len__(self) -> int:
        return len(self.labels)


def image_inputs(pixels: Pixels, device: torch.device) -> Callable[[np.ndarray], torch.Tensor]:
    """Normalized NCHW batches, stored channels last, which CPU convolutions run fastest."""
    mean, std = 255 * torch.tensor([pixels.rule.mean, pixels.rule.std], device=device)

    def inputs(indices: np.ndarray) -> torch.Tensor:
        batch = torch.from_numpy(pixels.take(indices)).to(device)
        return batch.float().sub_(mean).div_(std).permute(0, 3, 1, 2)

    return inputs


def from_pixels(pixels: Pixels, device: torch.device) -> Examples:
    return Examples(image_inputs(pixels, device), torch.tensor(pixels.labels), pixels.rule.batch)


def infer(module: torch.nn.Module, examples: Examples, team: Team, title: str) -> torch.Tensor:
    """The module's output for every example, on the CPU, with the work shared by the team."""

    def work(indices: np.ndarray) -> list[torch.Tensor]:
        # One array: a small result kept from each batch would pin that batch's freed memory.
        rows: list[torch.Tensor] = []
        for start in track(range(0, len(indices), examples.batch), title):
            outputs = module(examples.inputs(indices[start : start + examples.batch]))
            rows = rows or [torch.empty(len(indices), *outputs.shape[1:])]
            rows[0][start : start + len(outputs)] = outputs
        return rows

    with evaluating(module), torch.no_grad():
        return team.share(work, len(examples))
