"""A classifier from another tool, with no card. Predicting and exporting both read it here."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .card import Card, Preprocessing
from .errors import EdgeCNNError, ModelError, first_line
from .probe import pattern_pixels
from .scores import choose_output, output_kind, split_choice
from .session import ModelLike, model_name
from .signature import input_form
from .wire import read_producers

Call = Callable[[np.ndarray], list[Any]]
# Operators that leave a score what it was.
_PASSING = (
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Transpose"),
    *("Cast", "QuantizeLinear", "DequantizeLinear", "ZipMap"),
)
_PIXEL_FORMAT = "image.bitmappixelformat"  # ONNX's own metadata, which has no letter case


class ForeignFile:
    """`form` is that of its input, and `output` names the output with the scores."""

    def __init__(
        self,
        model: ModelLike,
        session: Any,
        rule: Preprocessing,
        labels: Sequence[str] | None,
        output: str | None,
        layout: str | None,
    ) -> None:
        self._name, self._producers = model_name(model), read_producers(model)
        self._outputs = [spec.name for spec in session.get_outputs()]
        self.form = input_form(session, rule, self._name, layout)
        self.notes = []
        if _declares_bgr(session, rule) and not rule.bgr:
            rule = replace(rule, bgr=True)
            self.notes.append("The file declares BGR order, so the mean and std are read as B,G,R.")
        if self.form.dtype == np.uint8:  # it does its own normalization
            rule = replace(rule, mean=(0,) * rule.channels, std=(1 / 255,) * rule.channels)
        call = partial(all_outputs, session)
        found = self._run_all(pattern_pixels(rule, 2), rule, call, None)
        chosen, kind = split_choice(output, found)
        self.output = choose_output(found, len(labels) if labels else None, chosen, self._name)
        kind = output_kind(
            lambda pixels, rule: self._run_all(pixels, rule, call, None)[self.output],
            rule,
            self._last_operator,
            kind,
            self._name,
        )
        count = found[self.output].shape[1]
        own = self._map_keys(self.output) or list(map(str, range(max(count, 2))))
        names: Any = own if labels is None else labels
        self.card = Card(names, rule, precision=self._precision(), output=kind)
        self.card.check_outputs(count, self._name)

    def run(self, pixels: np.ndarray, call: Call, batch: int | None = None) -> np.ndarray:
        """The scores as ``[images, outputs]``. `call` gets batches of one size, if it is given."""
        return self._run_all(pixels, self.card.preprocessing, call, batch)[self.output]

    def _run_all(
        self, pixels: np.ndarray, rule: Preprocessing, call: Call, batch: int | None
    ) -> dict[str, np.ndarray]:
        """Each output that has floats for each image."""
        size, parts = self.form.batch or batch or len(pixels), []
        for start in range(0, len(pixels), size):
            feed = self.form.feed(pixels.take(range(start, start + size), 0, mode="wrap"), rule)
            try:
                outputs = call(feed)
            except EdgeCNNError:
                raise
            except Exception as error:  # ONNX Runtime's exceptions share no narrower base
                raise ModelError(
                    f"{self._name}: it fails on an input of shape {list(feed.shape)} "
                    f"({first_line(error).split(' : ')[-1]}). Check --size."
                ) from error
            arrays = zip(self._outputs, map(self._as_array, self._outputs, outputs), strict=True)
            parts.append(
                {
                    name: array.reshape(size, -1).astype(np.float32, copy=False)
                    for name, array in arrays
                    if array.dtype.kind == "f" and array.size and array.size % size == 0
                }
            )
        return {name: np.vstack([part[name] for part in parts])[: len(pixels)] for name in parts[0]}

    def _as_array(self, name: str, output: Any) -> np.ndarray:
        if isinstance(output, np.ndarray):
            return output
        if not (isinstance(output, list) and output and isinstance(output[0], dict)):
            return np.empty(0)
        keys = self._map_keys(name) or sorted(output[0])
        return np.array([[row[key] for key in keys] for row in output])

    def _map_keys(self, output: str) -> list[str]:
        """The class names of an output that maps each to its score, as converters write one."""
        node = self._producers.get(output)
        return node.texts if node and node.operator == "ZipMap" else []

    def _precision(self) -> str:
        operators = {node.operator for node in self._producers.values()}
        if any(re.search("uantizeLinear|^QLinear|Integer$", operator) for operator in operators):
            return "int8"
        return "fp16" if self.form.dtype == np.float16 else "fp32"

    def _last_operator(self) -> str:
        node = self._producers.get(self.output)
        while node and node.operator in _PASSING:
            node = self._producers.get(node.source)
        return node.operator if node else ""


def all_outputs(session: Any, feed: np.ndarray) -> list[Any]:
    """Every output of a session that has one input."""
    return session.run(None, {session.get_inputs()[0].name: feed})


def _declares_bgr(session: Any, rule: Preprocessing) -> bool:
    entries = session.get_modelmeta().custom_metadata_map.items()
    formats = [value.lower() for key, value in entries if key.lower() == _PIXEL_FORMAT]
    return rule.channels == 3 and any(name.startswith("bgr") for name in formats)
