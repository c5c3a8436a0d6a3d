"""How a session takes its images: the type, the shape and the order of the axes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .card import Preprocessing
from .errors import ModelError, check_choice
from .layout import channels_come_first
from .preprocess import normalize
from .session import numpy_type

LAYOUTS = ("nchw", "nhwc")
_TYPES = ("tensor(float)", "tensor(float16)", "tensor(double)", "tensor(uint8)")


@dataclass(frozen=True)
class InputForm:
    """`shape` has -1 for the batch, if it has one. `batch` is None if any number of images fit."""

    dtype: np.dtype
    channels_first: bool
    shape: tuple[int, ...]
    batch: int | None

    def feed(self, pixels: np.ndarray, rule: Preprocessing) -> np.ndarray:
        """A uint8 NHWC batch in this form. An input of bytes gets the pixels as they are."""
        if self.dtype == np.uint8:
            pixels = pixels[..., ::-1] if rule.bgr else pixels
            batch = pixels.transpose(0, 3, 1, 2) if self.channels_first else pixels
        else:
            batch = normalize(pixels, rule, self.channels_first)
        return np.ascontiguousarray(batch, self.dtype).reshape(self.shape)


def input_form(session: Any, rule: Preprocessing, name: str, layout: str | None) -> InputForm:
    """The one way in which pictures prepared by `rule` fit the session, or a `ModelError`."""
    check_choice("layout", layout, (None, *LAYOUTS))
    spec, sizes = _image_input(session, name)
    height, width, channels = rule.shape
    forms = []
    for order, axes in (("nchw", (channels, height, width)), ("nhwc", rule.shape)):
        shapes = [(-1, *axes), (-1, math.prod(axes)), axes]
        if channels == 1:
            shapes = [(-1, height, width), *shapes, (height, width)]
        fitting = [shape for shape in shapes if _fit(sizes, shape)]
        if fitting and layout in (None, order):
            batch = sizes[0] if fitting[0][0] == -1 else 1
            forms.append(InputForm(numpy_type(spec), order == "nchw", fitting[0], batch))
    if not forms:
        raise ModelError(
            f"{name}: its input of shape {spec.shape} does not fit images of {height} x {width} "
            f"with {channels} channels. Check --size, and that --mean has one value a channel."
        )
    if len(forms) > 1 and (channels > 1 or forms[0].shape != forms[1].shape):
        raise ModelError(
            f"{name}: an input of shape {spec.shape} does not show whether the channels come first "
            "or last. Pass --layout nchw or --layout nhwc."
        )
    return forms[0]


def stated_shape(session: Any, name: str) -> dict[str, Any]:
    """The pictures' `size` and `channels` for a description, as far as the input shows them."""
    sizes = _image_input(session, name)[1]
    first = channels_come_first(sizes[-3:]) if len(sizes) > 2 else None
    if first is None and len(sizes) != 3:  # with three axes, it is a batch of grey pictures
        return {}
    sides = tuple(sizes[-3:-1] if first is False else sizes[-2:])
    channels = sizes[-1] if first is False else sizes[-3]
    found: dict[str, Any] = {"channels": 3} if channels == 3 else {}
    return found if None in sides else {**found, "size": sides}


def _image_input(session: Any, name: str) -> tuple[Any, list[Any]]:
    """The input, and its sizes with None for the open ones."""
    inputs = session.get_inputs()
    if len(inputs) != 1 or inputs[0].type not in _TYPES:
        found = ", ".join(f"{spec.name}: {spec.type}" for spec in inputs)
        raise ModelError(f"{name}: expected one input of floats or uint8 pixels; got {found}")
    shape = inputs[0].shape or [None] * 4  # a file need not state one
    return inputs[0], [size if isinstance(size, int) and size > 0 else None for size in shape]


def _fit(sizes: list[Any], shape: tuple[int, ...]) -> bool:
    return len(sizes) == len(shape) and all(
        wanted == -1 or size in (None, wanted) for size, wanted in zip(sizes, shape, strict=True)
    )
