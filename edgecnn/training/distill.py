"""Training a student to answer as its teacher does, for a set time. Needs no labels."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import count

import torch
from torch import nn
from torch.nn import functional

from ..data.pixels import Pixels
from .augment import augment
from .examples import image_batches
from .hooks import watching
from .hyperparameters import Hyperparameters
from .loop import Step, clock, shuffled_batches, take_steps
from .muon import relative_optimizers
from .teacher import Teacher, as_logits, shrink, soft_loss, softened

_WEIGHTS_PER_IMAGE = 50  # a dense layer with more would learn the images by heart
# Photos stay what they are under large moves. Grey characters do not, and must not be mirrored.
_PHOTO_AUGMENTATION = Hyperparameters(shift=0.1, zoom=0.3, flip=True)
_GREY_AUGMENTATION = Hyperparameters(shift=0.04)

_LARGEST_PART = 64  # images that the teacher answers at once
_PARTS_ON_CPU, _PARTS_ON_GPU = 2, 16  # in one step: small steps suit a CPU, and leave a GPU idle
_USES = 4  # of each part, which leaves the teacher a fifth of the time
_FEWEST_PARTS = 32  # kept before any is used again, or the first few would be all that is seen
_BUFFER_BYTES = 1 << 30  # about 1,500 photos with their features

_PEAK_RATE, _AT_STEPS = 2e-3, 50  # as a share of each tensor's size, for a run of so many steps
_SOON = 1e-3  # keeps the forecast of a run's steps finite at its start


@dataclass(frozen=True)
class _Regime:
    """The weight of matching features, and the power of a run's length that scales its rate."""

    hint_weight: float
    rate_power: float


# With plenty of images the answers teach enough, and a longer run can stray further. With few, the
# features have to teach, and smaller steps keep what the images do not show.
_PLENTY_OF_IMAGES, _FEW_IMAGES = _Regime(0.1, 0.2), _Regime(30, -0.2)


@dataclass(frozen=True)
class Student:
    """`kept` holds the input channels that each layer still reads; `scale` shrinks the image."""

    module: nn.Module
    kept: dict[str, torch.Tensor]
    edited: tuple[str, ...]
    scale: float


class ReplayBuffer:
    """Augmented images with the teacher's response, which costs as much as the student's step.

    Each is therefore used several times, by any student. `hints` names the layers whose inputs are
    matched as well as the answers (as in FitNets), with a weight for each channel.
    """

    def __init__(self, teacher: Teacher, pixels: Pixels, hints: Mapping[str, torch.Tensor]) -> None:
        self.teacher, self.hints, self.images = teacher, hints, len(pixels)
        batches = math.ceil(len(pixels) / min(_LARGEST_PART, pixels.rule.batch))
        epochs = (shuffled_batches(len(pixels), batches, [epoch]) for epoch in count())
        self._fresh = image_batches(pixels, teacher.device, (x for epoch in epochs for x in epoch))
        self._augmentation = (
            _PHOTO_AUGMENTATION if pixels.rule.channels == 3 else _GREY_AUGMENTATION
        )
        self._parts: list[list[torch.Tensor]] = []
        self._random, self._drawn = random.Random(0), 0

    def draw(self) -> list[torch.Tensor]:
        """A batch of images, the teacher's logits, and its input to each hinted layer."""
        parts = []
        for _ in range(_PARTS_ON_GPU if self.teacher.device.type == "cuda" else _PARTS_ON_CPU):
            is_new = self._drawn % _USES == 0 or len(self._parts) < _FEWEST_PARTS
            parts.append(self._ask_teacher() if is_new else self._random.choice(self._parts))
            self._drawn += 1
        return [torch.cat(column) for column in zip(*parts, strict=True)]

    @torch.no_grad()
    def _ask_teacher(self) -> list[torch.Tensor]:
        images = augment(next(self._fresh), self._augmentation)
        features: dict[str, torch.Tensor] = {}
        with _keeping_inputs(self.teacher.module, self.hints, features):
            logits = self.teacher(images)
        part = [images.to(self.teacher.dtype), logits, *(features[name] for name in self.hints)]
        if len(self._parts) * sum(tensor.nbytes for tensor in part) > _BUFFER_BYTES:
            self._parts.pop(0)
        self._parts.append(part)
        return part


def distill(student: Student, buffer: ReplayBuffer, seconds: float) -> int:
    """Train in place, and return the number of steps. Normalization statistics stay fixed."""
    module, most = student.module.to(buffer.teacher.device), _WEIGHTS_PER_IMAGE * buffer.images
    for weights in module.parameters():  # a convolution gets many examples from each image
        weights.requires_grad_(weights.ndim != 2 or weights.numel() <= most)
    size = sum(weights.numel() for weights in module.parameters())
    regime = _PLENTY_OF_IMAGES if size <= most else _FEW_IMAGES

    def steps() -> Iterator[Step[list[torch.Tensor]]]:
        for number, done in enumerate(clock(seconds, "Distilling"), 1):
            forecast = number / (done + _SOON)
            yield Step(
                buffer.draw(), done, _PEAK_RATE * (forecast / _AT_STEPS) ** regime.rate_power
            )

    loss_of = partial(_loss, student, buffer, regime.hint_weight)
    taken = sum(
        1 for _ in take_steps(steps(), loss_of, relative_optimizers(module, buffer.teacher.dtype))
    )
    module.cpu().requires_grad_(False)
    return taken


def _keeping_inputs(
    module: nn.Module, names: Iterable[str], features: dict[str, torch.Tensor]
) -> AbstractContextManager[None]:
    parts = {name: module.get_submodule(name) for name in names}
    return watching(parts, lambda name, inputs, _: features.update({name: inputs.clone()}))


def _loss(
    student: Student, buffer: ReplayBuffer, hint_weight: float, batch: list[torch.Tensor]
) -> torch.Tensor:
    teacher, (images, answers, *targets) = buffer.teacher, batch
    features: dict[str, torch.Tensor] = {}
    mixed = torch.autocast(teacher.device.type, torch.bfloat16, teacher.dtype == torch.bfloat16)
    images = shrink(images.float(), student.scale)
    with mixed, _keeping_inputs(student.module, buffer.hints, features):
        guesses = as_logits(student.module(images), teacher.kind)
    loss = soft_loss(guesses, softened(answers))
    for (name, weights), target in zip(buffer.hints.items(), targets, strict=True):
        kept, found, target = student.kept[name], features[name].float(), target.float()
        if found.shape[2:] != target.shape[2:]:
            target = functional.interpolate(target, found.shape[2:], mode="bilinear")
        target = target.reshape(len(images), len(weights), -1)[:, kept]
        errors = (found.reshape(target.shape) - target).square().mean((0, 2))
        loss = loss + hint_weight * errors @ weights[kept].to(errors.device)
    return loss
