"""Training the compressed network to answer as the original does, for a set time. No labels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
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

_TEMPERATURE = 2.0
_MOVES = Recipe(shift=0.04)
_TICKS = 50


@dataclass(frozen=True)
class Lesson:
    """`hints` names layers whose outputs are matched too, with the weight of each channel."""

    teacher: nn.Module
    pixels: Pixels
    as_logits: Callable[[torch.Tensor], torch.Tensor]
    hints: Mapping[str, torch.Tensor]
    device: torch.device


def distill(
    student: nn.Module, kept: Mapping[str, torch.Tensor], lesson: Lesson, seconds: float
) -> int:
    """Train in place, and return the number of steps. Normalization statistics stay fixed."""
    device, inputs = lesson.device, image_inputs(lesson.pixels, lesson.device)
    teacher = lesson.teacher.to(device)
    parameters = list(student.to(device).requires_grad_().parameters())
    # Factors differ in scale by orders of magnitude, so each steps in proportion to its own size.
    sizes = [p.detach().square().mean().sqrt().item() for p in parameters]
    optimizer = torch.optim.Adam([{"params": [p]} for p in parameters], 0, (0.9, 0.99), fused=True)
    batch = min(128, lesson.pixels.rule.batch * (8 if device.type == "cuda" else 1))
    batches, start, steps = _batches(len(lesson.pixels), batch), monotonic(), 0
    for tick in track(range(1, _TICKS + 1), "Distilling"):
        while (done := (monotonic() - start) / seconds) < tick / _TICKS:
            # A long run can afford to stray further from the least-squares start.
            expected = steps / max(done, 1e-9)
            peak = float(np.clip(4e-6 * expected, 1e-3, 3e-2))
            for group, size in zip(optimizer.param_groups, sizes, strict=True):
                group["lr"] = peak * size * min(done / 0.1, (1 - done) / 0.9)
            images = augment(inputs(next(batches)), _MOVES)
            optimizer.zero_grad()
            _loss(student, teacher, images, kept, lesson).backward()
            optimizer.step()
            steps += 1
    teacher.cpu()
    student.cpu().requires_grad_(False).zero_grad()
    return steps


def _batches(count: int, size: int) -> Iterator[np.ndarray]:
    random = np.random.default_rng(int(torch.randint(2**31, ())))
    while True:
        yield from np.array_split(random.permutation(count), max(1, count // size))


def _loss(
    student: nn.Module,
    teacher: nn.Module,
    images: torch.Tensor,
    kept: Mapping[str, torch.Tensor],
    lesson: Lesson,
) -> torch.Tensor:
    def run(module: nn.Module) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        seen: dict[str, torch.Tensor] = {}
        hinted = {name: module.get_submodule(name) for name in lesson.hints}
        with watching(hinted, lambda name, _, output: seen.update({name: output.clone()})):
            return (lesson.as_logits(module(images)) / _TEMPERATURE).log_softmax(1), seen

    with torch.no_grad():
        answers, targets = run(teacher)
    guesses, maps = run(student)
    loss = functional.kl_div(guesses, answers, reduction="batchmean", log_target=True)
    for name, weights in lesson.hints.items():
        target = targets[name][:, kept[name]]
        errors = (maps[name] - target).square().sum((2, 3)).mean(0)
        loss = loss + errors @ weights[kept[name]].to(errors.device) / _TEMPERATURE**2
    return loss
