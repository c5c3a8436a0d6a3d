"""`edgecnn export`."""

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import edgecnn

from . import options as shared
from .description import describes_model

if TYPE_CHECKING:
    from ..api.export import ExportReport


@describes_model()
def export(
    model: shared.Model,
    weights: shared.Weights = None,
    data: Annotated[str | None, Option(help="Images to calibrate on. Labels are optional.")] = None,
    val: Annotated[str | None, Option(help="Images to check on. [default: part of --data]")] = None,
    precision: Annotated[
        list[str] | None,
        Option(metavar="fp32|fp16|int8", help="Repeatable. [default: fp32, and int8 or fp16]"),
    ] = None,
    provider: shared.Provider = "cpu",
    name: Annotated[str | None, Option(help="Files are called NAME.PRECISION.onnx.")] = None,
    out: Annotated[Path, Option(help="The folder to write to.")] = Path("exports"),
    input: Annotated[
        str, Option(metavar="uint8-nhwc|float-nchw", help="The graph's input.")
    ] = "uint8-nhwc",
    max_drop: Annotated[float, Option(help="Top-1 accuracy that may be lost, in points.")] = 1.0,
    max_size: shared.MaxSize = None,
    max_latency: shared.MaxLatency = None,
    calibration_images: Annotated[int | None, Option(help="The most to calibrate on.")] = None,
    known: shared.Known = False,
    force: Annotated[bool, Option("--force", help="Replace files from other weights.")] = False,
    as_json: shared.Json = False,
    *,
    description: dict[str, Any],
) -> None:
    """Write checked ONNX files for a model.

    MODEL may also be an .onnx classifier from another framework.
    """
    from .output import present

    work = partial(
        edgecnn.export,
        model,
        weights=weights,
        data=data,
        val=val,
        precision=[one for text in precision or [] for one in text.lower().split(",")],
        provider=provider,
        name=name,
        out=out,
        input=input,
        max_drop=max_drop,
        max_size=shared.byte_count("max-size", max_size),
        max_latency=shared.quantity("max-latency", max_latency, shared.MILLISECONDS),
        calibration_images=calibration_images,
        known=known,
        force=force,
        **description,
    )
    present(work, _show, as_json)


def _show(report: "ExportReport") -> None:
    from ..support.units import duration, percent, size
    from .output import print_lines, print_table, verdict_words

    rows, lines = [], list(report.notes)
    for file in report.files:
        found, name = file.comparison, file.path or f"({file.precision})"
        figures = f"{found.images:,}", percent(found.accuracy), percent(found.agreement), found.drop
        latency, verdict = duration(file.latency_ms), verdict_words(file.verdict)
        share = f"{math.floor(file.int8_share)}%"  # 100% only if it is all
        rows.append(
            (
                name,
                size(file.bytes),
                share,
                *figures,
                latency,
                "past a limit" if file.miss else verdict,
            )
        )
    accuracy = "Images", "Accuracy", "Agreement", "Drop [95%]"
    print_table(("File", "Size", "In int8", *accuracy, "Latency", "Verdict"), rows)
    found = report.files[0].comparison
    if found.reference_accuracy is not None:
        lines.append(f"The source scores {percent(found.reference_accuracy)}.")
    estimate = " The drop (~) is an estimate, made without labels." if found.drop.estimated else ""
    lines.append(f"Drops are in points, against a budget of {report.max_drop:g}.{estimate}")
    lines += [f"{file.path} is unproven: {file.doubt}." for file in report.files if file.doubt]
    lines += [f"{one.precision} was not written: {one.miss}." for one in report.files if one.miss]
    if report.fastest:
        is_unproven = any(file.doubt for file in report.files if file.path == report.fastest)
        kind = "unproven" if is_unproven else "passing"
        lines.append(f"Fastest {kind} file: {report.fastest}, on {report.machine}.")
    print_lines(["", *lines])
