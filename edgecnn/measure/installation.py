"""What is installed, and whether each provider works. Loads even without ONNX Runtime."""

from __future__ import annotations

import os
import platform
import sys
from dataclasses import dataclass
from importlib import metadata

from ..runtime.cores import usable_cores
from ..runtime.errors import EdgeCNNError, first_line
from ..runtime.providers import CPU, PROVIDERS
from ..support.zoo import LENET5_FILE
from .machine import processor

_PACKAGES = (
    *("edgecnn", "numpy", "pillow", "openvino"),
    *("torch", "onnx", "onnxscript", "timm", "torchvision"),
)
_NOT_RUNTIMES = ("onnxruntime-extensions", "onnxruntime-genai", "onnxruntime-tools")
_CUDA_PACKAGES = ("nvidia-cuda-runtime", "nvidia-cublas", "nvidia-cudnn")


@dataclass(frozen=True)
class Diagnosis:
    """`problems` lists what is broken. A machine without a GPU has none for that."""

    python: str
    packages: dict[str, str]
    runtime_wheels: dict[str, str]
    providers: dict[str, str]
    cuda_libraries: dict[str, str]
    processor: str
    features: tuple[str, ...]
    usable_cores: int
    telemetry_off: bool
    problems: tuple[str, ...]


def diagnose() -> Diagnosis:
    installed = {
        str(package.name).lower().replace("_", "-"): package.version
        for package in metadata.distributions()
    }
    wheels = {
        name: version
        for name, version in installed.items()
        if name.startswith("onnxruntime") and not name.startswith(_NOT_RUNTIMES)
    }
    providers = {name: _try(name) for name in PROVIDERS}
    problems = [] if providers[CPU.name] == "works" else [providers[CPU.name]]
    if len(wheels) > 1:
        problems.append(
            f"{' and '.join(sorted(wheels))} overwrite each other. Run "
            f"`pip uninstall -y {' '.join(sorted(wheels))}`, then install one of them."
        )
    if "1.21.0" in wheels.values() and platform.machine() == "aarch64":
        problems.append("ONNX Runtime 1.21.0 crashes on a Raspberry Pi 4. Install another version.")
    name, features = processor()
    return Diagnosis(
        python=platform.python_version(),
        packages={name: installed[name] for name in _PACKAGES if name in installed},
        runtime_wheels=wheels,
        providers=providers,
        cuda_libraries=_cuda_libraries(installed),
        processor=name,
        features=features,
        usable_cores=usable_cores(),
        telemetry_off=os.environ.get("ORT_DISABLE_TELEMETRY") == "1",
        problems=tuple(problems),
    )


def _try(provider: str) -> str:
    try:
        from ..runtime.predictor import Predictor

        passed = Predictor(LENET5_FILE, provider).self_check().passed
    except EdgeCNNError as error:
        return str(error)
    except Exception as error:  # a half-removed wheel can fail in any way
        return f"ONNX Runtime is damaged ({first_line(error)}). Uninstall and install it again."
    return "works" if passed else "it runs the bundled model, but gets a wrong answer"


def _cuda_libraries(installed: dict[str, str]) -> dict[str, str]:
    """Those from pip, those on the system's search path, and the CUDA that ONNX Runtime wants."""
    from ctypes.util import find_library

    found = {
        name: version for name, version in installed.items() if name.startswith(_CUDA_PACKAGES)
    }
    for name in ("cuda", "cudart", "cublas", "cudnn"):
        if library := find_library(name):
            found[f"system {name}"] = library
    if version := getattr(sys.modules.get("onnxruntime"), "cuda_version", None):
        found["ONNX Runtime needs CUDA"] = version
    return found
