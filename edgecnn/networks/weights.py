"""Reading weights without running code, and loading them whole or not at all."""

from __future__ import annotations

import hashlib
import pickle
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from ..data.classes import some
from ..data.hashes import TrainingImages
from ..runtime.card import KEY, Card, Origin, card_in
from ..runtime.errors import ModelError, first_line
from .description import card_fields

State = dict[str, torch.Tensor]
_HASHES, _CHECKSUMS = "edgecnn.trained_on_64", "edgecnn.trained_on"
_NESTS = ("state_dict", "model_state_dict", "model_state", "model", "net", "weights")
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")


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
    """A checkpoint of ours, any other safetensors file, or a PyTorch file of plain tensors."""
    if not path.is_file():
        raise ModelError(f"{path}: no such file")
    if path.suffix.lower() != ".safetensors":
        return Weights(_unwrapped(_read_pickle(path)))
    state, metadata = read_safetensors(path)
    card = card_in(metadata, str(path))
    if card is None:
        return Weights(_unwrapped(state))
    hashes = state.pop(_HASHES, torch.empty(0)).long().numpy().view(np.uint64)
    checksums = state.pop(_CHECKSUMS, torch.empty(0)).int().numpy().view(np.uint32)
    return Weights(state, card_fields(card), card.source, TrainingImages(hashes, checksums))


def _read_pickle(path: Path) -> State:
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ModelError(
            f"{path}: it is not a file of plain tensors, and loading it could run code. "
            "Save the weights with torch.save(model.state_dict(), ...)."
        ) from error
    except Exception as error:  # a damaged archive or pickle can raise nearly anything
        raise ModelError(f"{path}: not a PyTorch weights file ({first_line(error)})") from error
    if _is_state(content):
        return dict(content)
    items = content.items() if isinstance(content, Mapping) else ()
    nested = {str(key): value for key, value in items if _is_state(value)}
    keys = [key for key in _NESTS if key in nested][:1] or list(nested)
    if len(keys) != 1:
        raise ModelError(f"{path}: expected one state dict in it; found {some(keys) or 'none'}")
    return dict(nested[keys[0]])


def _is_state(content: object) -> bool:
    if not isinstance(content, Mapping) or not content:
        return False
    return all(isinstance(k, str) and isinstance(v, torch.Tensor) for k, v in content.items())


def _unwrapped(state: State) -> State:
    """Without the prefixes that DataParallel and torch.compile add."""
    if all(_WRAPPERS.match(key) for key in state):
        state = {_WRAPPERS.sub("", key): value for key, value in state.items()}
    return {key.replace("_orig_mod.", ""): value for key, value in state.items()}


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
    module.load_state_dict({k: v.to(own[k].dtype) for k, v in state.items()}, assign=True)


def weights_hash(module: nn.Module) -> str:
    """The same for the same numbers, whichever kind of file they came from."""
    digest = hashlib.sha256()
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            digest.update(tensor.detach().cpu().float().contiguous().numpy().data)
    return digest.hexdigest()
