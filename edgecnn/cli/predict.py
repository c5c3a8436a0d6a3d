"""`edgecnn predict`."""

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import edgecnn

from . import options as shared
from .description import describes_model

if TYPE_CHECKING:
    from ..evaluate.predictions import Prediction

_PATHS_TO_TRY = 20  # a list with none that exists among so many is no list of paths


@describes_model("weights_key", "options")
def predict(
    file: shared.File,
    images: Annotated[
        list[str],
        Argument(
            metavar="IMAGE_OR_FOLDER...", help="- reads an image, or a path a line, from stdin."
        ),
    ],
    provider: shared.Provider = "cpu",
    threads: shared.Threads = None,
    top: Annotated[int, Option(help="Classes to show for each image.")] = 1,
    threshold: Annotated[
        float, Option(help="For a multi-label model: show each class that is this likely.")
    ] = 0.5,
    as_csv: Annotated[bool, Option("--csv", help="Print the result as CSV.")] = False,
    as_json: shared.Json = False,
    *,
    description: dict[str, Any],
) -> None:
    """Classify images.

    But for --bit-depth, the options from --labels on are for files that have no model card.
    """
    from .output import present, print_error

    if as_csv and as_json:
        raise edgecnn.InputError("choose one of --csv and --json")
    sources = [one for image in images for one in (_from_stdin() if image == "-" else [image])]
    settings = {"provider": provider, "threads": threads, "top": top, "threshold": threshold}
    answers = edgecnn.predict(file, *sources, processes=None, **settings, **description)  # type: ignore[arg-type]
    found = present(lambda: list(answers), _show_csv if as_csv else _show, as_json)
    errors = [prediction.error for prediction in found if prediction.error]
    for error in errors:
        print_error(error)
    raise Exit(2 if errors else 0)


def _show(found: list["Prediction"]) -> None:
    """Padded here, since a Rich table takes longer to lay out a row than LeNet-5 to classify it."""
    from rich.cells import cell_len, set_cell_size

    from ..support.progress import printable

    rows = [
        (
            printable(image),
            printable(label or "(none)"),
            "" if share == "" else f"{share:.2%}",
            *known,
        )
        for image, label, share, *known in _rows(found)
    ]
    if rows:
        rows.insert(0, tuple(header.capitalize() for header in _headers(found)))
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        for image, label, probability, *known in rows:
            texts = map(set_cell_size, (image, label), widths)
            print(*texts, probability.rjust(widths[2]), *known, sep="  ")


def _show_csv(found: list["Prediction"]) -> None:
    from .output import print_csv

    print_csv(_headers(found), _rows(found))


def _headers(found: list["Prediction"]) -> tuple[str, ...]:
    can_tell = any(one.known is not None for one in found)
    return "image", "label", "probability", *(["known"] if can_tell else [])


def _rows(found: list["Prediction"]) -> Iterator[tuple[Any, ...]]:
    """An image in which a multi-label model finds no class has one row, with empty cells."""
    for one in found:
        known = [] if one.known is None else ["yes" if one.known else "no"]
        if one.labels == ():
            yield one.image, "", "", *known
        for guess in one.top if one.labels is None else one.labels:
            yield one.image, guess.label, round(guess.probability, 6), *known


def _from_stdin() -> list[str] | list[bytes]:
    """Paths if any of the first lines names a file or folder; otherwise one image."""
    from ..runtime.images import read_stream

    content = bytes(read_stream(sys.stdin.buffer))
    lines = [] if b"\0" in content else content.removeprefix(b"\xef\xbb\xbf").splitlines()
    paths = [os.fsdecode(line) for line in lines if line.strip()]
    return paths if any(map(os.path.exists, paths[:_PATHS_TO_TRY])) else [content]
