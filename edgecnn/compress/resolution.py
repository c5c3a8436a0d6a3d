"""The smaller inputs that a network accepts, and the error that each causes by itself."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from ..runtime.card import Preprocessing
from ..runtime.errors import first_line
from ..support.progress import say
from ..training.teacher import Teacher, shrink

_STEP, _SMALLEST = 32, 96  # five halvings divide a multiple of 32 evenly
_MOST_SCALES = 5  # each needs a planner of its own
_LEAST_FACTOR = 1e-3  # margins that have vanished or turned round count as a huge error


def scaled(rule: Preprocessing, scale: float) -> Preprocessing:
    """The same view of the picture in fewer pixels."""
    height, width = round(rule.height * scale), round(rule.width * scale)
    shorter = rule.shorter_side and round(rule.shorter_side * scale)
    return replace(rule, height=height, width=width, shorter_side=shorter)


@torch.no_grad()
def scale_errors(teacher: Teacher, batches: Sequence[torch.Tensor]) -> dict[float, float]:
    """The margins' mean squared error at each workable scale, down to about a half."""
    side, errors = min(batches[0].shape[2:]), {1.0: 0.0}
    sides = range((side - 1) // _STEP * _STEP, max(_SMALLEST, side // 2) - 1, -_STEP)
    expected = torch.cat(list(map(teacher, batches))) if sides else torch.empty(0)
    for scale in [smaller / side for smaller in sides][:: 1 + len(sides) // _MOST_SCALES]:
        try:
            found = torch.cat([teacher(shrink(batch, scale)) for batch in batches])
        except Exception as error:  # the user's own code, written for one size
            say(f"The model takes no input of {round(scale * side)} px ({first_line(error)})")
            break
        if found.shape == expected.shape:
            errors[scale] = margin_error(expected, found)
    return errors


def margin_error(expected: torch.Tensor, found: torch.Tensor) -> float:
    """Between the top class and its likely rivals, less a common factor, which flips nothing."""
    top = expected.argmax(1, keepdim=True)
    rivals = expected.scatter(1, top, -torch.inf).softmax(1)
    right, other = (logits.gather(1, top) - logits for logits in (expected, found))
    factor = ((rivals * right * other).sum() / (rivals * right * right).sum()).clamp(
        min=_LEAST_FACTOR
    )
    return (rivals * (right - other / factor) ** 2).sum(1).mean().nan_to_num(torch.inf).item()
