"""`edgecnn.fit`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import monotonic

import numpy as np

from ..compress.student_trainer import Material, StudentTrainer
from ..data.dataset import Dataset
from ..data.hashes import TrainingImages, hash_bytes
from ..data.load import load_data
from ..data.pixels import Pixels
from ..data.survey import survey
from ..evaluate.budget import Budget
from ..evaluate.labels import ClassResult, accuracy_interval, class_results
from ..evaluate.mislabelled import Suspect, suspects
from ..measure.machine import Machine
from ..measure.target import Target
from ..networks.pretrained import weights_files
from ..runtime.card import check_bit_depth
from ..runtime.errors import CheckError, InputError, check_positive
from ..runtime.result import to_probabilities
from ..search.candidate import Candidate
from ..search.destination import SearchFiles
from ..search.journal import Journal
from ..search.labelled import Labelled, affordable_pictures, labelled_card, labelled_roles
from ..search.policy import LatestStudent
from ..search.standings import Standings
from ..search.students import StudentSearch
from ..support.outputs import PathLike, output_file
from ..support.progress import say, show_progress
from ..support.units import duration, size
from ..training.processes import join_processes

_SEARCH_SHARE = 0.98  # of the time, by which the last file has to be there
_MOST_SUSPECTS = 100


@dataclass(frozen=True)
class Fitting:
    """The file, and how it does on `images` pictures of `measured_on`, which taught it nothing.

    Attributes:
        accuracy: In percent. `low` and `high` bound its 95% interval.
        agreement: The percentage of validation images on which the file gives the
            checkpoint's answer.
        mislabelled: The pictures whose labels are most in doubt, the likeliest first.
        student: The network and its input size, in words.
    """

    file: Path
    checkpoint: Path
    accuracy: float
    low: float
    high: float
    images: int
    measured_on: str
    classes: tuple[ClassResult, ...]
    mislabelled: tuple[Suspect, ...]
    student: str
    precision: str
    agreement: float
    bytes: int
    latency_ms: float
    steps: int
    seconds: float
    machine: Machine
    notes: tuple[str, ...]


def fit(
    data: PathLike,
    *,
    out: PathLike,
    val: PathLike | None = None,
    unlabelled: PathLike | None = None,
    max_size: int | None = None,
    max_latency: float | None = None,
    time: float = 900,
    provider: str = "cpu",
    threads: int | None = None,
    labels: str | Path | Sequence[str] | None = None,
    bit_depth: int | None = None,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
) -> Fitting:
    """Make a small, fast classifier for labelled pictures, and write it to `out`.

    Args:
        data: Labelled images, in any form that `edgecnn.train` takes.
        out: The ``.onnx`` file, with a ``.safetensors`` checkpoint beside it. It holds the best
            model so far while the work runs.
        val: Images that measure the file. By default the validation split, or a tenth of `data`.
        unlabelled: More pictures like those in `data`, which need no labels.
        max_size: In bytes.
        max_latency: In milliseconds, at batch 1 on this machine.
        time: The seconds allowed.
        provider: Where latency is measured.
        threads: The CPU threads with which latency is measured.
        labels: The class names in output order, or a file of them. By default, the data's.
        bit_depth: The bits that are used in 16-bit pictures that do not say.
        seed: Picks the validation images and the random crops.
        device: Where the student learns: ``"cpu"``, ``"cuda"``, ``"mps"`` or ``"auto"``.
        resume: Go on with the student of an interrupted run.
        force: Replace an earlier result, or an unfinished run.

    Raises:
        CheckError: No student is small and fast enough.
    """
    start, target = monotonic(), Target(provider, threads)
    budget = Budget(max_latency_ms=max_latency, max_bytes=max_size)
    check_positive("the time", time)
    check_bit_depth(bit_depth)
    if type(seed) is not int or not 0 <= seed <= 2**31:
        raise InputError(f"the seed must be a whole number from 0 to {2**31}; got {seed!r}")
    out = output_file(out, ".onnx")
    files, journal = SearchFiles(out, out.with_suffix(".safetensors")), Journal(out)
    with join_processes(device) as processes, ExitStack() as stack:
        if processes.rank:
            stack.enter_context(show_progress(False))
        machine = processes.from_leader(target.machine)
        claiming = files.claimed(journal, resume, force, [data, val, unlabelled])
        outputs = processes.from_leader(lambda: stack.enter_context(claiming))
        splits, given, extra = (
            None if x is None else load_data(x) for x in (data, val, unlabelled)
        )
        assert splits
        pool = splits.first("train", "val", "test")
        pictures = survey(pool, bit_depth)
        card = labelled_card(pool, pictures, labels, bit_depth)
        most = processes.from_leader(
            lambda: journal.settings.get("images") or affordable_pictures(pictures, time)
        )
        found = labelled_roles(splits, given, extra, card, pictures, most, seed)
        del splits, given, extra, pool
        say(found.roles.notes[0])
        weights_files()
        material = Material.of_labels(card, found.roles.training, found.unlabelled, pictures.side)
        trainer = StudentTrainer(material, processes, seed)
        content = found.roles.training_hashes.tobytes() + found.roles.training.strata.tobytes()
        settings = {
            "list of classes": card.to_json(),
            "provider": provider,
            "thread count": threads,
            "images": most,
            "set of images": hash_bytes(content),
        }

        def search() -> Fitting:
            with journal.opened(settings, outputs):
                standings = Standings(journal, files, target, partial(LatestStudent, budget))
                best = _teach(trainer, found, standings, start, time)
                return _conclude(trainer, found, best, files, target, machine, start)

        return processes.lead(search, trainer)


def _teach(
    trainer: StudentTrainer, found: Labelled, standings: Standings, start: float, seconds: float
) -> Candidate:
    roles, budget = found.roles, standings.policy().budget
    search = StudentSearch(trainer, roles, standings, True, TrainingImages(roles.training_hashes))
    design = search.choose(budget)
    if design is None:
        used, milliseconds = map(min, zip(*search.drafts.values(), strict=True))
        raise CheckError(
            f"no student meets the limits. The smallest has {size(round(used))}, and the fastest "
            f"takes {duration(milliseconds)} here."
        )
    first = search.short_try(design, seconds)
    scored = len(roles.validation) + len(roles.test or ())
    scoring = scored * ((first.latency_ms or 0) / 1e3 + found.pictures.seconds)
    search.long_try(design, start + _SEARCH_SHARE * seconds - scoring)
    if not (ranked := standings.ranked()):
        last = standings.candidates[-1]
        cause = last.fault or f"it misses the limit on {standings.policy().miss(last)}"
        raise CheckError(f"the student was not written: {cause}. Pass --resume to go on with it.")
    return ranked[0]


def _conclude(
    trainer: StudentTrainer,
    found: Labelled,
    best: Candidate,
    files: SearchFiles,
    target: Target,
    machine: Machine,
    start: float,
) -> Fitting:
    roles, labels = found.roles, found.card.labels
    predictor = target.open_for_accuracy(files.out)

    def probabilities(dataset: Dataset) -> np.ndarray:
        batches = Pixels(dataset, predictor.card.preprocessing).batches("Measuring")
        return np.concatenate([to_probabilities(predictor.run(x), "logits") for x in batches])

    seen, opinions = trainer.second_opinions()
    validated, measured = probabilities(roles.validation), roles.test or roles.validation
    doubts = suspects(roles.training.subset(seen), opinions, labels)
    doubts += suspects(roles.validation, validated, labels)
    doubts.sort(key=lambda suspect: suspect.label_probability)
    answers, notes = (probabilities(measured) if roles.test else validated).argmax(1), roles.notes
    if len(seen) < len(roles.training):
        notes += (f"There was time to check the labels of {len(seen):,} of the training images.",)
    return Fitting(
        files.out,
        files.checkpoint,
        *accuracy_interval(answers, measured.strata),
        images=len(measured),
        measured_on=measured.name,
        classes=class_results(answers, measured.strata, labels),
        mislabelled=tuple(doubts[:_MOST_SUSPECTS]),
        student=str(best.recipe.student),
        precision=best.precision,
        agreement=best.comparison.agreement,
        bytes=best.bytes,
        latency_ms=best.latency_ms or 0,
        steps=best.distilled_steps,
        seconds=monotonic() - start,
        machine=machine,
        notes=notes,
    )
