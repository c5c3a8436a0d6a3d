"""What a user, or a model's publisher, says about its labels and preprocessing."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict

from ..data.labels import parse_labels
from ..runtime.card import Card, Origin, Preprocessing
from ..runtime.errors import InputError, ModelError


class Description(TypedDict, total=False):
    """Keyword arguments that describe a model. Each overrides what its weights came with.

    Attributes:
        labels: Class names in output order, or a file of them.
        size: The input's side, or its height and width.
        mean: Subtracted from pixels scaled to 0..1. One value for grey, three for RGB.
        std: Divides the result.
        resize: Scale the shorter side to this, then crop the centre. 0 stretches to `size`.
        interpolation: ``"bilinear"`` or ``"bicubic"``.
        digit: Apply MNIST's normalization in place of a resize.
        options: Keyword arguments for the model's factory.
    """

    labels: str | Path | Sequence[str]
    size: int | tuple[int, int]
    mean: Sequence[float]
    std: Sequence[float]
    resize: int
    interpolation: str
    digit: bool | None
    options: dict[str, Any]


def card_fields(card: Card) -> dict[str, Any]:
    """`card` as a description, with its WordNet ids."""
    rule = card.preprocessing
    return {
        "labels": card.labels,
        "wordnet_ids": card.wordnet_ids,
        "size": (rule.height, rule.width),
        "mean": rule.mean,
        "std": rule.std,
        "resize": rule.shorter_side or 0,
        "interpolation": rule.interpolation,
        "digit": rule.digit,
        "options": card.source.options,
    }


def make_card(name: str, published: dict[str, Any], given: Description) -> Card:
    """Lay `given` over `published`. What neither states is an error, never a guess."""
    stated = {key: value for key, value in given.items() if value is not None}
    fields = {**published, **stated}
    _require(name, fields, "labels", "size", "mean", "std")
    if fields.get("resize") and "resize" not in stated:  # keep the share that is cropped
        scale = max(_sides(fields["size"])) / max(_sides(published["size"]))
        fields["resize"] = round(fields["resize"] * scale)
    rule = make_preprocessing(name, fields)
    labels, ids = parse_labels(fields["labels"])
    if labels == published.get("labels"):
        ids = ids or published.get("wordnet_ids", ())
    options = {**published.get("options", {}), **given.get("options", {})}
    return Card(labels, rule, Origin(name, "", options), ids)


def make_preprocessing(name: str, fields: dict[str, Any]) -> Preprocessing:
    if unknown := set(fields) - {*Description.__annotations__, "wordnet_ids"}:
        raise InputError(f"unknown argument {min(unknown)!r}")
    _require(name, fields, "size", "mean", "std")
    return Preprocessing(
        *_sides(fields["size"]),
        tuple(fields["mean"]),
        tuple(fields["std"]),
        fields.get("resize") or None,
        fields.get("interpolation", "bilinear"),
        fields.get("digit", False),
    )


def _require(name: str, fields: dict[str, Any], *keys: str) -> None:
    if missing := [key for key in keys if key not in fields]:
        raise ModelError(
            f"{name}: these weights do not say how they were trained. "
            f"Pass {', '.join('--' + key for key in missing)} (and --resize, if they saw a crop)."
        )


def _sides(size: int | Sequence[int]) -> tuple[int, int]:
    sides = [size] if isinstance(size, int) else list(size)
    if len(sides) not in (1, 2):
        raise InputError(f"the size is one side, or a height and a width; got {size}")
    return sides[0], sides[-1]
