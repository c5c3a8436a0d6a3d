"""Running a graph so that its intermediate values can be read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from ..runtime.card import Card
from ..runtime.cores import usable_cores
from ..runtime.preprocess import normalize
from ..runtime.session import cpu_session
from ..support.outputs import temporary_folder


def feed(pixels: np.ndarray, card: Card) -> dict[str, np.ndarray]:
    """A uint8 batch as the input of a graph with this card."""
    takes_floats = card.input == "float-nchw"
    return {"image": normalize(pixels, card.preprocessing) if takes_floats else pixels}


def tap(
    model: ir.Model, values: Sequence[ir.Value], card: Card, batches: Iterable[np.ndarray]
) -> Iterator[list[np.ndarray]]:
    """The contents of `values` for each batch. `model` is left as it was."""
    with temporary_folder() as folder:
        path, outputs = folder / "tapped.onnx", list(model.graph.outputs)
        model.graph.outputs[:] = list(dict.fromkeys(values))
        try:
            ir.save(model, path, external_data="weights")  # streamed, so never copied in memory
        finally:
            model.graph.outputs[:] = outputs
        session = cpu_session(path, usable_cores())
        for batch in batches:
            yield session.run([value.name for value in values], feed(batch, card))
        del session  # Windows cannot remove a file that is still mapped
