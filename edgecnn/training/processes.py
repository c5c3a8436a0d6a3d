"""The device, and the other processes if `torchrun` started several."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from importlib import import_module
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import distributed, nn

from ..runtime.cores import usable_cores
from ..runtime.errors import EdgeCNNError, ProviderError, check_choice


@dataclass(frozen=True)
class Processes:
    """This process's place among `size`. Rank 0 alone reads and writes the output files."""

    device: torch.device
    rank: int = 0
    size: int = 1

    def wrap(self, module: nn.Module) -> nn.Module:
        """`module`, averaging its gradients with the other processes'."""
        return nn.parallel.DistributedDataParallel(module) if self.size > 1 else module

    def from_leader[T](self, make: Callable[[], T]) -> T:
        """What `make` returns on rank 0, or the error that it raises, on every rank."""
        box: list[Any] = [None]
        try:
            box[0] = make() if self.rank == 0 else None
        except EdgeCNNError as error:
            box[0] = error
        if self.size > 1:
            distributed.broadcast_object_list(box)
        if isinstance(box[0], EdgeCNNError):
            raise box[0]
        return box[0]

    def share(self, work: Callable[[np.ndarray], list[torch.Tensor]], count: int) -> torch.Tensor:
        """Split ``range(count)`` among the ranks, and give each the rows of all, in order."""
        return self.gather(work(np.array_split(np.arange(count), self.size)[self.rank]))

    def gather(self, own: list[torch.Tensor]) -> torch.Tensor:
        """The rows of all the ranks, in order."""
        parts = [own] * self.size
        if self.size > 1:
            distributed.all_gather_object(parts, own)
        return torch.cat([rows for part in parts for rows in part])

    def lead[T](self, work: Callable[[], T], worker: object) -> T:
        """`from_leader`, while the other ranks join in each `together` method of their `worker`."""
        while isinstance(found := self.from_leader(work), _Call):
            getattr(type(worker), found.method).__wrapped__(worker, *found.arguments)
        return found


class _Call(NamedTuple):
    method: str
    arguments: tuple[Any, ...]


def together[Method: Callable[..., Any]](method: Method) -> Method:
    """Mark a method that all the ranks run when the first calls it. Its object has `processes`."""

    @wraps(method)
    def call(worker: Any, *arguments: Any) -> Any:
        worker.processes.from_leader(lambda: _Call(method.__name__, arguments))
        return method(worker, *arguments)

    return cast(Method, call)


@contextmanager
def join_processes(device: str) -> Iterator[Processes]:
    """Pick the device and join the group. Leaves torch's random state and threads as they were."""
    size, threads = int(os.environ.get("WORLD_SIZE", "1")), torch.get_num_threads()
    chosen = _device(device)
    gpus = [chosen] if chosen.type == "cuda" else []
    starts_group = size > 1 and not distributed.is_initialized()
    if starts_group:
        # Imported later, as optimizers do, this would keep the group in its default arguments. The
        # group's threads would then outlive it, and now and then abort the process as it exits.
        import_module("torch.distributed.nn")
        distributed.init_process_group("nccl" if gpus else "gloo")
    torch.set_num_threads(min(threads, usable_cores()))  # torch, too, ignores container quotas
    try:
        with torch.random.fork_rng(gpus):
            yield Processes(chosen, distributed.get_rank() if size > 1 else 0, size)
    finally:
        torch.set_num_threads(threads)
        if starts_group:
            gc.collect()  # a wrapped module holds the group too, from a reference cycle
            distributed.destroy_process_group()


def _device(name: str) -> torch.device:
    check_choice("device", name, ("auto", "cpu", "cuda", "mps"))
    present = {"cuda": torch.cuda.is_available, "mps": torch.mps.is_available, "cpu": lambda: True}
    if name == "auto":
        name = next(kind for kind, is_available in present.items() if is_available())
    if not present[name]():
        raise ProviderError(f"PyTorch finds no {name} device here. Pass --device cpu.")
    if name != "cuda":
        return torch.device(name)
    torch.cuda.set_device(index := int(os.environ.get("LOCAL_RANK", "0")))
    return torch.device(name, index)
