"""`edgecnn.bench`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..data.files import find_images
from ..measure.machine import Machine
from ..measure.target import Target
from ..measure.timings import Timing, time_files
from ..runtime.card import MAX_SIDE
from ..runtime.errors import InputError, check_count
from ..runtime.session import read_card
from ..support import zoo
from ..support.extras import has_export, require_export
from ..support.outputs import PathLike, temporary_folder

_MOST_IMAGES = 200  # enough for steady medians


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
        provider: ``"cpu"``, ``"cuda"`` or ``"openvino"``.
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
    thread_counts: Sequence[int | None] = _listed(threads) or (None,)
    targets = [Target(provider, n, size) for n in thread_counts for size in _listed(batch) or [1]]
    for side in shape:
        check_count("shape", side, MAX_SIDE)
    if not 0 < seconds <= 3600:
        raise InputError(f"seconds must be above 0 and at most 3,600; got {seconds}")
    if rate is not None and not 0.1 <= rate <= 10_000:
        raise InputError(f"the rate must be from 0.1 to 10,000 calls a second; got {rate}")
    paths = [] if images is None else _image_paths(Path(images))
    machine = targets[0].machine()
    with temporary_folder() as scratch:
        files = _files(models, targets[0], scratch)
        timings = [
            row for one in targets for row in time_files(files, one, seconds, shape, paths, rate)
        ]
    misses = tuple(
        line for row in timings for line in row.misses(max_latency, max_memory, max_size)
    )
    return Benchmark(tuple(timings), machine, misses, not misses)


def _listed(values: int | Sequence[int]) -> list[int]:
    return [values] if isinstance(values, int) else list(values)


def _image_paths(path: Path) -> list[str]:
    paths = list(islice(find_images(path), _MOST_IMAGES)) if path.is_dir() else [str(path)]
    if not paths:
        raise InputError(f"found no images in {path}")
    return paths


def _files(models: Sequence[PathLike], target: Target, scratch: Path) -> dict[str, str]:
    """The paths to time, each with the name to show."""
    bundled = {str(zoo.LENET5_FILE): "lenet5 (bundled, fp32)"}
    if not models:
        found = [str(path) for path in sorted(Path("exports").glob("[!.]*.onnx"))]
        usable = [file for file in found if _suits(file, target)]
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

            made = export(model, provider=target.provider, out=scratch / str(number)).files
            files |= {str(file.path): f"{model} ({file.precision})" for file in made}
    return files


def _suits(file: str, target: Target) -> bool:
    card = read_card(file)
    return card is None or card.precision not in target.traits.refuses
