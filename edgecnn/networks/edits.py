"""Compression as plain data: each edited layer's name, and the layers that stand in its place."""

from typing import Any

import torch
from torch import nn

from ..runtime.errors import ModelError, first_line

_KINDS: dict[str, tuple[type[nn.Module], tuple[str, ...]]] = {
    "conv": (
        nn.Conv2d,
        ("in_channels", "out_channels", "kernel_size", "stride", "padding", "groups"),
    ),
    "dense": (nn.Linear, ("in_features", "out_features")),
    "norm": (nn.BatchNorm2d, ("num_features", "eps")),
    "unflatten": (nn.Unflatten, ("dim", "unflattened_size")),
    "flatten": (nn.Flatten, ()),
}


def describe(replacement: nn.Module) -> list[dict[str, Any]]:
    """The edit that rebuilds `replacement`: one layer, or a sequence of them."""
    parts = replacement if isinstance(replacement, nn.Sequential) else [replacement]
    return [
        {"kind": kind, **{field: getattr(part, field) for field in fields}}
        for part in parts
        for kind, (cls, fields) in _KINDS.items()
        if type(part) is cls
    ]


def chain(parts: list[nn.Module]) -> nn.Module:
    return parts[0] if len(parts) == 1 else nn.Sequential(*parts)


def apply_edits(module: nn.Module, edits: dict[str, list[dict[str, Any]]]) -> None:
    """Reshape `module`. The new layers take no memory until weights are loaded into them."""
    try:
        with torch.device("meta"):
            for name, parts in edits.items():
                module.set_submodule(name, chain([_layer(part) for part in parts]), strict=True)
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise ModelError(f"the checkpoint's edits do not fit ({first_line(error)})") from error


def _layer(part: dict[str, Any]) -> nn.Module:
    cls, fields = _KINDS[part["kind"]]
    values = {field: part[field] for field in fields if field in part}
    return cls(**{key: tuple(x) if isinstance(x, list) else x for key, x in values.items()})
