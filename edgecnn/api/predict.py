"""`edgecnn.predict`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..data.folders import find_images
from ..runtime.errors import ImageError, InputError, check_count
from ..runtime.predictor import Predictor
from ..runtime.result import Guess
from ..support.files import PathLike


@dataclass(frozen=True)
class Prediction:
    """The likeliest classes for one image, or why it could not be read."""

    image: str
    index: int | None = None
    top: tuple[Guess, ...] = ()
    error: str | None = None


def predict(
    file: PathLike,
    *images: PathLike,
    provider: str = "cpu",
    threads: int | None = None,
    top: int = 1,
) -> Iterator[Prediction]:
    """Classify image files and folders of them, lazily and in order. A bad image stops nothing."""
    check_count("top", top, 10**6)
    predictor = Predictor(file, provider, threads)
    paths = [p for i in images for p in (find_images(Path(i)) if Path(i).is_dir() else [str(i)])]
    if not paths:
        raise InputError(f"found no images in {', '.join(map(str, images))}")
    return (_answer(predictor, path, top) for path in paths)


def _answer(predictor: Predictor, path: str, top: int) -> Prediction:
    try:
        result = predictor.predict(path)
    except ImageError as error:
        return Prediction(path, error=str(error))
    return Prediction(path, result.index, tuple(result.top(top)))
