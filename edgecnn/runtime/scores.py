"""Which of a model's outputs holds the class scores, and what kind of scores they are."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from .card import OUTPUTS, Preprocessing
from .errors import ModelError, some
from .probe import pattern_pixels
from .result import to_probabilities

# Runs a model on a uint8 batch, normalized by the rule, for scores as [images, outputs].
Runner = Callable[[np.ndarray, Preprocessing], np.ndarray]
_ROUNDING = 5e-3  # probabilities computed in fp16 are within this
_BLINDING = 1e-3  # the std for inputs so large that only a squashing function keeps within bounds
_LEAST_SWING = 0.05  # under such inputs; less is an untrained network whose signal has died away
_LINEAR = ("Gemm", "MatMul", "Conv")
_STEPS = {"probabilities": "softmax", "sigmoid": "sigmoid"}


def split_choice(text: str | None, names: Collection[str]) -> tuple[str | None, str | None]:
    """The output and the kind that `text` states, as ``NAME``, ``KIND`` or ``NAME:KIND``."""
    if text is None or (text in names and (len(names) > 1 or text not in OUTPUTS)):
        return text, None
    name, _, kind = text.rpartition(":")
    return (name or None, kind) if kind in OUTPUTS else (text, None)


def choose_output(
    outputs: Mapping[str, np.ndarray], classes: int | None, chosen: str | None, name: str
) -> str:
    """The one with the scores, among the float `outputs`, each as ``[images, values]``."""
    choices = some([f"{key} [{value.shape[1]} values]" for key, value in outputs.items()], 12)
    if not outputs:
        raise ModelError(f"{name}: it must return floats as [batch, classes], and does not")
    if chosen is not None:
        if chosen not in outputs:
            raise ModelError(
                f"{name}: --output takes one of its outputs ({choices}), a kind of scores "
                f"({', '.join(OUTPUTS)}), or both as NAME:KIND; got {chosen!r}"
            )
        return chosen
    fitting = [key for key, value in outputs.items() if value.shape[1] == classes]
    if not fitting and classes == 2:
        fitting = [key for key, value in outputs.items() if value.shape[1] == 1]
    fitting = fitting or list(outputs)
    for key in sorted(fitting, key=lambda key: key != "logits"):
        if key == "logits" or all(_follows(outputs[other], outputs[key]) for other in fitting):
            return key
    raise ModelError(f"{name}: say which output has the scores, with --output. It has {choices}.")


def _follows(other: np.ndarray, scores: np.ndarray) -> bool:
    """Whether `other` says nothing new: it is `scores` again, or their softmax."""
    return other.shape == scores.shape and any(
        np.allclose(other, same, _ROUNDING, _ROUNDING / 100, equal_nan=True)
        for same in (scores, to_probabilities(scores, "logits")[:, -scores.shape[1] :])
    )


def output_kind(
    run: Runner,
    rule: Preprocessing,
    last_operator: Callable[[], str],
    stated: str | None,
    name: str,
) -> str:
    """One of `OUTPUTS`, from the values and the ONNX name of the last operator that computes any.

    A kind that is `stated` is checked against both.
    """
    values = run(pattern_pixels(rule, 2), rule)
    operator = "" if values.min() < 0 else last_operator().removeprefix("QLinear")
    found = {"Softmax": "probabilities", "Sigmoid": "sigmoid"}.get(operator)
    if values.min() >= 0 and not found and operator not in _LINEAR:
        blinding = replace(rule, mean=(0.5,) * rule.channels, std=(_BLINDING,) * rule.channels)
        values = np.vstack([run(pattern_pixels(rule), each) for each in (rule, blinding)])
        values = values[np.isfinite(values).all(1)] if np.isfinite(values[0]).all() else values
        found = "probabilities" if _are_shares(values) else None
    is_single = values.shape[1] == 1
    is_squashed = values.min() >= 0 and values.max() <= 1 + _ROUNDING
    could_be_either = is_squashed and operator not in _LINEAR and np.ptp(values) > _LEAST_SWING
    if could_be_either and not (found or stated):
        raise ModelError(
            f"{name}: its outputs stay between 0 and 1, and do not add up to 1. Say what they are, "
            "with --output sigmoid or --output logits."
        )
    kind = stated or found or "logits"
    kind = "multi-label" if kind == "sigmoid" and not is_single else kind
    if is_single and kind not in ("logits", "sigmoid"):
        raise ModelError(f"{name}: one output can be logits or a sigmoid, and not {kind}")
    if kind.endswith("logits") and found:
        raise ModelError(f"{name}: its outputs are no {kind}: they are from a {_STEPS[found]}")
    if kind != found and not kind.endswith("logits") and not is_squashed:
        raise ModelError(
            f"{name}: its outputs run from {values.min():.3g} to {values.max():.3g}, so they are "
            "logits. If each class needs its own sigmoid, pass --output multi-label-logits."
        )
    return kind


def _are_shares(values: np.ndarray) -> bool:
    """Whether every row adds up to 1, or to some other whole, such as 100."""
    totals = values.sum(1)
    whole = float(totals.mean())
    if values.shape[1] == 1 or values.min() < 0 or not np.ptp(totals) < _ROUNDING * whole:
        return False
    return abs(whole - 1) < _ROUNDING or np.ptp(values, axis=0).max() > _LEAST_SWING * whole
