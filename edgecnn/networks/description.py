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
    digit: bool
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
    if unknown := set(given) - set(Description.__annotations__):
        raise InputError(f"unknown argument {min(unknown)!r}")
    stated = {key: value for key, value in given.items() if value is not None}
    fields = {**published, **stated}
    if missing := [key for key in ("labels", "size", "mean", "std") if key not in fields]:
        raise ModelError(
            f"{name}: these weights do not say how they were trained. "
            f"Pass {', '.join('--' + key for key in missing)} (and --resize, if they saw a crop)."
        )
    height, width = _sides(fields["size"])
    resize = fields.get("resize")
    if resize and "resize" not in stated:  # a new size keeps the published share of the picture
        resize = round(resize * max(height, width) / max(_sides(published["size"])))
    rule = Preprocessing(
        height,
        width,
        tuple(fields["mean"]),
        tuple(fields["std"]),
        resize or None,
        fields.get("interpolation", "bilinear"),
        fields.get("digit", False),
    )
    labels, ids = parse_labels(fields["labels"])
    if labels == published.get("labels"):
        ids = ids or published.get("wordnet_ids", ())
    options = {**published.get("options", {}), **given.get("options", {})}
    return Card(labels, rule, Origin(name, "", options), ids)


def _sides(size: int | Sequence[int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[-1])
