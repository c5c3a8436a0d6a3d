"""`edgecnn.optimize`."""

from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Unpack

from torch import nn

from ..data.hashes import hash_bytes, stored_hashes
from ..evaluate.budget import DEFAULT_MAX_DROP, Budget, Ruling, Verdict
from ..evaluate.compare import Comparison
from ..measure.machine import Machine
from ..measure.target import Target
from ..networks.description import Description
from ..networks.source import open_source
from ..runtime.errors import CheckError, check_count, check_positive
from ..search.baseline import export_plainly
from ..search.build import Builder
from ..search.candidate import Candidate
from ..search.cuts import search_cuts, why_no_cuts
from ..search.destination import SearchFiles
from ..search.images import (
    affordable_validation,
    calibration_count,
    export_roles,
    search_roles,
    seconds_per_image,
)
from ..search.journal import Journal
from ..search.standings import SEARCH_SHARE, Standings
from ..search.takeover import search_students
from ..support.outputs import PathLike, output_file
from ..support.progress import say

# Who asks for a speed-up expects to pay for it, but not for a broken model.
_MAX_DROP_FOR_SPEEDUP = 3.0
_TRY_OVER_PLAIN = 0.4  # of plain export's time: a cut is smaller, and calibrates on fewer images


@dataclass(frozen=True)
class Optimization:
    """`best` is at `file`. `checkpoint` is None if nothing beat plain export.

    `doubt` says why the `verdict` on `best` cannot be told, if so. `test` compares `best` with the
    original on the test split, if the data has one. `misses` names, for each candidate outside the
    limits, the limit that it missed.
    """

    file: Path | None
    checkpoint: Path | None
    best: Candidate | None
    max_drop: float
    verdict: Verdict
    doubt: str | None
    images_needed: int | None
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
    keep_architecture: bool = False,
    known: bool = False,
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
        max_drop: The top-1 accuracy that may be lost, in points. By default 1, or 3 with `speedup`.
        speedup: Look for the most accurate model that is this much faster than plain export.
        max_size: In bytes.
        max_latency: In milliseconds, at batch 1 on this machine.
        time: The seconds allowed.
        provider: Where latency is measured.
        threads: The CPU threads with which latency is measured.
        keep_architecture: Only cut the model's own layers. By default, the result may be a small
            pretrained network that has learnt the model's job.
        known: Add the second output behind `Result.known`.
        keep: Also write the runners-up, as ``NAME.2.onnx`` and so on, up to this many in all.
        resume: Go on from the candidates of an interrupted or failed search.
        force: Replace the result of an earlier search.
        description: Labels and preprocessing, where the weights do not bring them.

    Raises:
        CheckError: No candidate met the limits. The error's `report` lists those tried.
    """
    start, target = monotonic(), Target(provider, threads)
    if max_drop is None:
        max_drop = _MAX_DROP_FOR_SPEEDUP if speedup else DEFAULT_MAX_DROP
    budget = Budget(max_drop, speedup=speedup, max_latency_ms=max_latency, max_bytes=max_size)
    check_positive("the time", time)
    check_count("keep", keep, 100)
    machine, files = target.machine(), SearchFiles(output_file(out, ".onnx"), keep=keep)
    journal = Journal(files.out)
    with files.claimed(journal, resume, force, [model, weights]) as outputs:
        source = open_source(model, weights, description)
        pace = seconds_per_image(source)
        most = journal.settings.get("images") or affordable_validation(pace, time)
        roles = search_roles(source, data, val, most)
        say(roles.notes[0])
        settings = {
            "model": source.card.to_json(),
            "provider": provider,
            "thread count": threads,
            "choice of --known": known,
            "choice of --keep-architecture": keep_architecture,
            "images": most,
            "set of images": hash_bytes(stored_hashes(roles.validation).tobytes()),
        }
        with journal.opened(settings, outputs):
            say("Exporting plainly, for the baseline")
            rule, folder = source.card.preprocessing, journal.folder
            calibration = calibration_count(rule)
            own_roles = export_roles(source, data, val, calibration)
            exporter = Builder(
                source, own_roles, budget, folder, calibration, may_stop_early=True, known=known
            )
            plain, notes = export_plainly(exporter, target), exporter.notes
            baseline, tries, overhead = (
                plain[0],
                exporter.tries,
                _TRY_OVER_PLAIN * (monotonic() - start),
            )
            del exporter  # and its graph
            builder = Builder(
                source, roles, budget, folder, calibration_count(rule, time), known=known
            )
            builder.tries, builder.notes = max(journal.tries, tries), notes
            standings = Standings(journal, files, target, lambda: builder.policy)
            standings.start_from(baseline.file(folder), baseline.latency_ms or 0)
            standings.add(plain)
            testing = 2 * pace * len(roles.test or ())  # the source, and then the best file
            deadline = start + SEARCH_SHARE * time - testing
            if roles.validation.seen:
                notes.append("Only plain export was tried. Pass images new to the source as --val.")
                return _conclude(builder, standings, files, start, machine)
            if not keep_architecture:
                notes += search_students(
                    builder, standings, baseline, deadline, not why_no_cuts(source)
                )
            if not any(one.kind == "student" for one in standings.ranked()[:1]):
                notes += search_cuts(builder, standings, plain, time, deadline, overhead)
            return _conclude(builder, standings, files, start, machine)


def _conclude(
    builder: Builder,
    standings: Standings,
    files: SearchFiles,
    start: float,
    machine: Machine,
) -> Optimization:
    policy, notes = builder.policy, builder.notes
    candidates = [replace(c, verdict=policy.ruling(c).verdict) for c in standings.candidates]
    ranked = policy.ranked(candidates)
    best = ranked[0] if ranked else None
    test = builder.test(best, standings.target) if best else None
    ruling = policy.ruling(best, test) if best else Ruling(Verdict.OVER)
    if best and best.kind == "plain":
        notes.append("Nothing beat plain export within the limits, so this is that file.")
    if best and best.kind == "student":
        notes.append(
            f"The result is another architecture: {best.recipe.student}, pretrained, with none of "
            "the source's layers. Pass --keep-architecture to allow cuts alone."
        )
    if not best and files.out.exists():
        notes.append(f"{files.out} is from an earlier search, and was left as it was.")
    result = Optimization(
        file=files.out if best else None,
        checkpoint=files.checkpoint if best and best.kind != "plain" else None,
        best=best,
        max_drop=builder.budget.max_drop,
        verdict=ruling.verdict,
        doubt=ruling.reason if ruling.verdict == Verdict.CANNOT_TELL else None,
        images_needed=ruling.images_needed,
        test=test,
        candidates=tuple(sorted(candidates, key=lambda candidate: candidate.speedup)),
        misses={c.name: miss for c in candidates if (miss := policy.miss(c))},
        runners_up=tuple(files.deliver_runners_up(ranked[1:], builder.folder, builder.budget)),
        seconds=monotonic() - start,
        machine=machine,
        notes=(*builder.roles.notes, *notes),
    )
    if not best:
        raise CheckError(
            "no candidate met the limits. Relax one or raise --time, and pass --resume to keep "
            "these candidates.",
            result,
        )
    return result
