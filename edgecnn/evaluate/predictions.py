"""Classifying many images, in this process or in several."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from ..runtime.errors import ImageError
from ..runtime.predictor import Predictor
from ..runtime.result import Guess
from ..runtime.session import model_size
from ..support.outputs import PathLike
from ..support.parallel import ordered_map

_WORTH_PROCESSES = 500  # images; for fewer, starting the workers takes longer than it saves
_LARGEST_COPIED_MODEL = 64 << 20  # each worker loads its own copy
_IMAGES_PER_TASK = 16  # enough to outweigh passing them between processes


@dataclass(frozen=True)
class Prediction:
    """The likeliest classes for one image, or why it could not be read.

    `labels` is set for a multi-label model: the classes that reach the threshold, best first.
    `known` is set if the file can tell pictures that show none of its classes.
    """

    image: str
    index: int | None = None
    top: tuple[Guess, ...] = ()
    error: str | None = None
    labels: tuple[Guess, ...] | None = None
    known: bool | None = None


def processes_pay(file: PathLike, images: int) -> bool:
    return images >= _WORTH_PROCESSES and model_size(file) <= _LARGEST_COPIED_MODEL


def classify(
    predictor: Predictor, images: list[str | bytes], top: int, threshold: float
) -> Iterator[Prediction]:
    results = predictor.predict_stream(images, yield_errors=True)
    for image, result in zip(images, results, strict=True):
        name = "-" if isinstance(image, bytes) else image
        if isinstance(result, ImageError):
            yield Prediction(name, error=str(result))
        else:
            labels = None
            if predictor.card.is_multi_label:
                count = len(result.labels(threshold))
                labels = tuple(result.top(count)) if count else ()
            guesses = tuple(result.top(top))
            yield Prediction(name, result.index, guesses, labels=labels, known=result.known)


def classify_in_processes(
    opener: partial[Predictor],
    batch: int,
    images: list[str | bytes],
    top: int,
    threshold: float,
    processes: int,
) -> Iterator[Prediction]:
    """`classify`, with each process opening a predictor of its own, once."""
    size = max(_IMAGES_PER_TASK, batch // 2)
    tasks = (images[start : start + size] for start in range(0, len(images), size))
    work = partial(_in_worker, opener.args, tuple(opener.keywords.items()), top, threshold)
    return (one for part in ordered_map(work, tasks, processes, processes=True) for one in part)


@cache
def _worker_predictor(arguments: tuple[Any, ...], options: tuple[Any, ...]) -> Predictor:
    return Predictor(*arguments, **dict(options))


def _in_worker(
    arguments: tuple[Any, ...],
    options: tuple[Any, ...],
    top: int,
    threshold: float,
    images: list[str | bytes],
) -> list[Prediction]:
    return list(classify(_worker_predictor(arguments, options), images, top, threshold))
