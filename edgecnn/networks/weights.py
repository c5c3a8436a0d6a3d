"""Reading weights without running code, and loading them whole or not at all."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from ..data.hashes import TrainingImages
from ..runtime.card import KEY, Card, Origin, card_in
from ..runtime.errors import ModelError, first_line, some
from .description import card_fields
from .pickles import read_pickle

State = dict[str, torch.Tensor]
_HASHES, _CHECKSUMS = "edgecnn.trained_on_64", "edgecnn.trained_on"


@dataclass(frozen=True)
class Weights:
    """Tensors, the description that came with them, and their training images' hashes."""

    state: State
    described: dict[str, Any] = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)
    trained_on: TrainingImages = field(default_factory=TrainingImages)


def read_safetensors(path: Path) -> tuple[State, dict[str, str]]:
    """The tensors and the metadata."""
    try:
        with safe_open(path, "pt") as file:
            return {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise ModelError(f"{path}: not a safetensors file ({first_line(error)})") from error


def safetensors_bytes(state: State, metadata: dict[str, str]) -> bytes:
    # The copy unties shared tensors, which the format refuses.
    plain = {k: v.cpu().clone(memory_format=torch.contiguous_format) for k, v in state.items()}
    return save(plain, metadata)


def checkpoint_bytes(module: nn.Module, card: Card, trained_on: TrainingImages) -> bytes:
    """The weights, the card and the training images' hashes as one file."""
    memory = {
        _HASHES: torch.tensor(trained_on.hashes.view(np.int64)),
        _CHECKSUMS: torch.tensor(trained_on.checksums.view(np.int32)),
    }
    return safetensors_bytes({**module.state_dict(), **memory}, {KEY: card.to_json()})


def read_weights(path: Path) -> Weights:
    """A checkpoint of ours, any other safetensors file, or a file from `torch.save`."""
    if not path.is_file():
        raise ModelError(f"{path}: no such file")
    if path.suffix.lower() != ".safetensors":
        return Weights(read_pickle(path))
    state, metadata = read_safetensors(path)
    card = card_in(metadata, str(path))
    if card is None:
        return Weights(state)
    hashes = state.pop(_HASHES, torch.empty(0)).long().numpy().view(np.uint64)
    checksums = state.pop(_CHECKSUMS, torch.empty(0)).int().numpy().view(np.uint32)
    return Weights(state, card_fields(card), card.source, TrainingImages(hashes, checksums))


def load_state(module: nn.Module, state: State, name: str) -> None:
    """Give `module` these weights, or raise a `ModelError` that names the keys that differ."""
    own = module.state_dict()
    faults = {
        "missing": [k for k in own if k not in state and not k.endswith("num_batches_tracked")],
        "unexpected": [key for key in state if key not in own],
        "of another shape": [
            f"{key} {list(state[key].shape)}, not {list(value.shape)}"
            for key, value in own.items()
            if key in state and state[key].shape != value.shape
        ],
    }
    if found := [f"{fault}: {some(keys)}" for fault, keys in faults.items() if keys]:
        raise ModelError(f"the weights do not fit {name}. Keys {'; '.join(found)}")
    # The module's own dictionary has its layers' versions, without which some take it for old.
    own.update({key: value.to(own[key].dtype) for key, value in state.items()})
    module.load_state_dict(own, assign=True)


def weights_hash(module: nn.Module) -> str:
    """The same for the same numbers, whichever kind of file they came from."""
    digest = hashlib.sha256()
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            digest.update(tensor.detach().cpu().float().contiguous().numpy().data)
    return digest.hexdigest()
