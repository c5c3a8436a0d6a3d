"""A convolution as a depthwise one between two 1 x 1 ones, by CP decomposition (Lebedev et al.).

Each of the `rank` channels in the middle mixes the inputs, filters that mix with a kernel of its
own, and adds the result to the outputs. For the same arithmetic that leaves about half the error of
k x 1 and 1 x k factors, but there are more activations to write, so the planner decides.

No formula gives the best factors. They are found by alternating least squares, on weights that are
whitened as in `factorize`.
"""

import numpy as np
import torch

from .statistics import Statistics

_ROUNDS = 60  # three times as many take a sixth more off the error, as distillation does too
_DRAFT_ROUNDS = 2  # enough for weights of a realistic range
_MOMENTUM = 0.4  # saves half of the rounds; past a half, the factors swing and never settle
# Without a penalty, pairs of channels grow huge and cancel each other, which int8 cannot follow.
# This one costs VGG16's layers a few percent in error. It is for channels of about unit size.
_RIDGE = 1e-3
_USUAL_SAVING = 3  # the rank that is tried out saves this factor of the arithmetic, as plans do


def useful_ranks(outputs: int, inputs: int, taps: int) -> int:
    """The rank at which the factors have as many weights as the layer."""
    return outputs * inputs * taps // (outputs + inputs + taps)


def separable_errors(
    weight: torch.Tensor, stats: Statistics, spatial_errors: np.ndarray
) -> np.ndarray:
    """The error at rank 0, 1, 2, ...

    One rank is tried out. The others follow the curve of `spatial_errors`, stretched to meet it.
    """
    most = useful_ranks(*weight.flatten(2).shape)
    rank = max(1, most // _USUAL_SAVING)
    whitened = _whitened(weight, _roots(stats))
    error = (_product(*_decompose(whitened, rank, _ROUNDS)) - whitened).square().sum().item()
    spatial_ranks = np.arange(len(spatial_errors))
    equivalent = np.interp(-error, -spatial_errors, spatial_ranks)
    return np.interp(np.arange(most + 1) * equivalent / rank, spatial_ranks, spatial_errors)


def separable_factors(
    weight: torch.Tensor, stats: Statistics, rank: int, is_draft: bool
) -> list[torch.Tensor]:
    """The weights of the three convolutions, in the order in which they run."""
    roots = _roots(stats)
    factors = _decompose(_whitened(weight, roots), rank, _DRAFT_ROUNDS if is_draft else _ROUNDS)
    kernels, last, first = (
        torch.linalg.solve_triangular(root.T, factor, upper=True)
        for root, factor in zip(roots, factors, strict=True)
    )
    depthwise = kernels.T.reshape(rank, 1, *weight.shape[2:])
    return [first.T[:, :, None, None], depthwise, last[:, :, None, None]]


def _roots(stats: Statistics) -> list[torch.Tensor]:
    """Square roots of the covariances over a kernel's taps, the outputs and the inputs."""
    channels, height, _ = stats.mean.shape
    rows = stats.rows.view(channels, height, channels, height).diagonal(dim1=0, dim2=2).sum(2)
    taps = torch.kron(rows / rows.diagonal().mean(), stats.columns)
    matrices = taps, stats.gradients, stats.channels
    return [torch.linalg.cholesky(matrix.double()).float() for matrix in matrices]


def _whitened(weight: torch.Tensor, roots: list[torch.Tensor]) -> torch.Tensor:
    """``[taps, outputs, inputs]``."""
    return roots[1].T @ (weight.flatten(2) @ roots[0]).permute(2, 0, 1) @ roots[2]


def _product(kernels: torch.Tensor, last: torch.Tensor, first: torch.Tensor) -> torch.Tensor:
    return (kernels[:, None] * last) @ first.T


def _decompose(tensor: torch.Tensor, rank: int, rounds: int) -> list[torch.Tensor]:
    """A ``[length, rank]`` factor for each of the three axes."""
    unit = tensor.double().norm().item() / rank**0.5 + 1e-30
    tensor, random = tensor / unit, torch.Generator().manual_seed(0)
    solved = [torch.randn(length, rank, generator=random) / length**0.5 for length in tensor.shape]
    ahead, ridge = list(solved), _RIDGE * torch.eye(rank)

    def solve(axis: int, projections: torch.Tensor) -> None:
        """The best factor given the other two, and a step past it for them to be fitted to."""
        one, other = (factor for index, factor in enumerate(ahead) if index != axis)
        root = torch.linalg.cholesky((one.T @ one) * (other.T @ other) + ridge)
        best = torch.cholesky_solve(projections.T, root).T
        solved[axis], ahead[axis] = best, best + momentum * (best - solved[axis])

    for number in range(rounds):
        momentum = _MOMENTUM if 0 < number < rounds - 1 else 0
        mixed = tensor @ ahead[2]
        solve(1, (mixed * ahead[0][:, None]).sum(0))
        solve(0, (mixed * ahead[1]).sum(1))
        solve(2, ((tensor.mT @ ahead[1]) * ahead[0][:, None]).sum(0))
        # Only the product of a channel's three sizes matters, and equal ones have least penalty.
        sizes = torch.stack([factor.norm(dim=0) for factor in solved]) + 1e-12
        scales = sizes.log().mean(0).exp() / sizes
        for factors in (solved, ahead):
            factors[:] = [factor * scale for factor, scale in zip(factors, scales, strict=True)]
    return [solved[0], solved[1] * unit, solved[2]]
