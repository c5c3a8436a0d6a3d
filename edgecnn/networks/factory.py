"""``file.py:factory``, which is also how the zoo's models are loaded. See docs/own-models.md."""

import importlib.util
import inspect
import sys
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

from ..runtime.card import Card
from ..runtime.errors import ModelError, first_line
from ..support import zoo
from .architecture import Architecture
from .hub import hub_weights
from .weights import Weights, read_weights


def from_file(path: Path, factory_name: str, zoo_name: str | None = None) -> Architecture:
    """Run the file, and read its factory and the settings beside it."""
    module = _import(path)
    factory = getattr(module, factory_name, None)
    if not callable(factory):
        raise ModelError(f"{path}: it has no function or class called {factory_name!r}")
    settings = vars(module)
    stated = dict(settings.get("PREPROCESSING", {}))
    if "LABELS" in settings:
        stated["labels"] = tuple(settings["LABELS"])
    source = settings.get("PRETRAINED", {}).get(factory_name)
    return Architecture(
        name=zoo_name or f"{path.name}:{factory_name}",
        build=partial(_build, factory, lazy=zoo_name is not None),
        pretrained=source and partial(_pretrained, path, source, settings.get("RENAMES", {})),
        defaults=stated,
        # The zoo cannot know how somebody else's weights for its architectures were trained.
        declared={} if zoo_name else stated,
        training=settings.get("TRAINING", {}),
    )


def from_zoo(name: str) -> Architecture:
    file, factory_name = zoo.FACTORIES[name].split(":")
    return from_file(zoo.FOLDER / file, factory_name, name)


def _import(path: Path) -> ModuleType:
    if not path.is_file():
        raise ModelError(f"{path}: no such file")
    name = f"_edgecnn_model_{zlib.crc32(bytes(path.resolve())):08x}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)  # the file may import its neighbours, as a script would
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:  # the user's own code
        raise ModelError(f"{path}: {type(error).__name__}: {first_line(error)}") from error
    finally:
        sys.path.remove(folder)
    return module


def _build(factory: Callable[..., Any], card: Card, keys: list[str], *, lazy: bool) -> nn.Module:
    rule, count = card.preprocessing, len(card.labels)
    offered = {"classes": count, "num_classes": count, "shape": (rule.channels, *rule.shape[:2])}
    accepted = inspect.signature(factory).parameters
    arguments = {key: value for key, value in offered.items() if key in accepted}
    # Drawing VGG's random weights takes seconds, which is wasted if they are to be replaced.
    with torch.device("meta") if lazy and keys else nullcontext():
        return factory(**{**arguments, **card.source.options})


def _pretrained(path: Path, source: str, renames: dict[str, str]) -> Weights:
    if not source.startswith("hf:"):
        return read_weights(path.parent / source)
    weights = hub_weights(source.removeprefix("hf:"))
    for old, new in renames.items():
        weights.state[f"{new}.weight"] = weights.state.pop(f"{old}.weight").flatten(1)
        weights.state[f"{new}.bias"] = weights.state.pop(f"{old}.bias")
    return weights
