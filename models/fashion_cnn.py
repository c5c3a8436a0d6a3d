"""Three small convolutions, for 28 px pictures that are harder than digits."""

import math
from collections import OrderedDict

from torch import nn

PREPROCESSING = {"size": 28, "mean": [0.286], "std": [0.353]}
TRAINING = {"epochs": 10, "lr": 0.005, "weight_decay": 0.2, "folded_norm": True}

FILTERS = (64, 32, 32)


def fashion_cnn(
    classes: int = 10, shape: tuple[int, int, int] = (1, 28, 28), dropout: float = 0.1
) -> nn.Module:
    """80,662 parameters with the defaults."""
    channels, height, width = shape
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for number, filters in enumerate(FILTERS, 1):
        layers[f"conv{number}"] = nn.Conv2d(channels, filters, 3, padding=1)
        # ReLU and max pooling commute, and in this order ReLU has a quarter of the work.
        layers[f"pool{number}"] = nn.MaxPool2d(2, ceil_mode=True)  # 28, 14, 7, 4
        layers[f"act{number}"] = nn.ReLU()
        channels, height, width = filters, math.ceil(height / 2), math.ceil(width / 2)
    layers.update(
        flatten=nn.Flatten(),
        dropout=nn.Dropout(dropout),
        dense=nn.Linear(channels * height * width, 100),
        act=nn.ReLU(),
        output=nn.Linear(100, classes),
    )
    return nn.Sequential(layers)
