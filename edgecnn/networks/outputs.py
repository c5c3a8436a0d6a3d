"""A module's scores: which of its outputs they are, and of what kind."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from ..runtime.card import Card, Preprocessing
from ..runtime.errors import ModelError
from ..runtime.preprocess import normalize
from ..runtime.probe import pattern_pixels
from ..runtime.scores import choose_output, output_kind, split_choice
from .network import call, evaluating, scores

_ONLY = "output"  # the name of a tensor that is returned alone
_PASSING = ("View", "UnsafeView", "ReshapeAlias", "Squeeze", "Unsqueeze", "Clone", "ToCopy")
_ONNX_NAMES = {"Addmm": "Gemm", "Mm": "MatMul", "Convolution": "Conv"}


def with_one_output(module: nn.Module, card: Card, is_ours: bool) -> tuple[nn.Module, str | None]:
    """A module that returns its scores alone, and the kind of them that the user stated, if any.

    One that returns more is changed if it `is_ours`, and otherwise copied.
    """
    rule, name = card.preprocessing, card.source.name
    batch = torch.from_numpy(normalize(pattern_pixels(rule, 2), rule))
    with evaluating(module), torch.no_grad():
        returned = call(module, batch, card)
    found = {
        key: tensor.reshape(len(batch), -1).float().numpy()
        for key, tensor in _tensors(returned)
        if tensor.is_floating_point() and tensor.shape[:1] == batch.shape[:1]
    }
    chosen, kind = split_choice(card.source.choices.get("output"), found)
    chosen = choose_output(found, len(card.labels), chosen, name)
    if not isinstance(returned, torch.Tensor):
        module = module if is_ours else copy.deepcopy(module)
        module.register_forward_hook(partial(_pick, chosen))
    return module, kind


def kind_of_scores(module: nn.Module, card: Card, stated: str | None) -> str:
    """What the card's `output` has to say of a module that has one."""
    rule = card.preprocessing

    def run(pixels: np.ndarray, rule: Preprocessing) -> np.ndarray:
        with torch.no_grad():
            return scores(module, torch.from_numpy(normalize(pixels, rule)), card).numpy()

    def last_operator() -> str:
        batch = torch.from_numpy(normalize(pattern_pixels(rule, 2), rule)).requires_grad_()
        try:
            with torch.enable_grad():
                step: Any = scores(module, batch.clone(), card).grad_fn
        except ModelError:  # it was never meant to have gradients; its values still tell
            return ""
        while step and step.name().startswith(_PASSING):
            step = step.next_functions[0][0]
        name = step.name().partition("Backward")[0] if step else ""
        return _ONNX_NAMES.get(name, name)

    with evaluating(module):
        return output_kind(run, rule, last_operator, stated, card.source.name)


def _tensors(returned: Any, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """Each tensor in what a module returns, by its field, its key or its place."""
    if isinstance(returned, torch.Tensor):
        yield name or _ONLY, returned
        return
    parts: Mapping[Any, Any] = {}
    if isinstance(returned, Mapping):
        parts = returned
    elif isinstance(returned, tuple | list):
        parts = dict(zip(getattr(returned, "_fields", range(len(returned))), returned, strict=True))
    elif dataclasses.is_dataclass(returned):
        parts = vars(returned)
    for key, part in parts.items():
        yield from _tensors(part, f"{name}.{key}" if name else str(key))


def _pick(name: str, module: nn.Module, inputs: Any, returned: Any) -> torch.Tensor:
    return dict(_tensors(returned))[name]
