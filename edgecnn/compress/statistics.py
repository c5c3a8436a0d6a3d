"""What each layer reads, and how much each of its outputs matters to the answer. Needs no labels.

A change D to a layer's weights moves the margin between the top class and a rival by about
``trace(G D A D')`` in mean square, where A is the covariance of the layer's input patches and G that
of the margin's gradient at its outputs. A is kept as the product of two small matrices: one over
channels and kernel rows, and one over kernel columns.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional

from .layers import Layer, watching


@dataclass(frozen=True)
class Statistics:
    """`mean` is that of a patch. `rows`, `columns` and `gradients` are positive definite."""

    mean: torch.Tensor
    rows: torch.Tensor
    columns: torch.Tensor
    gradients: torch.Tensor


@dataclass(frozen=True)
class Record:
    """One batch, and each layer's original outputs at `positions` places in each image."""

    images: torch.Tensor
    targets: dict[str, torch.Tensor]
    positions: int
    seed: int

    def places(self, shape: torch.Size) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The same image, row and column indices for every map of this size."""
        count, area = shape[0], shape[2] * shape[3]
        scores = torch.rand(count, area, generator=torch.Generator().manual_seed(self.seed))
        flat = scores.topk(min(area, self.positions)).indices
        return torch.arange(count)[:, None], flat // shape[3], flat % shape[3]

    def sample(self, output: torch.Tensor) -> torch.Tensor:
        """``[places, channels]``."""
        if output.ndim == 2:
            return output.detach().clone()
        images, y, x = self.places(output.shape)
        return output.detach()[images, :, y, x].flatten(0, 1)

    def patches(self, part: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
        """What `part` reads for each sampled output, as ``[places, weights per output]``."""
        if not isinstance(part, nn.Conv2d):
            return inputs.detach()
        down, across = map(int, part.padding)
        windows = functional.pad(inputs.detach(), (across, across, down, down))
        for axis in (0, 1):
            windows = windows.unfold(2 + axis, part.kernel_size[axis], part.stride[axis])
        images, y, x = self.places(windows.shape)
        return windows[images, :, y, x].flatten(0, 1).flatten(1)


def gather(
    module: nn.Module,
    layers: list[Layer],
    batches: Iterable[torch.Tensor],
    positions: int,
    as_logits: Callable[[torch.Tensor], torch.Tensor],
) -> tuple[dict[str, Statistics], list[Record]]:
    """One forward and one backward pass over `batches`."""
    sums: dict[str, dict[str, torch.Tensor]] = defaultdict(lambda: defaultdict(float))  # type: ignore[arg-type]
    records: list[Record] = []

    def watch(layer: Layer, inputs: torch.Tensor, output: torch.Tensor) -> None:
        total, record = sums[layer.name], records[-1]
        record.targets[layer.name] = record.sample(output)
        patches = record.patches(layer.module, inputs).reshape(-1, *layer.weight.shape[1:])
        by_row = patches.permute(0, 3, 1, 2).flatten(0, 1).flatten(1)
        by_column = patches.flatten(0, 2)
        total["count"] += torch.tensor(len(patches))
        total["mean"] += patches.sum(0)
        total["rows"] += by_row.T @ by_row
        total["columns"] += by_column.T @ by_column

        def on_gradient(gradient: torch.Tensor) -> None:
            flat = gradient.movedim(1, -1).reshape(-1, layer.outputs)
            total["gradients"] += flat.T @ flat

        output.register_hook(on_gradient)

    with watching({layer: layer.module for layer in layers}, watch):
        for images in batches:
            records.append(Record(images, {}, positions, len(records)))
            logits = as_logits(module(images.clone().requires_grad_()))
            top = logits.argmax(1, keepdim=True)
            rivals = torch.multinomial(logits.detach().scatter(1, top, -torch.inf).softmax(1), 1)
            (logits.gather(1, top) - logits.gather(1, rivals)).sum().backward()
    seen = sum(len(record.images) for record in records)
    return {layer.name: _finish(layer, sums[layer.name], seen) for layer in layers}, records


def _finish(layer: Layer, total: dict[str, torch.Tensor], images: int) -> Statistics:
    count = int(total["count"])
    mean = total["mean"] / count
    flat, width = mean.flatten(0, 1), mean.shape[2]
    rows = (total["rows"] / count - flat @ flat.T) / width
    columns = total["columns"] / count - flat.T @ flat
    columns = columns / columns.diagonal().mean().clamp(min=1e-30)
    gradients = total["gradients"] / images + torch.zeros(layer.outputs, layer.outputs)
    return Statistics(
        mean,
        _shrunk(rows, count * width),
        _shrunk(columns, count * len(flat)),
        _shrunk(gradients, count),
    )


def _shrunk(covariance: torch.Tensor, samples: int) -> torch.Tensor:
    """Pulled towards its diagonal, the more so the fewer samples there were for its size."""
    share = min(0.95, 0.005 + len(covariance) / (len(covariance) + samples))
    diagonal = covariance.diagonal().clamp(min=0)
    prior = 0.7 * diagonal + 0.3 * diagonal.mean() + 1e-20
    return (1 - share) * covariance + share * torch.diag(prior)
