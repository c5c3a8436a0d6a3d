"""`edgecnn.predict`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..data.folders import find_images
from ..data.labels import parse_labels
from ..evaluate.predictions import Prediction, classify, classify_in_processes, processes_pay
from ..measure.target import Target
from ..networks.description import make_preprocessing
from ..runtime.cores import usable_cores
from ..runtime.errors import InputError, check_count
from ..runtime.predictor import Predictor
from ..runtime.session import MAX_THREADS
from ..support.outputs import PathLike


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
    options: dict[str, Any] = {
        "preprocessing": make_preprocessing(str(file), stated) if stated else None,
        "labels": None if labels is None else parse_labels(labels)[0],
        "output": output,
    }
    predictor = Predictor(file, provider, threads, **options)
    found = [one for image in images for one in _expand(image)]
    if not found:
        raise InputError(f"found no images in {', '.join(map(str, images)) or 'the list'}")
    if processes is None:
        is_free = threads is None and not Target(provider).traits.is_gpu
        processes = usable_cores() if is_free and processes_pay(file, len(found)) else 1
    check_count("processes", processes, MAX_THREADS)
    if processes == 1:
        return classify(predictor, found, top)
    opener = partial(Predictor, file, provider, threads or 1, **options)
    return classify_in_processes(opener, predictor.max_batch, found, top, processes)


def _expand(image: PathLike | bytes) -> Iterator[str | bytes]:
    if isinstance(image, bytes):
        return iter([image])
    return find_images(Path(image)) if Path(image).is_dir() else iter([str(image)])
