"""What each layer reads, and how much each of its outputs matters to the answer. Needs no labels.

A change D to a layer's weights moves the margin between the top class and a rival by about
``trace(G D A D')`` in mean square, where A is the covariance of the layer's input patches and G
that of the margin's gradient at its outputs. A is kept as the product of two small matrices: one
over channels and kernel rows, and one over kernel columns.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch.nn import functional

from ..training.hooks import watching
from ..training.teacher import Teacher
from .layers import Layer

_GRADIENTS_PER_PATCH = 16  # they are sparse after ReLU, so they need more samples than the inputs
# A covariance is shrunk by at least enough to be invertible, and never all the way.
_LEAST_SHRINKAGE, _MOST_SHRINKAGE = 0.005, 0.95
_POOLED_VARIANCE = 0.3  # the mean variance's part in each channel's prior, for those that sat idle


@dataclass(frozen=True)
class Statistics:
    """`mean` is that of a patch. `rows`, `columns` and `gradients` are positive definite."""

    mean: torch.Tensor
    rows: torch.Tensor
    columns: torch.Tensor
    gradients: torch.Tensor

    @property
    def channels(self) -> torch.Tensor:
        """The covariance of the input channels at one place."""
        count, height, _ = self.mean.shape
        return self.rows.view(count, height, count, height).diagonal(dim1=1, dim2=3).mean(2)


def gather(
    teacher: Teacher, layers: list[Layer], batches: Iterable[torch.Tensor], positions: int
) -> dict[str, Statistics]:
    """One forward and one backward pass, with patches from `positions` places in each image."""
    sums: dict[str, dict[str, torch.Tensor]] = defaultdict(lambda: defaultdict(float))  # type: ignore[arg-type]

    def watch(layer: Layer, inputs: torch.Tensor, output: torch.Tensor) -> None:
        total, patches = sums[layer.name], _patches(layer, inputs.detach(), positions).float()
        by_row = patches.permute(0, 3, 1, 2).flatten(0, 1).flatten(1)
        by_column = patches.flatten(0, 2)
        total["count"] += torch.tensor(len(patches))
        total["mean"] += patches.sum(0)
        _add_products(total, "rows", by_row)
        _add_products(total, "columns", by_column)

        def on_gradient(gradient: torch.Tensor) -> None:
            flat = gradient.movedim(1, -1).reshape(-1, layer.outputs)
            stride = 1 + len(flat) // (_GRADIENTS_PER_PATCH * len(patches))
            _add_products(total, "gradients", flat[::stride].float() * stride**0.5)

        output.register_hook(on_gradient)

    seen = 0
    with watching({layer: teacher.module.get_submodule(layer.name) for layer in layers}, watch):
        for images in batches:
            logits = teacher(images.clone().requires_grad_())
            top = logits.argmax(1, keepdim=True)
            rivals = torch.multinomial(logits.detach().scatter(1, top, -torch.inf).softmax(1), 1)
            (logits.gather(1, top) - logits.gather(1, rivals)).sum().backward()
            seen += len(images)
    return {layer.name: _finish(layer, sums[layer.name], seen) for layer in layers}


def _patches(layer: Layer, inputs: torch.Tensor, positions: int) -> torch.Tensor:
    """What the layer reads at random places, as ``[places, channels, height, width]``."""
    if not layer.is_conv:
        return inputs.reshape(-1, *layer.weight.shape[1:])
    down, across = layer.module.padding
    windows = functional.pad(inputs, (across, across, down, down))
    for axis in (0, 1):
        windows = windows.unfold(2 + axis, layer.kernel[axis], layer.module.stride[axis])
    count, _, height, width = windows.shape[:4]
    places = torch.rand(count, height * width).topk(min(height * width, positions)).indices
    return windows[torch.arange(count)[:, None], :, places // width, places % width].flatten(0, 1)


def _add_products(total: dict[str, torch.Tensor], key: str, rows: torch.Tensor) -> None:
    """In place, since a dense layer's matrix is far larger than its batch."""
    if key in total:
        total[key].addmm_(rows.T, rows)
    else:
        total[key] = rows.T @ rows


def _finish(layer: Layer, total: dict[str, torch.Tensor], images: int) -> Statistics:
    total = {key: value.cpu() for key, value in total.items()}
    count = int(total["count"])
    mean = total["mean"] / count
    flat, width = mean.flatten(0, 1), mean.shape[2]
    rows = (total["rows"] / count - flat @ flat.T) / width
    columns = total["columns"] / count - flat.T @ flat
    columns = columns / columns.diagonal().mean().clamp(min=1e-30)
    gradients = total.get("gradients", torch.zeros(layer.outputs, layer.outputs)) / images
    return Statistics(
        mean,
        _shrunk(rows, count * width),
        _shrunk(columns, count * len(flat)),
        _shrunk(gradients, count),
    )


def _shrunk(covariance: torch.Tensor, samples: int) -> torch.Tensor:
    """Pulled towards its diagonal, the more so the fewer samples there were for its size."""
    share = min(_MOST_SHRINKAGE, _LEAST_SHRINKAGE + len(covariance) / (len(covariance) + samples))
    diagonal = covariance.diagonal().clamp(min=0)
    prior = diagonal.lerp(diagonal.mean(), _POOLED_VARIANCE) + 1e-20
    return (1 - share) * covariance + share * torch.diag(prior)
