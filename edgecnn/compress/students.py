"""The students on offer: one pretrained network, at several input sizes and with fewer layers.

MobileNetV4-Conv-Small runs faster in int8 than the smaller MobileNets do, and is more accurate.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch import nn

from ..data.hashes import TrainingImages
from ..data.labels import label_readings
from ..networks.edits import chain, describe
from ..networks.network import Network
from ..networks.pretrained import MEAN, STD, STUDENT, pretrained
from ..runtime.card import Card, Origin, Preprocessing
from ..support.zoo import IMAGENET_LABELS
from .resolution import scaled
from .stand_in import stand_in

_SIDES = (192, 160, 128, 96)  # 224 takes a third longer, and a CPU then has too few steps
LARGE_SIDE = 256  # a little more accurate on photos, for a source that leaves speed to spare
_LAST_RESORT, _IMAGENET_SIDE = 64, 224
_MOST_ENLARGEMENT = 2.5  # of small pictures, since enlarging costs time and adds no detail
_WIDE_HEAD = ("conv_head", "norm_head", "act2")  # half of the weights, and little of the time
_LAST_BLOCKS = ("blocks.3.5", "blocks.3.4", "blocks.3.3", "blocks.3.2", "blocks.3.1")
_MIDDLE_BLOCKS = ("blocks.2.4", "blocks.2.3", "blocks.2.2", "blocks.2.1")
# What each body leaves out. Those blocks are residual, so the rest still works without them.
_BODIES = (
    (),
    _WIDE_HEAD,
    _WIDE_HEAD + _LAST_BLOCKS[:3],
    _WIDE_HEAD + _LAST_BLOCKS,
    _WIDE_HEAD + _LAST_BLOCKS + _MIDDLE_BLOCKS,
)


@dataclass(frozen=True)
class Design:
    """`side` is that of a square with the input's pixels. `removed` names the layers left out."""

    side: int
    removed: tuple[str, ...] = ()

    def __str__(self) -> str:
        name = "a shortened MobileNetV4" if self.removed else "MobileNetV4-Conv-Small"
        return f"{name} at {self.side} px"

    def rule(self, original: Preprocessing) -> Preprocessing:
        """The original's view of a picture, and its normalization, at this size."""
        scale = self.side / math.sqrt(original.height * original.width)
        return replace(scaled(original, scale), interpolation="bilinear")


def knows_already(card: Card) -> bool:
    """Whether it is a trained model's, with the classes that the student was published with."""
    return bool(card.source.sha256) and card.labels == _imagenet_labels()


@cache
def _imagenet_labels() -> tuple[str, ...]:
    return label_readings(IMAGENET_LABELS)[0][0]


def designs(card: Card, picture_side: float) -> list[Design]:
    """Those for pictures of this size, the most accurate first."""
    if knows_already(card):  # with fewer layers, it would have to learn 1,000 classes anew
        return [Design(side) for side in (_IMAGENET_SIDE, *_SIDES)]
    useful = [side for side in _SIDES if side <= _MOST_ENLARGEMENT * picture_side] or _SIDES[-1:]
    usual = [Design(side, removed) for removed in _BODIES for side in useful]
    return usual + [Design(_LAST_RESORT, removed) for removed in _BODIES]


def new_student(design: Design, card: Card) -> Any:
    """The pretrained module for the card's pictures, with a classifier that is yet to be fitted."""
    module = pretrained(STUDENT)
    _accept(module, card.preprocessing)
    for name in design.removed:
        module.set_submodule(name, chain([]))
    if not knows_already(card):
        width = module.num_features if design.removed else module.head_hidden_size
        module.classifier = nn.Linear(width, len(card.labels))
    return module.eval()


def as_network(module: Any, design: Design, card: Card, trained_on: TrainingImages) -> Network:
    """A copy of a student of `card`'s model, with a card that says how to rebuild it."""
    edited = (*design.removed, "classifier") if design.removed else ()
    edits = {name: describe(module.get_submodule(name)) for name in edited}
    source = Origin(f"timm:{STUDENT}", edits=edits)
    own = Card(card.labels, design.rule(card.preprocessing), source, card.wordnet_ids)
    return stand_in(module, own, card, trained_on)


def _accept(module: Any, rule: Preprocessing) -> None:
    """Change the first layer so that it reads pictures as `rule` normalizes them, even in grey."""
    mean, std = torch.tensor([rule.mean, rule.std]).expand(2, 3)
    mean, std = (mean.flip(0), std.flip(0)) if rule.bgr else (mean, std)
    own_mean, own_std = torch.tensor([MEAN, STD])
    stem = module.conv_stem
    module.bn1.running_mean -= stem.weight.sum((2, 3)) @ ((mean - own_mean) / own_std)
    weights = stem.weight * (std / own_std)[:, None, None]
    weights = weights.flip(1) if rule.bgr else weights
    weights = weights.sum(1, keepdim=True) if rule.channels == 1 else weights
    stem.weight, stem.in_channels = nn.Parameter(weights, False), rule.channels
