"""`edgecnn bench`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import edgecnn

from . import options as shared

if TYPE_CHECKING:
    from ..api.bench import Benchmark
    from ..measure.timings import Timing


def bench(
    models: Annotated[
        list[str] | None,
        Argument(
            metavar="[FILE.onnx | MODEL]...",
            help="[default: the files in exports/, or the bundled LeNet-5]",
        ),
    ] = None,
    provider: shared.Provider = "cpu",
    threads: Annotated[list[str] | None, Option(metavar="N", help="Repeat, or as 1,2,4.")] = None,
    batch: Annotated[list[str] | None, Option(metavar="N", help="Repeat, or as 1,8.")] = None,
    seconds: Annotated[float, Option(help="Timing for each row.")] = 1.0,
    shape: Annotated[
        str | None, Option(help="For a foreign file with open input sizes, such as 3x224x224.")
    ] = None,
    images: Annotated[
        str | None, Option(help="Also time decoding and resizing, on this image or folder.")
    ] = None,
    rate: Annotated[
        float | None, Option(help="Also show latency and CPU use at this many calls a second.")
    ] = None,
    max_latency: shared.MaxLatency = None,
    max_memory: Annotated[str | None, Option(help="The most peak memory, such as 200MB.")] = None,
    max_size: shared.MaxSize = None,
    as_json: shared.Json = False,
) -> None:
    """Measure latency, throughput and memory.

    Exits 1 if a row misses one of the --max limits.
    """
    from .output import present

    work = partial(
        edgecnn.bench,
        *models or [],
        provider=provider,
        threads=shared.numbers("threads", threads),
        batch=shared.numbers("batch", batch),
        seconds=seconds,
        shape=shared.numbers("shape", shape),
        images=images,
        rate=rate,
        max_latency=shared.quantity("max-latency", max_latency, shared.MILLISECONDS),
        max_memory=shared.byte_count("max-memory", max_memory),
        max_size=shared.byte_count("max-size", max_size),
    )
    result = present(work, _show, as_json)
    raise Exit(0 if result.passed else 1)


def _show(report: "Benchmark") -> None:
    from .output import print_lines, print_table

    for rows in zip(*map(_rows, report.timings), strict=True):
        print_table(list(rows[0]), (list(row.values()) for row in rows))
        print()
    providers = ", ".join(sorted({timing.provider for timing in report.timings}))
    machine = str(report.machine).removesuffix(f", {providers}")
    print_lines([f"Ran with {providers} on {machine}."])
    print_lines(f"MISSED: {line}" for line in report.misses)


def _rows(t: "Timing") -> list[dict[str, object]]:
    """This timing's row in each table."""
    from ..support.units import duration, size

    key = {"File": t.file, "Threads": t.threads, "Batch": t.batch}
    rows: list[dict[str, object]] = [
        {
            "Size": size(t.bytes),
            "Load": duration(t.cold.load_ms),
            "First": duration(t.cold.first_answer_ms),
            **{name: duration(getattr(t.latency, name)) for name in ("p50", "p90", "p99")},
            **({"p50, no copies": duration(t.without_copies.p50)} if t.without_copies else {}),
            "Runs": f"{t.latency.runs:,}",
            "Images/s": f"{t.images_per_second:,.1f}",
            "Peak memory": size(t.cold.peak_bytes),
        }
    ]
    if t.stages:
        steps = "decode", "resize", "inference"
        times = {step.title(): duration(getattr(t.stages, f"{step}_ms")) for step in steps}
        rate = f"{t.stages.images_per_second:,.1f}"
        rows.append({"Images": t.stages.images, **times, "Files/s": rate})
    if t.paced:
        times = {name: duration(getattr(t.paced.latency, name)) for name in ("p50", "p99")}
        use = f"{t.paced.cpu_percent:.1f}%"
        rows.append(
            {"Calls/s": f"{t.paced.rate:g}", **times, "Late": t.paced.late, "Of a core": use}
        )
    return [{**key, **row} for row in rows]
