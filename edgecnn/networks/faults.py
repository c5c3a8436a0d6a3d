"""Faults in a module's own code that rule out an export, traced to their lines."""

import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ..runtime.errors import ModelError, first_line
from ..runtime.probe import pattern_pixels
from .network import Network

_NOT_THE_USERS = Path(torch.__file__).parent, Path(__file__).parents[1]
_RETRIES = 8  # after a random call, since dropout may happen to drop the same few values twice
_ROUNDING = 1e-5  # of the largest output; threads may add up in another order from run to run


def check_repeatable(network: Network) -> None:
    """Raise `ModelError` if the module gives two answers for one picture, as dropout makes it."""
    pixels = pattern_pixels(network.card.preprocessing, 2)
    with torch.random.fork_rng(devices=[]):
        first = network.run(pixels)
        with _RandomCalls() as calls:
            others = [network.run(pixels)]
        others += [network.run(pixels) for _ in range(_RETRIES if calls.first else 0)]
    if np.abs(first - np.array(others)).max() > _ROUNDING * np.abs(first).max():
        cause = calls.first or "Look for random numbers, or for state that forward() changes."
        raise ModelError(
            f"{network.card.source.name}: the source answers differently each time, even in "
            f"evaluation mode. {cause}"
        )


def export_failure(name: str, error: BaseException) -> ModelError:
    """What to say when PyTorch's exporter has raised `error`."""
    cause = error.__cause__ or error
    line = _users_line(traceback.extract_tb(cause.__traceback__))
    if line and "data-dependent" in str(cause):
        return ModelError(
            f"{name}: a file holds one path through the code, and this depends on the pixels' "
            f"values: {line}. Remove the branch, or write it with torch.where."
        )
    return ModelError(
        f"{name}: PyTorch cannot export it ({first_line(cause)}){line and f': {line}'}"
    )


class _RandomCalls(TorchFunctionMode):
    """Notes the first call that draws random numbers."""

    first = ""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        before = torch.get_rng_state()
        result = function(*args, **(kwargs or {}))
        if not self.first and not torch.equal(before, torch.get_rng_state()):
            name, line = function.__name__, _users_line(traceback.extract_stack())
            advice = " Give it training=self.training." if "dropout" in name else ""
            self.first = f"It calls {name}{line and f': {line}'}.{advice}"
        return result


def _users_line(frames: Iterable[traceback.FrameSummary]) -> str:
    """The innermost line, at or under a `forward`, that is neither PyTorch's nor ours."""
    found, is_inside = "", False
    for frame in frames:
        is_inside = is_inside or frame.name == "forward"
        is_users = not any(map(Path(frame.filename).is_relative_to, _NOT_THE_USERS))
        if is_inside and is_users:
            found = f"{frame.filename}, line {frame.lineno}, in {frame.name}"
            found += f": `{frame.line}`" if frame.line else ""
    return found
