"""Saving a graph with its card and probe as one file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from ..runtime import second_graph
from ..runtime.card import KEY, Card, Probe, lowest
from ..runtime.cores import usable_cores
from ..runtime.errors import ModelError
from ..runtime.probe import probe_pixels
from ..runtime.session import ModelLike, cpu_session
from .taps import feed

# As shares of the largest output. They allow for a resize that rounds a few pixels the other way.
_PROBE_TOLERANCES = {"fp32": 0.01, "fp16": 0.03, "int8": 0.08}
# An int8 file is also allowed this many times the most that nudging so many of the pixels does.
_NOISE_MARGIN, _NUDGED_SHARE, _NUDGES = 1.5, 0.002, 8


def write_graph(proto: onnx.ModelProto, path: Path) -> None:
    """Write the graph alone. Let go of `proto` before `add_card`, which loads the file."""
    try:
        content = proto.SerializeToString()
    except Exception as error:  # each protobuf backend has its own type for this
        raise ModelError("the model is over 2 GB, the most that one ONNX file holds") from error
    path.write_bytes(content)


def add_card(path: Path, card: Card, source_precision: str = "fp32") -> None:
    """Run the probe through the file, and store `card` with the result if that is finite."""
    pixels, precision = probe_pixels(card.preprocessing), lowest(card.precision, source_precision)
    others = _nudged(pixels) if precision == "int8" else []
    output, *nudged = _outputs(path, card, [pixels, *others])
    entries = b""
    if np.isfinite(output).all():
        scale = max(1.0, float(np.abs(output).max()))
        values = tuple(float(f"{value:.6g}") for value in output)
        noise = max((float(np.abs(other - output).max()) for other in nudged), default=0)
        tolerance = max(scale * _PROBE_TOLERANCES[precision], _NOISE_MARGIN * noise)
        card = replace(card, probe=Probe(values, float(f"{tolerance:.3g}")))
        if second := second_graph.unpack(path):
            gap = np.abs(_outputs(second, card, [pixels])[0] - output).max()
            entries = metadata_entry(second_graph.GAP_KEY, f"{gap:.3g}")
    with path.open("ab") as file:
        file.write(entries + metadata_entry(KEY, card.to_json()))


def _outputs(model: ModelLike, card: Card, images: list[np.ndarray]) -> list[np.ndarray]:
    session = cpu_session(model, usable_cores())
    return [session.run(None, feed(image, card))[0][0] for image in images]


def _nudged(pixels: np.ndarray) -> list[np.ndarray]:
    """Copies with a few values off by one, after which int8 rounds differently all the way on."""
    random = np.random.default_rng(0)
    return [pixels ^ (random.random(pixels.shape) < _NUDGED_SHARE) for _ in range(_NUDGES)]


def metadata_entry(key: str, value: str) -> bytes:
    """What to append to a file for one more entry. Protobuf reads two messages in a row as one."""
    entry = onnx.StringStringEntryProto(key=key, value=value)
    return onnx.ModelProto(metadata_props=[entry]).SerializeToString()
