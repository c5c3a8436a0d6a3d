"""The one training loop. Labels and a teacher differ only in the steps and the loss."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from time import monotonic
from typing import NamedTuple

import numpy as np
import torch

from ..support.progress import track

_WARM_UP = 0.05  # of the run, while the optimizer's averages settle
_PROGRESS_TICKS = 50


class Step[Batch](NamedTuple):
    """`done` is the share of the whole run that lies behind, by steps or by the clock."""

    batch: Batch
    done: float
    peak_rate: float


def take_steps[Batch](
    steps: Iterable[Step[Batch]],
    loss_of: Callable[[Batch], torch.Tensor],
    optimizers: Sequence[torch.optim.Optimizer],
) -> Iterator[torch.Tensor]:
    """Learn from each batch in turn, and yield its loss.

    The rate rises in a line to its peak, and falls in a line to zero. A parameter group with a
    ``scale`` gets that many times the rate.
    """
    for batch, done, peak_rate in steps:
        rate = peak_rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
        loss = loss_of(batch)
        loss.backward()
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * group.get("scale", 1)
            optimizer.step()
            optimizer.zero_grad()
        yield loss.detach()


def clock(seconds: float, title: str) -> Generator[float]:
    """The share of `seconds` that has passed, each time it is asked, behind a progress bar."""
    start = monotonic()
    for tick in track(range(1, _PROGRESS_TICKS + 1), title):
        while (passed := monotonic() - start) < seconds * tick / _PROGRESS_TICKS:
            yield passed / seconds


def shuffled_batches(images: int, batches: int, seed: Sequence[int]) -> list[np.ndarray]:
    """One epoch's indices. The batches are of nearly equal size, with no short last one."""
    return np.array_split(np.random.default_rng(seed).permutation(images), batches)
