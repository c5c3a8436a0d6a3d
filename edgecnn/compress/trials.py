"""Turning a network into files, and measuring them against the original and its plain export."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
import onnx_ir as ir

from ..convert import fp16
from ..convert.calibrate import least_error, observe
from ..convert.int8 import layers, quantize
from ..convert.precisions import Converter
from ..convert.source import Source, fp32_graph
from ..convert.write import add_card, write_graph
from ..data.pixels import Pixels
from ..measure.compare import Comparison, Drop, compare, outputs_of
from ..measure.latency import measure_latency
from ..measure.workload import predictor_workload
from ..networks.network import Network
from ..runtime.errors import CheckError
from ..runtime.predictor import Predictor

_CLOSE = 1.5  # a precision this near the fastest stays in the running


@dataclass(frozen=True)
class Candidate:
    """A measured file. `speedup` is over plain export; `estimate` is its drop without labels."""

    name: str
    precision: str
    bytes: int
    latency_ms: float
    speedup: float
    comparison: Comparison
    estimate: Drop
    aim: float = 1.0
    distilled_steps: int = 0


class Trials:
    """Writes each file as ``folder/NAME.onnx``."""

    def __init__(
        self,
        converter: Converter,
        calibration: Pixels,
        folder: Path,
        provider: str,
        threads: int | None,
    ) -> None:
        self._calibration, self._folder = calibration, folder
        self._provider, self._threads = provider, threads
        self._judge, self.kind = converter.judge, converter.card.output
        self.precisions = ["fp16"] if provider == "cuda" else ["int8", "fp32"]
        self.plain = self._export_plainly(converter)
        self._in_float = converter.tuned.in_float if converter.tuned else ()

    def path(self, name: str) -> Path:
        return self._folder / f"{name}.onnx"

    def _open(self, name: str) -> Predictor:
        return Predictor(self.path(name), self._provider, self._threads)

    def _export_plainly(self, converter: Converter) -> list[Candidate]:
        """What `export` would write, fastest first. A precision far behind is not even checked."""
        names = {precision: f"plain.{precision}" for precision in self.precisions}
        for precision, name in names.items():
            converter.write(precision, self.path(name))
        calls = {p: predictor_workload(self._open(name)).call for p, name in names.items()}
        times = {p: found.p50 for p, found in measure_latency(calls, 0.5).items()}
        del calls
        found: list[Candidate] = []
        for precision in sorted(times, key=times.__getitem__):
            name = names[precision]
            if found and times[precision] > _CLOSE * found[0].latency_ms:
                self.precisions.remove(precision)
                continue
            candidate = self.judge(name, precision, 1.0, times[precision])
            if not candidate.comparison.failure(precision, self._judge.max_drop):
                found.append(candidate)
        if not found:
            raise CheckError("plain export fails its own check; run `edgecnn export` to see why")
        self.precisions.sort(key=times.__getitem__)
        baseline = predictor_workload(self._open(found[0].name))
        self._baseline, self.threads = baseline.call, baseline.threads
        self.baseline_ms = found[0].latency_ms
        return [replace(c, speedup=self.baseline_ms / c.latency_ms) for c in found]

    def write(self, network: Network, label: str) -> Iterator[tuple[str, str]]:
        """Export at each precision that is in the running. Yields the name and the precision."""
        model, card = fp32_graph(network, "uint8-nhwc")
        observed = observe(model, card, self._calibration.under(card.preprocessing))
        for precision in self.precisions:
            proto: onnx.ModelProto
            if precision == "int8":
                stems = tuple(name.split("/")[0] for name in self._in_float)
                spared = [n for n in layers(model) if n.split("/")[0] in stems]
                proto = quantize(model, {k: least_error(v) for k, v in observed.items()}, spared)
            elif precision == "fp16":
                proto = fp16.halve(model, fp16.at_risk(fp16.peaks(model, observed)))
            else:
                proto = ir.to_proto(model)
            name = f"{label}.{precision}"
            write_graph(proto, self.path(name))
            add_card(self.path(name), replace(card, precision=precision))
            yield name, precision

    def speedup(self, name: str) -> float:
        """From interleaved rounds, so that it holds however the machine has drifted."""
        calls = {"plain": self._baseline, "new": predictor_workload(self._open(name)).call}
        times = measure_latency(calls, max(0.4, 15 * self.baseline_ms / 1e3))
        return times["plain"].p50 / times["new"].p50

    def judge(self, name: str, precision: str, speedup: float, milliseconds: float) -> Candidate:
        predictor = Predictor(self.path(name), self._provider)
        pixels = self._judge.pixels.under(predictor.card.preprocessing)
        outputs = outputs_of(predictor, pixels, f"Judging {name}")
        found, unlabelled = (
            compare(self._judge.expected, outputs, self.kind, labels)
            for labels in (self._judge.pixels.labels, None)
        )
        size = self.path(name).stat().st_size
        return Candidate(name, precision, size, milliseconds, speedup, found, unlabelled.drop)

    def test(self, name: str, source: Source, pixels: Pixels) -> Comparison:
        """A file against the original, on images that chose nothing."""
        models = source, Predictor(self.path(name), self._provider)
        expected, outputs = (
            outputs_of(model, pixels.under(model.card.preprocessing), "Testing") for model in models
        )
        return compare(expected, outputs, self.kind, pixels.labels)
