"""The training loop. Random draws follow from the seed and the epoch, so resuming is exact."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..networks.weights import State
from ..runtime.errors import CheckError
from ..support.progress import say, track
from .augment import augment
from .examples import Examples, infer
from .recipe import Recipe
from .state import Epoch, Progress
from .team import Team

_SMOOTHING = 0.05
_WARM_UP = 0.05


def fit(
    module: nn.Module,
    train: Examples,
    val: Examples,
    recipe: Recipe,
    team: Team,
    progress: Progress,
    after_epoch: Callable[[Progress], None] = lambda progress: None,
) -> None:
    """Train from where `progress` stands, and leave the best epoch's weights in `module`."""
    optimizer = _optimizer(module, recipe)
    if progress.history:
        module.load_state_dict(progress.weights)
        _restore(optimizer, progress.optimizer)
    shared = team.wrap(module)
    start = perf_counter() - (progress.history[-1].seconds if progress.history else 0)
    while len(progress.history) < recipe.epochs and not _stalled(progress, recipe):
        number = len(progress.history) + 1
        train_loss = _epoch(shared, optimizer, train, recipe, team, number)
        outputs = infer(module, val, team, "Validating")
        val_loss = _finite(_loss(outputs, val.labels).item(), number, recipe)
        accuracy = 100 * (outputs.argmax(1) == val.labels).double().mean().item()
        progress.history.append(
            Epoch(number, train_loss, val_loss, accuracy, perf_counter() - start)
        )
        progress.weights = {key: value.clone() for key, value in module.state_dict().items()}
        if progress.best_epoch.number == number:
            progress.best = progress.weights
        states = optimizer.state_dict()["state"].items()
        progress.optimizer = {f"{i}.{k}": v for i, state in states for k, v in state.items()}
        after_epoch(progress)
        say(
            f"Epoch {number}/{recipe.epochs}: loss {train_loss:.4f}, validation loss "
            f"{val_loss:.4f}, accuracy {accuracy:.2f}%"
        )
    module.load_state_dict(progress.best)


def _epoch(
    module: nn.Module,
    optimizer: torch.optim.Optimizer,
    examples: Examples,
    recipe: Recipe,
    team: Team,
    number: int,
) -> float:
    order = np.random.default_rng([recipe.seed, number]).permutation(len(examples))
    torch.manual_seed(np.random.default_rng([recipe.seed, number, team.rank]).integers(2**62))
    # Batches of nearly equal size: no short last one, and two images at least for each process.
    steps = max(1, min(math.ceil(len(order) / recipe.batch_size), len(order) // (2 * team.size)))
    module.train()
    total = 0.0
    for step, batch in enumerate(track(np.array_split(order, steps), f"Epoch {number}")):
        done = (number - 1 + (step + 0.5) / steps) / recipe.epochs
        for group in optimizer.param_groups:
            group["lr"] = recipe.lr * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
        mine = batch[team.rank % len(batch) :: team.size]
        inputs = augment(examples.inputs(mine), recipe)
        loss = _loss(module(inputs), examples.labels[mine].to(team.device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += _finite(loss.item(), number, recipe)
    return total / steps


def _loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(logits, labels, label_smoothing=_SMOOTHING)


def _finite(loss: float, number: int, recipe: Recipe) -> float:
    if not math.isfinite(loss):
        raise CheckError(
            f"the loss turned NaN or infinite in epoch {number}. Try a learning rate well below "
            f"{recipe.lr:g} (--lr), and check --mean and --std."
        )
    return loss


def _stalled(progress: Progress, recipe: Recipe) -> bool:
    # Most of the gain comes as the rate nears zero, so by default it takes a long wait to stop.
    patience = recipe.patience or max(5, recipe.epochs // 2)
    return bool(progress.history) and len(progress.history) - progress.best_epoch.number >= patience


def _optimizer(module: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, recipe.lr, momentum=0.9, nesterov=True)
    return torch.optim.AdamW(groups, recipe.lr, betas=(0.9, 0.99), fused=True)


def _restore(optimizer: torch.optim.Optimizer, saved: State) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    state: dict[int, State] = defaultdict(dict)
    for key, tensor in saved.items():
        index, name = key.split(".")
        like = parameters[int(index)]
        # The fused step walks memory in order, so each moment needs its parameter's layout.
        state[int(index)][name] = torch.empty_like(like).copy_(tensor) if tensor.ndim else tensor
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
