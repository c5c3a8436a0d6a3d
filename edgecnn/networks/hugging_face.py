"""``hf:NAME``, or a saved folder: an image classifier from transformers or timm."""

import copy
import json
import re
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import nn

from ..data.labels import label_readings
from ..runtime.card import Card, Preprocessing
from ..runtime.errors import EdgeCNNError, ModelError, first_line
from ..runtime.preprocess import normalize, preprocess
from ..runtime.probe import probe_image
from ..support.progress import say
from ..support.quiet import quietly
from ..support.zoo import IMAGENET_LABELS
from .architecture import Architecture
from .description import rule_fields
from .hub import download, hub_weights, published_by_timm
from .libraries import from_timm, library
from .weights import Weights, read_weights

_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}  # by Pillow's numbers
_USUAL_CROP = 0.875  # 224 of 256, which some processors assume without saying
_MOST_ERROR = 0.25  # grey levels on average; a crop that is off by one pixel errs by several


def from_hub(repository: str) -> Architecture:
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", repository):
        raise ModelError(f"hf:{repository}: expected a name such as hf:microsoft/resnet-50")
    config = _read_config(download(repository, "config.json"))
    if "pretrained_cfg" in config:
        return replace(
            _timm(config, f"hf:{repository}"), pretrained=lambda: hub_weights(repository)
        )
    return _transformers(repository, f"hf:{repository}")


def from_folder(folder: Path) -> Architecture:
    if not (folder / "config.json").is_file():
        raise ModelError(f"{folder}: it has no config.json, as a model saved by Hugging Face has")
    config, name = _read_config(folder / "config.json"), f"{folder.resolve().name}/"
    if "pretrained_cfg" not in config:
        return _transformers(str(folder), name)

    def pretrained() -> Weights:
        return Weights(read_weights(folder / "model.safetensors").state, published_by_timm(config))

    return replace(_timm(config, name), pretrained=pretrained)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(f"{path}: {first_line(error)}") from error


def _timm(config: dict[str, Any], name: str) -> Architecture:
    return replace(from_timm(str(config.get("architecture"))), name=name)


def _transformers(place: str, name: str) -> Architecture:
    transformers = library("transformers")
    classifiers = transformers.AutoModelForImageClassification

    def load(kind: Any, **options: Any) -> Any:
        try:
            with quietly():  # code that comes with a model is never run
                return kind.from_pretrained(place, trust_remote_code=False, **options)
        except Exception as error:  # the library and its HTTP client raise many types
            raise ModelError(f"{name}: cannot load it ({first_line(error)})") from error

    config = load(transformers.AutoConfig)
    try:
        stated = _preprocessing(load(transformers.AutoImageProcessor), config)
    except EdgeCNNError as error:
        say(f"Its preprocessing has to be given. {error}")
        stated = {}

    def pretrained() -> Weights:
        say(f"Loading {name}")
        module, report = load(classifiers, output_loading_info=True)
        if any("num_batches" not in key for key in report["missing_keys"]):
            raise ModelError(f"{name}: it is no trained image classifier, since it has no head")
        described = {**stated, **_labels(config)}
        if config.problem_type == "multi_label_classification":
            described["output"] = "multi-label-logits"
        return Weights(module.state_dict(), described)

    def build(card: Card, keys: list[str]) -> nn.Module:
        sized = copy.deepcopy(config)
        if max(config.num_labels, 2) != len(card.labels):
            sized.num_labels = len(card.labels)
        with quietly():
            return classifiers.from_config(sized, trust_remote_code=False)

    return Architecture(name, build, pretrained, defaults=stated, declared=stated)


def _labels(config: Any) -> dict[str, Any]:
    names = tuple(config.id2label[index] for index in range(config.num_labels))
    if len(names) == 1000 and names[0].startswith("tench") and names[-1].startswith("toilet"):
        return {"labels": names, "wordnet_ids": label_readings(IMAGENET_LABELS)[0][1]}
    return {"labels": names} if len(names) > 1 else {}


def _preprocessing(processor: Any, config: Any) -> dict[str, Any]:
    """The description that gives the processor's own numbers.

    Each kind of model has a processor of its own, whose settings mean different things. So flat
    colours show its normalization, and the probe image decides among the ways to resize.
    """
    channels = getattr(config, "num_channels", 3)

    def process(picture: Image.Image) -> np.ndarray:
        picture = picture.convert("L" if channels == 1 else "RGB")
        try:
            return np.asarray(processor(picture, return_tensors="pt")["pixel_values"], np.float64)
        except Exception as error:  # the library's own checks raise many types
            raise ModelError(f"Its image processor fails ({first_line(error)})") from error

    flats = [process(Image.new("RGB", (64, 64), name)) for name in ("black", "white", "red")]
    height, width = flats[0].shape[2:]
    black, white, red = (flat[0, :, height // 2, width // 2] for flat in flats)
    mean, std = (tuple(float(f"{x:.6g}") for x in top / (white - black)) for top in (0 - black, 1))
    is_bgr = channels == 3 and bool(red[2] > black[2])
    method = _FILTERS.get(int(getattr(processor, "resample", 2)), "bilinear")
    plain = Preprocessing(height, width, mean, std, interpolation=method, bgr=is_bgr)
    sides = [side for side in dict(getattr(processor, "size", {})).values() if side]
    shares = 1, getattr(processor, "crop_pct", None) or _USUAL_CROP
    shorter = {int(side / share) for side, share in product(sides, shares)}
    rules = [plain, replace(plain, interpolation="opencv-nearest")] + [
        replace(plain, shorter_side=side, squash=squash, crop_rounding=rounding)
        for side, squash, rounding in product(sorted(shorter), (False, True), ("even", "down"))
        if side >= max(height, width)
    ]
    # Sizes that leave different remainders beside the crop.
    pictures = [Image.fromarray(probe_image()[:, :wide]) for wide in range(313, 321)]
    expected = list(map(process, pictures))
    for rule in rules:
        found = (normalize(preprocess(picture, rule)[None], rule) for picture in pictures)
        if all(
            ours.shape == theirs.shape
            and np.abs(ours - theirs).mean() * 255 * max(std) < _MOST_ERROR
            for ours, theirs in zip(found, expected, strict=True)
        ):
            return rule_fields(rule)
    raise ModelError("No rule that a card can hold matches its image processor.")
