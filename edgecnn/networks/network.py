"""A PyTorch module with its card."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from ..data.hashes import TrainingImages
from ..runtime.card import Card
from ..runtime.errors import ModelError, first_line
from ..runtime.preprocess import normalize


@dataclass(frozen=True)
class Network:
    """`trained_on` is empty unless it came from a checkpoint of ours. `notes` are for the user."""

    module: nn.Module
    card: Card
    trained_on: TrainingImages
    notes: Sequence[str] = ()

    def run(self, pixels: np.ndarray) -> np.ndarray:
        """The outputs for a uint8 NHWC batch, as ``[batch, outputs]``."""
        batch = torch.from_numpy(normalize(pixels, self.card.preprocessing))
        with evaluating(self.module), torch.no_grad():
            return scores(self.module, batch, self.card).numpy()


def call(module: nn.Module, batch: torch.Tensor, card: Card) -> Any:
    """Whatever `module` returns, or a `ModelError` if it cannot take this input."""
    try:
        return module(batch)
    except Exception as error:  # the user's own code
        raise ModelError(
            f"{card.source.name}: it fails on an input of shape {list(batch.shape)} "
            f"({first_line(error)}). Check --size, and that --mean has one value for each channel."
        ) from error


def scores(module: nn.Module, batch: torch.Tensor, card: Card) -> torch.Tensor:
    """``[batch, outputs]`` from a module with one output, which has to fit the card's labels."""
    outputs = call(module, batch, card).reshape(len(batch), -1)
    card.check_outputs(outputs.shape[1], card.source.name)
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
