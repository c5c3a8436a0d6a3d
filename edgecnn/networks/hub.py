"""Weights that timm publishes on Hugging Face, with their preprocessing and labels."""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import constants

from ..runtime.errors import ModelError, first_line
from ..support.progress import say
from ..support.zoo import IMAGENET_LABELS
from .weights import Weights, read_weights

# Mirrors are often set up with a timeout of decades, to mean none. The HTTP client overflows on
# anything past 24 days, so every download from the hub, transformers' too, waits a day at most.
_MOST_SECONDS = 86_400
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MOST_SECONDS)
constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MOST_SECONDS)


def download(repository: str, name: str) -> Path:
    """Download once; later calls use Hugging Face's cache."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:  # the HTTP client's errors come through as they are
        raise ModelError(
            f"cannot download {repository} from huggingface.co ({first_line(error)}). "
            "Check its name and the network, or use a copy on disk."
        ) from error


def hub_weights(repository: str) -> Weights:
    say(f"Loading {repository} from Hugging Face")
    config = json.loads(download(repository, "config.json").read_bytes())
    state = read_weights(download(repository, "model.safetensors")).state
    return Weights(state, published_by_timm(config))


def timm_preprocessing(config: dict[str, Any]) -> dict[str, Any]:
    """The description in one of timm's pretrained configurations."""
    _, height, width = config["input_size"]
    mode, share = config.get("crop_mode", "center"), config["crop_pct"]
    if mode not in ("center", "squash") or (mode == "squash" and share < 1 and height != width):
        return {}
    is_cropped = mode == "center" or share < 1
    return {
        "size": (height, width),
        "resize": int(max(height, width) / min(share, 1)) if is_cropped else 0,
        "squash": mode == "squash" and is_cropped,
        **{key: config[key] for key in ("mean", "std", "interpolation")},
    }


def published_by_timm(config: dict[str, Any]) -> dict[str, Any]:
    """The description in a `config.json` that timm wrote."""
    described = timm_preprocessing(config["pretrained_cfg"])
    if names := config.get("label_names"):
        described["labels"] = tuple(names)
    elif config["num_classes"] == 1000 and "in1k" in config["pretrained_cfg"].get("tag", ""):
        described["labels"] = IMAGENET_LABELS
    return described
