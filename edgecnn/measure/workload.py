"""Any ONNX file as a call to time: ours through `Predictor.run`, others on generated inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..runtime.cores import usable_cores
from ..runtime.engine import Engine
from ..runtime.errors import EdgeCNNError, ModelError, first_line
from ..runtime.predictor import Predictor
from ..runtime.session import numpy_type, read_card
from ..support.outputs import PathLike
from .target import Target


@dataclass(frozen=True)
class Workload:
    """`call` goes from host memory to host memory; `without_copies` stays on the GPU."""

    call: Callable[[], object]
    engine: Engine
    batch: int
    without_copies: Callable[[], object] | None = None
    predictor: Predictor | None = None

    @property
    def threads(self) -> int:
        """Read this after timing, as the default follows what is fastest."""
        return self.engine.threads_for(self.batch)


def load_workload(file: PathLike, target: Target, shape: Sequence[int] = ()) -> Workload:
    """Load the model and make its input. `shape` fills in a foreign model's open sizes."""
    if read_card(file):
        predictor = target.open(file)
        pixels = _noise((target.batch, *predictor.card.preprocessing.shape), np.dtype(np.uint8))
        engine, call = predictor.engine, partial(predictor.run, pixels)
        return Workload(call, engine, target.batch, engine.replay(target.batch), predictor)
    engine = target.traits.engine(file, target.threads or usable_cores())
    calls = engine.calls(generated_feeds(engine.session, file, target.batch, shape))
    return Workload(partial(_run, file, calls.run), engine, target.batch, calls.without_copies)


def _run(file: PathLike, call: Callable[[], object]) -> None:
    try:
        call()
    except EdgeCNNError:
        raise
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        raise ModelError(f"{file}: it fails on generated input ({first_line(error)})") from error


def generated_feeds(
    session: Any, file: PathLike, batch: int, shape: Sequence[int] = ()
) -> dict[str, np.ndarray]:
    """Noise for each of the session's inputs."""
    return {spec.name: _input_for(spec, file, batch, shape) for spec in session.get_inputs()}


def _input_for(spec: Any, file: PathLike, batch: int, open_sizes: Sequence[int]) -> np.ndarray:
    shape, where = list(spec.shape), f"{file}: input {spec.name!r}"
    if len(shape) > 1 and isinstance(shape[0], int) and shape[0] != batch:
        raise ModelError(f"{where} has a fixed batch of {shape[0]}; pass --batch {shape[0]}")
    if shape and not isinstance(shape[0], int):
        shape[0] = batch
    if not all(isinstance(size, int) for size in shape):
        if len(open_sizes) != len(shape) - 1:
            raise ModelError(f"{where} has open sizes {spec.shape}; pass --shape, as in 3x224x224")
        shape[1:] = open_sizes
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
