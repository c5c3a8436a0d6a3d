"""The state after each epoch, kept beside the output until training ends."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..networks.weights import State, read_safetensors, safetensors_bytes
from ..runtime.errors import InputError, ModelError
from ..support.outputs import Outputs
from ..support.progress import say


@dataclass(frozen=True)
class Epoch:
    """Losses are cross-entropies. `seconds` counts from the start of the first epoch."""

    number: int
    train_loss: float
    val_loss: float
    val_accuracy: float
    seconds: float


@dataclass
class Progress:
    """`optimizer` is keyed by ``parameter index.name``."""

    history: list[Epoch] = field(default_factory=list)
    weights: State = field(default_factory=dict)
    best: State = field(default_factory=dict)
    optimizer: State = field(default_factory=dict)

    @property
    def best_epoch(self) -> Epoch:
        """By loss, which on a small validation set is far less a matter of luck than accuracy."""
        return min(self.history, key=lambda epoch: epoch.val_loss)


_PARTS = ("weights", "best", "optimizer")


@dataclass(frozen=True)
class StateFile:
    """`run` holds everything that must be the same for a run to count as continued."""

    path: Path
    run: dict[str, Any]
    outputs: Outputs

    def save(self, progress: Progress) -> None:
        tensors = {f"{p}/{k}": v for p in _PARTS for k, v in getattr(progress, p).items()}
        history = json.dumps([asdict(epoch) for epoch in progress.history])
        metadata = {"run": json.dumps(self.run), "history": history}
        self.outputs.write(self.path, safetensors_bytes(tensors, metadata))

    def load(self) -> Progress:
        if not self.path.exists():
            say("There is no unfinished run to resume, so this one starts at the beginning.")
            return Progress()
        tensors, metadata = read_safetensors(self.path)
        try:
            earlier = json.loads(metadata["run"])
            progress = Progress([Epoch(**epoch) for epoch in json.loads(metadata["history"])])
            for name, tensor in tensors.items():
                part, key = name.split("/", 1)
                getattr(progress, part)[key] = tensor.clone()
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            raise ModelError(f"{self.path}: not the state of a training run") from error
        now = json.loads(json.dumps(self.run))
        if changed := [key for key in now if earlier.get(key) != now[key]]:
            raise InputError(
                f"{self.path} is from a run with other settings ({', '.join(changed)}). "
                "Repeat those, or pass --force in place of --resume to start again."
            )
        say(f"Resuming after epoch {len(progress.history)}")
        return progress
