"""Optional dependencies, checked without importing them."""

import sys
from importlib.util import find_spec

from ..runtime.errors import RequirementError, missing_extra

_EXPORT = ("torch", "onnx", "onnx_ir", "onnxscript", "safetensors", "huggingface_hub", "scipy")


def has_export() -> bool:
    """Whether the `export` extra is installed."""
    return all(find_spec(name) for name in _EXPORT)


def require_export() -> None:
    """Raise `RequirementError`, with the install line, unless the `export` extra is there."""
    if not has_export():
        extra = "export" if find_spec("onnxruntime") else "cpu,export"
        raise missing_extra("The export extra (PyTorch and ONNX)", extra)
    if sys.hexversion < 0x030B0000:
        raise RequirementError("Training and export need Python 3.11 or later.")
