"""What each provider has to offer: running a classifier, and timing any other model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .session import ModelLike

Feeds = Mapping[str, np.ndarray]


class Calls(NamedTuple):
    """`run` goes from host memory to host memory. `without_copies` stays on a GPU."""

    run: Callable[[], object]
    without_copies: Callable[[], object] | None = None


class Engine(ABC):
    """One open model. `session` describes it, and `full_batch` is the largest batch to come."""

    session: Any
    full_batch = 1

    @abstractmethod
    def __init__(self, model: ModelLike, threads: int | None) -> None: ...

    @staticmethod
    @abstractmethod
    def find_device() -> str | None:
        """The GPU's name, or None for the processor. Raises `ProviderError` if it cannot work."""

    @abstractmethod
    def run(self, batch: np.ndarray) -> np.ndarray:
        """The model's first output, in an array that no later call touches."""

    @abstractmethod
    def outputs(self, feed: np.ndarray) -> list[Any]:
        """Every output of a model that has one input, of any form."""

    @abstractmethod
    def calls(self, feeds: Feeds) -> Calls:
        """Calls that run the model on these inputs, whatever its inputs and outputs are."""

    def threads_for(self, batch: int) -> int:
        """The processor's threads that a batch of this size runs on."""
        return 1

    def replay(self, batch: int) -> Callable[[], object] | None:
        """A call that repeats the last run of this batch size without its copies, if it has any."""
        return None
