"""Learning from labels. Random draws follow from the seed and the epoch, so resuming is exact."""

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
from .hyperparameters import Hyperparameters
from .loop import Step, shuffled_batches, take_steps
from .processes import Processes
from .state import Epoch, Progress

_MOMENTUM = 0.9  # the customary value
_ADAM_BETAS = _MOMENTUM, 0.99  # 0.999 would average over more steps than a short run has
_LEAST_PATIENCE = 5  # epochs; the validation loss often wanders for a few


def fit(
    module: nn.Module,
    train: Examples,
    val: Examples,
    settings: Hyperparameters,
    processes: Processes,
    progress: Progress,
    after_epoch: Callable[[Progress], None] = lambda progress: None,
) -> None:
    """Train from where `progress` stands, and leave the best epoch's weights in `module`."""
    optimizer = _optimizer(module, settings)
    if progress.history:
        module.load_state_dict(progress.weights)
        _restore(optimizer, progress.optimizer)
    shared = processes.wrap(module)
    start = perf_counter() - (progress.history[-1].seconds if progress.history else 0)
    while len(progress.history) < settings.epochs and not _stalled(progress, settings):
        number = len(progress.history) + 1
        train_loss = _epoch(shared, optimizer, train, settings, processes, number)
        outputs = infer(module, val, processes, "Validating")
        val_loss = _finite(_loss(outputs, val.labels, settings).item(), number, settings)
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
            f"Epoch {number}/{settings.epochs}: loss {train_loss:.4f}, validation loss "
            f"{val_loss:.4f}, accuracy {accuracy:.2f}%"
        )
    module.load_state_dict(progress.best)


def _epoch(
    module: nn.Module,
    optimizer: torch.optim.Optimizer,
    examples: Examples,
    settings: Hyperparameters,
    processes: Processes,
    number: int,
) -> float:
    rank, size = processes.rank, processes.size
    torch.manual_seed(np.random.default_rng([settings.seed, number, rank]).integers(2**62))
    # Batch normalization needs two images at least in each process.
    count = max(1, min(math.ceil(len(examples) / settings.batch_size), len(examples) // (2 * size)))
    batches = shuffled_batches(len(examples), count, [settings.seed, number])
    mine = [batch[rank % len(batch) :: size] for batch in batches]
    pairs = zip(examples.inputs(mine), (examples.labels[indices] for indices in mine), strict=True)
    steps = (
        Step(pair, (number - 1 + (step + 0.5) / count) / settings.epochs, settings.lr)
        for step, pair in enumerate(track(pairs, f"Epoch {number}", count))
    )

    def loss_of(batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        inputs, labels = batch
        return _loss(module(augment(inputs, settings)), labels.to(processes.device), settings)

    module.train()
    losses = take_steps(steps, loss_of, [optimizer])
    return sum(_finite(loss.item(), number, settings) for loss in losses) / count


def _loss(logits: torch.Tensor, labels: torch.Tensor, settings: Hyperparameters) -> torch.Tensor:
    return functional.cross_entropy(logits, labels, label_smoothing=settings.smoothing)


def _finite(loss: float, number: int, settings: Hyperparameters) -> float:
    if not math.isfinite(loss):
        raise CheckError(
            f"the loss turned NaN or infinite in epoch {number}. Try a learning rate well below "
            f"{settings.lr:g} (--lr), and check --mean and --std."
        )
    return loss


def _stalled(progress: Progress, settings: Hyperparameters) -> bool:
    # Most of the gain comes as the rate nears zero, so by default it takes a long wait to stop.
    patience = settings.patience or max(_LEAST_PATIENCE, settings.epochs // 2)
    return bool(progress.history) and len(progress.history) - progress.best_epoch.number >= patience


def _optimizer(module: nn.Module, settings: Hyperparameters) -> torch.optim.Optimizer:
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, settings.lr, momentum=_MOMENTUM, nesterov=True)
    return torch.optim.AdamW(groups, settings.lr, betas=_ADAM_BETAS, fused=True)


def _restore(optimizer: torch.optim.Optimizer, saved: State) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    state: dict[int, State] = defaultdict(dict)
    for key, tensor in saved.items():
        index, name = key.split(".")
        like = parameters[int(index)]
        # The fused step walks memory in order, so each moment needs its parameter's layout.
        state[int(index)][name] = torch.empty_like(like).copy_(tensor) if tensor.ndim else tensor
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
