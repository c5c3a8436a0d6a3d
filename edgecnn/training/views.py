"""Crops of the training pictures, each with what the pretrained networks see in it.

The teacher takes six times as long over a view as the student takes to learn from it. So each is
kept, and used many times over, in variations.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..networks.pretrained import MEAN, STD, TEACHER, pretrained
from ..runtime.card import Preprocessing
from .examples import normalized
from .teacher import fastest_type

STRIDE = 32  # pixels for each cell of the student's last feature map
UNLABELLED = -1  # in place of a picture's number
_MOST_BYTES = 1536 << 20  # 11,000 views of photos, which is more than 15 minutes can use up
_MOST_STRETCH = 4 / 3  # of a crop, as is usual


class Views(NamedTuple):
    """A row for each view.

    Attributes:
        pixels: uint8 NHWC, for the student.
        tokens: The teacher's patch tokens, as one for each cell of the student's last map.
        summaries: The teacher's class token, and then the mean of its patch tokens.
        anchors: The features that the student had before it learnt anything.
    """

    pixels: torch.Tensor
    tokens: torch.Tensor
    summaries: torch.Tensor
    anchors: torch.Tensor

    def evidence(self) -> torch.Tensor:
        """What the teacher's head reads. With the anchors, it gets up to a point more right."""
        return torch.cat([self.summaries, self.anchors.sqrt()], 1)


def cells(rule: Preprocessing) -> tuple[int, int]:
    return math.ceil(rule.height / STRIDE), math.ceil(rule.width / STRIDE)


def random_crops(
    images: np.ndarray, least_area: float, random: np.random.Generator
) -> list[torch.Tensor]:
    """A part of each uint8 NHWC image, of at least this share of it. With 1, the whole."""
    crops = []
    for image in torch.from_numpy(images):
        if least_area < 1:
            area, stretch = random.uniform(least_area, 1), _MOST_STRETCH ** random.uniform(-1, 1)
            for axis, share in enumerate((area * stretch, area / stretch)):
                side = image.shape[axis]
                length = min(side, round(side * math.sqrt(share)))
                image = image.narrow(axis, int(random.integers(side - length + 1)), length)
        crops.append(image)
    return crops


def resized(crops: list[torch.Tensor], rule: Preprocessing) -> torch.Tensor:
    """One uint8 NHWC batch of the rule's size."""
    size = rule.height, rule.width
    planes = (crop[None].permute(0, 3, 1, 2) for crop in crops)
    fitted = [functional.interpolate(x, size, mode="bilinear", antialias=True) for x in planes]
    return torch.cat([x.permute(0, 2, 3, 1) for x in fitted])


class ViewBank:
    """`student` is the pretrained one for `rule`. `pictures` has the number of each view's."""

    def __init__(
        self, student: nn.Module, rule: Preprocessing, teacher_side: int, device: torch.device
    ) -> None:
        self.rule, self._device = rule, device
        self.dtype = fastest_type(device, torch.empty(1, 1, teacher_side, teacher_side))
        self._teacher_rule = Preprocessing(teacher_side, teacher_side, MEAN, STD)
        self._teacher = pretrained(TEACHER, img_size=teacher_side).to(device, self.dtype)
        self._student = student.to(device)
        self.pictures: list[int] = []
        example = self._look([torch.zeros(rule.shape, dtype=torch.uint8)])
        self.capacity = _MOST_BYTES // sum(column.nbytes for column in example)
        # The system hands out this memory only as it is written to.
        self._views = Views(*(x.new_empty(self.capacity, *x.shape[1:]) for x in example))

    def __len__(self) -> int:
        return len(self.pictures)

    @property
    def views(self) -> Views:
        return Views(*(column[: len(self)] for column in self._views))

    def add(self, crops: list[torch.Tensor], pictures: list[int]) -> None:
        for column, rows in zip(self._views, self._look(crops), strict=True):
            column[len(self) : len(self) + len(crops)] = rows
        self.pictures += pictures

    def take(self, rows: np.ndarray, rule: Preprocessing) -> Views:
        """On the device, for a student with this rule."""
        pixels, *rest = (column[torch.from_numpy(rows)] for column in self._views)
        tokens, summaries, anchors = (column.to(self._device).float() for column in rest)
        if rule != self.rule:
            pixels, tokens = resized(list(pixels), rule), _pooled(tokens, rule)
        return Views(pixels.to(self._device), tokens, summaries, anchors)

    @torch.no_grad()
    def _look(self, crops: list[torch.Tensor]) -> Views:
        colours = resized(crops, self._teacher_rule).to(self._device).expand(-1, -1, -1, 3)
        images = normalized(colours, self._teacher_rule).to(self.dtype)
        found = self._teacher.forward_features(images).float()
        token, patches = found[:, 0], found[:, 1:]
        tokens = _pooled(patches.unflatten(1, self._teacher.patch_embed.grid_size), self.rule)
        pixels = resized(crops, self.rule)
        anchors = last_features(self._student, normalized(pixels.to(self._device), self.rule))
        floats = tokens, torch.cat([token, patches.mean(1)], 1), anchors
        return Views(pixels, *(column.half().cpu() for column in floats))


def last_features(student: nn.Module, images: torch.Tensor) -> torch.Tensor:
    """What a timm network's classifier reads."""
    return student.forward_head(student.forward_features(images), pre_logits=True)  # type: ignore[operator]


def _pooled(tokens: torch.Tensor, rule: Preprocessing) -> torch.Tensor:
    planes = functional.adaptive_avg_pool2d(tokens.permute(0, 3, 1, 2), cells(rule))
    return planes.permute(0, 2, 3, 1)
