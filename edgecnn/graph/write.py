"""Saving a graph with its card and probe as one file."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from ..runtime.card import KEY, Card, Probe, lowest
from ..runtime.cores import usable_cores
from ..runtime.errors import ModelError
from ..runtime.probe import probe_pixels
from ..runtime.session import cpu_session
from .taps import feed

# As shares of the largest output. They allow for a resize that rounds a few pixels the other way.
_PROBE_TOLERANCES = {"fp32": 0.01, "fp16": 0.03, "int8": 0.08}


def write_graph(proto: onnx.ModelProto, path: Path) -> None:
    """Write the graph alone. Let go of `proto` before `add_card`, which loads the file."""
    try:
        content = proto.SerializeToString()
    except Exception as error:  # each protobuf backend has its own type for this
        raise ModelError("the model is over 2 GB, the most that one ONNX file holds") from error
    path.write_bytes(content)


def add_card(path: Path, card: Card, source_precision: str = "fp32") -> None:
    """Run the probe through the file, and store `card` with the result if that is finite."""
    pixels = probe_pixels(card.preprocessing)
    output = cpu_session(path, usable_cores()).run(None, feed(pixels, card))[0][0]
    if np.isfinite(output).all():
        scale = max(1.0, float(np.abs(output).max()))
        values = tuple(float(f"{value:.6g}") for value in output)
        share = _PROBE_TOLERANCES[lowest(card.precision, source_precision)]
        tolerance = float(f"{scale * share:.3g}")
        card = replace(card, probe=Probe(values, tolerance))
    with path.open("ab") as file:
        file.write(metadata_entry(KEY, card.to_json()))


def metadata_entry(key: str, value: str) -> bytes:
    """What to append to a file for one more entry. Protobuf reads two messages in a row as one."""
    entry = onnx.StringStringEntryProto(key=key, value=value)
    return onnx.ModelProto(metadata_props=[entry]).SerializeToString()
