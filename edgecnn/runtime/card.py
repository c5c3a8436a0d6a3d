"""The model card: what a model file or a checkpoint says about itself. See docs/formats.md."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from .errors import InputError, ModelError, check_choice, check_count, first_line

KEY = "edgecnn"
VERSION = 2  # each field that version 1 lacks has a default that means what version 1 meant
PRECISIONS = ("fp32", "fp16", "int8")
INPUTS = ("uint8-nhwc", "float-nchw")
MULTI_LABEL = ("multi-label", "multi-label-logits")
OUTPUTS = ("logits", "probabilities", "sigmoid", *MULTI_LABEL)
INTERPOLATIONS = (
    *("bilinear", "bicubic", "lanczos", "nearest"),
    *("opencv-linear", "opencv-cubic", "opencv-nearest"),
)
MAX_SIDE = 4096
DISTANCE = "distance"  # the second output, in a file whose card has a `known_threshold`


@dataclass(frozen=True)
class Preprocessing:
    """How a picture becomes the network's input.

    The picture is stretched to `height` x `width`, unless `shorter_side`, `pad` or `digit` says
    otherwise. The network then sees ``(pixel / 255 - mean) / std``, and has as many channels as
    `mean` has values.

    Attributes:
        shorter_side: Scale the picture until its shorter side has this length, and cut out the
            centre. With `squash`, both sides get this length.
        interpolation: One of Pillow's filters, or of OpenCV's, which have no antialiasing.
        digit: Find one digit, and normalize it as MNIST does.
        bgr: The network takes blue first, and `mean` and `std` are in that order.
        pad: Scale the whole picture to fit, and fill the rest with this grey, from 0 to 255.
        crop_rounding: Where the crop's offset is a half: to ``"even"``, or ``"down"``.
        bit_depth: The bits that are used in 16-bit pictures that do not say.
    """

    height: int
    width: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    shorter_side: int | None = None
    interpolation: str = "bilinear"
    digit: bool = False
    bgr: bool = False
    pad: int | None = None
    squash: bool = False
    crop_rounding: str = "even"
    bit_depth: int | None = None

    def __post_init__(self) -> None:
        for name in ("mean", "std"):
            object.__setattr__(self, name, _numbers(name, getattr(self, name)))
        check_count("height", self.height, MAX_SIDE)
        check_count("width", self.width, MAX_SIDE)
        check_choice("interpolation", self.interpolation, INTERPOLATIONS)
        check_choice("crop_rounding", self.crop_rounding, ("even", "down"))
        for name in ("digit", "bgr", "squash"):
            check_choice(name, getattr(self, name), (False, True))
        check_bit_depth(self.bit_depth)
        if self.channels not in (1, 3) or len(self.std) != self.channels or min(self.std) <= 0:
            raise InputError("mean and std need 1 value each (grey) or 3 (RGB), with std above 0")
        if self.shorter_side is not None:
            check_count("the shorter side", self.shorter_side, MAX_SIDE)
            if self.shorter_side < max(self.height, self.width):
                raise InputError(f"a shorter side of {self.shorter_side} is less than the crop")
        if self.pad is not None and (type(self.pad) is not int or not 0 <= self.pad <= 255):
            raise InputError(f"pad is the grey to fill with, from 0 to 255; got {self.pad!r}")
        if self.pad is not None and (self.shorter_side or self.digit):
            raise InputError("a picture is either padded or cropped: pass one of the two")
        if self.bgr and self.channels == 1:
            raise InputError("BGR order needs three values in mean and std")
        if self.digit and self.shape != (28, 28, 1):
            raise InputError("digit normalization is for 28x28 grey models")

    @property
    def channels(self) -> int:
        return len(self.mean)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def batch(self) -> int:
        """A batch that fills the processor in little memory: four 224 px photos' worth."""
        return min(256, max(1, 4 * 224 * 224 // (self.height * self.width)))


@dataclass(frozen=True)
class Origin:
    """The model that a file was made from: its name, its factory's options, its weights' hash.

    `choices` holds what the user picked where the model left a choice, such as one of its outputs.
    A compressed model also has the `edits` that reshape its architecture, the hash of the
    `original` that it was fitted to, and that model's input height, width and shorter side.
    """

    name: str = ""
    sha256: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    edits: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    original: str = ""
    original_sides: tuple[int, ...] = ()
    choices: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _texts("the source", [self.name, self.sha256, self.original, *self.choices.values()])
        sides = tuple(map(int, _numbers("the original's sides", self.original_sides)))
        check_choice("the number of original sides", len(sides), (0, 3))
        object.__setattr__(self, "original_sides", sides)
        if not all(isinstance(part, dict) for parts in self.edits.values() for part in parts):
            raise InputError("an edit must be a list of layers")
        if not all(isinstance(value, str | int | float) for value in self.options.values()):
            raise InputError("model options must be plain numbers or text")


@dataclass(frozen=True)
class Probe:
    """The file's output for the probe image, and how far any value may stray from it."""

    output: tuple[float, ...]
    tolerance: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "output", _numbers("the probe", self.output))
        _numbers("the probe's tolerance", [self.tolerance])


@dataclass(frozen=True)
class Card:
    """Labels, preprocessing and provenance. Plain data: nothing in it is ever executed.

    A picture is known if the file's `DISTANCE` output for it is at most `known_threshold`.
    """

    labels: tuple[str, ...]
    preprocessing: Preprocessing
    source: Origin = field(default_factory=Origin)
    wordnet_ids: tuple[str, ...] = ()
    precision: str = "fp32"
    input: str = "uint8-nhwc"
    output: str = "logits"
    probe: Probe | None = None
    known_threshold: float | None = None

    def __post_init__(self) -> None:
        for name in ("labels", "wordnet_ids"):
            object.__setattr__(self, name, _texts(name, getattr(self, name)))
        check_choice("precision", self.precision, PRECISIONS)
        check_choice("input", self.input, INPUTS)
        check_choice("output", self.output, OUTPUTS)
        if self.known_threshold is not None:
            _numbers("the threshold for known pictures", [self.known_threshold])
        if len(self.labels) < 2:
            raise InputError(f"a classifier needs at least two labels; got {len(self.labels)}")
        if len(self.wordnet_ids) not in (0, len(self.labels)):
            raise InputError("there must be one WordNet id for each label")

    @property
    def is_multi_label(self) -> bool:
        """Whether each class has a sigmoid of its own, so that a picture may show any number."""
        return self.output in MULTI_LABEL

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)}, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str, name: str) -> Card:
        """Parse the card of the file `name`. Anything wrong with it is a `ModelError`."""
        try:
            fields = json.loads(text)
            version = fields.pop("version")
            check_count("version", version, 10**6)
            if version <= VERSION:
                fields["preprocessing"] = Preprocessing(**fields["preprocessing"])
                fields["source"] = Origin(**fields["source"])
                fields["probe"] = None if fields["probe"] is None else Probe(**fields["probe"])
                return cls(**fields)
        except (
            ValueError,
            TypeError,
            KeyError,
            AttributeError,
            RecursionError,
            OverflowError,
        ) as error:
            raise ModelError(f"{name}: its model card is damaged ({first_line(error)})") from error
        raise ModelError(
            f"{name}: its card has version {version}, and this edgecnn reads up to {VERSION}. "
            "Upgrade edgecnn."
        )

    def check_outputs(self, count: int, name: str) -> None:
        """Raise unless a model with `count` outputs fits the labels. One output is two classes."""
        if max(count, 2) != len(self.labels):
            raise ModelError(f"{name}: the model has {count} outputs for {len(self.labels)} labels")


def lowest(*precisions: str) -> str:
    return max(precisions, key=PRECISIONS.index)


def check_bit_depth(bits: int | None) -> None:
    if bits is not None and (type(bits) is not int or not 8 <= bits <= 16):
        raise InputError(f"the bit depth must be a whole number from 8 to 16; got {bits!r}")


def card_in(metadata: Mapping[str, str], name: str) -> Card | None:
    """The card among the metadata of the model file or checkpoint `name`, if it has one."""
    return Card.from_json(metadata[KEY], name) if KEY in metadata else None


def _numbers(name: str, values: Any) -> tuple[float, ...]:
    if not all(isinstance(value, int | float) and math.isfinite(value) for value in values):
        raise InputError(f"{name} must hold finite numbers")
    return tuple(map(float, values))


def _texts(name: str, values: Any) -> tuple[str, ...]:
    if not isinstance(values, list | tuple) or not all(isinstance(value, str) for value in values):
        raise InputError(f"{name} must be a list of strings")
    return tuple(values)
