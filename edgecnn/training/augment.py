"""Random shifts, rotations, zooms and flips, drawn for each image and applied by the batch."""

import math

import torch
from torch.nn import functional

from .hyperparameters import Hyperparameters


def augment(batch: torch.Tensor, settings: Hyperparameters) -> torch.Tensor:
    """Move half of a shuffled NCHW batch in place. The other half stays as prediction sees it."""
    moved = batch[: (len(batch) + 1) // 2]
    if settings.rotation or settings.zoom:
        moved.copy_(_warp(moved, settings))
    elif settings.shift:
        moved.copy_(_shift(moved, settings.shift))
    if settings.flip:
        chosen = torch.rand(len(batch), device=batch.device) < 0.5
        batch[chosen] = batch[chosen].flip(3)
    return batch


def _shift(batch: torch.Tensor, share: float) -> torch.Tensor:
    """Whole pixels need no resampling: cut windows out of a padded copy."""
    count, _, height, width = batch.shape
    down, across = (max(1, round(share * side)) for side in (height, width))
    padded = functional.pad(batch, (across, across, down, down), "replicate")
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)  # N, C, top, left, H, W
    top, left = (torch.randint(2 * most + 1, (count,)) for most in (down, across))
    return windows[torch.arange(count), :, top, left]


def _warp(batch: torch.Tensor, settings: Hyperparameters) -> torch.Tensor:
    turn, scale, x, y = torch.rand(4, len(batch), device=batch.device) * 2 - 1
    turn, scale = turn * math.radians(settings.rotation), 1 + scale * settings.zoom
    cos, sin, aspect = turn.cos() / scale, turn.sin() / scale, batch.shape[2] / batch.shape[3]
    # The grid runs from -1 to 1 on both axes, whatever their lengths.
    rows = (cos, -sin * aspect, 2 * settings.shift * x, sin / aspect, cos, 2 * settings.shift * y)
    grid = functional.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), [*batch.shape], False)
    return functional.grid_sample(batch, grid, padding_mode="border", align_corners=False)
