"""`edgecnn.fit`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import monotonic

import numpy as np

from ..compress.student_trainer import Material, StudentTrainer
from ..data.hashes import TrainingImages, hash_bytes
from ..data.load import load_data
from ..data.split import sample
from ..data.survey import survey
from ..evaluate.budget import Budget
from ..evaluate.labels import ClassResult, accuracy_interval, class_results
from ..evaluate.mislabelled import Suspect, probabilities, suspects
from ..measure.machine import Machine
from ..measure.target import Target
from ..networks.pretrained import weights_files
from ..runtime.card import check_bit_depth
from ..runtime.errors import InputError, check_positive
from ..search.destination import SearchFiles
from ..search.journal import Journal
from ..search.labelled import Labelled, affordable_pictures, labelled_card, labelled_roles
from ..search.policy import LatestStudent
from ..search.standings import SEARCH_SHARE, Standings
from ..search.students import StudentSearch
from ..support.outputs import PathLike, output_file
from ..support.progress import say, show_progress
from ..training.processes import join_processes

_EXAMINING_SHARE = 0.03  # of the time, to look for wrong labels among very many pictures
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
            "list of classes": list(card.labels),
            "provider": provider,
            "thread count": threads,
            "images": most,
            "set of images": hash_bytes(content),
        }

        def search() -> Fitting:
            with journal.opened(settings, outputs):
                standings = Standings(journal, files, target, partial(LatestStudent, budget))
                return _fit(trainer, found, standings, files, machine, start, time)

        return processes.lead(search, trainer)


def _fit(
    trainer: StudentTrainer,
    found: Labelled,
    standings: Standings,
    files: SearchFiles,
    machine: Machine,
    start: float,
    seconds: float,
) -> Fitting:
    roles, labels = found.roles, found.card.labels
    search = StudentSearch(trainer, roles, standings, True, TrainingImages(roles.training_hashes))
    design = search.choose_or_fail(standings.policy().budget)
    first = search.short_try(design, seconds)
    assert trainer.second_opinions
    seen, opinions = trainer.second_opinions
    pace = (first.latency_ms or 0) / 1e3 + found.pictures.seconds
    # The file examines the labels that the teacher had no time for.
    others = roles.training.subset(np.setdiff1d(np.arange(len(roles.training)), seen))
    unseen = sample(others, int(_EXAMINING_SHARE * seconds / pace))
    measured = roles.test or roles.validation
    scored = len(unseen) + len(roles.validation) + len(roles.test or ())
    search.long_try(design, start + SEARCH_SHARE * seconds - scored * pace)
    best = search.best_or_fail()

    predictor = standings.target.open_for_accuracy(files.out)
    answers = {x: probabilities(predictor, x) for x in {unseen, roles.validation, measured}}
    doubts = suspects(roles.training.subset(seen), opinions, labels)
    doubts += [one for x in (unseen, roles.validation) for one in suspects(x, answers[x], labels)]
    doubts.sort(key=lambda suspect: suspect.label_probability)
    guesses, notes = answers[measured].argmax(1), roles.notes
    if (examined := len(seen) + len(unseen)) < len(roles.training):
        notes += (f"There was time to examine the labels of {examined:,} of the training images.",)
    return Fitting(
        files.out,
        files.checkpoint,
        *accuracy_interval(guesses, measured.strata),
        images=len(measured),
        measured_on=measured.name,
        classes=class_results(guesses, measured.strata, labels),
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
