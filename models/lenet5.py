"""LeNet-5 (LeCun, Bottou, Bengio and Haffner, 1998), in its usual modern form."""

from collections import OrderedDict

from torch import nn

PREPROCESSING = {"size": 28, "mean": [0.1307], "std": [0.3081]}
PRETRAINED = {"lenet5": "lenet5.safetensors"}
TRAINING = {
    "mode": "scratch",
    "epochs": 12,
    "lr": 0.008,
    "weight_decay": 0.2,
    "shift": 0.04,
    "folded_norm": True,
}

ACTIVATIONS = {"relu": nn.ReLU, "leaky-relu": nn.LeakyReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}
POOLINGS = {"average": nn.AvgPool2d, "max": nn.MaxPool2d}


def lenet5(
    classes: int = 10,
    shape: tuple[int, int, int] = (1, 28, 28),
    activation: str = "relu",
    pooling: str = "average",
    dropout: float = 0.0,
) -> nn.Module:
    """44,426 parameters with the defaults."""
    if activation not in ACTIVATIONS or pooling not in POOLINGS:
        raise ValueError(f"activations are {list(ACTIVATIONS)}, and poolings {list(POOLINGS)}")
    channels, *sides = shape
    if min(sides) < 16:
        raise ValueError("LeNet-5 needs images of at least 16 px")
    height, width = (((side - 4) // 2 - 4) // 2 for side in sides)
    act, pool = ACTIVATIONS[activation], POOLINGS[pooling]
    layers = OrderedDict(
        conv1=nn.Conv2d(channels, 6, 5),  # 6 x 24 x 24
        act1=act(),
        pool1=pool(2),
        conv2=nn.Conv2d(6, 16, 5),  # 16 x 8 x 8
        act2=act(),
        pool2=pool(2),
        flatten=nn.Flatten(),
        dense1=nn.Linear(16 * height * width, 120),
        act3=act(),
        dropout=nn.Dropout(dropout),
        dense2=nn.Linear(120, 84),
        act4=act(),
        output=nn.Linear(84, classes),
    )
    return nn.Sequential(layers)
