"""`edgecnn validate`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

import edgecnn

from . import options as shared

if TYPE_CHECKING:
    from ..api.validate import Validation

_MOST_CLASSES = 30  # about a screen; --json has them all


def validate(
    file: shared.File,
    against: Annotated[
        str | None,
        Option(metavar="MODEL", help="The source, or another FILE.onnx. [default: the card's]"),
    ] = None,
    weights: shared.Weights = None,
    data: Annotated[str | None, Option(help="Images to compare on. Labels are optional.")] = None,
    provider: shared.Provider = "cpu",
    max_drop: Annotated[
        float | None, Option(help="Top-1 points that may be lost. [default: as at export]")
    ] = None,
    min_accuracy: Annotated[
        float | None, Option(metavar="PERCENT", help="The least top-1 accuracy on the labels.")
    ] = None,
    images: Annotated[int | None, Option(help="The most images to use. [default: all]")] = None,
    bit_depth: shared.BitDepth = None,
    as_json: shared.Json = False,
) -> None:
    """Check a model file against its source and against labels.

    Exits 1 if it misses a limit, or if the images are too few to tell.
    """
    from .output import present

    work = partial(
        edgecnn.validate,
        file,
        against=against,
        weights=weights,
        data=data,
        provider=provider,
        max_drop=max_drop,
        min_accuracy=min_accuracy,
        images=images,
        bit_depth=bit_depth,
    )
    raise Exit(0 if present(work, _show, as_json).passed else 1)


def _show(result: "Validation") -> None:
    from ..support.units import percent
    from .output import print_classes, print_lines, print_table

    lines = []
    if classes := [one for one in result.classes if one.images]:
        if len(classes) > _MOST_CLASSES:
            lines.append(f"The table has the {_MOST_CLASSES} weakest of {len(classes):,} classes.")
            classes = sorted(classes, key=lambda one: one.recall or 0)[:_MOST_CLASSES]
        print_classes(classes, "Images")
        print()
        lines.append(f"Accuracy: {percent(result.accuracy)} on {result.images:,} images.")
    if result.comparisons:
        rows = (
            (
                size,
                f"{c.images:,}",
                f"{c.largest_error:.2g}",
                f"{c.cosine:.6f}",
                percent(c.agreement),
            )
            for size, c in result.comparisons.items()
        )
        print_table(("Batch", "Images", "Largest error", "Cosine", "Agreement"), rows, left=0)
        print()
        whole = result.comparisons[max(result.comparisons)]
        if whole.reference_accuracy is not None:
            lines.append(f"The source scores {percent(whole.reference_accuracy)}.")
        kind = "Estimated drop" if whole.drop.estimated else "Drop"
        lines.append(
            f"{kind} in points [95%]: {whole.drop}, against a budget of {result.max_drop:g}."
        )
    outcomes = {
        "within": "PASSED (within)",
        "over": "FAILED (over)",
        "cannot tell": "UNPROVEN (cannot tell)",
    }
    outcome = outcomes[result.verdict] if result.verdict else "PASSED its self-check"
    lines += [*result.notes, *result.failures, *result.doubts]
    print_lines([*lines, f"{outcome}: {result.file} ({result.precision}, {result.provider})"])
