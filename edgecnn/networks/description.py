"""What a user, or a model's publisher, says about its labels and preprocessing."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from ..data.labels import label_readings
from ..runtime.card import Card, Origin, Preprocessing
from ..runtime.errors import InputError, ModelError

# Keys that a description shares with `Preprocessing`, and those that a card keeps as choices.
_AS_IN_RULE = ("squash", "crop_rounding", "pad", "interpolation", "bgr", "bit_depth", "digit")
_CHOICES = ("output", "layout", "weights_key")


class Description(TypedDict, total=False):
    """Keyword arguments that describe a model. Each overrides what its weights came with.

    Attributes:
        labels: Class names in output order, or a file of them.
        size: The input's side, or its height and width.
        mean: Subtracted from pixels scaled to 0..1. One value for grey, three for colour.
        std: Divides the result. One value of either stands for all three, where there are three.
        resize: Scale the shorter side to this, then crop the centre. 0 stretches to `size`.
        squash: Scale both sides to `resize`, not only the shorter.
        crop_rounding: Where the crop's offset is a half: to ``"even"``, or ``"down"``.
        pad: Scale the whole picture to fit, and fill the rest with this grey, from 0 to 255.
        interpolation: ``"bilinear"``, ``"bicubic"``, ``"lanczos"`` or ``"nearest"`` as in Pillow.
            ``"opencv-linear"``, ``"opencv-cubic"`` and ``"opencv-nearest"`` do not antialias.
        bgr: The network takes blue first, and `mean` and `std` are in that order.
        bit_depth: The bits that are used in 16-bit pictures that do not say.
        digit: Apply MNIST's normalization in place of a resize.
        output: Which output has the scores, or their kind, or both as ``NAME:KIND``.
        layout: ``"nchw"`` or ``"nhwc"``, for an ONNX file whose input does not show it.
        weights_key: Which set of weights to take from a checkpoint that has several.
        options: Keyword arguments for the model's factory.
    """

    labels: str | Path | Sequence[str]
    size: int | tuple[int, int]
    mean: Sequence[float]
    std: Sequence[float]
    resize: int
    squash: bool
    crop_rounding: str
    pad: int
    interpolation: str
    bgr: bool
    bit_depth: int
    digit: bool | None
    output: str
    layout: str
    weights_key: str
    options: dict[str, Any]


def card_fields(card: Card) -> dict[str, Any]:
    """`card` as a description, with its WordNet ids."""
    named = {"labels": card.labels, "wordnet_ids": card.wordnet_ids, "options": card.source.options}
    return named | card.source.choices | rule_fields(card.preprocessing)


def rule_fields(rule: Preprocessing) -> dict[str, Any]:
    sizes = {"size": (rule.height, rule.width), "resize": rule.shorter_side or 0}
    return sizes | {key: getattr(rule, key) for key in ("mean", "std", *_AS_IN_RULE)}


def make_card(name: str, published: dict[str, Any], given: Description) -> Card:
    """Lay `given` over `published`. What neither states is an error, never a guess."""
    stated = {key: value for key, value in given.items() if value is not None}
    fields = {**published, **stated}
    _require(name, fields, "labels", "size", "mean", "std")
    for key, rival in (("pad", "resize"), ("resize", "pad")):  # either takes the other's place
        if key in stated and rival not in stated:
            fields.pop(rival, None)
    if fields.get("resize") and "resize" not in stated:  # keep the share that is cropped
        scale = max(sides(fields["size"])) / max(sides(published["size"]))
        fields["resize"] = round(fields["resize"] * scale)
    rule = make_preprocessing(name, fields)
    labels, ids = label_readings(fields["labels"])[0]
    if labels == published.get("labels"):
        ids = ids or published.get("wordnet_ids", ())
    options = {**published.get("options", {}), **given.get("options", {})}
    choices = {key: str(fields[key]) for key in _CHOICES if fields.get(key) is not None}
    return Card(labels, rule, Origin(name, "", options, choices=choices), ids)


def make_preprocessing(name: str, fields: dict[str, Any]) -> Preprocessing:
    if unknown := set(fields) - {*Description.__annotations__, "wordnet_ids", "channels"}:
        raise InputError(f"unknown argument {min(unknown)!r}")
    _require(name, fields, "size", "mean", "std")
    given = [tuple(np.atleast_1d(fields[key]).tolist()) for key in ("mean", "std")]
    channels = max(fields.get("channels", 1), *map(len, given))
    mean, std = (values * channels if len(values) == 1 else values for values in given)
    return Preprocessing(
        *sides(fields["size"]),
        mean,
        std,
        fields.get("resize") or None,
        **{key: fields[key] for key in _AS_IN_RULE if key in fields},
    )


def _require(name: str, fields: dict[str, Any], *keys: str) -> None:
    if missing := [key for key in keys if key not in fields]:
        raise ModelError(
            f"{name}: these weights do not say how they were trained. "
            f"Pass {', '.join('--' + key for key in missing)} (and --resize, if they saw a crop)."
        )


def sides(size: int | Sequence[int]) -> tuple[int, int]:
    given = [size] if isinstance(size, int) else list(size)
    if len(given) not in (1, 2):
        raise InputError(f"the size is one side, or a height and a width; got {size}")
    return given[0], given[-1]
