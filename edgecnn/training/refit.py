"""Refitting a cut network one stage at a time, from its input on. Needs no labels.

Each stage reads what the refitted ones before it really give, and learns to give what the original
does, so errors are made up for instead of adding up (Zhang et al. 2015). Every place in a feature
map is an example, which makes a thousand photos go far. Training all the stages at once does much
worse, since each then learns to distrust inputs that are still moving.
"""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from time import monotonic

import torch
from torch import nn

from .guard import never_worse
from .loop import Step, clock, take_steps
from .muon import relative_optimizers
from .teacher import Teacher

_RATE = 3e-3  # as a share of each tensor's size; half or twice that does as well
_PLACES_PER_STEP = 1500  # a step then takes longer than orthogonalizing it does
# The last stages have the most weights and the fewest places, so they gain more from new views than
# from further steps. Passing views through both networks may take this share of the time.
_VIEWS_SHARE = 0.5
_VIEW_BYTES = 3 << 29  # 1.5 GiB: 1,000 views in VGG16's fourth block, and 4,000 in its fifth
_STORED = torch.bfloat16  # its rounding is far below the error of any cut


@dataclass(frozen=True)
class Stage:
    """`student` gives the `kept` channels of `teacher`, whose errors cost ``e' sensitivity e``."""

    teacher: nn.Module
    student: nn.Module
    kept: torch.Tensor
    channels: int
    sensitivity: torch.Tensor


def refit(
    stages: Sequence[Stage],
    teacher: Teacher,
    held_out: torch.Tensor,
    views: Iterator[torch.Tensor],
    most_views: int,
    seconds: float,
) -> int:
    """Train in place for about `seconds`, and return the number of steps.

    `views` are endless single images to learn from. The batch `held_out` checks each stage.
    """
    end, run = monotonic() + seconds, _Runner(teacher, len(held_out))
    sizes, seconds_per_view = _measure(stages, held_out, run)
    most_views = min(most_views, max(1, int(_VIEWS_SHARE * seconds / seconds_per_view)))
    # A view is kept from the first stage after which there is always room for it.
    counts = [min(most_views, _VIEW_BYTES // (2 * max(sizes[n:])) or 1) for n in range(len(stages))]
    shares = [math.sqrt(sum(x.numel() for x in _learning(stage.student))) for stage in stages]
    passing_time, steps = counts[-1] * seconds_per_view, 0
    # What each network has made of the views so far, with the held-out ones first.
    ours, theirs = list(held_out.split(1)), list(held_out.split(1))
    for number, stage in enumerate(stages):
        start = monotonic()
        if number:
            run.advance([stages[number - 1].student], ours)
        while missing := len(held_out) + counts[number] - len(ours):
            new = list(islice(views, min(missing, len(held_out))))
            ours += run.advance([one.student for one in stages[:number]], list(new))
            theirs += run.advance([one.teacher for one in stages[:number]], new)
        run.advance([stage.teacher], theirs)
        passing_time -= monotonic() - start
        if shares[number]:
            spare = end - monotonic() - max(passing_time, 0)
            own = spare * shares[number] / sum(shares[number:])
            title = f"Refitting stage {number + 1} of {len(stages)}"
            steps += _fit(stage, list(zip(ours, theirs, strict=True)), run, clock(own, title))
    return steps


@dataclass(frozen=True)
class _Runner:
    """Runs stages of either network in the teacher's precision, on `batch` views at a time."""

    teacher: Teacher
    batch: int

    def __call__(self, stages: Iterable[nn.Module], views: Sequence[torch.Tensor]) -> torch.Tensor:
        features = torch.cat(list(views)).to(self.teacher.dtype)
        with self.teacher.precision():
            for stage in stages:
                features = stage(features)
        return features

    @torch.no_grad()
    def advance(self, stages: Sequence[nn.Module], views: list[torch.Tensor]) -> list[torch.Tensor]:
        """Replace each of `views` with what `stages` make of it, so as never to hold both."""
        for start in range(0, len(views), self.batch):
            batch = slice(start, start + self.batch)
            views[batch] = self(stages, views[batch]).to(_STORED).split(1)
        return views


def _measure(
    stages: Sequence[Stage], images: torch.Tensor, run: _Runner
) -> tuple[list[int], float]:
    """One view's bytes before each stage and after the last, and its time in both networks."""
    views, sizes, start = list(images.split(1)), [images[0].nbytes], monotonic()
    run.advance([stage.student for stage in stages], list(views))
    sizes += [run.advance([stage.teacher], views)[0].nbytes for stage in stages]
    return sizes, (monotonic() - start) / len(images)


def _learning(module: nn.Module) -> list[nn.Parameter]:
    return [weights for weights in module.parameters() if weights.requires_grad]


def _fit(
    stage: Stage,
    pairs: list[tuple[torch.Tensor, torch.Tensor]],
    run: _Runner,
    progress: Iterable[float],
) -> int:
    """`pairs` are the student's input and the teacher's output, with the held-out ones first."""
    held_out, pairs = pairs[: run.batch], pairs[run.batch :]
    sensitivity = stage.sensitivity.to(run.teacher.device)

    def loss_of(batch: Sequence[tuple[torch.Tensor, torch.Tensor]]) -> torch.Tensor:
        inputs, targets = zip(*batch, strict=True)
        found = _by_place(run([stage.student], inputs), len(stage.kept))
        errors = found - _by_place(torch.cat(targets), stage.channels)[:, stage.kept]
        # This has half the gradient of the whole product, for half of its work.
        return (errors * (errors.detach() @ sensitivity)).sum() / len(errors)

    shuffled = (x for epoch in count() for x in random.Random(epoch).sample(pairs, len(pairs)))
    size = min(len(pairs), math.ceil(_PLACES_PER_STEP / pairs[0][0][0, 0].numel()))
    steps = (Step(list(islice(shuffled, size)), done, _RATE) for done in progress)
    with never_worse(stage.student, lambda: loss_of(held_out)):
        optimizers = relative_optimizers(stage.student, run.teacher.dtype)
        return sum(1 for _ in take_steps(steps, loss_of, optimizers))


def _by_place(features: torch.Tensor, channels: int) -> torch.Tensor:
    """``[places, channels]``, from feature maps or from flattened ones."""
    return features.reshape(len(features), channels, -1).mT.reshape(-1, channels).float()
