"""`edgecnn predict`."""

import os
import sys
from typing import Annotated

from typer import Argument, Exit, Option

import edgecnn

from . import options as shared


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
    from ..support.units import percent
    from .output import print_csv, print_error, print_json, print_table

    if as_csv and as_json:
        raise edgecnn.InputError("choose one of --csv and --json")
    described = shared.description(labels, size, mean, std, resize, interpolation, None)
    del described["options"]
    sources = [one for image in images for one in (_from_stdin() if image == "-" else [image])]
    settings = {"provider": provider, "threads": threads, "top": top, "output": output}
    found = list(edgecnn.predict(file, *sources, processes=None, **settings, **described))  # type: ignore[arg-type]
    guesses = [(prediction.image, guess) for prediction in found for guess in prediction.top]
    if as_json:
        print_json(found)
    elif as_csv:
        rows = ((image, guess.label, round(guess.probability, 6)) for image, guess in guesses)
        print_csv(("image", "label", "probability"), rows)
    elif guesses:
        cells = ((image, guess.label, percent(100 * guess.probability)) for image, guess in guesses)
        print_table(("Image", "Label", "Probability"), cells, left=2)
    errors = [prediction.error for prediction in found if prediction.error]
    for error in errors:
        print_error(error)
    raise Exit(2 if errors else 0)


def _from_stdin() -> list[str] | list[bytes]:
    """Paths if any of the first lines names a file or folder; otherwise one image."""
    from ..runtime.images import read_stream

    content = bytes(read_stream(sys.stdin.buffer))
    lines = [] if b"\0" in content else content.removeprefix(b"\xef\xbb\xbf").splitlines()
    paths = [os.fsdecode(line) for line in lines if line.strip()]
    return paths if any(map(os.path.exists, paths[:20])) else [content]
