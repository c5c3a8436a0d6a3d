"""`edgecnn.bench`."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from ..measure.cold import ColdStart, measure_cold_start
from ..measure.latency import Latency, measure_latency
from ..measure.machine import Machine, this_machine
from ..measure.workload import Setup, load_workload, read_card_text
from ..runtime.card import Card
from ..runtime.cuda_setup import require_cuda
from ..runtime.errors import InputError, check_choice, check_count
from ..runtime.session import MAX_BATCH, MAX_THREADS, PROVIDERS
from ..support import zoo
from ..support.extras import has_export, require_export
from ..support.files import PathLike
from ..support.progress import say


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


@dataclass(frozen=True)
class Benchmark:
    timings: tuple[Timing, ...]
    machine: Machine


def bench(
    *models: PathLike,
    provider: str = "cpu",
    threads: int | Sequence[int] = (),
    batch: int | Sequence[int] = 1,
    seconds: float = 1.0,
    shape: Sequence[int] = (),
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
    """
    check_choice("provider", provider, tuple(PROVIDERS))
    thread_counts = _counts("threads", threads, MAX_THREADS) or [None]
    batches = _counts("batch", batch, MAX_BATCH) or [1]
    _counts("shape", shape, 4096)
    if not 0 < seconds <= 3600:
        raise InputError(f"seconds must be above 0 and at most 3,600; got {seconds}")
    if provider == "cuda":
        require_cuda()
    with tempfile.TemporaryDirectory(prefix="edgecnn-") as scratch:
        files = _files(models, provider, Path(scratch))
        carded = {file: read_card_text(file) is not None for file in files}
        timings = []
        for count, size in product(thread_counts, batches):
            setups = [Setup(f, provider, count, size, carded[f], tuple(shape)) for f in files]
            timings += _time_together(setups, files, seconds)
    return Benchmark(tuple(timings), this_machine(provider))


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
    text = read_card_text(file)
    return text is not None and Card.from_json(text, file).precision == "int8"


def _time_together(setups: list[Setup], names: dict[str, str], seconds: float) -> list[Timing]:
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
        )
        for setup, workload in workloads.items()
    ]
