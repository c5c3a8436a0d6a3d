"""Dense layers only: the baseline that shows what convolutions buy."""

import math

from torch import nn

PREPROCESSING = {"size": 28, "mean": [0.1307], "std": [0.3081]}
TRAINING = {"epochs": 15, "lr": 0.003, "weight_decay": 0.1, "shift": 0.04}


def mlp(
    classes: int = 10, shape: tuple[int, int, int] = (1, 28, 28), dropout: float = 0.0
) -> nn.Module:
    """235,146 parameters with the defaults."""
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(shape), 256),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(256, 128),
        nn.ReLU(),
        nn.Linear(128, classes),
    )
