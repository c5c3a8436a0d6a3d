"""`optimize`'s use of students: whether one can take over from the source, and at what size."""

from dataclasses import replace
from time import monotonic

import numpy as np

from ..compress.student_trainer import Material, StudentTrainer
from ..compress.students import knows_already
from ..data.pixels import Pixels, in_batches
from ..data.survey import survey
from ..evaluate.budget import Budget, Verdict
from ..networks.pretrained import weights_files
from ..runtime.errors import ModelError
from ..runtime.result import to_probabilities
from ..support.progress import say
from ..training.loop import clock
from ..training.processes import join_processes
from .build import Builder
from .candidate import Candidate
from .standings import Standings
from .students import StudentSearch

_SMALLEST_STUDENT = 500_000  # bytes; a source below that has nothing to gain from one
_FEWEST_PER_CLASS = 8  # images, with fewer of which the teacher falls far short of any source
_FEWEST_SECONDS = 60  # in which a student can be timed, taught a little and exported
_LEAST_SPEEDUP = 1.2  # that is worth a change of architecture
_SPEEDUP_TO_SPARE = 12  # past which a student does better to spend its lead on accuracy
_ANSWERING_SHARE = 0.1  # of the time, for the source's answers where there are no labels
_LONG_GAIN = 5.0  # points; a generous guess at what a long try gains over a short one
_CLIMBING_SHARE = 0.4  # of the time, for short tries of ever faster students
_DOUBTFUL_SHARE = 2 / 3  # of what is left, for a student that may fail; cuts get the rest
_TOO_GOOD = 98.0  # percent


def search_students(
    builder: Builder, standings: Standings, baseline: Candidate, deadline: float, has_rival: bool
) -> list[str]:
    """Add students to `standings` until `deadline` at the latest. Returns notes.

    With `has_rival`, a student that does not look like winning leaves time for cuts.
    """
    card, seconds = builder.source.card, deadline - monotonic()
    if card.is_multi_label or card.preprocessing.digit or baseline.bytes < _SMALLEST_STUDENT:
        return []
    if seconds < _FEWEST_SECONDS:
        return ["There was no time to teach a student; raise --time."]
    needed = _FEWEST_PER_CLASS * len(card.labels)
    if len(builder.roles.training) < needed and not knows_already(card):
        return [f"No student was taught, since these classes would take {needed:,} images."]
    try:
        weights_files()
    except ModelError as error:  # the other families need no download
        return [f"No student was taught: {error}"]

    def judge(candidate: Candidate) -> Candidate:
        checked = builder.check(candidate.recipe, standings.target, candidate.name)
        return replace(checked, distilled_steps=candidate.distilled_steps)

    notes, known = _warn_of_flattery(builder, baseline), builder.known is not None
    trained_on = builder.source.trained_on.extended(builder.roles.training_hashes)
    with join_processes("auto") as processes:
        trainer = StudentTrainer(_material(builder, baseline, standings, seconds), processes, 0)
        search = StudentSearch(trainer, builder.roles, standings, known, trained_on, judge)
        return notes + _climb(search, builder, standings, baseline, deadline, has_rival)


def _climb(
    search: StudentSearch,
    builder: Builder,
    standings: Standings,
    baseline: Candidate,
    deadline: float,
    has_rival: bool,
) -> list[str]:
    """Go on to faster students while short tries prove them, and give the next one a long try."""
    start, budget = monotonic(), builder.budget
    least = budget.speedup or (0 if builder.policy.miss(baseline) else _LEAST_SPEEDUP)
    limits = budget.max_latency_ms, least and standings.baseline_ms / least
    slowest = min(filter(None, limits), default=None)
    design = search.choose(Budget(max_latency_ms=slowest, max_bytes=budget.max_bytes))
    if design is None:
        return ["No student is small and fast enough to improve on this model."]
    spare = standings.baseline_ms / (budget.speedup or _SPEEDUP_TO_SPARE)
    design = search.enlarged(design, Budget(max_latency_ms=min(spare, slowest or spare)))
    seconds = deadline - start
    tried = search.short_try(design, seconds)
    while builder.policy.ruling(tried).verdict == Verdict.WITHIN and not budget.speedup:
        smaller = [
            x for x in search.designs if x.removed == design.removed and x.side < design.side
        ]
        if not smaller or monotonic() > start + _CLIMBING_SHARE * seconds:
            break
        design = smaller[0]
        tried = search.short_try(design, seconds)

    def is_doubtful() -> bool:
        return has_rival and not any(one.kind == "student" for one in standings.ranked())

    if is_doubtful() and tried.comparison.drop.low - _LONG_GAIN <= budget.max_drop:
        search.long_try(design, monotonic() + _DOUBTFUL_SHARE * (deadline - monotonic()))
    if not is_doubtful():
        search.long_try(design, deadline)
    return []


def _warn_of_flattery(builder: Builder, baseline: Candidate) -> list[str]:
    """Only a checkpoint of ours says what it was trained on. Others give it away by their score."""
    score = baseline.comparison.reference_accuracy or 0
    has_own_val = builder.roles.validation.name != builder.roles.training.name
    if has_own_val or builder.source.trained_on or score < _TOO_GOOD:
        return []
    note = (
        f"The source gets {score:.1f}% of the judging images right. If it was trained on them, no "
        "other network can keep up there: pass images that it has not seen as --val."
    )
    say(note)
    return [note]


def _material(
    builder: Builder, baseline: Candidate, standings: Standings, seconds: float
) -> Material:
    """Labels if there are any. Otherwise plain export answers, for as many as there is time for."""
    card, training = builder.source.card, builder.roles.training
    side = survey(training, card.preprocessing.bit_depth).side
    if training.labels is not None or knows_already(card):
        return Material.of_labels(card, training, None, side)
    predictor = standings.target.open_for_accuracy(baseline.file(builder.folder))
    pixels, order = (
        Pixels(training, card.preprocessing),
        np.random.default_rng(0).permutation(len(training)),
    )
    ticks, rows = clock(_ANSWERING_SHARE * seconds, "Asking the source"), []
    for indices in in_batches(order, card.preprocessing.batch):
        rows.append(to_probabilities(predictor.run(pixels.take(indices)), card.output))
        if next(ticks, None) is None:
            break
    ticks.close()
    answers = np.concatenate(rows).astype(np.float32)
    asked, others = map(training.subset, np.split(order, [len(answers)]))
    return Material(card, asked, answers, others or None, side)
