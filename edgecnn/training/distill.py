"""Training a whole cut network to answer as its teacher does, for a set time. Needs no labels."""

import math
import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count

import numpy as np
import torch
from torch import nn

from ..data.pixels import Pixels
from .augment import augment
from .examples import image_batches
from .guard import never_worse
from .hooks import watching
from .hyperparameters import Hyperparameters
from .loop import Step, clock, shuffled_batches, take_steps
from .muon import relative_optimizers
from .teacher import Teacher, as_logits, shrink, soft_loss, softened

# Photos stay what they are under large moves. Grey characters do not, and must not be mirrored.
_PHOTO_AUGMENTATION = Hyperparameters(shift=0.1, zoom=0.3, flip=True)
_GREY_AUGMENTATION = Hyperparameters(shift=0.04)
# The images that check training and take no part in it: eight photos, or hundreds of digits.
_HELD_OUT_BATCHES, _MOST_HELD_OUT = 2, 1 / 8

_LARGEST_PART = 64  # images that the teacher answers at once
_PARTS_ON_CPU, _PARTS_ON_GPU = 2, 16  # in one step: small steps suit a CPU, and leave a GPU idle
_USES = 4  # of each part, which leaves the teacher a fifth of the time
_FEWEST_PARTS = 32  # kept before any is used again, or the first few would be all that is seen
_BUFFER_BYTES = 1 << 30  # about 1,500 photos with their features

_AT_STEPS = 50  # the length of run that a regime's rate is for
_SOON = 1e-3  # keeps the forecast of a run's steps finite at its start


@dataclass(frozen=True)
class Regime:
    """`rate` is a share of each tensor's size, and follows the run's length to `rate_power`."""

    hint_weight: float
    rate: float
    rate_power: float


# With plenty of images the answers teach enough, and a longer run can stray further. With few, the
# features have to teach, and smaller steps keep what the images do not show.
PLENTY_OF_IMAGES, FEW_IMAGES = Regime(0.1, 2e-3, 0.2), Regime(30, 4e-4, -0.2)


@dataclass(frozen=True)
class Student:
    """A cut network. `scale` shrinks its image.

    Attributes:
        kept: The input channels that each layer still reads.
        sensitivity: For layers up to the first dense one, how errors in those reach the answer.
    """

    module: nn.Module
    kept: dict[str, torch.Tensor]
    sensitivity: dict[str, torch.Tensor]
    edited: tuple[str, ...]
    scale: float


class ReplayBuffer:
    """Augmented images with the teacher's response, which costs as much as the student's step.

    Each is therefore used several times, by any student. `hints` names the layers whose inputs are
    matched as well as the answers (as in FitNets), with a weight for each channel. `fresh` gives
    endless augmented batches, none with an image of `held_out`.
    """

    def __init__(self, teacher: Teacher, pixels: Pixels, hints: Mapping[str, torch.Tensor]) -> None:
        self.teacher, self.hints = teacher, hints
        order = np.random.default_rng(0).permutation(len(pixels))
        held = min(_HELD_OUT_BATCHES * pixels.rule.batch, int(_MOST_HELD_OUT * len(pixels)))
        self.held_out = next(image_batches(pixels, teacher.device, [order[: max(held, 1)]]))
        rest = order[held:]
        batches = math.ceil(len(rest) / min(_LARGEST_PART, pixels.rule.batch))
        drawn = (
            rest[x] for epoch in count() for x in shuffled_batches(len(rest), batches, [epoch])
        )
        moves = _PHOTO_AUGMENTATION if pixels.rule.channels == 3 else _GREY_AUGMENTATION
        self.fresh = (augment(x, moves) for x in image_batches(pixels, teacher.device, drawn))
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

    @cached_property
    def held_out_part(self) -> list[torch.Tensor]:
        return self._answered(self.held_out)

    def _ask_teacher(self) -> list[torch.Tensor]:
        part = self._answered(next(self.fresh))
        if len(self._parts) * sum(tensor.nbytes for tensor in part) > _BUFFER_BYTES:
            self._parts.pop(0)
        self._parts.append(part)
        return part

    @torch.no_grad()
    def _answered(self, images: torch.Tensor) -> list[torch.Tensor]:
        features: dict[str, torch.Tensor] = {}
        with _keeping_inputs(self.teacher.module, self.hints, features):
            logits = self.teacher(images)
        return [images.to(self.teacher.dtype), logits, *(features[name] for name in self.hints)]


def distill(student: Student, buffer: ReplayBuffer, regime: Regime, seconds: float) -> int:
    """Train in place, and return the number of steps. Normalization statistics stay fixed."""

    def steps() -> Iterator[Step[list[torch.Tensor]]]:
        for number, done in enumerate(clock(seconds, "Distilling"), 1):
            length = number / (done + _SOON) / _AT_STEPS
            yield Step(buffer.draw(), done, regime.rate * length**regime.rate_power)

    loss_of = partial(_loss, student, buffer, regime.hint_weight)
    with never_worse(student.module, lambda: loss_of(buffer.held_out_part)):
        optimizers = relative_optimizers(student.module, buffer.teacher.dtype)
        return sum(1 for _ in take_steps(steps(), loss_of, optimizers))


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
    images = shrink(images.float(), student.scale)
    with teacher.precision(), _keeping_inputs(student.module, buffer.hints, features):
        guesses = as_logits(student.module(images), teacher.kind)
    loss = soft_loss(guesses, softened(answers))
    for (name, weights), target in zip(buffer.hints.items(), targets, strict=True):
        kept, found, target = student.kept[name], features[name].float(), target.float()
        if found.shape[2:] != target.shape[2:]:
            continue  # a resized feature map is not what a smaller input gives, and misleads
        target = target.reshape(len(images), len(weights), -1)[:, kept]
        errors = (found.reshape(target.shape) - target).square().mean((0, 2))
        loss = loss + hint_weight * errors @ weights[kept].to(errors.device)
    return loss
