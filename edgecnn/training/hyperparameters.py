"""Training options: the user's, over the model's own, over those of the mode."""

import math
from dataclasses import dataclass, replace
from typing import Any

from ..runtime.errors import InputError, check_choice, check_count

MODES: dict[str, dict[str, Any]] = {
    "scratch": {},
    "frozen": {"epochs": 40, "batch_size": 64, "lr": 0.002, "dropout": 0.3},
    "fine-tune": {"epochs": 4, "batch_size": 16, "lr": 3e-5, "weight_decay": 0.01},
}
# A small set gets more epochs, until it has the steps that the schedule needs to converge.
_FEWEST_STEPS, _MOST_DEFAULT_EPOCHS = 600, 100
_SGD_LR_FACTOR = 10  # the usual ratio between good rates for SGD with momentum and for Adam
_RANGES = {
    "lr": (0, 1e9),
    "weight_decay": (0, 10),
    "dropout": (0, 0.99),
    "shift": (0, 0.5),
    "rotation": (0, 180),
    "zoom": (0, 0.9),
    "seed": (0, 2**31),
    "smoothing": (0.001, 0.9),
    "standardization": (0, 1),
}


@dataclass(frozen=True)
class Hyperparameters:
    """Most fields are explained in `edgecnn.train`. The last three are for a model's own table.

    Attributes:
        smoothing: Of the labels. The default is enough to stop the logits growing without end.
        standardization: For a frozen head, from 0 to 1: how far its features get equal spreads.
    """

    mode: str = "scratch"
    epochs: int = 20
    batch_size: int = 128
    lr: float = 0.001
    optimizer: str = "adam"
    weight_decay: float = 0.05
    dropout: float | None = None
    shift: float = 0.0
    rotation: float = 0.0
    zoom: float = 0.0
    flip: bool = False
    patience: int | None = None
    seed: int = 0
    folded_norm: bool = False
    smoothing: float = 0.05
    standardization: float = 1.0

    def __post_init__(self) -> None:
        check_choice("optimizer", self.optimizer, ("adam", "sgd"))
        check_count("epochs", self.epochs, 100_000)
        check_count("the batch size", self.batch_size, 65_536)
        if self.patience is not None:
            check_count("patience", self.patience, 100_000)
        for name, (low, high) in _RANGES.items():
            if not low <= (getattr(self, name) or 0) <= high:
                raise InputError(
                    f"{name} must be from {low} to {high:g}; got {getattr(self, name)}"
                )

    @property
    def augments(self) -> bool:
        return bool(self.shift or self.rotation or self.zoom or self.flip)


def make_hyperparameters(
    mode: str, own: dict[str, Any], given: dict[str, Any], images: int
) -> Hyperparameters:
    """`own` is the model's TRAINING table, which applies in the mode that it was written for."""
    given = {key: value for key, value in given.items() if value is not None}
    own = own if own.get("mode", "scratch") == mode else {}
    merged = {**MODES[mode], **own, **given, "mode": mode}
    if unknown := set(merged) - {*Hyperparameters.__dataclass_fields__, "options"}:
        raise InputError(f"TRAINING has an unknown setting: {min(unknown)!r}")
    settings = Hyperparameters(**{key: value for key, value in merged.items() if key != "options"})
    if settings.mode == "frozen" and settings.augments:
        raise InputError("frozen features are computed once, so augmenting needs --mode fine-tune")
    if settings.optimizer == "sgd":  # Adam's step and its decoupled decay are on other scales
        factors = {"lr": _SGD_LR_FACTOR, "weight_decay": 1 / _SGD_LR_FACTOR**2}
        scaled = {
            k: getattr(settings, k) * factor for k, factor in factors.items() if k not in given
        }
        settings = replace(settings, **scaled)
    if "epochs" not in given and mode != "fine-tune":  # a small set needs more passes
        needed = math.ceil(_FEWEST_STEPS / math.ceil(images / settings.batch_size))
        settings = replace(settings, epochs=max(settings.epochs, min(needed, _MOST_DEFAULT_EPOCHS)))
    return settings
