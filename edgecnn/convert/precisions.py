"""Making and checking the file for each precision of one source."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from ..data.classes import some
from ..data.pixels import Pixels
from ..measure.compare import Comparison, compare, outputs_of
from ..runtime.errors import CheckError
from ..runtime.predictor import Predictor
from . import fp16
from .calibrate import Observed, observe
from .source import Source, fp32_graph
from .tune import Judge, Tuned, tune
from .write import add_card, write_graph


@dataclass(frozen=True)
class Made:
    """A written file's comparison with its source, and why it fails, if it does."""

    comparison: Comparison | None
    failure: str | None


class Converter:
    """Traces once and calibrates once, however many precisions are asked for."""

    def __init__(
        self,
        source: Source,
        input_kind: str,
        fit: Pixels,
        judge: Pixels,
        max_drop: float,
        deadline: float = math.inf,
    ) -> None:
        self.model, self.card = fp32_graph(source, input_kind)
        expected = outputs_of(source, judge, "Running the source")
        if not np.isfinite(expected).all():
            raise CheckError(f"{self.card.source.name}: its own outputs hold NaN or infinity")
        self._fit, self.judge = fit, Judge(judge, expected, max_drop, deadline)
        self.tuned: Tuned | None = None
        self.notes: list[str] = []

    def write(self, precision: str, path: Path) -> None:
        makers = {"fp32": lambda: ir.to_proto(self.model), "fp16": self._fp16, "int8": self._int8}
        write_graph(makers[precision](), path)
        add_card(path, replace(self.card, precision=precision))

    def make(self, precision: str, path: Path, provider: str) -> Made:
        """Write the file, then check it on `provider` as an app would load it."""
        try:
            self.write(precision, path)
        except CheckError as error:
            return Made(None, str(error))
        judge, predictor = self.judge, Predictor(path, provider)
        if precision == "int8" and self.tuned:  # tuning has just run these very bytes
            found = self.tuned.comparison
        else:
            outputs = outputs_of(predictor, judge.pixels, f"Checking {precision}")
            found = compare(judge.expected, outputs, self.card.output, judge.pixels.labels)
        failure = found.failure(precision, judge.max_drop)
        if not failure and not predictor.self_check().passed:
            failure = "it fails its own self-check"
        return Made(found, failure)

    @cached_property
    def _observed(self) -> dict[str, Observed]:
        return observe(self.model, self.card, self._fit)

    def _fp16(self) -> onnx.ModelProto:
        peaks = fp16.peaks(self.model, self._observed)
        risky = fp16.at_risk(peaks)
        kept = f" These stay in fp32 so as not to overflow: {some(risky)}." * bool(risky)
        self.notes.append(
            f"fp16 holds values up to 65,504, and the largest seen was {max(peaks.values()):,.0f}."
            + kept
        )
        return fp16.halve(self.model, risky)

    def _int8(self) -> onnx.ModelProto:
        tuned = self.tuned = tune(self.model, self.card, self._observed, self._fit, self.judge)
        if tuned.tries > 1:
            self.notes.append(str(tuned))
        return tuned.proto
