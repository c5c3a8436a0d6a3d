"""Optional dependencies, checked without importing them."""

import sys
from importlib.util import find_spec

from ..runtime.errors import RequirementError, missing_extra

_EXPORT = ("torch", "onnx", "onnx_ir", "onnxscript", "safetensors", "huggingface_hub", "scipy")
_EXPORT_PYTHON = 3, 14


def has_export() -> bool:
    """Whether the `export` extra is installed, in a Python that it supports."""
    return sys.version_info >= _EXPORT_PYTHON and all(find_spec(name) for name in _EXPORT)


def require_export() -> None:
    """Raise `RequirementError`, with the install line, unless the `export` extra is there."""
    if sys.version_info < _EXPORT_PYTHON:
        raise RequirementError(
            "Training and export need Python 3.14 or later. In an environment that has it, run in "
            "edgecnn's source folder: pip install '.[cpu,export]'"
        )
    if not has_export():
        extra = "export" if find_spec("onnxruntime") else "cpu,export"
        raise missing_extra("The export extra (PyTorch and ONNX)", extra)
