"""A layer's weights as integers, rounded so that its outputs stay closest to the float network's.

The weights are first refitted to their real inputs, which carry the errors of all earlier layers.
Then they are rounded one column at a time, and each column's error is spread over those still to
come (Frantar et al. 2022, GPTQ). The bias takes up the mean error that is left.
"""

from dataclasses import dataclass
from enum import Enum

import numpy as np

# Inputs as [groups, count, patch], and the outputs that they should give: [groups, outputs, count].
Samples = tuple[np.ndarray, np.ndarray]

_LARGEST = 127
# x86 without VNNI multiplies two neighbouring weights by inputs of up to 255, and adds the products
# in 16 bits. They fit if the two weights add up to no more than this.
_LARGEST_PAIR = 128
_LARGEST_BIAS = 2**29  # in steps, which leaves int32 room for a correction and for the products
_SMALLEST_SCALE = 1e-25  # for a row of zeros
# Columns that are fitted together. The work grows with this, and later blocks still make up for
# the errors of earlier ones. Within a block, updates are gathered over runs of columns.
_BLOCK, _RUN = 1152, 96
# How strongly a fit is pulled to the original weights, as a share of the inputs' mean variance.
# The second part grows as the samples become few beside the weights, where a fit would learn noise.
_DAMPING, _DAMPING_FOR_FEW = 0.002, 10
_MOST_WEIGHTS_PER_SAMPLE = 16  # beyond this, the samples say too little to be worth the time


class Width(Enum):
    """How large a layer's integers may be, for all processors to give the same sums."""

    FULL = "8 bits, where products are added in 32 bits"
    PAIRED = "8 bits, within the limit for each pair of neighbours"
    HALF = "7 bits, where any two weights may come to be neighbours"


@dataclass(frozen=True)
class Rounded:
    """The weights are ``levels * scales[..., None]``. `scales` and `bias` are for each output."""

    levels: np.ndarray
    scales: np.ndarray
    bias: np.ndarray


def round_weights(
    weights: np.ndarray, bias: np.ndarray | None, width: Width, samples: Samples | None
) -> Rounded:
    """Round ``[groups, outputs, patch]`` weights, which are overwritten.

    Without `samples`, each weight goes to the nearest level.
    """
    scales = _scales(weights, bias, width)
    weights /= scales[..., None]
    found = np.zeros_like(scales) if bias is None else bias
    if samples is None:
        return Rounded(np.rint(weights, out=weights).astype(np.int8), scales, found)
    inputs, outputs = samples[0].astype(np.float32), samples[1] / scales[..., None]
    if bias is not None:
        inputs -= inputs.mean(1, keepdims=True)
        outputs -= outputs.mean(2, keepdims=True)
    if inputs.shape[2] <= _MOST_WEIGHTS_PER_SAMPLE * inputs.shape[1]:
        _fit(weights, inputs, outputs, width)
    np.rint(weights, out=weights)
    if bias is not None:
        found = corrected_bias(weights, scales, samples)
    return Rounded(weights.astype(np.int8), scales, found)


def corrected_bias(levels: np.ndarray, scales: np.ndarray, samples: Samples) -> np.ndarray:
    """The bias with which these weights give the samples' mean outputs."""
    inputs, outputs = samples
    mean_input = inputs.mean(1, dtype=float).astype(np.float32)[..., None]
    return outputs.mean(2) - (levels @ mean_input)[..., 0] * scales


def _scales(weights: np.ndarray, bias: np.ndarray | None, width: Width) -> np.ndarray:
    scales = np.maximum(weights.max(2), -weights.min(2)) / _largest(width)
    if width is Width.PAIRED:
        sums = weights[..., ::2] + weights[..., 1::2]
        scales = np.maximum(scales, np.abs(sums, out=sums).max(2) / (_LARGEST_PAIR - 1))
    if bias is not None:
        scales = np.maximum(scales, np.abs(bias) / _LARGEST_BIAS)
    return np.maximum(scales, _SMALLEST_SCALE).astype(np.float32)


def _largest(width: Width) -> int:
    return _LARGEST_PAIR // 2 if width is Width.HALF else _LARGEST


def _fit(weights: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, width: Width) -> None:
    """Make `weights` whole numbers for which ``weights @ inputs.T`` is near `outputs`."""
    count, patch = inputs.shape[1:]
    misses = outputs.transpose(0, 2, 1) - inputs @ weights.transpose(0, 2, 1)
    # Rounding the inputs has given each a variance of at least 1 / 12.
    variance = np.einsum("gnk,gnk->g", inputs, inputs) / (count * patch) + 1 / 12
    damping = count * variance * (_DAMPING + _DAMPING_FOR_FEW * patch / count)
    for start in range(0, patch, _BLOCK):
        block = inputs[..., start : start + _BLOCK]
        old = weights[..., start : start + _BLOCK].transpose(0, 2, 1)
        covariance = (block.transpose(0, 2, 1) @ block).astype(float)
        inverse = np.linalg.inv(covariance + damping[:, None, None] * np.eye(block.shape[2]))
        new = np.ascontiguousarray(old + inverse @ (block.transpose(0, 2, 1) @ misses), np.float32)
        _round_in_turn(new, np.linalg.cholesky(inverse), width)
        if start + _BLOCK < patch:
            misses -= block @ (new - old)
        old[...] = new


def _round_in_turn(columns: np.ndarray, lower: np.ndarray, width: Width) -> None:
    """Round ``[groups, columns, outputs]`` in place. `lower` factors the inverse covariance."""
    shares = (lower / np.diagonal(lower, axis1=1, axis2=2)[:, None]).astype(np.float32)
    errors, largest = np.zeros_like(columns), _largest(width)
    for start in range(0, columns.shape[1], _RUN):
        end = min(start + _RUN, columns.shape[1])
        columns[:, start:end] -= shares[:, start:end, :start] @ errors[:, :start]
        for j in range(start, end):
            exact = columns[:, j] - (shares[:, j, None, start:j] @ errors[:, start:j])[:, 0]
            whole = np.rint(exact).clip(-largest, largest)
            if width is Width.PAIRED and j % 2:
                partner = columns[:, j - 1]
                whole = whole.clip(-_LARGEST_PAIR - partner, _LARGEST_PAIR - partner)
            columns[:, j], errors[:, j] = whole, exact - whole
