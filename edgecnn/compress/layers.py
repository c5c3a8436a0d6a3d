"""The layers that can be compressed, and the pairs of them between which channels can be pruned.

Weights are handled as ``[outputs, channels, height, width]``. A dense layer that reads a flattened
feature map counts as a convolution of height 1 whose width covers that map's positions.
"""

import copy
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import nn

from ..training.hooks import watching

_MOST_COLUMNS = 4096  # the side of the largest covariance matrix that is worth its time
_ROUNDING = 1e-4  # two ways to compute the same outputs in fp32 differ by less


@dataclass(frozen=True, eq=False)
class Layer:
    """`in_size` and `out_size` are the feature maps' height and width; 1 x 1 for a dense layer."""

    name: str
    module: Any
    channels: int
    in_size: tuple[int, int]
    out_size: tuple[int, int]

    @property
    def is_conv(self) -> bool:
        return isinstance(self.module, nn.Conv2d)

    @property
    def outputs(self) -> int:
        return len(self.module.weight)

    @property
    def weight(self) -> torch.Tensor:
        weight = self.module.weight.detach()
        return weight if self.is_conv else weight.reshape(self.outputs, self.channels, 1, -1)

    @property
    def kernel(self) -> tuple[int, int]:
        return self.weight.shape[2], self.weight.shape[3]

    @property
    def bias(self) -> torch.Tensor:
        bias = self.module.bias
        return torch.zeros(self.outputs) if bias is None else bias.detach()

    def part(
        self, weight: torch.Tensor, bias: torch.Tensor, axes: str = "hw", groups: int = 1
    ) -> nn.Module:
        """A layer of this kind with these weights, which strides and pads along `axes` only."""
        part: Any
        if self.is_conv:
            stride, padding = (
                tuple(
                    value if axis in axes else idle for axis, value in zip("hw", pair, strict=True)
                )
                for pair, idle in ((self.module.stride, 1), (self.module.padding, 0))
            )
            sizes: Any = (len(weight), tuple(weight.shape[2:]), stride, padding, 1, groups)
            with torch.device("meta"):
                part = nn.Conv2d(groups * weight.shape[1], *sizes)
        else:
            weight = weight.flatten(1)
            part = nn.Linear(weight.shape[1], len(weight), device="meta")
        part.weight, part.bias = (
            nn.Parameter(x.contiguous().clone(), False) for x in (weight, bias)
        )
        return part


@dataclass(frozen=True)
class Link:
    """`consumer` alone reads the channels of `producer`, after the normalizations in `norms`."""

    producer: Layer
    consumer: Layer
    norms: tuple[str, ...]


def with_replacements(module: nn.Module, replacements: Mapping[str, nn.Module]) -> nn.Module:
    """A copy of `module` with other layers under these names. The old ones are not copied."""
    return copy.deepcopy(module, {id(module.get_submodule(k)): v for k, v in replacements.items()})


def narrow_norm(norm: Any, kept: torch.Tensor) -> nn.Module:
    narrow = nn.BatchNorm2d(len(kept), norm.eps).eval().requires_grad_(False)
    narrow.load_state_dict({k: v[kept] if v.ndim else v for k, v in norm.state_dict().items()})
    return narrow


@torch.no_grad()
def find_layers(module: nn.Module, example: torch.Tensor) -> tuple[list[Layer], list[Link]]:
    """The plain layers that run exactly once, in that order, and the links among them."""
    kinds = (nn.Conv2d, nn.Linear, nn.BatchNorm2d)
    parts = {name: part for name, part in module.named_modules() if name and type(part) in kinds}
    calls: list[tuple[str, torch.Size, torch.Size]] = []
    with watching(parts, lambda name, x, y: calls.append((name, x.shape, y.shape))):
        module(example)
    counts = Counter(name for name, _, _ in calls)
    layers: list[Layer] = []
    norms: dict[int, list[str]] = {}
    for name, before, after in calls:
        if isinstance(parts[name], nn.BatchNorm2d):
            norms.setdefault(len(layers), []).append(name)
        elif counts[name] == 1:
            previous = layers[-1] if layers else None
            layers += filter(None, [_layer(name, parts[name], before, after, previous)])
    proposed = [
        Link(first, second, tuple(norms.get(place, ())))
        for place, (first, second) in enumerate(pairwise(layers), 1)
        if first.outputs == second.channels > 1
    ]
    return layers, [link for link in proposed if _is_sound(module, link, example)]


def _layer(
    name: str, part: Any, before: torch.Size, after: torch.Size, previous: Layer | None
) -> Layer | None:
    if isinstance(part, nn.Conv2d):
        plain = (part.groups, part.dilation, part.padding_mode) == (1, (1, 1), "zeros")
        if not plain or isinstance(part.padding, str) or len(before) != 4:
            return None
        layer = Layer(name, part, part.in_channels, (before[2], before[3]), (after[2], after[3]))
    elif len(before) == 2:
        flattened = previous and previous.is_conv and part.in_features % previous.outputs == 0
        channels = previous.outputs if previous and flattened else part.in_features
        positions = math.isqrt(part.in_features // channels) ** 2
        channels = channels if positions * channels == part.in_features else part.in_features
        layer = Layer(name, part, channels, (1, 1), (1, 1))
    else:
        return None
    return layer if max(layer.channels * layer.kernel[0], layer.outputs) <= _MOST_COLUMNS else None


def _is_sound(module: nn.Module, link: Link, example: torch.Tensor) -> bool:
    """Try it: pruning half the channels must equal hiding them from the consumer.

    A residual branch, a concatenation or a size written into the code makes that fail.
    """
    first, second = link.producer, link.consumer
    kept = torch.arange(1, first.outputs, 2)
    mask = torch.zeros(first.outputs, 1).index_fill(0, kept, 1)

    def hide(_: nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        return (inputs[0].reshape(len(example), first.outputs, -1) * mask).reshape(inputs[0].shape)

    with second.module.register_forward_pre_hook(hide):
        expected = module(example)
    originals = {
        name: module.get_submodule(name) for name in (first.name, second.name, *link.norms)
    }
    try:
        module.set_submodule(first.name, first.part(first.weight[kept], first.bias[kept]))
        module.set_submodule(second.name, second.part(second.weight[:, kept], second.bias))
        for name in link.norms:
            module.set_submodule(name, narrow_norm(originals[name], kept))
        found = module(example)
        return found.shape == expected.shape and bool(
            (found - expected).norm() <= _ROUNDING * expected.norm()
        )
    except RuntimeError, IndexError, AssertionError, ValueError:
        return False  # the answer itself: the module cannot run with fewer channels there
    finally:
        for name, part in originals.items():
            module.set_submodule(name, part)
