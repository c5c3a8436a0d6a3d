"""`edgecnn.optimize`."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Unpack

import numpy as np
import torch
from torch import nn

from ..compress.compressor import Compressor
from ..compress.costs import CostModel
from ..compress.goal import Goal
from ..compress.journal import Journal
from ..compress.plan import Planner, typical_shapes
from ..compress.search import Search
from ..compress.trials import Candidate, Trials
from ..convert.precisions import Converter
from ..convert.source import Source, open_source
from ..data.pixels import Pixels
from ..data.roles import assign_roles
from ..data.split import sample
from ..measure.compare import Comparison, check_budget
from ..measure.machine import Machine, this_machine
from ..networks.description import Description
from ..networks.network import Network
from ..runtime.cores import usable_cores
from ..runtime.cuda_setup import require_cuda
from ..runtime.errors import CheckError, DataError, InputError, check_choice, check_count
from ..runtime.session import MAX_THREADS, PROVIDERS
from ..support.files import PathLike, check_writable
from ..support.progress import say
from ..training.team import join_team

# Shares of the time allowed.
_JUDGING, _STUDYING, _SIZING = 0.04, 0.1, 0.01
_MOST_FIT, _MOST_JUDGED, _FEWEST_JUDGED = 100_000, 10_000, 32


@dataclass(frozen=True)
class Optimization:
    """`best` is at `file`. `checkpoint` is None if nothing beat plain export.

    `misses` names, for each candidate outside the limits, the limit that it missed. `test`
    compares `best` with the original on the test split, if the data has one.
    """

    file: Path | None
    checkpoint: Path | None
    best: Candidate | None
    test: Comparison | None
    candidates: tuple[Candidate, ...]
    misses: dict[str, str]
    runners_up: tuple[Path, ...]
    seconds: float
    machine: Machine
    notes: tuple[str, ...]


def optimize(
    model: PathLike | nn.Module,
    *,
    data: PathLike,
    out: PathLike,
    weights: PathLike | None = None,
    val: PathLike | None = None,
    max_drop: float | None = None,
    speedup: float | None = None,
    max_size: int | None = None,
    max_latency: float | None = None,
    time: float = 1800,
    provider: str = "cpu",
    threads: int | None = None,
    keep: int = 1,
    resume: bool = False,
    force: bool = False,
    **description: Unpack[Description],
) -> Optimization:
    """Compress `model`, and write the fastest file within the limits to `out`.

    Args:
        model: Anything that `edgecnn.export` takes.
        data: Images to fit on. They need no labels.
        out: The ``.onnx`` file. It holds the best valid model so far while the search runs.
        weights: A weights file for `model`.
        val: Images that judge the budget. By default, some of `data`, kept apart.
        max_drop: The top-1 accuracy that may be lost, in points. By default 1, unless `speedup`.
        speedup: Look for the most accurate model that is this much faster than plain export.
        max_size: In bytes.
        max_latency: In milliseconds, at batch 1 on this machine.
        time: The seconds allowed.
        provider: Where latency is measured.
        threads: The CPU threads with which latency is measured.
        keep: Also write the runners-up, as ``NAME.2.onnx`` and so on, up to this many in all.
        resume: Go on from the candidates of an interrupted search.
        force: Replace the result of an earlier search.
        description: Labels and preprocessing, where the weights do not bring them.

    Raises:
        CheckError: No candidate met the limits. The error's `report` lists those tried.
    """
    start, out = monotonic(), Path(out)
    goal = Goal(
        1.0 if max_drop is None and not speedup else max_drop, speedup, max_size, max_latency
    )
    _check(goal, time, provider, threads, keep)
    check_writable(out, ".onnx")
    journal = Journal(out, resume, force)
    inputs = [Path(path).resolve() for path in (model, weights) if isinstance(path, str | Path)]
    if out.resolve() in inputs or journal.checkpoint.resolve() in inputs:
        raise InputError(f"{out} would replace the model that it is made from; pass another --out")
    source = open_source(model, weights, description)
    card, rule, pace = source.card, source.card.preprocessing, _seconds_per_image(source)
    affordable = min(max(int(_JUDGING * time / pace), _FEWEST_JUDGED), _MOST_JUDGED)
    most_judged = journal.images_judged() or affordable
    roles = assign_roles(data, val, card, source.trained_on, _MOST_FIT, most_judged, 0.2)
    if roles.seen:
        raise DataError("the model was trained on all of these images; pass others with --val")
    notes = [
        f"Fitted on {len(roles.fit):,} images of {roles.fit.name}. {len(roles.judge):,} others, of "
        f"{roles.judge.name}, judged and chose among the candidates.",
        *roles.notes,
    ]
    say(notes[0])
    fit, judge = Pixels(roles.fit, rule), Pixels(roles.judge, rule)
    test = Pixels(roles.test, rule) if roles.test else None
    calibration = Pixels(sample(roles.fit, min(8 * rule.batch, 1000)), rule)
    settings = {"model": card.to_json(), "provider": provider, "thread count": threads}
    journal.open(goal, {**settings, "set of images": zlib.crc32(roles.judge.hashes().tobytes())})
    deadline = start + 0.98 * time - (2 * pace * len(test) if test else 0)

    say("Exporting plainly, for the baseline")
    budget = 1.0 if goal.max_drop is None else goal.max_drop
    converter = Converter(source, "uint8-nhwc", calibration, judge, budget, start + time / 3)
    trials = Trials(converter, calibration, journal.folder, provider, threads)
    del converter
    journal.add(trials.plain)
    overhead = 0.7 * (monotonic() - start)
    if not isinstance(source, Network):
        notes.append("An ONNX source has no PyTorch layers to compress.")
    elif deadline - monotonic() < _STUDYING * time + 2 * overhead:
        notes.append("There was no time to try more than plain export; raise --time.")
    else:
        with join_team("auto") as team:
            torch.manual_seed(0)
            compressor = Compressor(source, trials.kind, fit, team.device)
            if compressor.layers:
                shapes, cores = typical_shapes(compressor.layers), trials.threads
                costs = CostModel(shapes, trials.precisions[0], provider, cores)
                spectra = compressor.study(_STUDYING * time)
                planners = [
                    Planner(compressor.layers, compressor.links, spectra, costs, scale, error)
                    for scale, error in compressor.scales(_SIZING * time).items()
                ]
                Search(compressor, planners, trials, journal, goal, deadline, overhead).run()

    ranked = goal.ranked(journal.candidates)
    best = ranked[0] if ranked else None
    plain = bool(best and best.name.startswith("plain"))
    if plain:
        notes.append("Nothing beat plain export within the limits, so this is that file.")
    if best and goal.is_unclear(best):
        notes.append(f"{len(judge):,} images are too few to tell the drop; pass more with --val.")
    runners_up = enumerate(ranked[1:keep], 2)
    result = Optimization(
        file=out if best else None,
        checkpoint=journal.checkpoint if best and not plain else None,
        best=best,
        test=trials.test(best.name, source, test) if best and test else None,
        candidates=tuple(sorted(journal.candidates, key=lambda candidate: candidate.speedup)),
        misses={c.name: miss for c in journal.candidates if (miss := goal.miss(c))},
        runners_up=tuple(journal.copy(c, out.with_suffix(f".{i}.onnx")) for i, c in runners_up),
        seconds=monotonic() - start,
        machine=this_machine(provider),
        notes=tuple(notes),
    )
    del trials
    journal.close()
    if not best:
        raise CheckError("no candidate met the limits; relax one, or raise --time", result)
    return result


def _check(goal: Goal, time: float, provider: str, threads: int | None, keep: int) -> None:
    check_choice("provider", provider, tuple(PROVIDERS))
    check_budget(goal.max_drop or 0)
    check_count("threads", usable_cores() if threads is None else threads, MAX_THREADS)
    check_count("keep", keep, 100)
    limits = {"speedup": goal.speedup, "size": goal.max_bytes, "latency": goal.max_latency_ms}
    for name, value in {**limits, "time": time}.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"the {name} must be above 0; got {value}")
    if provider == "cuda":
        require_cuda()


def _seconds_per_image(source: Source) -> float:
    rule = source.card.preprocessing
    batch = np.zeros((rule.batch, *rule.shape), np.uint8)
    source.run(batch)
    start = monotonic()
    source.run(batch)
    return max(monotonic() - start, 1e-6) / len(batch)
