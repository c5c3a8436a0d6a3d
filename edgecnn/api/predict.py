"""`edgecnn.predict`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..data.folders import find_images
from ..data.labels import parse_labels
from ..networks.description import make_preprocessing
from ..runtime.cores import usable_cores
from ..runtime.errors import ImageError, InputError, check_count
from ..runtime.predictor import Predictor
from ..runtime.result import Guess
from ..support.files import PathLike
from ..support.parallel import ordered_map

_WORTH_PROCESSES = 500  # images
_LARGEST_COPIED_MODEL = 64 << 20
_IMAGES_PER_TASK = 16


@dataclass(frozen=True)
class Prediction:
    """The likeliest classes for one image, or why it could not be read."""

    image: str
    index: int | None = None
    top: tuple[Guess, ...] = ()
    error: str | None = None


def predict(
    file: PathLike,
    *images: PathLike | bytes,
    provider: str = "cpu",
    threads: int | None = None,
    top: int = 1,
    processes: int | None = 1,
    labels: str | Path | Sequence[str] | None = None,
    output: str | None = None,
    **preprocessing: Any,
) -> Iterator[Prediction]:
    """Classify images and folders of them, lazily and in order. A bad image stops nothing.

    Args:
        file: A model file.
        images: Paths of images and folders, or an image's bytes.
        provider: ``"cpu"`` or ``"cuda"``.
        threads: CPU threads for inference.
        top: The number of classes to give for each image.
        processes: Worker processes, under `multiprocessing`'s usual rules. None starts one for
            each core where that pays: for many images and a model of moderate size.
        labels: For a file from another tool: its class names, or a file of them.
        output: For such a file with one output: ``"sigmoid"`` or ``"logits"``.
        preprocessing: For such a file: `size`, `mean`, `std`, `resize` and `interpolation`.
    """
    check_count("top", top, 10**6)
    stated = {key: value for key, value in preprocessing.items() if value is not None}
    options = {
        "preprocessing": make_preprocessing(str(file), stated) if stated else None,
        "labels": None if labels is None else parse_labels(labels)[0],
        "output": output,
    }
    predictor = Predictor(file, provider, threads, **options)  # type: ignore[arg-type]
    found = [one for image in images for one in _expand(image)]
    if not found:
        raise InputError(f"found no images in {', '.join(map(str, images)) or 'the list'}")
    if processes is None:
        pays = len(found) >= _WORTH_PROCESSES and Path(file).stat().st_size <= _LARGEST_COPIED_MODEL
        processes = usable_cores() if pays and provider == "cpu" and threads is None else 1
    check_count("processes", processes, 256)
    if processes == 1:
        return _answers(predictor, found, top)
    size = max(_IMAGES_PER_TASK, predictor.max_batch // 2)
    work = partial(_in_worker, (file, provider, threads or 1), tuple(options.items()), top)
    tasks = (found[start : start + size] for start in range(0, len(found), size))
    return (one for part in ordered_map(work, tasks, processes, processes=True) for one in part)


def _expand(image: PathLike | bytes) -> Iterator[str | bytes]:
    if isinstance(image, bytes):
        return iter([image])
    return find_images(Path(image)) if Path(image).is_dir() else iter([str(image)])


def _answers(predictor: Predictor, images: list[str | bytes], top: int) -> Iterator[Prediction]:
    results = predictor.predict_stream(images, yield_errors=True)
    for image, result in zip(images, results, strict=True):
        name = "-" if isinstance(image, bytes) else image
        if isinstance(result, ImageError):
            yield Prediction(name, error=str(result))
        else:
            yield Prediction(name, result.index, tuple(result.top(top)))


@cache
def _worker_predictor(arguments: tuple[Any, ...], options: tuple[Any, ...]) -> Predictor:
    return Predictor(*arguments, **dict(options))


def _in_worker(
    arguments: tuple[Any, ...], options: tuple[Any, ...], top: int, images: list[str | bytes]
) -> list[Prediction]:
    return list(_answers(_worker_predictor(arguments, options), images, top))
