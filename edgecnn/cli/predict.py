"""`edgecnn predict`."""

from typing import Annotated

from typer import Argument, Exit, Option

import edgecnn

from . import options as shared


def predict(
    file: shared.File,
    images: Annotated[list[str], Argument(metavar="IMAGE_OR_FOLDER...")],
    provider: shared.Provider = "cpu",
    threads: Annotated[int | None, Option(help="CPU threads for inference.")] = None,
    top: Annotated[int, Option(help="Classes to show for each image.")] = 1,
    as_json: shared.Json = False,
) -> None:
    """Classify images."""
    from .output import percent, print_error, print_json, print_table

    found = list(edgecnn.predict(file, *images, provider=provider, threads=threads, top=top))
    if as_json:
        print_json(found)
    elif rows := [(p.image, g.label, percent(100 * g.probability)) for p in found for g in p.top]:
        print_table(("Image", "Label", "Probability"), rows, left=2)
    errors = [prediction.error for prediction in found if prediction.error]
    for error in errors:
        print_error(error)
    raise Exit(2 if errors else 0)
