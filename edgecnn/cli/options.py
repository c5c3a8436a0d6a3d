"""Options that several commands share, and the parsing of their values."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..runtime.errors import InputError
from ..runtime.providers import PROVIDERS

Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A zoo name (lenet5, vgg16, ...), a checkpoint, file.py:factory, timm:NAME or "
        "torchvision:NAME.",
    ),
]
File = Annotated[Path, Argument(metavar="FILE.onnx", help="A model file.")]
Weights = Annotated[Path | None, Option(help="A .safetensors or PyTorch weights file.")]
Provider = Annotated[str, Option(metavar="|".join(PROVIDERS), help="Where the model runs.")]
Force = Annotated[bool, Option("--force", help="Replace what is at --out.")]
Threads = Annotated[int | None, Option(help="CPU threads for inference.")]
MaxSize = Annotated[str | None, Option(help="The largest file, such as 45KB or 30MB.")]
MaxLatency = Annotated[str | None, Option(help="The longest median call, such as 20ms or 50us.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Labels = Annotated[
    str | None, Option(help="Class names in output order: a file, or a list such as cat,dog.")
]
Size = Annotated[str | None, Option(help="Input size: 224, or HEIGHTxWIDTH.")]
Mean = Annotated[
    str | None, Option(help="Subtracted from pixels scaled to 0..1: one value (grey) or R,G,B.")
]
Std = Annotated[str | None, Option(help="Divides the result: one value or R,G,B.")]
Resize = Annotated[
    int | None, Option(help="Scale the shorter side to this, then crop. 0 stretches instead.")
]
Interpolation = Annotated[str | None, Option(metavar="bilinear|bicubic", help="For resizing.")]
Options = Annotated[
    list[str] | None,
    Option(
        "--option", metavar="KEY=VALUE", help="An argument for the model's factory. Repeatable."
    ),
]


def numbers(name: str, texts: list[str] | str | None, kind: type = int) -> list[Any]:
    """The values of an option that may be repeated, or separated by commas or by x."""
    joined = texts if isinstance(texts, str) else ",".join(texts or [])
    try:
        return [kind(part) for part in re.split(r"[\s,;xX]+", joined.strip("[]() ")) if part]
    except ValueError:
        raise InputError(f"--{name} takes numbers; got {joined!r}") from None


SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600}
MILLISECONDS = {"us": 1e-3, "µs": 1e-3, "ms": 1, "s": 1e3}
_BYTES = {
    "b": 1,
    "kb": 1e3,
    "mb": 1e6,
    "gb": 1e9,
    "kib": 2**10,
    "mib": 2**20,
    "gib": 2**30,
}


def quantity(name: str, text: str | None, units: Mapping[str, float]) -> float | None:
    """A positive number with one of `units` after it. A bare number would be ambiguous."""
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{0,15}\.?[0-9]{1,15})\s*(\D*)", text.strip().lower())
    if not match or match[2] not in units or not float(match[1]):
        known = ", ".join(units)
        raise InputError(f"--{name} takes a number above 0 and a unit ({known}); got {text!r}")
    return float(match[1]) * units[match[2]]


def byte_count(name: str, text: str | None) -> int | None:
    count = quantity(name, text, _BYTES)
    return None if count is None else round(count)


def description(
    labels: str | None,
    size: str | None,
    mean: str | None,
    std: str | None,
    resize: int | None,
    interpolation: str | None,
    options: list[str] | None,
) -> dict[str, Any]:
    """The keyword arguments that describe a model."""
    return {
        "labels": labels,
        "size": numbers("size", size) or None,
        "mean": numbers("mean", mean, float) or None,
        "std": numbers("std", std, float) or None,
        "resize": resize,
        "interpolation": interpolation,
        "options": dict(map(_option, options or [])),
    }


def _option(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--option takes KEY=VALUE; got {text!r}")
    if re.fullmatch(r"[-+]?[0-9]+", value):
        return key, int(value)
    if re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", value):
        return key, float(value)
    return key, {"true": True, "false": False}.get(value.lower(), value)
