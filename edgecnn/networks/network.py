"""A PyTorch module with its card."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from ..data.hashes import TrainingImages
from ..runtime.card import Card
from ..runtime.errors import ModelError, first_line
from ..runtime.preprocess import normalize


@dataclass(frozen=True)
class Network:
    """`trained_on` is empty unless it came from a checkpoint of ours."""

    module: nn.Module
    card: Card
    trained_on: TrainingImages

    def run(self, pixels: np.ndarray) -> np.ndarray:
        """The outputs for a uint8 NHWC batch, as ``[batch, outputs]``."""
        batch = torch.from_numpy(normalize(pixels, self.card.preprocessing))
        with evaluating(self.module), torch.no_grad():
            return scores(self.module, batch, self.card).numpy()


def scores(module: nn.Module, batch: torch.Tensor, card: Card) -> torch.Tensor:
    """Call `module`, with a `ModelError` if it is no classifier for this input and these labels."""
    name = card.source.name
    try:
        outputs = module(batch)
    except Exception as error:  # the user's own code
        raise ModelError(
            f"{name}: it fails on an input of shape {list(batch.shape)} ({first_line(error)}). "
            "Check --size, and that --mean has one value for each channel."
        ) from error
    if not isinstance(outputs, torch.Tensor) or outputs.shape[:1] != batch.shape[:1]:
        got = getattr(outputs, "shape", type(outputs).__name__)
        raise ModelError(f"{name}: it must return one [batch, classes] tensor; got {got}")
    outputs = outputs.reshape(len(batch), -1)
    card.check_outputs(outputs.shape[1], name)
    return outputs


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode, after which each submodule gets its own mode back."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training
