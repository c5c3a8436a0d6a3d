"""``timm:NAME`` and ``torchvision:NAME``."""

import re
from functools import partial
from importlib import import_module
from typing import Any

from torch import nn

from ..runtime.card import Card
from ..runtime.errors import ModelError, RequirementError, first_line
from ..support.zoo import IMAGENET_LABELS
from .architecture import Architecture
from .hub import hub_weights, timm_preprocessing
from .weights import Weights

# Options that make these libraries open files or addresses. A checkpoint must not set them.
_UNSAFE = ("pretrained", "checkpoint", "cache_dir", "weights")
# With published weights, these two renormalize their input inside the network.
_RENORMALIZING = ("googlenet", "inception_v3")


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise RequirementError(f"{name} is not installed. Run: pip install {name}") from error


def _present_key(key: str) -> str:
    """torchvision's published DenseNets and vision transformers have layers under earlier names."""
    key = re.sub(r"(denselayer\d+\.(?:norm|conv))\.([12]\.)", r"\1\2", key)
    return key.replace(".mlp.linear_1.", ".mlp.0.").replace(".mlp.linear_2.", ".mlp.3.")


def _arguments(card: Card) -> dict[str, Any]:
    if unsafe := [key for key in card.source.options if key.startswith(_UNSAFE)]:
        raise ModelError(f"the option {unsafe[0]!r} is not allowed; pass weights with --weights")
    return {"num_classes": len(card.labels), **card.source.options}


def from_timm(name: str) -> Architecture:
    timm = library("timm")
    if ":" in name or not timm.is_model(name):
        raise ModelError(f"timm has no model called {name!r}")
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise ModelError(f"timm:{name}: {first_line(error)}") from error

    def build(card: Card, keys: list[str]) -> nn.Module:
        return timm.create_model(name, in_chans=card.preprocessing.channels, **_arguments(card))

    repository = config and config.hf_hub_id
    return Architecture(
        name=f"timm:{name}",
        build=build,
        pretrained=partial(hub_weights, repository) if repository else None,
        defaults=timm_preprocessing(config.to_dict()) if config else {},
    )


def from_torchvision(name: str) -> Architecture:
    models = library("torchvision.models")
    if name not in models.list_models(models):
        raise ModelError(f"torchvision has no classifier called {name!r}")
    published = models.get_model_weights(name).DEFAULT
    transform = published.transforms()
    defaults = {
        "size": transform.crop_size[0],
        "resize": transform.resize_size[0],
        "mean": transform.mean,
        "std": transform.std,
        "interpolation": transform.interpolation.value,
    }

    def pretrained() -> Weights:
        try:
            state = published.get_state_dict(progress=False, check_hash=True, weights_only=True)
        except (OSError, RuntimeError) as error:
            raise ModelError(f"cannot download {published.url} ({first_line(error)})") from error
        options = {"transform_input": True} if name in _RENORMALIZING else {}
        return Weights(state, {**defaults, "labels": IMAGENET_LABELS, "options": options})

    def build(card: Card, keys: list[str]) -> nn.Module:
        arguments = _arguments(card)
        if name in _RENORMALIZING:
            if keys and "transform_input" not in arguments:
                raise ValueError(
                    "pass --option transform_input=true if these weights descend from "
                    "torchvision's, and --option transform_input=false if not"
                )
            has_side_heads = any(".aux" in f".{key.lower()}" for key in keys)
            arguments |= {"aux_logits": has_side_heads, "init_weights": not keys}
        if name.startswith("vit_"):
            arguments.setdefault("image_size", card.preprocessing.height)
        return models.get_model(name, **arguments)

    return Architecture(f"torchvision:{name}", build, pretrained, defaults, rename=_present_key)
