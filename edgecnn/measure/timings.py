"""The rows of `edgecnn bench`: files timed in turns on one target."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..runtime.errors import InputError
from ..runtime.session import model_size
from ..support.progress import say
from .cold import ColdStart, measure_cold_start
from .latency import Latency, measure_latency
from .scenarios import Paced, Stages, measure_paced, measure_stages
from .target import Target
from .workload import load_workload

_LEAST_PACED_SECONDS = 3  # the clock of CPU time ticks too coarsely for less


@dataclass(frozen=True)
class Timing:
    """One file at one thread count and batch size. `provider` is the one that really ran."""

    file: str
    bytes: int
    provider: str
    threads: int
    batch: int
    cold: ColdStart
    latency: Latency
    images_per_second: float
    without_copies: Latency | None
    stages: Stages | None = None
    paced: Paced | None = None

    def misses(self, latency: float | None, memory: int | None, size: int | None) -> Iterator[str]:
        """A line for each of these limits that the row is over."""
        row = f"{self.file}, {self.threads} threads, batch {self.batch}"
        for name, found, limit, unit in (
            ("median latency", self.latency.p50, latency, "ms"),
            ("peak memory", self.cold.peak_bytes, memory, "bytes"),
            ("size", self.bytes, size, "bytes"),
        ):
            if limit is not None and found is None:
                raise InputError(f"the {name} cannot be measured on this system")
            if limit is not None and found is not None and found > limit:
                figure = f"{round(found, 4):,} {unit}"
                yield f"{row}: its {name} is {figure}, over the limit of {limit:,}"


def time_files(
    names: Mapping[str, str],
    target: Target,
    seconds: float,
    shape: Sequence[int],
    images: Sequence[str],
    rate: float | None,
) -> Iterator[Timing]:
    """A row for each file in `names`, which maps its path to what to call it."""
    say(f"Timing batch {target.batch}")
    workloads = {file: load_workload(file, target, shape) for file in names}
    calls = {(file, "with copies"): workload.call for file, workload in workloads.items()}
    calls |= {
        (file, "without"): w.without_copies for file, w in workloads.items() if w.without_copies
    }
    found = measure_latency(calls, seconds)
    for file, workload in workloads.items():
        if images and not workload.predictor:
            raise InputError(f"{file} has no model card, so its preprocessing cannot be timed")
        latency, paced_seconds = found[file, "with copies"], max(seconds, _LEAST_PACED_SECONDS)
        yield Timing(
            file=names[file],
            bytes=model_size(file),
            # No engine falls back to another.
            provider=target.traits.engine.library() or target.traits.onnxruntime_name,
            threads=workload.threads,
            batch=target.batch,
            cold=measure_cold_start(file, target, shape),
            latency=latency,
            images_per_second=1e3 * target.batch / latency.mean,
            without_copies=found.get((file, "without")),
            stages=measure_stages(workload.predictor, images)
            if images and workload.predictor
            else None,
            paced=measure_paced(workload.call, rate, paced_seconds) if rate else None,
        )
