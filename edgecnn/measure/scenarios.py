"""A predictor at its real work: from image files, and at a camera's pace."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..runtime.errors import ImageError
from ..runtime.predictor import Predictor
from ..runtime.preprocess import decode_for, resize
from .latency import Latency

_FEWEST_FRAMES = 10  # for a median that means something at the slowest rates


@dataclass(frozen=True)
class Stages:
    """Median milliseconds for one image, and the rate of `predict_batch` over all of them."""

    images: int
    decode_ms: float
    resize_ms: float
    inference_ms: float
    images_per_second: float


@dataclass(frozen=True)
class Paced:
    """`cpu_percent` is of one core. `late` counts calls that overran their frame."""

    rate: float
    latency: Latency
    cpu_percent: float
    late: int


def measure_stages(predictor: Predictor, paths: Sequence[str]) -> Stages:
    rule, marks = predictor.card.preprocessing, []
    pixels = np.zeros(rule.shape, np.uint8)
    predictor.run(pixels[None])
    decode_for(paths[0], rule)
    for path in paths:
        start = time.perf_counter()
        decoded, read = decode_for(path, rule), time.perf_counter()
        with suppress(ImageError):  # a digit model refuses a blank frame, which takes its time too
            pixels = resize(decoded, rule)
        resized = time.perf_counter()
        predictor.run(pixels[None])
        marks.append((start, read, resized, time.perf_counter()))
    start = time.perf_counter()
    list(predictor.predict_stream(paths, yield_errors=True))
    rate = len(paths) / (time.perf_counter() - start)
    decode_ms, resize_ms, inference_ms = map(float, 1e3 * np.median(np.diff(marks), 0))
    return Stages(len(paths), decode_ms, resize_ms, inference_ms, rate)


def measure_paced(call: Callable[[], object], rate: float, seconds: float) -> Paced:
    """Call `rate` times a second, sleeping in between, for `seconds` or ten frames."""
    durations, start, cpu = [], time.perf_counter(), time.process_time()
    for frame in range(1, max(_FEWEST_FRAMES, round(rate * seconds)) + 1):
        before = time.perf_counter()
        call()
        durations.append(time.perf_counter() - before)
        time.sleep(max(0, start + frame / rate - time.perf_counter()))
    share = (time.process_time() - cpu) / (time.perf_counter() - start)
    late = len([duration for duration in durations if duration > 1 / rate])
    return Paced(rate, Latency.of(np.array(durations)), 100 * share, late)
