"""`edgecnn predict`."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import edgecnn

from . import options as shared

if TYPE_CHECKING:
    from ..evaluate.predictions import Prediction

_PATHS_TO_TRY = 20  # a list with none that exists among so many is no list of paths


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
    as_csv: Annotated[bool, Option("--csv", help="Print the result as CSV.")] = False,
    labels: shared.Labels = None,
    size: shared.Size = None,
    mean: shared.Mean = None,
    std: shared.Std = None,
    resize: shared.Resize = None,
    interpolation: shared.Interpolation = None,
    output: Annotated[
        str | None, Option(metavar="sigmoid|logits", help="What a single output is.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Classify images.

    The options from --labels on are for files from other tools, which have no model card.
    """
    from .output import present, print_error

    if as_csv and as_json:
        raise edgecnn.InputError("choose one of --csv and --json")
    described = shared.description(labels, size, mean, std, resize, interpolation, None)
    del described["options"]
    sources = [one for image in images for one in (_from_stdin() if image == "-" else [image])]
    settings = {"provider": provider, "threads": threads, "top": top, "output": output}
    answers = edgecnn.predict(file, *sources, processes=None, **settings, **described)  # type: ignore[arg-type]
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
        (printable(one.image), printable(guess.label), f"{guess.probability:.2%}")
        for one in found
        for guess in one.top
    ]
    if rows:
        rows.insert(0, ("Image", "Label", "Probability"))
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        for *texts, probability in rows:
            print(*map(set_cell_size, texts, widths), probability.rjust(widths[-1]), sep="  ")


def _show_csv(found: list["Prediction"]) -> None:
    from .output import print_csv

    rows = ((one.image, x.label, round(x.probability, 6)) for one in found for x in one.top)
    print_csv(("image", "label", "probability"), rows)


def _from_stdin() -> list[str] | list[bytes]:
    """Paths if any of the first lines names a file or folder; otherwise one image."""
    from ..runtime.images import read_stream

    content = bytes(read_stream(sys.stdin.buffer))
    lines = [] if b"\0" in content else content.removeprefix(b"\xef\xbb\xbf").splitlines()
    paths = [os.fsdecode(line) for line in lines if line.strip()]
    return paths if any(map(os.path.exists, paths[:_PATHS_TO_TRY])) else [content]
