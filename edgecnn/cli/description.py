"""The options that describe a model, which several commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from ..runtime.errors import InputError
from .options import BitDepth, numbers

Command = Callable[..., None]


def _flag(name: str, text: str) -> Any:
    return Annotated[bool | None, Option(f"--{name}/--no-{name}", help=text)]


def _value(kind: Any, text: str, metavar: str | None = None) -> Any:
    return Annotated[kind | None, Option(help=text, metavar=metavar)]


_OPTIONS = {
    "labels": _value(str, "Class names in output order: a file, or a list such as cat,dog."),
    "size": _value(str, "Input size: 224, or HEIGHTxWIDTH."),
    "mean": _value(str, "Subtracted from pixels scaled to 0..1: one value (grey) or three."),
    "std": _value(str, "Divides the result: one value or three. 1/255 leaves pixels at 0..255."),
    "bgr": _flag("bgr", "The network takes blue first, as do --mean and --std."),
    "resize": _value(int, "Scale the shorter side to this, then crop. 0 stretches instead."),
    "squash": _flag("squash", "Scale both sides to --resize before the crop."),
    "crop_rounding": _value(str, "Where the crop's offset goes if it is a half.", "even|down"),
    "pad": _value(
        int, "Scale the whole picture to fit, and fill the rest with this grey.", "0..255"
    ),
    "interpolation": _value(
        str,
        "bilinear, bicubic, lanczos or nearest, as in Pillow. Without antialiasing, as in OpenCV: "
        "opencv-linear, opencv-cubic or opencv-nearest.",
        "FILTER",
    ),
    "bit_depth": BitDepth,
    "output": _value(
        str,
        "Which output has the scores, or their kind: logits, probabilities, sigmoid or "
        "multi-label-logits.",
        "NAME|KIND|NAME:KIND",
    ),
    "layout": _value(str, "For an ONNX file whose input does not show it.", "nchw|nhwc"),
    "weights_key": _value(str, "Which weights to take from a checkpoint that has several."),
    "options": Annotated[
        list[str] | None,
        Option("--option", metavar="KEY=VALUE", help="An argument for the factory. Repeatable."),
    ],
}


def describes_model(*left_out: str) -> Callable[[Command], Command]:
    """Give a command these options in place of its `description`, which gets their values."""
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _OPTIONS.items()
        if name not in left_out
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            given = {option.name: arguments.pop(option.name) for option in added}
            command(**arguments, description=_parsed(given))

        own = [x for x in inspect.signature(command).parameters.values() if x.name != "description"]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {x.name: x.annotation for x in (*own, *added)}
        return run

    return decorate


def _parsed(given: dict[str, Any]) -> dict[str, Any]:
    for name, kind in (("size", int), ("mean", _fraction), ("std", _fraction)):
        given[name] = numbers(name, given[name], kind) or None
    if "options" in given:
        given["options"] = dict(map(_option, given["options"] or []))
    return given


def _fraction(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    return float(numerator) / (float(denominator) if slash else 1)


def _option(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--option takes KEY=VALUE; got {text!r}")
    if re.fullmatch(r"[-+]?[0-9]+", value):
        return key, int(value)
    if re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", value):
        return key, float(value)
    return key, {"true": True, "false": False}.get(value.lower(), value)
