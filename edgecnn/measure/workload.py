"""Any ONNX file as a call to time: ours through `Predictor.run`, others on generated inputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..runtime.card import KEY, Card
from ..runtime.cores import usable_cores
from ..runtime.cuda import CudaEngine, CudaGraph, numpy_type
from ..runtime.errors import ModelError, first_line
from ..runtime.predictor import Predictor
from ..runtime.session import PROVIDERS, cpu_session, model_contents
from ..support.files import PathLike


@dataclass(frozen=True)
class Setup:
    """What to time. `shape` fills in a foreign model's open input sizes, after the batch."""

    file: str
    provider: str
    threads: int | None
    batch: int
    has_card: bool
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Workload:
    """`call` goes from host memory to host memory; `without_copies` stays on the GPU."""

    call: Callable[[], object]
    provider: str
    threads: int
    without_copies: Callable[[], object] | None = None
    predictor: Predictor | None = None


def read_card(file: PathLike) -> Card | None:
    """The file's card, if it has one, without loading the model."""
    text = model_contents(file).metadata.get(KEY)
    return None if text is None else Card.from_json(text, str(file))


def load_workload(setup: Setup) -> Workload:
    """Load the model and make its input."""
    if not setup.has_card:
        return _foreign(setup)
    predictor = Predictor(setup.file, setup.provider, setup.threads, max_batch=setup.batch)
    return predictor_workload(predictor, setup.batch)


def predictor_workload(predictor: Predictor, batch: int = 1) -> Workload:
    pixels = _noise((batch, *predictor.card.preprocessing.shape), np.dtype(np.uint8))
    call, engine = partial(predictor.run, pixels), predictor.engine
    if isinstance(engine, CudaEngine):
        return Workload(call, PROVIDERS["cuda"], 1, partial(engine.replay, batch), predictor)
    return Workload(
        call, engine.session.get_providers()[0], engine.threads_for(batch), None, predictor
    )


def _foreign(setup: Setup) -> Workload:
    threads = setup.threads or usable_cores()
    session = cpu_session(setup.file, threads, optimize=setup.provider == "cpu")
    feeds = generated_feeds(session, setup)
    if setup.provider == "cuda":
        graph = CudaGraph(setup.file, session, feeds)
        return Workload(partial(graph.run, feeds), PROVIDERS["cuda"], 1, graph.replay)
    return Workload(partial(_run, setup.file, session, feeds), session.get_providers()[0], threads)


def _run(file: str, session: Any, feeds: dict[str, np.ndarray]) -> None:
    try:
        session.run(None, feeds)
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        raise ModelError(f"{file}: it fails on generated input ({first_line(error)})") from error


def generated_feeds(session: Any, setup: Setup) -> dict[str, np.ndarray]:
    return {spec.name: _input_for(spec, setup) for spec in session.get_inputs()}


def _input_for(spec: Any, setup: Setup) -> np.ndarray:
    shape, where = list(spec.shape), f"{setup.file}: input {spec.name!r}"
    if len(shape) > 1 and isinstance(shape[0], int) and shape[0] != setup.batch:
        raise ModelError(f"{where} has a fixed batch of {shape[0]}; pass --batch {shape[0]}")
    if shape and not isinstance(shape[0], int):
        shape[0] = setup.batch
    if not all(isinstance(size, int) for size in shape):
        if len(setup.shape) != len(shape) - 1:
            raise ModelError(f"{where} has open sizes {spec.shape}; pass --shape, as in 3x224x224")
        shape[1:] = setup.shape
    try:
        return _noise(tuple(shape), numpy_type(spec))
    except TypeError as error:
        raise ModelError(f"{where} is a {spec.type}, which cannot be generated") from error


def _noise(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    # Wider integers are usually indices or masks, for which 1 is always in range.
    if dtype.kind != "f" and dtype != np.uint8:
        return np.ones(shape, dtype)
    return np.asarray(noise / np.float32(255) if dtype.kind == "f" else noise, dtype)
