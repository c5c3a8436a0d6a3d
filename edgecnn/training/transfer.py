"""Transfer learning: keep a trained network's body, and fit its last dense layer to new classes."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from ..networks.weights import State
from ..runtime.errors import ModelError, some
from .examples import Examples, infer
from .hyperparameters import Hyperparameters
from .probe import standardization
from .processes import Processes
from .state import Progress
from .supervised import fit

_FEATURE_BATCH = 4096  # one dense layer needs little memory for each image
# A step moves the logits in proportion to the number of features, so more than these get a lower
# rate. At the full rate, a head on VGG16's thousands got a tenth fewer flowers right.
_USUAL_FEATURES = 512


def last_dense(module: nn.Module) -> tuple[str, nn.Linear]:
    """The layer that makes the class scores, and its name."""
    dense = [(name, part) for name, part in module.named_modules() if isinstance(part, nn.Linear)]
    if not dense:
        raise ModelError("transfer learning needs a model that ends in nn.Linear")
    return dense[-1]


def load_body(module: nn.Module, state: State, *, with_head: bool) -> None:
    """Take every weight but the head's from `state`, and the head's too if asked."""
    own = module.state_dict()
    head = () if with_head else f"{last_dense(module)[0]}."
    wanted = [key for key in own if not key.startswith(head) and "num_batches" not in key]
    if lacking := [k for k in wanted if k not in state or state[k].shape != own[k].shape]:
        raise ModelError(f"the weights lack these keys, or have other shapes: {some(lacking)}")
    own.update({key: state[key] for key in wanted})
    module.load_state_dict(own)


class _Body(nn.Module):
    """A network's input to its head."""

    def __init__(self, module: nn.Module, head: nn.Linear) -> None:
        super().__init__()
        self.module, self.head = module, head

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        seen: list[torch.Tensor] = []
        with self.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            outputs = self.module(batch)
        if not seen or seen[-1].ndim != 2 or outputs.shape[1] != self.head.out_features:
            raise ModelError("transfer learning needs a model that ends in nn.Linear")
        return seen[-1]


def fit_head(
    module: nn.Module,
    train: Examples,
    val: Examples,
    settings: Hyperparameters,
    processes: Processes,
    progress: Progress,
    after_epoch: Callable[[Progress], None] = lambda progress: None,
) -> torch.Tensor:
    """Fit the head on features computed once. Returns the outputs for `val`."""
    _, head = last_dense(module)
    body = _Body(module, head)
    features = [infer(body, part, processes, "Computing features") for part in (train, val)]
    mean, std = standardization(features[0])
    std = std.mean() * (std / std.mean()) ** settings.standardization

    def standardized(rows: torch.Tensor, examples: Examples) -> Examples:
        rows = rows.sub_(mean).div_(std)

        def inputs(batches: Iterable[np.ndarray]) -> Iterator[torch.Tensor]:
            return (rows[indices].to(processes.device) for indices in batches)

        return replace(examples, inputs=inputs, batch=_FEATURE_BATCH)

    train, val = standardized(features[0], train), standardized(features[1], val)
    linear = nn.Linear(head.in_features, head.out_features, device=processes.device)
    for parameter in linear.parameters():
        nn.init.zeros_(parameter)
    probe = nn.Sequential(nn.Dropout(settings.dropout or 0), linear)
    settings = replace(settings, lr=settings.lr * min(1, _USUAL_FEATURES / head.in_features))
    fit(probe, train, val, settings, processes, progress, after_epoch)
    if head.bias is None:
        raise ModelError("transfer learning needs a last layer with a bias")
    # Heavier smoothing is for accuracy, and should not make the answers sound less sure.
    classes = head.out_features
    gain = _margin(Hyperparameters.smoothing, classes) / _margin(settings.smoothing, classes)
    with torch.no_grad():
        for parameter in linear.parameters():
            parameter.mul_(gain)
        head.weight.copy_(linear.weight / std.to(processes.device))
        head.bias.copy_(linear.bias - head.weight @ mean.to(processes.device))
    return infer(probe, val, processes, "Validating")


def _margin(smoothing: float, classes: int) -> float:
    """How far a smoothed label wants its class's logit above the others."""
    return math.log1p(classes * (1 - smoothing) / smoothing)
