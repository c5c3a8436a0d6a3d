"""How a session takes its images, checked against the card."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .card import Card
from .errors import ModelError
from .layout import channels_come_first
from .preprocess import normalize

_SUM_TOLERANCE = 1e-3  # probabilities computed in fp16 add up to 1 within this


def input_adapter(session: Any, card: Card, name: str) -> Callable[[np.ndarray], np.ndarray] | None:
    """What turns a uint8 NHWC batch into the session's input, or None if it takes that as it is."""
    rule, inputs = card.preprocessing, session.get_inputs()
    if len(inputs) == 1 and len(inputs[0].shape) == 4:
        element, sizes = inputs[0].type, inputs[0].shape[1:]
        if element == "tensor(uint8)" and _fit(sizes, rule.shape):
            return None
        first = True if card.input == "float-nchw" else channels_come_first(sizes, [rule.channels])
        wanted = (rule.channels, rule.height, rule.width) if first else rule.shape
        if element == "tensor(float)" and first is not None and _fit(sizes, wanted):
            return partial(normalize, rule=rule, channels_first=first)
    found = ", ".join(f"{spec.type} {spec.shape}" for spec in inputs)
    raise ModelError(
        f"{name}: its input ({found}) does not fit images of {rule.height} x {rule.width} with "
        f"{rule.channels} channels"
    )


def _fit(sizes: list[object], wanted: tuple[int, ...]) -> bool:
    pairs = zip(sizes, wanted, strict=True)
    return all(size == other for size, other in pairs if isinstance(size, int))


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
    adds_up = abs(output.sum() - 1) < _SUM_TOLERANCE
    return "probabilities" if output.min() >= 0 and adds_up else "logits"
