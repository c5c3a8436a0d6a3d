"""Weights that timm publishes on Hugging Face, with their preprocessing and labels."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ..runtime.errors import ModelError, first_line
from ..support.progress import say
from ..support.zoo import IMAGENET_LABELS
from .weights import Weights, read_weights


def hub_weights(repository: str) -> Weights:
    """Download once; later calls use Hugging Face's cache."""
    from huggingface_hub import hf_hub_download

    say(f"Loading {repository} from Hugging Face")
    try:
        config, tensors = (
            Path(hf_hub_download(repository, name)) for name in ("config.json", "model.safetensors")
        )
    except Exception as error:  # the HTTP client's errors come through as they are
        raise ModelError(
            f"cannot download {repository} from huggingface.co ({first_line(error)}). "
            "Check the network, or pass a file with --weights."
        ) from error
    return Weights(read_weights(tensors).state, _described(json.loads(config.read_bytes())))


def timm_preprocessing(config: dict[str, Any]) -> dict[str, Any]:
    """The description in one of timm's pretrained configurations."""
    _, height, width = config["input_size"]
    mode, share = config.get("crop_mode", "center"), config["crop_pct"]
    if mode != "center" and (mode, share) != ("squash", 1):
        return {}
    return {
        "size": (height, width),
        "resize": int(max(height, width) / min(share, 1)) if mode == "center" else 0,
        **{key: config[key] for key in ("mean", "std", "interpolation")},
    }


def _described(config: dict[str, Any]) -> dict[str, Any]:
    described = timm_preprocessing(config["pretrained_cfg"])
    if names := config.get("label_names"):
        described["labels"] = tuple(names)
    elif config["num_classes"] == 1000 and "in1k" in config["pretrained_cfg"].get("tag", ""):
        described["labels"] = IMAGENET_LABELS
    return described
