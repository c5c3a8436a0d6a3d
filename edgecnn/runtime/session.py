"""Opening a model in ONNX Runtime, with errors that name the file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, TypeAlias

from .errors import ModelError, first_line, missing_extra

try:
    import onnxruntime as ort
except ModuleNotFoundError as error:
    raise missing_extra("ONNX Runtime", "cpu") from error

if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
    ort.disable_telemetry_events()  # for an app that started ONNX Runtime before importing us

ModelLike: TypeAlias = "str | os.PathLike[str] | bytes"
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
MAX_THREADS = 256
MAX_BATCH = 4096


def model_name(model: ModelLike) -> str:
    """What to call `model` in a message."""
    return "the model" if isinstance(model, bytes) else os.fspath(model)


def model_size(model: ModelLike) -> int:
    """The size of `model` in bytes."""
    if isinstance(model, bytes):
        return len(model)
    if not Path(model).is_file():
        raise ModelError(f"{model_name(model)}: no such file")
    return Path(model).stat().st_size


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
    model_size(model)
    options = session_options(threads)
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
    try:
        return create_session(model, options, PROVIDERS["cpu"])
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        raise ModelError(
            f"{model_name(model)}: not a model that ONNX Runtime {ort.__version__} can load "
            f"({first_line(error).split(' : ')[-1]})"
        ) from error
