"""A layer as two or three thinner ones, from singular vectors of its whitened weights.

With the weights whitened by the square roots of the matrices in `statistics`, the squared norm of a
change is the error that it causes, so a truncated SVD is the best cut. Two cuts are made:

    channel:  k x k to q channels, then 1 x 1
    spatial:  k x 1 to r channels, then 1 x k
    both:     k x 1 to r, 1 x k to q, then 1 x 1

For a dense layer that reads a flattened feature map, the spatial cut is a pooling: each channel's
places become r weighted sums, with the same weights for all the channels. A third cut, with a
depthwise layer in the middle, is in `separable`.
"""

from functools import cached_property

import torch
from torch import nn

from .layers import Layer
from .separable import separable_factors
from .statistics import Statistics

_LEAST_ENERGY = 1e-6  # of the largest: fp32 resolves no less, and a factor must not be scaled to 0


class Whitened:
    """One layer's weights, with the spectra that say what each rank would cost in error."""

    def __init__(self, layer: Layer, weight: torch.Tensor, stats: Statistics) -> None:
        self.layer, self.weight, self.stats = layer, weight, stats

    @cached_property
    def _roots(self) -> list[torch.Tensor]:
        matrices = self.stats.gradients, self.stats.columns, self.stats.rows
        return [torch.linalg.cholesky(matrix.double()).float() for matrix in matrices]

    def _left_side(self, weight: torch.Tensor, *, outputs: bool) -> torch.Tensor:
        """``[outputs, columns, channels * rows]``, whitened on the first two axes or the second."""
        moved = self._roots[1].T @ weight.flatten(1, 2).transpose(1, 2)
        return (self._roots[0].T @ moved.flatten(1)).view(moved.shape) if outputs else moved

    @cached_property
    def _half(self) -> torch.Tensor:
        return self._left_side(self.weight, outputs=True)

    def sensitivity(self) -> torch.Tensor:
        """``[channels, channels]``: how errors in the input channels reach the answer."""
        taps = self._half.flatten(0, 1).view(-1, *self.weight.shape[1:3])
        taps = taps.transpose(1, 2).flatten(0, 1)
        return taps.T @ taps

    @cached_property
    def _channel(self) -> tuple[torch.Tensor, torch.Tensor]:
        return _spectrum((self._half @ self._roots[2]).flatten(1))

    def channel_errors(self) -> torch.Tensor:
        """The error at rank 0, 1, 2, ..."""
        return tail_sums(self._channel[0])

    def spatial_errors(self) -> torch.Tensor:
        whitened = self._half @ self._roots[2]
        if not self.layer.is_conv:
            return tail_sums(_spectrum(_by_place(whitened))[0])
        return tail_sums(_spectrum(whitened.flatten(0, 1))[0])

    def parts(self, spatial: int, channel: int, mean_output: torch.Tensor) -> list[nn.Module]:
        """The layers for these ranks (0 for no such cut), with `mean_output` kept as it was."""
        weight, last = self.weight, []
        half = self._half if spatial or channel else weight
        if channel:
            energies, vectors = (x[..., :channel] for x in self._channel)
            scale = _balance(energies)
            undo = torch.linalg.solve_triangular(self._roots[0].T, vectors, upper=True)
            last = [((undo * scale)[:, :, None, None], "")]
            reduce = (self._roots[0] @ vectors).T
            weight = (reduce @ weight.flatten(1)).view(channel, *weight.shape[1:])
            half = self._left_side(weight, outputs=False) if spatial else half
            weight = weight / scale[:, None, None, None]
        if spatial and not self.layer.is_conv:
            return self._pooled_parts(weight, half, spatial, last, mean_output)
        if spatial:
            whitened = (half @ self._roots[2]).flatten(0, 1)
            first, back = _bottleneck(whitened.T, self._roots[2], spatial)
            second = weight.flatten(1, 2).transpose(1, 2) @ back
            vertical = first.T.reshape(spatial, -1, self.layer.kernel[0], 1)
            factors = [(vertical, "h"), (second.transpose(1, 2)[:, :, None], "w"), *last]
        else:
            factors = [(weight, "hw"), *last]
        return self._with_biases(factors, self.stats.mean, mean_output)

    def _pooled_parts(
        self,
        weight: torch.Tensor,
        half: torch.Tensor,
        sums: int,
        last: list[tuple[torch.Tensor, str]],
        mean_output: torch.Tensor,
    ) -> list[nn.Module]:
        pooling, back = _bottleneck(_by_place(half @ self._roots[2]), self._roots[1], sums)
        factors = [(weight @ back, "hw"), *last]
        return [
            nn.Unflatten(1, (weight.shape[1], weight.shape[3])),
            self.layer.part(pooling.T, torch.zeros(sums)),
            nn.Flatten(),
            *self._with_biases(factors, self.stats.mean @ pooling, mean_output),
        ]

    def separable_parts(
        self, rank: int, mean_output: torch.Tensor, is_draft: bool = False
    ) -> list[nn.Module]:
        factors = separable_factors(self.weight, self.stats, rank, is_draft)
        with_axes = list(zip(factors, ("", "hw", ""), strict=True))
        return self._with_biases(with_axes, self.stats.mean, mean_output)

    def _with_biases(
        self,
        factors: list[tuple[torch.Tensor, str]],
        mean_input: torch.Tensor,
        mean_output: torch.Tensor,
    ) -> list[nn.Module]:
        """Only the last factor has a bias: one in the first would differ from the zero padding."""
        mean, parts = mean_input[None], []
        for number, (weight, axes) in enumerate(factors, 1):
            groups = mean.shape[1] // weight.shape[1]
            mean = nn.functional.conv2d(mean, weight, groups=groups)
            is_last = number == len(factors)
            bias = mean_output - mean.flatten() if is_last else torch.zeros(len(weight))
            parts.append(self.layer.part(weight, bias, axes, groups))
        return parts


def _bottleneck(
    whitened: torch.Tensor, root: torch.Tensor, rank: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Two ``[inputs, rank]`` matrices: one reduces the inputs, and one takes the weights along.

    `whitened` has a row for each input, and `root` is what whitened them.
    """
    energies, vectors = (x[..., :rank] for x in _spectrum(whitened))
    scale = _balance(energies)
    reduce = torch.linalg.solve_triangular(root.T, vectors, upper=True) * scale
    return reduce, root @ vectors / scale


def _by_place(whitened: torch.Tensor) -> torch.Tensor:
    """A row for each of the places that a dense layer reads."""
    return whitened.transpose(0, 1).flatten(1)


def _spectrum(matrix: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Squared singular values and left singular vectors, largest first."""
    # Dead channels give many zeros, on which the solver can fail in single precision.
    energies, vectors = torch.linalg.eigh((matrix @ matrix.T).double())
    return energies.flip(0).clamp(min=0).to(matrix), vectors.flip(1).to(matrix)


def tail_sums(energies: torch.Tensor) -> torch.Tensor:
    return torch.cat([energies.flip(0).cumsum(0).flip(0), energies.new_zeros(1)])


def _balance(energies: torch.Tensor) -> torch.Tensor:
    """Each factor takes half of a singular value, which spreads int8's rounding over both."""
    return energies.clamp(min=_LEAST_ENERGY * energies[0].item() + 1e-30) ** 0.25
