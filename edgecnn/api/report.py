"""`edgecnn.report`."""

from dataclasses import dataclass
from pathlib import Path

from ..data.hashes import TrainingImages
from ..data.load import load_data
from ..data.roles import bundled_data, reporting_images
from ..evaluate.compare import Comparison
from ..evaluate.reference import AsProbabilities, Reference
from ..measure.latency import Latency
from ..measure.machine import Machine
from ..measure.target import Target
from ..reporting.entries import measure_entries
from ..reporting.page import is_our_page, render_page
from ..runtime.card import PRECISIONS
from ..runtime.errors import InputError, check_count
from ..support.outputs import PathLike, claim, output_file
from ..support.progress import say

_MOST_FILES = 10  # the charts have this many colours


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
    force: bool = False,
) -> Report:
    """Compare model files on the CPU, and write one self-contained HTML page.

    Args:
        files: Up to ten model files with the same labels.
        out: The ``.html`` file. It holds thumbnails of the images on which the files disagree.
        data: Images to compare on: their test split, or else validation, or else all.
        images: The most images to use.
        threads: CPU threads for inference.
        force: Replace a file at `out` that is no earlier report.
    """
    check_count("the number of files", len(files), _MOST_FILES)
    check_count("images", images, 10**9)
    out, target = output_file(out, ".html"), Target(threads=threads)
    with claim([out], force=force, replaceable=is_our_page) as outputs:
        first, *others = sorted(
            map(target.open_for_accuracy, dict.fromkeys(files)),
            key=lambda one: (bool(one.card.source.original), PRECISIONS.index(one.card.precision)),
        )
        if strangers := [one.name for one in others if one.card.labels != first.card.labels]:
            raise InputError(f"{strangers[0]} has other labels than {first.name}")
        card, paths, reference = first.card, [Path(one.name) for one in (first, *others)], None
        del others
        if data := data or bundled_data(card):
            dataset, notes = reporting_images(load_data(data), card, TrainingImages(), images)
            for note in notes:
                say(note)
            source = AsProbabilities(first, card.labels)
            reference = Reference(source, dataset, source.card.output)
        entries, machine = list(measure_entries(paths, reference, target)), target.machine()
        page = render_page(entries, card.labels, reference.pixels if reference else None, machine)
        outputs.write(out, page.encode())
    rows = (ReportedFile(e.path, e.bytes, e.latency, e.comparison) for e in entries)
    return Report(out, tuple(rows), machine)
