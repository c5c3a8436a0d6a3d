"""Options that several commands share, and the parsing of their values."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from time import monotonic
from typing import Annotated, Any

from typer import Argument, Option

from ..runtime.errors import InputError
from ..runtime.providers import PROVIDERS

Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A zoo name (lenet5, vgg16, ...), a checkpoint, file.py:factory, timm:NAME, "
        "torchvision:NAME, hf:NAME or a Hugging Face folder.",
    ),
]
File = Annotated[Path, Argument(metavar="FILE.onnx", help="A model file.")]
Weights = Annotated[Path | None, Option(help="A .safetensors or PyTorch weights file.")]
Provider = Annotated[str, Option(metavar="|".join(PROVIDERS), help="Where the model runs.")]
Force = Annotated[bool, Option("--force", help="Replace what is at --out.")]
Threads = Annotated[int | None, Option(help="CPU threads for inference.")]
MaxSize = Annotated[str | None, Option(help="The largest file, such as 45KB or 30MB.")]
MaxLatency = Annotated[str | None, Option(help="The longest median call, such as 20ms or 50us.")]
Time = Annotated[str, Option(help="The time allowed, such as 90s, 30m or 2h.")]
Known = Annotated[
    bool, Option("--known", help="Add a score that tells pictures of none of the classes.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
BitDepth = Annotated[
    int | None, Option(help="The bits used in 16-bit pictures that do not say, such as 12.")
]


def numbers(
    name: str, texts: list[str] | str | None, kind: Callable[[str], Any] = int
) -> list[Any]:
    """The values of an option that may be repeated, or separated by commas or by x."""
    joined = texts if isinstance(texts, str) else ",".join(texts or [])
    try:
        return [kind(part) for part in re.split(r"[\s,;xX]+", joined.strip("[]() ")) if part]
    except (ValueError, ZeroDivisionError):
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


def seconds_left(time: str, start: float) -> float:
    """What remains of `--time` since `start`: importing PyTorch counts against it too."""
    seconds = quantity("time", time, SECONDS) or 0
    return max(seconds - (monotonic() - start), seconds / 2)
