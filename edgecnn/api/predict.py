"""`edgecnn.predict`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..data.files import find_images
from ..data.labels import label_readings, with_fitting_labels
from ..evaluate.predictions import Prediction, classify, classify_in_processes, processes_pay
from ..networks.description import make_preprocessing
from ..runtime.cores import usable_cores
from ..runtime.errors import InputError, check_count
from ..runtime.predictor import Predictor
from ..runtime.providers import CPU
from ..runtime.result import THRESHOLD, check_threshold
from ..runtime.session import MAX_THREADS, cpu_session
from ..runtime.signature import stated_shape
from ..support.outputs import PathLike


def predict(
    file: PathLike,
    *images: PathLike | bytes,
    provider: str = "cpu",
    threads: int | None = None,
    top: int = 1,
    threshold: float = THRESHOLD,
    bit_depth: int | None = None,
    processes: int | None = 1,
    labels: str | Path | Sequence[str] | None = None,
    output: str | None = None,
    layout: str | None = None,
    **preprocessing: Any,
) -> Iterator[Prediction]:
    """Classify images and folders of them, lazily and in order. A bad image stops nothing.

    Args:
        file: A model file.
        images: Paths of images and folders, or an image's bytes.
        provider: ``"cpu"``, ``"cuda"`` or ``"openvino"``.
        threads: CPU threads for inference.
        top: The number of classes to give for each image.
        threshold: For a multi-label model: the probability from which a class is among `labels`.
        bit_depth: The bits that are used in 16-bit pictures that do not say.
        processes: Worker processes, under `multiprocessing`'s usual rules. None starts one for
            each core where that pays: for many images and a model of moderate size.
        labels: For a file from another tool: its class names, or a file of them.
        output: For such a file, where it is unclear: which output has the scores, or their kind.
        layout: For such a file, where it is unclear: ``"nchw"`` or ``"nhwc"``.
        preprocessing: For such a file: `size`, `mean`, `std` and the rest, as for `export`.
    """
    check_count("top", top, 10**6)
    check_threshold(threshold)
    options: dict[str, Any] = {"output": output, "layout": layout, "bit_depth": bit_depth}
    if stated := {key: value for key, value in preprocessing.items() if value is not None}:
        stated = stated_shape(cpu_session(file, 1, optimize=False), str(file)) | stated
        options["preprocessing"] = make_preprocessing(str(file), stated)

    def attempt(names: Any) -> Predictor:
        options["labels"] = None if names is None else label_readings(names)[0][0]
        return Predictor(file, provider, threads, **options)

    predictor = with_fitting_labels(labels, attempt)
    found = [one for image in images for one in _expand(image)]
    if not found:
        raise InputError(f"found no images in {', '.join(map(str, images)) or 'the list'}")
    if processes is None:
        is_free = threads is None and provider == CPU.name
        processes = usable_cores() if is_free and processes_pay(file, len(found)) else 1
    check_count("processes", processes, MAX_THREADS)
    if processes == 1:
        return classify(predictor, found, top, threshold)
    opener = partial(Predictor, file, provider, threads or 1, **options)
    return classify_in_processes(opener, predictor.max_batch, found, top, threshold, processes)


def _expand(image: PathLike | bytes) -> Iterator[str | bytes]:
    if isinstance(image, bytes):
        return iter([image])
    return find_images(Path(image)) if Path(image).is_dir() else iter([str(image)])
