"""Where a file runs. Everything that times or checks a file is given one of these."""

from __future__ import annotations

from dataclasses import dataclass

from ..runtime.cores import usable_cores
from ..runtime.errors import check_count
from ..runtime.predictor import Predictor
from ..runtime.providers import CPU, Provider, find_provider
from ..runtime.session import MAX_BATCH, MAX_THREADS, ModelLike
from .machine import Machine, this_machine


@dataclass(frozen=True)
class Target:
    """A provider on this machine, its threads, and the images in one timed call.

    Without `threads`, it uses what `Predictor` chooses.
    """

    provider: str = CPU.name
    threads: int | None = None
    batch: int = 1

    def __post_init__(self) -> None:
        find_provider(self.provider)
        if self.threads is not None:
            check_count("threads", self.threads, MAX_THREADS)
        check_count("batch", self.batch, MAX_BATCH)

    @property
    def traits(self) -> Provider:
        """The provider's row in the table."""
        return find_provider(self.provider)

    def machine(self) -> Machine:
        """What timings here hold for. Raises `ProviderError` if the provider cannot work."""
        return this_machine(self.traits.engine.find_device(), self.traits.engine.library())

    def open(self, file: ModelLike) -> Predictor:
        """A predictor that runs `batch` images at once."""
        return Predictor(file, self.provider, self.threads, max_batch=self.batch)

    def open_for_accuracy(self, file: ModelLike) -> Predictor:
        """One with the same arithmetic, and whichever threads and batch get through many images."""
        return Predictor(file, self.provider, usable_cores())
