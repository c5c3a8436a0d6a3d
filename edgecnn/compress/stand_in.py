"""A cut network or a student, as a source that `export` and `validate` take."""

import copy
from dataclasses import replace
from typing import Any

import torch

from ..data.hashes import TrainingImages
from ..networks.load import stamped
from ..networks.network import Network
from ..runtime.card import Card


def stand_in(module: Any, card: Card, original: Card, trained_on: TrainingImages) -> Network:
    """A copy of `module`. Its `card` comes to name the `original`, if that has any weights."""
    rule = original.preprocessing
    if sha256 := original.source.sha256:
        sides = rule.height, rule.width, rule.shorter_side or 0
        card = replace(card, source=replace(card.source, original=sha256, original_sides=sides))
    # Traced with channels last, global pooling turns into slow index arithmetic.
    module = copy.deepcopy(module).to("cpu", memory_format=torch.contiguous_format).eval()
    return Network(module, stamped(card, module), trained_on)
