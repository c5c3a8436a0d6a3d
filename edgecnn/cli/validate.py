"""`edgecnn validate`."""

from typing import Annotated

from typer import Exit, Option

import edgecnn

from . import options as shared


def validate(
    file: shared.File,
    against: Annotated[
        str | None, Option(metavar="MODEL", help="The source. [default: the one on the card]")
    ] = None,
    weights: shared.Weights = None,
    data: Annotated[str | None, Option(help="Images to compare on. Labels are optional.")] = None,
    provider: shared.Provider = "cpu",
    max_drop: shared.MaxDrop = 1.0,
    images: Annotated[int | None, Option(help="The most images to use. [default: all]")] = None,
    as_json: shared.Json = False,
) -> None:
    """Compare a model file with its source."""
    from ..support.progress import show_progress
    from ..support.units import percent
    from .output import print_json, print_lines, print_table

    with show_progress():
        report = edgecnn.validate(
            file,
            against=against,
            weights=weights,
            data=data,
            provider=provider,
            max_drop=max_drop,
            images=images,
        )
    if as_json:
        print_json(report)
        raise Exit(not report.passed)
    lines = [*report.notes, *report.failures]
    if report.comparisons:
        print_table(
            ("Batch", "Images", "Largest error", "Cosine", "Agreement"),
            (
                (size, c.images, f"{c.largest_error:.2g}", f"{c.cosine:.6f}", percent(c.agreement))
                for size, c in report.comparisons.items()
            ),
            left=0,
        )
        whole = report.comparisons[max(report.comparisons)]
        accuracy = (
            "No labels, so estimated"
            if whole.drop.estimated
            else f"Accuracy: source {percent(whole.reference_accuracy)}, "
            f"file {percent(whole.accuracy)}"
        )
        lines[:0] = ["", f"{accuracy}. Drop in points, with its 95% interval: {whole.drop}."]
    verdict = "PASSED" if report.passed else "FAILED"
    print_lines([*lines, f"{verdict}: {file} ({report.precision}, {report.provider})"])
    raise Exit(not report.passed)
