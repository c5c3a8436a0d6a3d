"""What every kind of MODEL argument is turned into, before weights are loaded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from ..runtime.card import Card
from .weights import Weights


@dataclass(frozen=True)
class Architecture:
    """A way to build a module.

    Attributes:
        name: What cards call it. Holds no path.
        build: Makes a module for a card, given the names of the weights that it will get.
        pretrained: Fetches the published weights, if there are any.
        defaults: The preprocessing that training starts from.
        declared: What the model's own file states for whichever weights it is given.
        training: Its preferred training options.
        rename: The module's key for a key that its weights may have been saved under.
    """

    name: str
    build: Callable[[Card, list[str]], nn.Module]
    pretrained: Callable[[], Weights] | None = None
    defaults: dict[str, Any] = field(default_factory=dict)
    declared: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    rename: Callable[[str], str] = str
