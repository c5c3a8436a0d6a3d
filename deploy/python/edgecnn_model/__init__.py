"""An image classifier: ``load().predict("photo.jpg").label``."""

from pathlib import Path
from typing import Any

from .runtime.predictor import Predictor


def load(provider: str = "cpu", threads: int | None = None, **options: Any) -> Predictor:
    """A predictor for the packaged model."""
    return Predictor(Path(__file__).with_name("model.onnx"), provider, threads, **options)
