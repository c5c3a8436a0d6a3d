"""Running a graph so that its intermediate values can be read."""

from collections.abc import Generator, Iterable, Sequence
from typing import Any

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
) -> Generator[list[np.ndarray]]:
    """The contents of `values` for each batch. `model` is left as it was."""
    return tap_feeds(model, values, (feed(batch, card) for batch in batches))


def tap_feeds(
    model: ir.Model,
    values: Sequence[ir.Value],
    feeds: Iterable[dict[str, np.ndarray]],
    optimize: bool = True,
) -> Generator[list[np.ndarray]]:
    """The same for a graph with one input of any form."""
    with temporary_folder() as folder:
        path, outputs = folder / "tapped.onnx", list(model.graph.outputs)
        model.graph.outputs[:] = list(dict.fromkeys(values))
        try:
            ir.save(model, path, external_data="weights")  # streamed, so never copied in memory
        finally:
            model.graph.outputs[:] = outputs
        session = cpu_session(path, usable_cores(), optimize=optimize)
        try:
            for inputs in feeds:
                yield run_session(session, [str(value.name) for value in values], inputs)
        finally:
            del session  # Windows cannot remove a file that is still mapped


def run_session(session: Any, names: list[str], inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    """The named values for a batch, even from a graph that takes one image at a time."""
    [(name, batch)] = inputs.items()
    if session.get_inputs()[0].shape[:1] != [1] or len(batch) == 1:
        return session.run(names, inputs)
    rows = [session.run(names, {name: image[None]}) for image in batch]
    return [np.concatenate(np.atleast_1d(*parts)) for parts in zip(*rows, strict=True)]
