"""Which of a layer's input channels to keep, and how the kept ones stand in for the rest."""

import torch

from .factorize import tail_sums
from .layers import Layer
from .statistics import Statistics


def rank_channels(
    layer: Layer, stats: Statistics, sensitivity: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Input channels, most useful first, and the error of keeping only the first 0, 1, 2, ...

    `sensitivity` turns a covariance of errors in the channels into an error in the answer. Each
    step keeps the channel that explains most of what is left, as a pivoted Cholesky would.
    """
    count = layer.channels
    left = stats.channels.double()
    weighted = sensitivity.double() @ left
    order, gains = torch.zeros(count, dtype=torch.long), torch.zeros(count, dtype=left.dtype)
    for step in range(count):
        gain = (left * weighted).sum(0) / left.diagonal().clamp(min=1e-30)
        gain[order[:step]] = -torch.inf
        order[step] = best = gain.argmax()
        gains[step] = gain[best].clamp(min=0)
        row = left[best] / left[best, best].clamp(min=1e-30)
        weighted.addr_(weighted[:, best].clone(), row, alpha=-1)
        left.addr_(left[:, best].clone(), row, alpha=-1)
    return order, tail_sums(gains).float()


def narrow(
    layer: Layer, stats: Statistics, inputs: torch.Tensor, outputs: torch.Tensor
) -> tuple[torch.Tensor, Statistics]:
    """The weights and statistics for these channels. Dropped inputs are regressed on kept ones."""
    weight, height = layer.weight, layer.kernel[0]
    if len(outputs) < layer.outputs:
        weight = weight[outputs]
    if len(inputs) < layer.channels:
        covariance = stats.channels
        mixing = torch.linalg.solve(covariance[inputs][:, inputs], covariance[inputs])
        weight = torch.einsum("nchw,kc->nkhw", weight, mixing)
    rows = (inputs[:, None] * height + torch.arange(height)).flatten()
    return weight, Statistics(
        stats.mean[inputs],
        stats.rows[rows][:, rows],
        stats.columns,
        stats.gradients[outputs][:, outputs],
    )
