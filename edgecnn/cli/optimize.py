"""`edgecnn optimize`."""

from functools import partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import edgecnn

from . import options as shared
from .description import describes_model

if TYPE_CHECKING:
    from ..api.optimize import Optimization


@describes_model()
def optimize(
    model: shared.Model,
    data: Annotated[str, Option(help="Images to fit on. They need no labels.")],
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    weights: shared.Weights = None,
    val: Annotated[str | None, Option(help="Images that judge. [default: part of --data]")] = None,
    max_drop: Annotated[
        float | None,
        Option(help="Top-1 points that may be lost. [default: 1, or 3 with --speedup]"),
    ] = None,
    speedup: Annotated[
        float | None,
        Option(help="Find the most accurate model this much faster than plain export."),
    ] = None,
    max_size: shared.MaxSize = None,
    max_latency: shared.MaxLatency = None,
    time: shared.Time = "30m",
    provider: shared.Provider = "cpu",
    threads: shared.Threads = None,
    keep_architecture: Annotated[
        bool, Option("--keep-architecture", help="Only cut the model; try no other network.")
    ] = False,
    known: shared.Known = False,
    keep: Annotated[int, Option(help="Write this many of the best, to compare on the device.")] = 1,
    resume: Annotated[bool, Option("--resume", help="Go on with an unfinished search.")] = False,
    force: shared.Force = False,
    as_json: shared.Json = False,
    *,
    description: dict[str, Any],
) -> None:
    """Compress a model into the fastest file within a budget."""
    from .output import present

    start = monotonic()
    work = partial(
        edgecnn.optimize,
        model,
        data=data,
        out=out,
        weights=weights,
        val=val,
        max_drop=max_drop,
        speedup=speedup,
        max_size=shared.byte_count("max-size", max_size),
        max_latency=shared.quantity("max-latency", max_latency, shared.MILLISECONDS),
        time=shared.seconds_left(time, start),
        provider=provider,
        threads=threads,
        keep_architecture=keep_architecture,
        known=known,
        keep=keep,
        resume=resume,
        force=force,
        **description,
    )
    present(work, _show, as_json)


def _show(result: "Optimization") -> None:
    from ..support.units import duration, percent, size
    from .output import print_lines, print_table, verdict_words

    rows = []
    for c in result.candidates:
        miss = result.misses.get(c.name)
        outcome = "chosen" if c == result.best else f"misses {miss}" if miss else str(c.verdict)
        found = c.comparison
        figures = duration(c.latency_ms), size(c.bytes), percent(found.agreement), found.drop
        rows.append((c.name, c.kind, f"{c.speedup:.2f}x", *figures, outcome))
    measures = "Speed-up", "Latency", "Size", "Agreement", "Drop [95%]"
    print_table(("Candidate", "Kind", *measures, ""), rows, left=2)
    lines = [*result.notes, "Drops are in points; ~ marks an estimate made without labels."]
    lines.append(f"Timings, and the choice made from them, hold for {result.machine}.")
    if test := result.test:
        lines.append(
            f"On {test.images:,} test images, which chose nothing, the drop is {test.drop}."
        )
    if result.best:
        budget = f"Verdict on the {result.max_drop:g}-point budget"
        lines.append(f"{budget}: {verdict_words(result.verdict)}.")
    if result.doubt:
        lines.append(f"The file is unproven: {result.doubt}.")
    if written := list(filter(None, (result.file, result.checkpoint, *result.runners_up))):
        lines.append(f"Wrote {', '.join(map(str, written))}.")
    print_lines(["", *lines])
