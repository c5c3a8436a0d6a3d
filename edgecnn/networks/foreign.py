"""A classifier that another framework wrote, as a source."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from ..data.hashes import TrainingImages
from ..evaluate.budget import TOLERANCES
from ..evaluate.compare import relative_error
from ..graph.adopt import adopt, fix_batch_at_one, free_batch, has_half_floats
from ..graph.read import read_graph
from ..graph.taps import tap_feeds
from ..runtime.card import card_in
from ..runtime.cores import usable_cores
from ..runtime.errors import ModelError, first_line
from ..runtime.foreign import ForeignFile, all_outputs
from ..runtime.preprocess import normalize
from ..runtime.probe import pattern_pixels
from ..runtime.session import cpu_session, model_contents
from ..runtime.signature import stated_shape
from ..support.quiet import quietly
from .description import Description, card_fields, make_card


class ForeignModel:
    """Runs the original file as the reference, and offers its graph as a PyTorch trace would."""

    trained_on = TrainingImages()

    def __init__(self, path: Path, description: Description) -> None:
        self._path, self._session = path, cpu_session(path, usable_cores())
        contents = model_contents(path)
        stated: dict[str, Any] = stated_shape(self._session, str(path))
        if own := card_in(contents.metadata, str(path)):  # one of ours; a byte input is always RGB
            stated = card_fields(own) | {"bgr": own.preprocessing.bgr and own.input == "float-nchw"}
            stated |= {"output": own.output, "layout": None}
        card = make_card(path.name, stated, description)
        output, layout = (card.source.choices.get(key) for key in ("output", "layout"))
        self._file = ForeignFile(
            path, self._session, card.preprocessing, card.labels, output, layout
        )
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        for name in sorted(contents.external_files):
            digest.update((path.parent / name).read_bytes())
        found, origin = self._file.card, replace(card.source, sha256=digest.hexdigest())
        is_half = found.precision == "fp32" and has_half_floats(read_graph(path))
        precision = "fp16" if is_half else found.precision
        self.card = replace(found, source=origin, wordnet_ids=card.wordnet_ids, precision=precision)
        self.notes = list(self._file.notes)
        if precision == "int8":
            self.notes.append(
                f"{path.name} is quantized already. An int8 file keeps that as it is, and a float "
                "one does the same sums in floats."
            )

    def run(self, pixels: np.ndarray) -> np.ndarray:
        """The original's scores for a uint8 NHWC batch."""
        return self._file.run(pixels, partial(all_outputs, self._session))

    def graph(self, keep_integers: bool = False) -> ir.Model:
        """The graph at our opset, with a float NCHW input, and if possible a dynamic batch."""
        file, model = self._file, read_graph(self._path)
        try:
            with quietly():
                model = adopt(model, file.output, file.form, keep_integers)
        except Exception as error:  # ONNX's converter raises several types from C++
            cause = first_line(error).rpartition("failed: ")[2]
            raise ModelError(f"{self._path}: its graph cannot be converted ({cause})") from error
        if file.form.batch is None:
            return model
        if self._takes_any_batch(freed := free_batch(model, file.form.batch)):
            return freed
        if file.form.batch > 1:
            raise ModelError(
                f"{self._path}: a batch of {file.form.batch} is built into it. Export it again "
                "with a batch of 1, or a dynamic one."
            )
        fix_batch_at_one(model)
        return model

    def _takes_any_batch(self, model: ir.Model) -> bool:
        rule, count = self.card.preprocessing, 3 if self._file.form.batch == 2 else 2
        pixels = pattern_pixels(rule, count)
        feed = {str(model.graph.inputs[0].name): normalize(pixels, rule)}
        try:
            with quietly():
                [[found]] = tap_feeds(model, model.graph.outputs[:], [feed], optimize=False)
            error = relative_error(self.run(pixels), found.reshape(count, -1))
        except Exception:  # ONNX Runtime's exceptions share no narrower base
            return False
        return len(found) == count and error <= TOLERANCES[self.card.precision]
