"""The module that training starts from, and its card."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ..data.labels import LabelsLike
from ..networks.architecture import Architecture
from ..networks.description import Description, make_card
from ..networks.load import build, state_for
from ..networks.network import evaluating, scores
from ..networks.outputs import with_one_output
from ..networks.weights import Weights
from ..runtime.card import Card
from ..runtime.errors import InputError, ModelError, check_choice, first_line
from ..support.progress import say
from .hyperparameters import MODES, Hyperparameters
from .transfer import load_body

_SOFTMAX_ROUNDING = 1e-5  # outputs that add up to 1 this closely have been through a softmax


@dataclass(frozen=True)
class Start:
    """`keeps_head` is set when the weights were trained for these very classes."""

    module: nn.Module
    card: Card
    keeps_head: bool


def choose_weights(
    architecture: Architecture, named: Weights | None, mode: str | None
) -> tuple[str, Weights | None]:
    """The mode, and the weights that it starts from."""
    if mode is None:
        published = "frozen" if architecture.pretrained else "scratch"
        mode = architecture.training.get("mode", published)
        mode = "fine-tune" if named and mode == "scratch" else mode
    if named and named.origin.edits:
        raise ModelError("a compressed checkpoint cannot be trained; train its original instead")
    check_choice("mode", mode, tuple(MODES))
    if mode == "scratch":
        if named:
            raise InputError("--mode scratch starts from random weights, so do not name any")
        return mode, None
    if not named and not architecture.pretrained:
        raise ModelError(f"{architecture.name} has no weights to start from. Pass --weights.")
    return str(mode), named or architecture.pretrained()  # type: ignore[misc]


def make_start(
    architecture: Architecture,
    weights: Weights | None,
    named: bool,
    labels: LabelsLike,
    settings: Hyperparameters,
    description: Description,
) -> Start:
    """Build the module for these labels, with the body of `weights` if there are any."""
    published: dict[str, Any] = architecture.defaults
    if weights:
        published = weights.described or architecture.declared
    ours = named and bool(weights and weights.origin.name)  # a checkpoint keeps its own options
    options = {} if ours else dict(architecture.training.get("options", {}))
    options |= published.get("options", {})
    if settings.dropout is not None and settings.mode != "frozen":
        options["drop_rate" if architecture.name.startswith("timm:") else "dropout"] = (
            settings.dropout
        )
    stated: Description = {**description, "labels": labels}
    card = make_card(architecture.name, {**published, "options": options}, stated)
    torch.manual_seed(settings.seed)
    module = build(architecture, card, None)
    keeps_head = bool(weights) and published.get("labels") == card.labels
    if weights:
        state, notes = state_for(module, architecture, weights, card)
        load_body(module, state, with_head=keeps_head)
        for note in notes:
            say(note)
    module, kind = with_one_output(module, card, is_ours=True)
    if kind not in (None, "logits"):
        raise ModelError(f"training needs a model that picks one class from logits; got {kind}")
    return Start(module, card, keeps_head)


def prepare(module: nn.Module, card: Card, device: torch.device) -> None:
    """Check that `module` gives logits, and move it to the device in its fastest layout."""
    height, width, channels = card.preprocessing.shape
    example = torch.randn(2, height, width, channels).permute(0, 3, 1, 2)
    with evaluating(module), torch.no_grad():
        outputs = scores(module, example.contiguous(), card)
        squashed = outputs.min() >= 0 and (outputs.sum(1) - 1).abs().max() < _SOFTMAX_ROUNDING
        if outputs.shape[1] == 1 or squashed:
            raise ModelError(
                f"{card.source.name}: training needs one logit for each class. Leave out the final "
                "softmax or sigmoid."
            )
    use_fastest_layout(module, example)
    module.to(device)


@torch.no_grad()
def use_fastest_layout(module: Any, example: torch.Tensor) -> None:
    """Channels last, unless the module cannot take it. `example` is a batch in that layout."""
    try:
        with evaluating(module):
            module.to(memory_format=torch.channels_last)(example)
    except RuntimeError as error:  # it flattens with `view`, which needs the channels first
        say(f"Keeping the slower layout, with channels first ({first_line(error)})")
        module.to(memory_format=torch.contiguous_format)
        module.register_forward_pre_hook(
            lambda _, inputs: inputs[0].clone(memory_format=torch.contiguous_format)
        )
