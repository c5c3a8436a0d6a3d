"""Training the compressed network to answer as the original does, for a set time. No labels."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from time import monotonic

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..data.pixels import Pixels
from ..support.progress import track
from ..training.augment import augment
from ..training.examples import image_inputs
from ..training.recipe import Recipe
from .layers import watching
from .steps import Steps
from .teacher import Teacher, as_logits, shrink

_TEMPERATURE = 2.0
_WEIGHTS_PER_IMAGE = 50
_PHOTO_MOVES, _OTHER_MOVES = Recipe(shift=0.1, zoom=0.3, flip=True), Recipe(shift=0.04)
_POOL_BYTES, _FEWEST_POOLED, _USES = 1 << 30, 32, 4
_TICKS = 50


@dataclass(frozen=True)
class Student:
    """`kept` holds the input channels that each layer still reads; `scale` shrinks the image."""

    module: nn.Module
    kept: dict[str, torch.Tensor]
    edited: tuple[str, ...]
    scale: float


class Lessons:
    """Augmented images with the teacher's response, which costs as much as the student's step.

    Each is therefore used several times, drawn from a pool that all students share. `hints` names
    the layers whose inputs are matched as well as the answers, with a weight for each channel.
    """

    def __init__(self, teacher: Teacher, pixels: Pixels, hints: Mapping[str, torch.Tensor]) -> None:
        self.teacher, self.hints = teacher, hints
        self.most_weights = _WEIGHTS_PER_IMAGE * len(pixels)  # more would learn them by heart
        self._inputs, self._random = image_inputs(pixels, teacher.device), random.Random(0)
        self._moves = _PHOTO_MOVES if pixels.rule.channels == 3 else _OTHER_MOVES
        self._parts = 16 if teacher.device.type == "cuda" else 2
        self._order = _batches(len(pixels), min(64, pixels.rule.batch))
        self._pool: list[list[torch.Tensor]] = []
        self._drawn = 0

    def draw(self) -> list[torch.Tensor]:
        """A batch of images, the teacher's logits, and its input to each hinted layer."""
        parts = []
        for _ in range(self._parts):
            fresh = self._drawn % _USES == 0 or len(self._pool) < _FEWEST_POOLED
            parts.append(self._teach() if fresh else self._random.choice(self._pool))
            self._drawn += 1
        return [torch.cat(column) for column in zip(*parts, strict=True)]

    @torch.no_grad()
    def _teach(self) -> list[torch.Tensor]:
        images = augment(self._inputs(next(self._order)), self._moves)
        seen: dict[str, torch.Tensor] = {}
        with _keeping_inputs(self.teacher.module, self.hints, seen):
            logits = self.teacher(images)
        lesson = [images.to(self.teacher.dtype), logits, *(seen[name] for name in self.hints)]
        if len(self._pool) * sum(part.nbytes for part in lesson) > _POOL_BYTES:
            self._pool.pop(0)
        self._pool.append(lesson)
        return lesson


def distill(student: Student, lessons: Lessons, seconds: float) -> int:
    """Train in place, and return the number of steps. Normalization statistics stay fixed."""
    teacher, module = lessons.teacher, student.module.to(lessons.teacher.device)
    for weights in module.parameters():  # a convolution gets many examples from each image
        weights.requires_grad_(weights.ndim != 2 or weights.numel() <= lessons.most_weights)
    # With plenty of images the answers teach enough, and a longer run can stray further. With few,
    # the features carry the lesson, and smaller steps keep what the images do not show.
    plenty = sum(weights.numel() for weights in module.parameters()) <= lessons.most_weights
    hint_weight, growth = (0.1, 0.2) if plenty else (30, -0.2)
    steps, start, count = Steps(module, teacher.dtype), monotonic(), 0
    for tick in track(range(1, _TICKS + 1), "Distilling"):
        while (done := (monotonic() - start) / seconds) < tick / _TICKS:
            _loss(student, lessons, hint_weight).backward()
            peak = 2e-3 * ((count + 1) / (done + 1e-3) / 50) ** growth
            steps.take(peak * min(done / 0.05, (1 - done) / 0.95))
            count += 1
    student.module.cpu().requires_grad_(False)
    return count


def _batches(count: int, size: int) -> Iterator[np.ndarray]:
    shuffler = np.random.default_rng(0)
    while True:
        order = np.resize(shuffler.permutation(count), -(-count // size) * size)
        yield from order.reshape(-1, size)


def _keeping_inputs(
    module: nn.Module, names: Iterable[str], seen: dict[str, torch.Tensor]
) -> AbstractContextManager[None]:
    parts = {name: module.get_submodule(name) for name in names}
    return watching(parts, lambda name, inputs, _: seen.update({name: inputs.clone()}))


def _loss(student: Student, lessons: Lessons, hint_weight: float) -> torch.Tensor:
    teacher, (images, answers, *targets) = lessons.teacher, lessons.draw()
    seen: dict[str, torch.Tensor] = {}
    mixed = torch.autocast(teacher.device.type, torch.bfloat16, teacher.dtype == torch.bfloat16)
    images = shrink(images.float(), student.scale)
    with mixed, _keeping_inputs(student.module, lessons.hints, seen):
        guesses = as_logits(student.module(images), teacher.kind)
    guesses, answers = ((logits / _TEMPERATURE).log_softmax(1) for logits in (guesses, answers))
    loss = functional.kl_div(guesses, answers, reduction="batchmean", log_target=True)
    for (name, weights), target in zip(lessons.hints.items(), targets, strict=True):
        kept, found, target = student.kept[name], seen[name].float(), target.float()
        if found.shape[2:] != target.shape[2:]:
            target = functional.interpolate(target, found.shape[2:], mode="bilinear")
        target = target.reshape(len(images), len(weights), -1)[:, kept]
        errors = (found.reshape(target.shape) - target).square().mean((0, 2))
        loss = loss + hint_weight * errors @ weights[kept].to(errors.device) / _TEMPERATURE**2
    return loss
