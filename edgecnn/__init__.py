"""Take a PyTorch CNN to a small device as one verified ONNX file.

Every name loads on first use, so ``from edgecnn import Predictor`` never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .runtime.errors import (
    CheckError,
    DataError,
    EdgeCNNError,
    ImageError,
    InputError,
    ModelError,
    ProviderError,
    RequirementError,
)

if TYPE_CHECKING:
    from .api.bench import bench
    from .api.doctor import doctor
    from .api.export import export
    from .api.fit import fit
    from .api.inspect import inspect
    from .api.optimize import optimize
    from .api.package import package
    from .api.predict import predict
    from .api.report import report
    from .api.train import train
    from .api.validate import validate
    from .runtime.card import Preprocessing
    from .runtime.predictor import Predictor
    from .runtime.result import Result

__all__ = [
    "CheckError",
    "DataError",
    "EdgeCNNError",
    "ImageError",
    "InputError",
    "ModelError",
    "Predictor",
    "Preprocessing",
    "ProviderError",
    "RequirementError",
    "Result",
    "bench",
    "doctor",
    "export",
    "fit",
    "inspect",
    "optimize",
    "package",
    "predict",
    "report",
    "train",
    "validate",
]

_CLASSES = {"Predictor": "predictor", "Preprocessing": "card", "Result": "result"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'edgecnn' has no attribute {name!r}")
    if name in ("export", "fit", "inspect", "optimize", "report", "train"):
        import_module(".support.extras", __name__).require_export()
    module = f".runtime.{_CLASSES[name]}" if name in _CLASSES else f".api.{name}"
    return getattr(import_module(module, __name__), name)
