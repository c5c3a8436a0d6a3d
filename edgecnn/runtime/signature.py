"""How a session takes its images, checked against the card."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .card import Card
from .errors import ModelError
from .preprocess import normalize


def input_adapter(session: Any, card: Card, name: str) -> Callable[[np.ndarray], np.ndarray] | None:
    """What turns a uint8 NHWC batch into the session's input, or None if it takes that as it is."""
    rule, inputs = card.preprocessing, session.get_inputs()
    planar = rule.channels, rule.height, rule.width

    def takes(element: str, shape: tuple[int, ...]) -> bool:
        if [(spec.type, len(spec.shape)) for spec in inputs] != [(f"tensor({element})", 4)]:
            return False
        pairs = zip(inputs[0].shape[1:], shape, strict=True)
        return all(found == wanted for found, wanted in pairs if isinstance(found, int))

    if takes("uint8", rule.shape):
        return None
    if takes("float", planar) != takes("float", rule.shape):
        if takes("float", planar):
            return lambda pixels: normalize(pixels, rule)
        return lambda pixels: np.ascontiguousarray(normalize(pixels, rule).transpose(0, 2, 3, 1))
    found = ", ".join(f"{spec.type} {spec.shape}" for spec in inputs)
    raise ModelError(
        f"{name}: its input ({found}) does not fit images of {rule.height} x {rule.width} with "
        f"{rule.channels} channels"
    )


def fixed_batch(session: Any, name: str) -> int | None:
    """1 if the model takes one image at a time, None if it takes any number."""
    batch = session.get_inputs()[0].shape[0]
    if isinstance(batch, int) and batch != 1:
        raise ModelError(f"{name}: its batch is fixed at {batch}; `edgecnn export` can free it")
    return 1 if batch == 1 else None


def output_kind(output: np.ndarray, name: str) -> str:
    """Logits or probabilities, from one image's output. Logits do not add up to 1 by chance."""
    if len(output) == 1:
        raise ModelError(f"{name}: say what its one output is, with output='sigmoid' or 'logits'")
    return "probabilities" if output.min() >= 0 and abs(output.sum() - 1) < 1e-3 else "logits"
