"""Running a model in OpenVINO, on the processor, and never in ONNX Runtime under its name."""

from __future__ import annotations

import os
import sys
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from . import second_graph
from .cores import usable_cores
from .engine import Calls, Feeds, FixedShapeEngine
from .errors import ProviderError, missing_extra
from .session import ModelLike, model_name

_DEVICE = "CPU"
_CONVERTER = "openvino.tools.ovc"
_SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
    # Left to itself it computes floats in 16 bits, or in 8, which breaks parity.
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    "ENABLE_CPU_PINNING": False,  # an app's other threads, and its other models, need the cores too
}


@cache
def _library() -> Any:
    """OpenVINO without its model converter, which reports home as it is imported."""
    is_first = "openvino" not in sys.modules
    if is_first:
        sys.modules[_CONVERTER] = None  # type: ignore[assignment]  # which makes that import fail
    try:
        library: Any = import_module("openvino")
    except ImportError as error:
        raise ProviderError(str(missing_extra("OpenVINO", "openvino"))) from error
    finally:
        if is_first:
            del sys.modules[_CONVERTER]
    if is_first:
        library.__getattr__ = _converter_on_demand
    return library


def _converter_on_demand(name: str) -> Any:
    """An app that asks for ``openvino.convert_model`` itself still gets it."""
    if name != "convert_model":
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")
    return import_module(_CONVERTER).convert_model


class _Compiled:
    """The model for one set of input shapes, with buffers of its own."""

    def __init__(self, model: ModelLike, threads: int, example: Feeds) -> None:
        core, second = _library().Core(), second_graph.unpack(model)
        try:
            graph = core.read_model(
                second or (model if isinstance(model, bytes) else os.fspath(model))
            )
            graph.reshape({name: list(array.shape) for name, array in example.items()})
            settings = {**_SETTINGS, "INFERENCE_NUM_THREADS": threads}
            compiled = core.compile_model(graph, _DEVICE, settings)
            if (devices := compiled.get_property("EXECUTION_DEVICES")) != [_DEVICE]:
                raise RuntimeError(f"it chose {devices}")
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1][:400]  # the lines before are a stack
            raise ProviderError(
                f"OpenVINO cannot run {model_name(model)} ({cause}). Use the cpu provider."
            ) from error
        self.request = compiled.create_infer_request()
        self._inputs = {name: self.request.get_tensor(name).data for name in example}
        self._outputs = range(len(compiled.outputs))

    def run(self, feeds: Feeds) -> list[np.ndarray]:
        for name, array in feeds.items():
            self._inputs[name][...] = array
        self.request.infer(share_outputs=True)
        return [self.request.get_output_tensor(index).data.copy() for index in self._outputs]


class OpenVinoEngine(FixedShapeEngine):
    def __init__(self, model: ModelLike, threads: int | None) -> None:
        _library()
        super().__init__(model)
        self.threads = threads or usable_cores()

    @staticmethod
    def find_device() -> None:
        if _DEVICE not in _library().Core().available_devices:
            raise ProviderError("OpenVINO does not support this processor. Use the cpu provider.")

    @staticmethod
    def library() -> str:
        return f"OpenVINO {_library().get_version().partition('-')[0]}"

    def prepare(self, example: Feeds) -> _Compiled:
        return _Compiled(self.model, self.threads, example)

    def calls(self, feeds: Feeds) -> Calls:
        compiled = self.prepare(feeds)
        return Calls(lambda: compiled.run(feeds))
