"""Optional dependencies, checked without importing them."""

import sys
from importlib.util import find_spec

from ..runtime.errors import RequirementError, missing_extra

OLDEST_FOR_EXPORT = "1.20"  # of ONNX Runtime, whose quantizer changed much before that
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


def require_quantizer() -> None:
    """Raise `RequirementError` if this ONNX Runtime is too old to make int8 files."""
    from ..runtime.session import ort

    if _numbers(ort.__version__) < _numbers(OLDEST_FOR_EXPORT):
        raise RequirementError(
            f"Export needs ONNX Runtime {OLDEST_FOR_EXPORT} or later; this is {ort.__version__}."
        )


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2]]
