"""What the loop trains on: images, or features that were computed from them once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from ..data.pixels import Pixels, in_batches
from ..networks.network import evaluating
from ..runtime.card import Preprocessing
from ..support.progress import track
from .processes import Processes


@dataclass(frozen=True)
class Examples:
    """`inputs` makes new batches, on the device, from batches of indices into `labels`."""

    inputs: Callable[[Iterable[np.ndarray]], Iterator[torch.Tensor]]
    labels: torch.Tensor
    batch: int

    def __len__(self) -> int:
        return len(self.labels)


def image_batches(
    pixels: Pixels, device: torch.device, batches: Iterable[np.ndarray]
) -> Iterator[torch.Tensor]:
    """Each batch of indices as `normalized` images."""
    for batch in pixels.prefetch(batches):
        yield normalized(torch.from_numpy(batch).to(device), pixels.rule)


def normalized(pixels: torch.Tensor, rule: Preprocessing) -> torch.Tensor:
    """uint8 NHWC as float NCHW, stored channels last, which CPU convolutions run fastest."""
    mean, std = 255 * torch.tensor([rule.mean, rule.std], device=pixels.device)
    pixels = pixels.flip(3) if rule.bgr else pixels
    return pixels.float().sub_(mean).div_(std).permute(0, 3, 1, 2)


def from_pixels(pixels: Pixels, device: torch.device) -> Examples:
    return Examples(
        partial(image_batches, pixels, device), torch.tensor(pixels.labels), pixels.rule.batch
    )


def infer(
    module: torch.nn.Module, examples: Examples, processes: Processes, title: str
) -> torch.Tensor:
    """The module's output for every example, on the CPU, with the work shared by the processes."""

    def work(indices: np.ndarray) -> list[torch.Tensor]:
        # One array: a small result kept from each batch would pin that batch's freed memory.
        rows: list[torch.Tensor] = []
        batches = in_batches(indices, examples.batch)
        for number, inputs in enumerate(track(examples.inputs(batches), title, len(batches))):
            outputs, start = module(inputs), number * examples.batch
            rows = rows or [torch.empty(len(indices), *outputs.shape[1:])]
            rows[0][start : start + len(outputs)] = outputs
        return rows

    with evaluating(module), torch.no_grad():
        return processes.share(work, len(examples))
