"""Saving a graph with its card and probe as one file."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from ..analysis.taps import feed
from ..runtime.card import KEY, Card, Probe
from ..runtime.cores import usable_cores
from ..runtime.errors import CheckError, ModelError
from ..runtime.preprocess import preprocess
from ..runtime.probe import probe_image
from ..runtime.session import cpu_session

# As shares of the largest output. They allow for a resize that rounds a few pixels the other way.
_PROBE_TOLERANCES = {"fp32": 0.01, "fp16": 0.03, "int8": 0.08}


def write_graph(proto: onnx.ModelProto, path: Path) -> None:
    """Write the graph alone. Let go of `proto` before `add_card`, which loads the file."""
    try:
        content = proto.SerializeToString()
    except Exception as error:  # each protobuf backend has its own type for this
        raise ModelError("the model is over 2 GB, the most that one ONNX file holds") from error
    path.write_bytes(content)


def add_card(path: Path, card: Card) -> None:
    """Run the probe through the file, and store `card` with the result."""
    pixels = preprocess(probe_image(), card.preprocessing, "rgb")[None]
    output = cpu_session(path, usable_cores()).run(None, feed(pixels, card))[0][0]
    if not np.isfinite(output).all():
        raise CheckError("the outputs hold NaN or infinity")
    scale = max(1.0, float(np.abs(output).max()))
    values = tuple(float(f"{value:.6g}") for value in output)
    probe = Probe(values, float(f"{scale * _PROBE_TOLERANCES[card.precision]:.3g}"))
    entry = onnx.StringStringEntryProto(key=KEY, value=replace(card, probe=probe).to_json())
    # Protobuf reads two messages in a row as one, so the weights need not be written again.
    with path.open("ab") as file:
        file.write(onnx.ModelProto(metadata_props=[entry]).SerializeToString())
