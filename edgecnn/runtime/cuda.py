"""Running a model on the CUDA provider, and never on the CPU under its name."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .cuda_setup import gpu_name, require_cuda
from .engine import Calls, Feeds, FixedShapeEngine
from .errors import ProviderError, first_line
from .providers import CUDA
from .session import (
    ModelLike,
    create_session,
    model_name,
    numpy_type,
    ort,
    session_options,
)


def cuda_session(model: ModelLike, sizes: Mapping[str, int]) -> Any:
    """A graph-capturing session with every node on the GPU, for fixed values of the named sizes.

    Fixing the sizes folds away shape arithmetic, which ONNX Runtime would place on the CPU.
    """
    require_cuda()
    options = session_options(1)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    for name, size in sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    settings = {"enable_cuda_graph": "1", "cudnn_conv_algo_search": "EXHAUSTIVE"}
    # TF32 keeps 10 bits of each fp32 product, which breaks parity. 1.17 has no option for it.
    if ort.__version__.startswith("1.17."):
        os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    else:
        settings["use_tf32"] = "0"
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            session = create_session(model, options, (CUDA.onnxruntime_name, settings))
        if session.get_providers()[0] != CUDA.onnxruntime_name:
            raise RuntimeError("the provider did not start")
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        raise ProviderError(
            f"CUDA cannot run all of {model_name(model)} ({first_line(error)}). "
            "Run `edgecnn doctor` to check the CUDA libraries, or use the cpu provider."
        ) from error
    return session


class CudaGraph:
    """One set of input shapes, captured once and replayed.

    A replay reads and writes the addresses it was captured with, so the buffers are allocated
    once and updated in place, and there must be one caller at a time.
    """

    device = CUDA.name

    def __init__(self, model: ModelLike, described: Any, example: Feeds) -> None:
        sizes = {
            name: size
            for spec in described.get_inputs()
            for name, size in zip(spec.shape, example[spec.name].shape, strict=True)
            if isinstance(name, str)
        }
        self._session = cuda_session(model, sizes)
        self._binding = self._session.io_binding()
        self._inputs = {name: self._to_device(array) for name, array in example.items()}
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)
        self._outputs = []
        for spec in self._session.get_outputs():
            shape = [sizes.get(size, size) for size in spec.shape]
            if not all(isinstance(size, int) for size in shape):
                raise ProviderError(
                    f"{model_name(model)}: CUDA graphs need the shape of output {spec.name!r}, "
                    "which depends on the data. Use the cpu provider."
                )
            self._outputs.append(self._to_device(np.zeros(shape, numpy_type(spec))))
            self._binding.bind_ortvalue_output(spec.name, self._outputs[-1])

    def _to_device(self, array: np.ndarray) -> Any:
        return ort.OrtValue.ortvalue_from_numpy(array.copy(), self.device, 0)

    def replay(self) -> None:
        """Run on the inputs already on the GPU, and wait for the end. Copies nothing."""
        self._session.run_with_iobinding(self._binding)
        self._binding.synchronize_outputs()

    def run(self, feeds: Feeds) -> list[np.ndarray]:
        """Copy the inputs in, run, and copy the outputs back."""
        for name, array in feeds.items():
            self._inputs[name].update_inplace(np.ascontiguousarray(array))
        self._binding.synchronize_inputs()
        self.replay()
        return [value.numpy().copy() for value in self._outputs]


class CudaEngine(FixedShapeEngine):
    def __init__(self, model: ModelLike, threads: int | None) -> None:
        require_cuda()
        super().__init__(model)

    @staticmethod
    def find_device() -> str:
        require_cuda()
        return gpu_name()

    def prepare(self, example: Feeds) -> CudaGraph:
        return CudaGraph(self.model, self.session, example)

    def calls(self, feeds: Feeds) -> Calls:
        graph = self.prepare(feeds)
        return Calls(partial(graph.run, feeds), graph.replay)

    def replay(self, batch: int) -> Callable[[], None]:
        def call() -> None:
            with self.lock:
                self.prepared[batch].replay()

        return call
