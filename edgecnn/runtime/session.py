"""Opening a model in ONNX Runtime, with errors that name the file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .card import Card, card_in
from .errors import ModelError, first_line, missing_extra
from .providers import CPU
from .wire import Contents, read_contents

try:
    import onnxruntime as ort
except ModuleNotFoundError as error:
    raise missing_extra("ONNX Runtime", "cpu") from error

if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
    ort.disable_telemetry_events()  # for an app that started ONNX Runtime before importing us

ModelLike: TypeAlias = "str | os.PathLike[str] | bytes"
MAX_THREADS = 256
MAX_BATCH = 4096


def model_name(model: ModelLike) -> str:
    """What to call `model` in a message."""
    if not isinstance(model, str | bytes | os.PathLike):
        raise ModelError(f"a model is a path or bytes; got a {type(model).__name__}")
    return "the model" if isinstance(model, bytes) else os.fspath(model)


def read_card(model: ModelLike) -> Card | None:
    """The file's card, if it has one, without loading the model."""
    return card_in(model_contents(model).metadata, model_name(model))


def model_size(model: ModelLike) -> int:
    """The bytes that `model` takes, with every other file that its weights are in."""
    if isinstance(model, bytes):
        return len(model)
    others = {
        (Path(model).parent / file).resolve() for file in model_contents(model).external_files
    }
    return sum(map(_own_size, {Path(model).resolve(), *others}))


def _own_size(model: ModelLike) -> int:
    if isinstance(model, bytes):
        return len(model)
    if not Path(model).is_file():
        raise ModelError(f"{model_name(model)}: no such file")
    return Path(model).stat().st_size


def model_contents(model: ModelLike) -> Contents:
    """The metadata of a model that is whole, and whose tensors all lie in its own folder."""
    name, size = model_name(model), _own_size(model)
    try:
        if not 0 < size < 2**31:
            raise ValueError("it is over the format's limit of 2 GB" if size else "it is empty")
        contents = read_contents(model)
    except (ValueError, OSError) as error:
        raise ModelError(f"{name}: not an ONNX model ({first_line(error)})") from error
    # Older versions of ONNX Runtime would read any file that a model names.
    for file in contents.external_files:
        if isinstance(model, bytes) or not _is_beside(file, Path(model)):
            raise ModelError(f"{name}: it points to data outside its folder: {file!r}")
    return contents


def _is_beside(file: str, model: Path) -> bool:
    folders = model.parent.resolve(), model.resolve().parent  # caches link each file separately
    target = Path(os.path.realpath(model.parent / file.replace("\0", "")))
    return "\0" not in file and any(map(target.is_relative_to, folders))


def session_options(threads: int) -> ort.SessionOptions:
    """Options for a quiet session whose threads sleep between runs."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures reach the caller as exceptions
    # Threads still spin between the layers of one run, which is where spinning pays.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def create_session(model: ModelLike, options: ort.SessionOptions, provider: Any) -> Any:
    """A session that does not retry on another provider, at creation or after a failed run."""
    source = model if isinstance(model, bytes) else os.fspath(model)
    session = ort.InferenceSession(source, options, providers=[provider], enable_fallback=False)
    session.disable_fallback()
    return session


def cpu_session(model: ModelLike, threads: int, *, optimize: bool = True) -> Any:
    """Open `model` on the CPU. Without `optimize` it opens sooner, to be described and not run."""
    model_contents(model)
    options = session_options(threads)
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
    try:
        return create_session(model, options, CPU.onnxruntime_name)
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        raise ModelError(
            f"{model_name(model)}: not a model that ONNX Runtime {ort.__version__} can load "
            f"({first_line(error).split(' : ')[-1]})"
        ) from error


def numpy_type(spec: Any) -> np.dtype:
    """The element type of a session's input or output."""
    name = spec.type.removeprefix("tensor(").removesuffix(")")
    return np.dtype("float32" if name == "float" else name)
