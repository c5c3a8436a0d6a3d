"""The places where a model can run. A new one is a row here, and a file with its engine."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from .errors import check_choice

if TYPE_CHECKING:
    from .engine import Engine


@dataclass(frozen=True)
class Provider:
    """One row of the table.

    Attributes:
        name: What users call it, which also names its engine's file.
        engine_name: The class in that file.
        onnxruntime_name: What ONNX Runtime calls it. Empty for an engine that is called directly.
        fast_precision: The precision that `export` makes for it, besides fp32.
        refuses: The precisions that it has no kernels for.
        is_gpu: Whether it runs on a device of its own.
    """

    name: str
    engine_name: str
    onnxruntime_name: str
    fast_precision: str
    refuses: tuple[str, ...] = ()
    is_gpu: bool = False

    @property
    def precisions(self) -> tuple[str, ...]:
        """Those that are worth timing on it."""
        return "fp32", self.fast_precision

    @property
    def engine(self) -> type[Engine]:
        """Imported on first use, so that an app loads only what it runs on."""
        return getattr(import_module(f".{self.name}", __package__), self.engine_name)


CPU = Provider("cpu", "CpuEngine", "CPUExecutionProvider", "int8")
CUDA = Provider("cuda", "CudaEngine", "CUDAExecutionProvider", "fp16", ("int8",), is_gpu=True)
# ONNX Runtime's own plugin for OpenVINO finds no device on some processors.
OPENVINO = Provider("openvino", "OpenVinoEngine", "", "int8")
PROVIDERS = {provider.name: provider for provider in (CPU, CUDA, OPENVINO)}


def find_provider(name: str) -> Provider:
    """The row called `name`, or an `InputError` that lists the names."""
    check_choice("provider", name, tuple(PROVIDERS))
    return PROVIDERS[name]
