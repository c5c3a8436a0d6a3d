"""What each provider has to offer: running a classifier, and timing any other model."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .session import ModelLike, cpu_session

Feeds = Mapping[str, np.ndarray]


class Calls(NamedTuple):
    """`run` goes from host memory to host memory. `without_copies` stays on a GPU."""

    run: Callable[[], object]
    without_copies: Callable[[], object] | None = None


class Engine(ABC):
    """One open model. `session` describes it, and `full_batch` is the largest batch to come."""

    session: Any
    full_batch = 1
    threads = 1
    has_fixed_shapes = False  # so that each new batch size would have to be prepared

    @abstractmethod
    def __init__(self, model: ModelLike, threads: int | None) -> None: ...

    @staticmethod
    @abstractmethod
    def find_device() -> str | None:
        """The GPU's name, or None for the processor. Raises `ProviderError` if it cannot work."""

    @staticmethod
    def library() -> str | None:
        """The name and version of what runs the model, if that is not ONNX Runtime."""
        return None

    @abstractmethod
    def run(self, batch: np.ndarray) -> np.ndarray:
        """The model's first output, in an array that no later call touches."""

    @abstractmethod
    def outputs(self, feed: np.ndarray) -> list[Any]:
        """Every output of a model that has one input, of any form."""

    @abstractmethod
    def calls(self, feeds: Feeds) -> Calls:
        """Calls that run the model on these inputs, whatever its inputs and outputs are."""

    def run_all(self, batch: np.ndarray) -> list[np.ndarray]:
        """Every output, for a batch of any size, of a model whose outputs have a row an image."""
        if not self.has_fixed_shapes or len(batch) in (1, self.full_batch):
            return self.outputs(batch)
        rows = [self.outputs(image[None]) for image in batch]
        return [np.concatenate(parts) for parts in zip(*rows, strict=True)]

    def threads_for(self, batch: int) -> int:
        """The processor's threads that a batch of this size runs on."""
        return self.threads

    def replay(self, batch: int) -> Callable[[], object] | None:
        """A call that repeats the last run of this batch size without its copies, if it has any."""
        return None


class FixedShapeEngine(Engine):
    """Prepares the model for two batch sizes at most: full batches, and single images."""

    has_fixed_shapes = True

    def __init__(self, model: ModelLike) -> None:
        self.model = model
        self.prepared: dict[int, Any] = {}
        self.lock = threading.Lock()

    @cached_property
    def session(self) -> Any:
        return cpu_session(self.model, 1, optimize=False)  # describes the model, never runs it

    @cached_property
    def input_name(self) -> str:
        return self.session.get_inputs()[0].name

    @abstractmethod
    def prepare(self, example: Feeds) -> Any:
        """An object whose `run` takes inputs of these shapes, from one caller at a time."""

    def run(self, batch: np.ndarray) -> np.ndarray:
        return self.run_all(batch)[0]

    def outputs(self, feed: np.ndarray) -> list[Any]:
        feeds = {self.input_name: feed}
        with self.lock:  # also keeps one size from running while the other is being prepared
            if len(feed) not in self.prepared:
                self.prepared[len(feed)] = self.prepare(feeds)
            return self.prepared[len(feed)].run(feeds)
