"""`edgecnn fit`."""

import shlex
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import edgecnn

from . import options as shared

if TYPE_CHECKING:
    from ..api.fit import Fitting

_MOST_ROWS = 5  # of each table; --json has them all


def fit(
    data: Annotated[str, Argument(metavar="DATA", help="Labelled images, such as class folders.")],
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    val: Annotated[str | None, Option(help="Images that measure. [default: part of DATA]")] = None,
    unlabelled: Annotated[
        str | None, Option(metavar="FOLDER", help="More pictures to learn from, without labels.")
    ] = None,
    max_size: shared.MaxSize = None,
    max_latency: shared.MaxLatency = None,
    time: shared.Time = "15m",
    provider: shared.Provider = "cpu",
    threads: shared.Threads = None,
    labels: Annotated[
        str | None, Option(help="Class names in output order: a file, or a list such as cat,dog.")
    ] = None,
    bit_depth: shared.BitDepth = None,
    seed: int = 0,
    device: Annotated[str, Option(metavar="auto|cpu|cuda|mps", help="Where it learns.")] = "auto",
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run.")] = False,
    force: shared.Force = False,
    as_json: shared.Json = False,
) -> None:
    """Make a small, fast classifier from labelled pictures."""
    from .output import present

    start = monotonic()
    work = partial(
        edgecnn.fit,
        data,
        out=out,
        val=val,
        unlabelled=unlabelled,
        max_size=shared.byte_count("max-size", max_size),
        max_latency=shared.quantity("max-latency", max_latency, shared.MILLISECONDS),
        time=shared.seconds_left(time, start),
        provider=provider,
        threads=threads,
        labels=labels,
        bit_depth=bit_depth,
        seed=seed,
        device=device,
        resume=resume,
        force=force,
    )
    present(work, _show, as_json)


def _show(result: "Fitting") -> None:
    from ..support.units import duration, percent, size
    from .output import print_classes, print_lines, print_table

    print_lines([*result.notes, "", "The weakest classes:"])
    measured = [one for one in result.classes if one.recall is not None]
    print_classes(sorted(measured, key=lambda one: one.recall or 0)[:_MOST_ROWS], "Images")
    if suspects := result.mislabelled:
        more = f", of {len(suspects)} that --json lists" if len(suspects) > _MOST_ROWS else ""
        print_lines(["", f"The pictures most likely to be mislabelled{more}:"])
        rows = (
            (x.image, x.label, x.looks_like, percent(100 * x.probability))
            for x in suspects[:_MOST_ROWS]
        )
        print_table(("Image", "Label", "Looks like", "Probability"), rows, left=3)
    else:
        print_lines(["", "No picture looks mislabelled."])
    print_lines(
        [
            "",
            f"Accuracy: {percent(result.accuracy)} (95% interval {result.low:.1f} to "
            f"{result.high:.1f}), on {result.images:,} images of {result.measured_on} that it did "
            "not learn from.",
            f"Size: {size(result.bytes)}. It is {result.student}, in {result.precision}.",
            f"Latency: {duration(result.latency_ms)}, on {result.machine}.",
            f"Wrote {result.file} and {result.checkpoint}.",
            f"Next: edgecnn predict {shlex.quote(str(result.file))} PHOTO_OR_FOLDER",
        ]
    )
