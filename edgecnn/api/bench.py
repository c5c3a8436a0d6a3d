"""`edgecnn.bench`."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

from ..data.folders import find_images
from ..measure.cold import ColdStart, measure_cold_start
from ..measure.latency import Latency, measure_latency
from ..measure.machine import Machine, this_machine
from ..measure.scenarios import Paced, Stages, measure_paced, measure_stages
from ..measure.workload import Setup, Workload, load_workload, read_card
from ..runtime.cuda_setup import require_cuda
from ..runtime.errors import InputError, check_choice, check_count
from ..runtime.session import MAX_BATCH, MAX_THREADS, PROVIDERS
from ..support import zoo
from ..support.extras import has_export, require_export
from ..support.files import PathLike
from ..support.progress import say

_MOST_IMAGES = 200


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


@dataclass(frozen=True)
class Benchmark:
    """`misses` has a line for each limit that a row is over."""

    timings: tuple[Timing, ...]
    machine: Machine
    misses: tuple[str, ...]
    passed: bool


def bench(
    *models: PathLike,
    provider: str = "cpu",
    threads: int | Sequence[int] = (),
    batch: int | Sequence[int] = 1,
    seconds: float = 1.0,
    shape: Sequence[int] = (),
    images: PathLike | None = None,
    rate: float | None = None,
    max_latency: float | None = None,
    max_memory: int | None = None,
    max_size: int | None = None,
) -> Benchmark:
    """Time model files, each at every combination of `threads` and `batch`.

    Args:
        models: ONNX files of any origin, or models to export first. By default, the files in
            ``exports/``, or else the bundled LeNet-5.
        provider: ``"cpu"`` or ``"cuda"``.
        threads: By default, what `Predictor` chooses.
        batch: Images in one call.
        seconds: Timing for each row.
        shape: For a foreign file with open input sizes, the sizes after the batch.
        images: An image, or a folder of which up to 200 are used, to time decoding and resizing.
        rate: Also time calls made at this many a second, and the CPU that they use.
        max_latency: A limit on the median call, in milliseconds.
        max_memory: A limit on the peak memory, in bytes.
        max_size: A limit on the file's size, in bytes.
    """
    check_choice("provider", provider, tuple(PROVIDERS))
    thread_counts: Sequence[int | None] = _counts("threads", threads, MAX_THREADS) or (None,)
    batches = _counts("batch", batch, MAX_BATCH) or [1]
    _counts("shape", shape, 4096)
    if not 0 < seconds <= 3600:
        raise InputError(f"seconds must be above 0 and at most 3,600; got {seconds}")
    if rate is not None and not 0.1 <= rate <= 10_000:
        raise InputError(f"the rate must be from 0.1 to 10,000 calls a second; got {rate}")
    paths = [] if images is None else _image_paths(Path(images))
    if provider == "cuda":
        require_cuda()
    with tempfile.TemporaryDirectory(prefix="edgecnn-") as scratch:
        files = _files(models, provider, Path(scratch))
        carded = {file: read_card(file) is not None for file in files}
        timings = []
        for count, size in product(thread_counts, batches):
            setups = [Setup(f, provider, count, size, carded[f], tuple(shape)) for f in files]
            timings += _time_together(setups, files, seconds, paths, rate)
    misses = tuple(line for t in timings for line in _misses(t, max_latency, max_memory, max_size))
    return Benchmark(tuple(timings), this_machine(provider), misses, not misses)


def _image_paths(path: Path) -> list[str]:
    paths = list(islice(find_images(path), _MOST_IMAGES)) if path.is_dir() else [str(path)]
    if not paths:
        raise InputError(f"found no images in {path}")
    return paths


def _misses(
    timing: Timing, latency: float | None, memory: int | None, size: int | None
) -> Iterator[str]:
    row = f"{timing.file}, {timing.threads} threads, batch {timing.batch}"
    for name, found, limit, unit in (
        ("median latency", timing.latency.p50, latency, "ms"),
        ("peak memory", timing.cold.peak_bytes, memory, "bytes"),
        ("size", timing.bytes, size, "bytes"),
    ):
        if limit is not None and found is None:
            raise InputError(f"the {name} cannot be measured on this system")
        if limit is not None and found is not None and found > limit:
            yield f"{row}: its {name} is {round(found, 4):,} {unit}, over the limit of {limit:,}"


def _counts(name: str, values: int | Sequence[int], most: int) -> list[int]:
    counts = [values] if isinstance(values, int) else list(values)
    for count in counts:
        check_count(name, count, most)
    return counts


def _files(models: Sequence[PathLike], provider: str, scratch: Path) -> dict[str, str]:
    """The paths to time, each with the name to show."""
    bundled = {str(zoo.LENET5_FILE): "lenet5 (bundled, fp32)"}
    if not models:
        found = [str(path) for path in sorted(Path("exports").glob("[!.]*.onnx"))]
        usable = [file for file in found if provider == "cpu" or not _is_int8(file)]
        return {file: file for file in usable} or bundled
    files = {}
    for number, model in enumerate(map(str, models)):
        if model.lower().endswith(".onnx"):
            files[model] = model
        elif model == "lenet5" and not has_export():
            files |= bundled
        else:
            require_export()
            from .export import export

            made = export(model, provider=provider, out=scratch / str(number)).files
            files |= {str(file.path): f"{model} ({file.precision})" for file in made}
    return files


def _is_int8(file: str) -> bool:
    card = read_card(file)
    return card is not None and card.precision == "int8"


def _time_together(
    setups: list[Setup], names: dict[str, str], seconds: float, paths: list[str], rate: float | None
) -> list[Timing]:
    say(f"Timing batch {setups[0].batch}")
    workloads = {setup: load_workload(setup) for setup in setups}
    calls = {(setup, True): workload.call for setup, workload in workloads.items()}
    calls |= {(s, False): w.without_copies for s, w in workloads.items() if w.without_copies}
    found = measure_latency(calls, seconds)
    return [
        Timing(
            file=names[setup.file],
            bytes=Path(setup.file).stat().st_size,
            provider=workload.provider,
            threads=workload.threads,
            batch=setup.batch,
            cold=measure_cold_start(setup),
            latency=found[setup, True],
            images_per_second=1e3 * setup.batch / found[setup, True].mean,
            without_copies=found.get((setup, False)),
            stages=_stages(setup, workload, paths),
            paced=measure_paced(workload.call, rate, max(seconds, 3)) if rate else None,
        )
        for setup, workload in workloads.items()
    ]


def _stages(setup: Setup, workload: Workload, paths: list[str]) -> Stages | None:
    if paths and not workload.predictor:
        raise InputError(f"{setup.file} has no model card, so its preprocessing cannot be timed")
    return measure_stages(workload.predictor, paths) if paths and workload.predictor else None
