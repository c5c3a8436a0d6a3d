"""The predictor that apps embed."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any, Literal, overload

import numpy as np

from .card import DISTANCE, Card, Preprocessing, card_in, check_bit_depth
from .cores import usable_cores
from .engine import Engine
from .errors import (
    EdgeCNNError,
    ImageError,
    InputError,
    ModelError,
    ProviderError,
    check_choice,
    check_count,
    first_line,
)
from .foreign import ForeignFile
from .images import ImageLike
from .preprocess import preprocess
from .probe import SelfCheck, check_probe, probe_pixels
from .providers import CPU, OPENVINO, Provider, find_provider
from .result import Result, to_probabilities
from .second_graph import probe_gap
from .session import MAX_BATCH, MAX_THREADS, ModelLike, model_name
from .signature import input_form
from .threads import open_engine

_UINT8 = np.dtype(np.uint8)
_MOST_DECODERS = 8  # more threads would only queue for the interpreter


class Predictor:
    """Classifies images with a model file. Safe to share among threads, to fork and to pickle.

    Args:
        model: The file's path, or its bytes.
        provider: ``"cpu"``, ``"cuda"`` or ``"openvino"``. One that cannot run the model raises
            `ProviderError`, and never hands it to another.
        threads: CPU threads for inference. By default, the cores that the process may use, or
            fewer for single images where that times faster.
        color: The channel order of colour arrays, ``"rgb"`` or ``"bgr"``.
        bit_depth: The bits that are used in 16-bit pictures that do not say, such as 12.
        max_batch: The most images that go to ONNX Runtime at once. Larger batches are split.
        preprocessing: For a file from another tool: how its images are prepared.
        labels: For such a file: its class names. By default its own, or else their indices.
        output: For such a file, where it is unclear: which output has the scores, or their kind.
        layout: For such a file, where it is unclear: ``"nchw"`` or ``"nhwc"``.
    """

    engine: Engine
    card: Card

    def __init__(
        self,
        model: ModelLike,
        provider: str = CPU.name,
        threads: int | None = None,
        *,
        color: str | None = None,
        bit_depth: int | None = None,
        max_batch: int | None = None,
        preprocessing: Preprocessing | None = None,
        labels: Sequence[str] | None = None,
        output: str | None = None,
        layout: str | None = None,
    ) -> None:
        runs_on = find_provider(provider)
        check_choice("color", color, (None, "rgb", "bgr"))
        check_bit_depth(bit_depth)
        if threads is not None:
            check_count("threads", threads, MAX_THREADS)
        if max_batch is not None:
            check_count("max_batch", max_batch, MAX_BATCH)
        model = bytes(model) if isinstance(model, bytearray | memoryview) else model
        self.name, self.provider, self._color = model_name(model), provider, color
        self.engine = open_engine(runs_on, model, threads)
        self._bit_depth, session = bit_depth, self.engine.session
        self._adapted: Callable[[Engine, np.ndarray], np.ndarray] | None = None
        card = card_in(session.get_modelmeta().custom_metadata_map, self.name)
        if card and (preprocessing or labels or output or layout):
            raise InputError(f"{self.name} has a model card, which already says all that")
        if card:
            self.card, rule = card, card.preprocessing
            form = input_form(session, rule, self.name, card.input.split("-")[1])
            names = [spec.name for spec in session.get_outputs()]
            if card.known_threshold is not None and names[1:] != [DISTANCE]:
                raise ModelError(f"{self.name}: it lacks the output {DISTANCE!r} of its card")
            if form.dtype != _UINT8:
                self._adapted = lambda engine, pixels: engine.run(form.feed(pixels, rule))
        elif preprocessing:
            foreign = ForeignFile(model, session, preprocessing, labels, output, layout)
            self.card, rule, form = foreign.card, foreign.card.preprocessing, foreign.form
            self._adapted = partial(_run_foreign, foreign)
        else:
            raise ModelError(
                f"{self.name}: it has no model card. Pass its preprocessing (--size, --mean and "
                "--std), or give it a card with `edgecnn export`."
            )
        self._form, self._shape, self._one = form, rule.shape, (1, *rule.shape)
        # ONNX Runtime keeps the memory of the largest batch it has seen.
        self.max_batch = form.batch or max_batch or rule.batch
        self._start(runs_on)
        # Another process may have another working folder.
        kept = model if isinstance(model, bytes) else os.path.abspath(model)  # noqa: PTH100
        options: dict[str, Any] = {"color": color, "bit_depth": bit_depth, "max_batch": max_batch}
        options |= {"preprocessing": preprocessing, "labels": labels}
        self._again = partial(
            Predictor, kept, provider, threads, output=output, layout=layout, **options
        )
        _ALIVE.add(self)

    def _start(self, provider: Provider) -> None:
        if self.card.precision in provider.refuses:
            raise ProviderError(
                f"{self.name}: the {provider.name} provider has no {self.card.precision} "
                f"convolution. Use an {provider.fast_precision} file, from "
                f"`edgecnn export --provider {provider.name}`."
            )
        self.engine.full_batch = self.max_batch
        if provider is not CPU:  # fail now, not at the first picture
            self.run(np.zeros((1, *self._shape), np.uint8))

    def predict(self, image: ImageLike, *, color: str | None = None) -> Result:
        """Classify one picture of any size: a path, bytes, open file, PIL image or uint8 array."""
        return self._results(self.preprocess(image, color=color)[None])[0]

    def predict_batch(
        self, images: Iterable[ImageLike], *, color: str | None = None
    ) -> list[Result]:
        """Classify many pictures, decoding in parallel. The results are in the same order."""
        return list(self.predict_stream(images, color=color))

    @overload
    def predict_stream(
        self, images: Iterable[ImageLike], *, color: str | None = None
    ) -> Iterator[Result]: ...

    @overload
    def predict_stream(
        self, images: Iterable[ImageLike], *, color: str | None = None, yield_errors: Literal[True]
    ) -> Iterator[Result | ImageError]: ...

    def predict_stream(
        self, images: Iterable[ImageLike], *, color: str | None = None, yield_errors: bool = False
    ) -> Iterator[Result | ImageError]:
        """`predict_batch`, lazily and in bounded memory, for a source that may never end.

        With `yield_errors`, a picture that cannot be read gives its `ImageError` in its place.
        """
        from .stream import prepared_chunks  # its thread pool takes 10 ms to import

        is_one = isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] <= 4
        if is_one or isinstance(images, str | bytes) or not isinstance(images, Iterable):
            raise ImageError("expected a list of images; for one image, use predict")
        prepare, workers = (
            partial(self.preprocess, color=color),
            min(usable_cores(), _MOST_DECODERS),
        )
        for chunk in prepared_chunks(images, prepare, self.max_batch, workers):
            good = [item for item in chunk if isinstance(item, np.ndarray)]
            results = iter(self._results(np.array(good)) if good else ())
            for item in chunk:
                if isinstance(item, ImageError) and not yield_errors:
                    raise item
                yield item if isinstance(item, ImageError) else next(results)

    def preprocess(self, image: ImageLike, *, color: str | None = None) -> np.ndarray:
        """The uint8 ``[height, width, channels]`` pixels that the model sees for `image`."""
        return preprocess(image, self.card.preprocessing, color or self._color, self._bit_depth)

    def run(self, pixels: np.ndarray) -> np.ndarray:
        """The bare model: a uint8 ``[batch, height, width, channels]`` array to float32 outputs."""
        # One image skips the other checks, which take a tiny model a thirtieth of its time.
        if (
            type(pixels) is not np.ndarray
            or pixels.dtype is not _UINT8
            or pixels.shape != self._one
        ):
            is_uint8 = getattr(pixels, "dtype", None) == _UINT8
            if not is_uint8 or pixels.shape[1:] != self._shape or not len(pixels):
                raise self._wrong_pixels(pixels)
            if len(pixels) > self.max_batch:
                starts = range(0, len(pixels), self.max_batch)
                return np.concatenate([self.run(pixels[i : i + self.max_batch]) for i in starts])
        try:
            return self._adapted(self.engine, pixels) if self._adapted else self.engine.run(pixels)
        except EdgeCNNError:
            raise
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise self._failure(error) from error

    def self_check(self) -> SelfCheck:
        """Check, with no data, that this machine gets the answer that the file got at export."""
        probe = self.card.probe
        if probe and self.provider == OPENVINO.name:
            metadata = self.engine.session.get_modelmeta().custom_metadata_map
            probe = replace(probe, tolerance=probe.tolerance + probe_gap(metadata, self.name))
        return check_probe(probe, self._probe_output(), self.name)

    def _probe_output(self) -> np.ndarray:
        return self.run(probe_pixels(self.card.preprocessing)).ravel()

    def _results(self, pixels: np.ndarray) -> list[Result]:
        known: Iterable[bool | None] = repeat(None)
        if self.card.known_threshold is None:
            outputs = self.run(pixels).reshape(len(pixels), -1)
        else:
            outputs, distances = self._run_with_distances(pixels)
            known = (distances <= self.card.known_threshold).tolist()
        self.card.check_outputs(outputs.shape[1], self.name)
        if not np.isfinite(outputs).all():
            raise ModelError(f"{self.name}: the model's output holds NaN or infinity")
        rows, labels = to_probabilities(outputs, self.card.output), self.card.labels
        return list(map(Result, rows, repeat(labels), rows.argmax(1).tolist(), known))

    def _run_with_distances(self, pixels: np.ndarray) -> list[np.ndarray]:
        feed = self._form.feed(pixels, self.card.preprocessing)
        try:
            return self.engine.run_all(feed)
        except EdgeCNNError:
            raise
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> ModelError:
        return ModelError(f"{self.name}: it failed to run ({first_line(error)})")

    def _wrong_pixels(self, pixels: object) -> ImageError:
        got = type(pixels).__name__
        if isinstance(pixels, np.ndarray):
            got = f"{pixels.dtype} {list(pixels.shape)}"
        return ImageError(
            f"run takes a uint8 array of shape [batch, {', '.join(map(str, self._shape))}]; "
            f"got {got}. predict takes pictures of any size."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self._again, ()


def _run_foreign(file: ForeignFile, engine: Engine, pixels: np.ndarray) -> np.ndarray:
    batch = engine.full_batch if engine.has_fixed_shapes and len(pixels) > 1 else None
    return file.run(pixels, engine.outputs, batch)


class _Forked:
    """Stands in for an engine after a fork, which its threads did not survive, and reopens it."""

    def __init__(self, predictor: Predictor) -> None:
        # Freeing the old engine would wait for those threads for ever.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(predictor.engine))
        self._predictor, self._lock = predictor, threading.Lock()

    def __getattr__(self, name: str) -> Any:
        predictor = self._predictor
        with self._lock:
            if isinstance(predictor.engine, _Forked):
                fresh = predictor._again()
                if fresh.card != predictor.card:
                    raise ModelError(f"{predictor.name}: the file has changed since it was opened")
                predictor.engine = fresh.engine
        return getattr(predictor.engine, name)


def _after_fork() -> None:
    for predictor in _ALIVE:
        predictor.engine = _Forked(predictor)  # type: ignore[assignment]


_ALIVE: weakref.WeakSet[Predictor] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
