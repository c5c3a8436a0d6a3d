"""`edgecnn bench`."""

from typing import Annotated

from typer import Argument, Option

import edgecnn

from . import options as shared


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
    as_json: shared.Json = False,
) -> None:
    """Measure latency, throughput and memory."""
    from ..support.progress import show_progress
    from .output import duration, print_json, print_lines, print_table, size

    with show_progress():
        report = edgecnn.bench(
            *models or [],
            provider=provider,
            threads=shared.numbers("threads", threads),
            batch=shared.numbers("batch", batch),
            seconds=seconds,
            shape=shared.numbers("shape", shape),
        )
    if as_json:
        return print_json(report)
    rows = [
        {
            "File": t.file,
            "Size": size(t.bytes),
            "Threads": t.threads,
            "Batch": t.batch,
            "Load": duration(t.cold.load_ms),
            "First": duration(t.cold.first_answer_ms),
            **{name: duration(getattr(t.latency, name)) for name in ("p50", "p90", "p99")},
            **({"p50, no copies": duration(t.without_copies.p50)} if t.without_copies else {}),
            "Runs": f"{t.latency.runs:,}",
            "Images/s": f"{t.images_per_second:,.1f}",
            "Peak memory": size(t.cold.peak_bytes),
        }
        for t in report.timings
    ]
    print_table(list(rows[0]), (list(row.values()) for row in rows))
    providers = ", ".join(sorted({timing.provider for timing in report.timings}))
    print_lines(["", f"Ran with {providers} on {report.machine}."])
