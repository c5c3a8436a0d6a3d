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
TRAINING = {"mode": "frozen", "options": {"head": "pooled"}}

WIDTHS = (64, 128, 256, 512, 512)
POOLED_BLOCKS = 2


class VGG(nn.Module):
    """Five blocks of 3x3 convolutions, each ending in max pooling, and one of two heads.

    The ``dense`` head is the paper's, with 120 million parameters. The ``pooled`` head averages
    each of the last two blocks over the image and feeds all 1,024 values to one linear layer.
    The earlier block is less tied to ImageNet's classes, which helps with new ones.
    """

    def __init__(
        self, depths: tuple[int, ...], classes: int, channels: int, head: str, dropout: float
    ) -> None:
        super().__init__()
        if head not in ("dense", "pooled"):
            raise ValueError("the head is 'dense' or 'pooled'")
        self.features = nn.Sequential()
        for depth, width in zip(depths, WIDTHS, strict=True):
            for _ in range(depth):
                convolution = nn.Conv2d(channels, width, 3, padding=1)
                nn.init.kaiming_normal_(convolution.weight)  # the default fades out over 16 layers
                self.features.extend(nn.Sequential(convolution, nn.ReLU(inplace=True)))
                channels = width
            self.features.append(nn.MaxPool2d(2))
        self.pooled = head == "pooled"
        self.avgpool = nn.AdaptiveAvgPool2d(1 if self.pooled else 7)
        if self.pooled:
            self.classifier = nn.Sequential(
                nn.Dropout(dropout), nn.Linear(sum(WIDTHS[-POOLED_BLOCKS:]), classes)
            )
        else:
            self.classifier = nn.Sequential(
                *(nn.Linear(512 * 7 * 7, 4096), nn.ReLU(), nn.Dropout(dropout)),
                *(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout(dropout)),
                nn.Linear(4096, classes),
            )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        blocks = []
        for layer in self.features:
            x = layer(x)
            if isinstance(layer, nn.MaxPool2d):
                blocks.append(x)
        used = blocks[-POOLED_BLOCKS:] if self.pooled else blocks[-1:]
        return self.classifier(torch.cat([self.avgpool(block).flatten(1) for block in used], 1))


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
