"""`edgecnn.report`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..analysis.divergence import layer_errors
from ..analysis.layers import load_graph
from ..analysis.profile import profile
from ..data.pixels import Pixels
from ..data.roles import bundled_data, load_judges
from ..data.split import sample
from ..measure.compare import Comparison, compare, outputs_of
from ..measure.latency import Latency, sample_latency
from ..measure.machine import Machine, this_machine
from ..measure.page import Entry, write_page
from ..measure.workload import predictor_workload
from ..runtime.card import PRECISIONS
from ..runtime.errors import InputError, check_count
from ..runtime.predictor import Predictor
from ..runtime.result import to_probabilities
from ..support.files import PathLike, check_writable
from ..support.progress import say

_MOST_FILES = 10


@dataclass(frozen=True)
class ReportedFile:
    """`comparison` is with the reference file, and None without images."""

    file: Path
    bytes: int
    latency: Latency
    comparison: Comparison | None


@dataclass(frozen=True)
class Report:
    """`files` starts with the reference: the first given of those with the highest precision."""

    page: Path
    files: tuple[ReportedFile, ...]
    machine: Machine


def report(
    *files: PathLike,
    out: PathLike,
    data: PathLike | None = None,
    images: int = 1000,
    threads: int | None = None,
) -> Report:
    """Compare model files on the CPU, and write one self-contained HTML page.

    Args:
        files: Up to ten model files with the same labels.
        out: The ``.html`` file. It holds thumbnails of the images on which the files disagree.
        data: Images to compare on: their test split, or else validation, or else all.
        images: The most images to use.
        threads: CPU threads for inference.
    """
    check_count("the number of files", len(files), _MOST_FILES)
    check_count("images", images, 10**9)
    check_writable(Path(out), ".html")
    predictors = [Predictor(file, threads=threads) for file in dict.fromkeys(files)]
    predictors.sort(
        key=lambda one: (bool(one.card.source.original), PRECISIONS.index(one.card.precision))
    )
    card = predictors[0].card
    if others := [one.name for one in predictors if one.card.labels != card.labels]:
        raise InputError(f"{others[0]} has other labels than {predictors[0].name}")
    data = data or bundled_data(card)
    dataset = sample(load_judges(data, card, "test", "val", "train"), images) if data else None
    rules = {one.card.preprocessing for one in predictors}
    pixels = {rule: Pixels(dataset, rule) for rule in rules} if dataset else {}
    say("Timing")
    workloads = {one: predictor_workload(one) for one in predictors}
    samples = sample_latency({one: workload.call for one, workload in workloads.items()}, 2)
    reference, entries, first = load_graph(Path(predictors[0].name)), [], None
    for predictor in predictors:
        path, own = Path(predictor.name), pixels.get(predictor.card.preprocessing)
        graph = reference if predictor is predictors[0] else load_graph(path)
        say(f"Measuring {path}")
        times = profile(path, graph, workloads[predictor].threads)
        beliefs, found, errors = None, None, {}
        if own:
            beliefs = to_probabilities(outputs_of(predictor, own, "Running"), predictor.card.output)
            first = beliefs if first is None else first
            found = compare(first, beliefs, "probabilities", own.labels)
            if (
                graph is not reference
                and (predictor.card.source, predictor.card.input) == (card.source, card.input)
                and own.rule == card.preprocessing
            ):
                few = own.take(np.arange(min(len(own), own.rule.batch)))
                errors = layer_errors(reference, graph, card, few)
        size = path.stat().st_size
        entries.append(Entry(path, size, samples[predictor], times, errors, beliefs, found))
    machine = this_machine()
    write_page(Path(out), entries, card.labels, pixels.get(card.preprocessing), machine)
    rows = (ReportedFile(e.path, e.bytes, e.latency, e.comparison) for e in entries)
    return Report(Path(out), tuple(rows), machine)
