"""What the page shows of each file: its speed, its answers, and each node's time and error."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..evaluate.compare import Comparison
from ..evaluate.reference import AsProbabilities, Reference
from ..graph.divergence import node_errors
from ..graph.profile import profile
from ..graph.summary import load_graph
from ..measure.latency import Latency, sample_latency
from ..measure.target import Target
from ..measure.workload import load_workload
from ..runtime.session import model_size
from ..support.progress import say

_TIMING_SECONDS = 2  # for each file: enough calls to draw their distribution


@dataclass(frozen=True)
class Entry:
    """One file's measurements. `confidences` holds its probability for each of its `answers`."""

    path: Path
    bytes: int
    seconds: np.ndarray
    node_ms: dict[str, float]
    node_errors: dict[str, float] = field(default_factory=dict)
    comparison: Comparison | None = None
    answers: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    confidences: Sequence[float] = ()

    @property
    def latency(self) -> Latency:
        return Latency.of(self.seconds)


def measure_entries(
    files: Sequence[Path], reference: Reference | None, target: Target
) -> Iterator[Entry]:
    """`reference` holds the first file's probabilities, if there are images."""
    say("Timing")
    workloads = {file: load_workload(file, target) for file in files}
    samples = sample_latency({file: one.call for file, one in workloads.items()}, _TIMING_SECONDS)
    threads = {file: workload.threads for file, workload in workloads.items()}
    del workloads
    first = load_graph(files[0])
    for file in files:
        say(f"Measuring {file}")
        graph = first if file == files[0] else load_graph(file)
        times = profile(file, graph, replace(target, threads=threads[file]))
        entry = Entry(file, model_size(file), samples[file], times)
        if reference:
            predictor, card = target.open_for_accuracy(file), reference.source.card
            found = reference.compare(AsProbabilities(predictor, card.labels), "Running")
            errors, own = {}, predictor.card
            is_twin = (own.source, own.input, own.preprocessing) == (
                card.source,
                card.input,
                card.preprocessing,
            )
            if is_twin and graph is not first:
                errors = node_errors(first, graph, card, reference.pixels.first_batch())
            entry = replace(
                entry,
                node_errors=errors,
                comparison=found.result(),
                answers=found.answers,
                confidences=found.confidences,
            )
        yield entry
