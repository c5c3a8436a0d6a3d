"""Whether CUDA can work in this process, and if not, the cause and the remedy."""

from __future__ import annotations

import contextlib
import ctypes
import io
import sys

from .errors import ProviderError
from .providers import CUDA
from .session import ort


def gpu_name() -> str:
    """The first GPU's name, from the NVIDIA driver. Raises `ProviderError` if there is none."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise ProviderError(
            "CUDA is unavailable: no NVIDIA driver is installed. Install one (in a container, "
            "start it with --gpus all), or use the cpu provider."
        ) from error
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    status = driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0)
    if status:
        raise ProviderError(
            f"CUDA is unavailable: the NVIDIA driver finds no usable GPU (error {status}). "
            "Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use the cpu provider."
        )
    driver.cuDeviceGetName(name, len(name), device)
    return name.value.decode()


def require_cuda() -> None:
    """Load CUDA's libraries, or raise `ProviderError` if the wheel or the GPU is missing."""
    if CUDA.onnxruntime_name not in ort.get_available_providers():
        raise ProviderError(
            "CUDA is unavailable: this ONNX Runtime is a CPU build. Run "
            "`pip uninstall -y onnxruntime onnxruntime-gpu`, then `pip install '.[cuda]'` in "
            "edgecnn's source folder."
        )
    gpu_name()
    # cuDNN from pip is on no search path. Builds without this call use the system's libraries.
    if hasattr(ort, "preload_dlls"):
        with contextlib.redirect_stdout(io.StringIO()):
            ort.preload_dlls()
