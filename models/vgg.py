"""VGG16 and VGG19 (Simonyan and Zisserman, 2015), with torchvision's parameter names."""

import torch
from torch import nn

PREPROCESSING = {
    "size": 224,
    "resize": 256,
    "mean": [0.485, 0.456, 0.406],
    "std": [0.229, 0.224, 0.225],
}
PRETRAINED = {"vgg16": "hf:timm/vgg16.tv_in1k", "vgg19": "hf:timm/vgg19.tv_in1k"}
# timm has other names for the dense layers, and stores the first two as convolutions.
RENAMES = {
    "pre_logits.fc1": "classifier.0",
    "pre_logits.fc2": "classifier.3",
    "head.fc": "classifier.6",
}
# The bilinear features are many and each says little, so they need a close fit, with no dropout.
# They can fit any labels. SGD and heavy smoothing lead to the fit with the smallest weights, and
# faint features are only half evened out. Together that gained 0.8 points in cross-validation.
TRAINING = {
    "mode": "frozen",
    "options": {"head": "bilinear"},
    "optimizer": "sgd",
    "lr": 0.012,
    "dropout": 0.0,
    "smoothing": 0.2,
    "standardization": 0.5,
}

WIDTHS = (64, 128, 256, 512, 512)
HEADS = ("dense", "pooled", "bilinear")
GROUP = 16  # channels that are paired with each other; all 512 did little better on flowers
LEAST_PRODUCT = 1e-3  # keeps the square root's slope finite


class VGG(nn.Module):
    """Five blocks of 3x3 convolutions, each ending in max pooling, and one of three heads.

    The ``dense`` head is the paper's, with 120 million parameters. The others are one linear layer.
    The ``pooled`` head reads the mean of each channel of the last two blocks. The ``bilinear`` head
    reads which of their channels are active in the same places, which tells more about new classes.
    """

    def __init__(
        self, depths: tuple[int, ...], classes: int, channels: int, head: str, dropout: float
    ) -> None:
        super().__init__()
        if head not in HEADS:
            raise ValueError("the head is 'dense', 'pooled' or 'bilinear'")
        self.head, self.features = head, nn.Sequential()
        for depth, width in zip(depths, WIDTHS, strict=True):
            self.last_block = len(self.features)
            for _ in range(depth):
                convolution = nn.Conv2d(channels, width, 3, padding=1)
                nn.init.kaiming_normal_(convolution.weight)  # the default fades out over 16 layers
                self.features.extend(nn.Sequential(convolution, nn.ReLU(inplace=True)))
                channels = width
            self.features.append(nn.MaxPool2d(2))
        self.avgpool = nn.AdaptiveAvgPool2d(7 if head == "dense" else 1)
        if head == "dense":
            self.classifier = nn.Sequential(
                *(nn.Linear(channels * 7 * 7, 4096), nn.ReLU(), nn.Dropout(dropout)),
                *(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout(dropout)),
                nn.Linear(4096, classes),
            )
        else:
            per_channel = 2 if head == "pooled" else depths[-1] * GROUP
            self.classifier = nn.Sequential(
                nn.Dropout(dropout), nn.Linear(per_channel * channels, classes)
            )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        layers = list(self.features)
        for layer in layers[: self.last_block]:
            x = layer(x)
        fourth_block, activations = x, []
        for layer in layers[self.last_block :]:
            x = layer(x)
            if isinstance(layer, nn.ReLU):
                activations.append(x)
        if self.head == "bilinear":
            features = [_bilinear(fourth_block, activation) for activation in activations]
        else:
            blocks = [fourth_block, x] if self.head == "pooled" else [x]
            features = [self.avgpool(block).flatten(1) for block in blocks]
        return self.classifier(torch.cat(features, 1))


def _bilinear(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Bilinear pooling (Lin et al., 2015) in groups: the root of each pair's mean product."""
    first, second = (x.flatten(2).unflatten(1, (-1, GROUP)) for x in (first, second))
    products = (first @ second.transpose(2, 3)).flatten(1) / first.shape[3]
    return nn.functional.normalize((products + LEAST_PRODUCT).sqrt())


def vgg16(
    classes: int = 1000,
    shape: tuple[int, int, int] = (3, 224, 224),
    head: str = "dense",
    dropout: float = 0.0,
) -> nn.Module:
    """138,357,544 parameters with the defaults."""
    return VGG((2, 2, 3, 3, 3), classes, _channels(shape), head, dropout)


def vgg19(
    classes: int = 1000,
    shape: tuple[int, int, int] = (3, 224, 224),
    head: str = "dense",
    dropout: float = 0.0,
) -> nn.Module:
    """143,667,240 parameters with the defaults."""
    return VGG((2, 2, 4, 4, 4), classes, _channels(shape), head, dropout)


def _channels(shape: tuple[int, int, int]) -> int:
    if min(shape[1:]) < 32:
        raise ValueError("VGG needs images of at least 32 px")
    return shape[0]
