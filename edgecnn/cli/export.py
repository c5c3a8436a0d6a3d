"""`edgecnn export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import edgecnn

from . import options as shared

if TYPE_CHECKING:
    from ..api.export import ExportReport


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
    max_drop: shared.MaxDrop = 1.0,
    calibration_images: Annotated[int | None, Option(help="The most to calibrate on.")] = None,
    force: Annotated[bool, Option("--force", help="Replace files from other weights.")] = False,
    labels: shared.Labels = None,
    size: shared.Size = None,
    mean: shared.Mean = None,
    std: shared.Std = None,
    resize: shared.Resize = None,
    interpolation: shared.Interpolation = None,
    options: shared.Options = None,
    as_json: shared.Json = False,
) -> None:
    """Write checked ONNX files for a model.

    MODEL may also be a float .onnx classifier from another framework.
    """
    from .output import reporting

    with reporting(_show, as_json) as report:
        result = edgecnn.export(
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
            calibration_images=calibration_images,
            force=force,
            **shared.description(labels, size, mean, std, resize, interpolation, options),
        )
        report(result)


def _show(report: "ExportReport") -> None:
    from ..support.units import duration, percent, size
    from .output import print_lines, print_table

    rows, lines = [], list(report.notes)
    for file in report.files:
        c = file.comparison
        figures = (percent(c.accuracy), percent(c.agreement), c.drop) if c else ("-",) * 3
        name, check = file.path or f"({file.precision})", "FAILED" if file.failure else "passed"
        rows.append((name, size(file.bytes), *figures, duration(file.latency_ms), check))
    print_table(("File", "Size", "Accuracy", "Agreement", "Drop [95%]", "Latency", "Check"), rows)
    if first := next((file.comparison for file in report.files if file.comparison), None):
        lines.append(
            "Without labels, the drop (~, in points) is an estimate."
            if first.drop.estimated
            else f"The source scores {percent(first.reference_accuracy)}; drops are in points."
        )
    if report.fastest:
        lines.append(f"Fastest passing file: {report.fastest}, on {report.machine}.")
    print_lines(["", *lines])
